"""What `agentguard replay` prints: results on stdout, problems and progress on stderr."""

import json
import os
import time
from collections.abc import Iterator
from dataclasses import asdict
from io import BufferedReader
from typing import Self

from agentguard.errors import TranscriptError
from agentguard.replay.play import Replayed
from agentguard.report.text import announce, plain, shorten, write_stderr, write_stdout

_QUIET_FOR = 0.5  # seconds before progress is first shown at a terminal
_REDRAW = 0.1
_LOG_EVERY = 5.0  # where stderr is a log, progress takes a line each time
_ERASE = "\r\x1b[K"
_NOT_IN_A_TRANSCRIPT = ("first_call", "last_call", "cost", "conversation")


class Printer:
    def __init__(self, file: BufferedReader, name: str, *, as_json: bool) -> None:
        self.transcripts = self.stopped = self.warned = self.problems = 0
        self._file = file
        self._size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        self._name = name
        self._as_json = as_json
        self._at_terminal = os.isatty(2) and os.environ.get("TERM") != "dumb"
        self._progress_due = time.monotonic() + (_QUIET_FOR if self._at_terminal else _LOG_EVERY)
        self._progress_shown = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._erase_progress()

    def result(self, replayed: Replayed) -> None:
        self.transcripts += 1
        self.stopped += replayed.stopped_at is not None
        self.warned += replayed.stopped_at is None and bool(replayed.findings)
        if self._as_json or replayed.findings:
            self._erase_progress()
            lines = [_as_json(replayed)] if self._as_json else _as_text(replayed)
            write_stdout(f"{line}\n" for line in lines)
        self._show_progress()

    def problem(self, error: TranscriptError) -> None:
        self.problems += 1
        self._erase_progress()
        announce(f"error: {self._name}: {error}")

    def summary(self) -> None:
        if self._as_json or not self.transcripts:
            return
        noun = "transcript" if self.transcripts == 1 else "transcripts"
        line = f"{self.stopped:,} of {self.transcripts:,} {noun} would be stopped"
        if self.warned:
            line += f", and {self.warned:,} only warned about"
        if self.problems:
            line += f". {self.problems:,} more could not be read"
        write_stdout([f"{line}.\n"])

    def _show_progress(self) -> None:
        if (now := time.monotonic()) < self._progress_due:
            return
        self._progress_due = now + (_REDRAW if self._at_terminal else _LOG_EVERY)
        line = f"replayed {self.transcripts:,}, {self.stopped:,} stopped"
        if self._size:
            line += f" ({min(1.0, self._file.tell() / self._size):.0%})"
        if self._at_terminal:
            write_stderr(f"{_ERASE}{line}")
            self._progress_shown = True
        else:
            announce(line)

    def _erase_progress(self) -> None:
        if self._progress_shown:
            write_stderr(_ERASE)
            self._progress_shown = False


def _as_json(replayed: Replayed) -> str:
    fields = asdict(replayed)
    for finding in fields["findings"]:
        for name in _NOT_IN_A_TRANSCRIPT:
            del finding[name]
    return json.dumps(fields)


def _as_text(replayed: Replayed) -> Iterator[str]:
    """No line begins with the transcript's own text, which a CI runner could take for a command."""
    name = plain(shorten(str(replayed.id), 200))
    if replayed.stopped_at is None:
        yield f"Finishes  {name}"
    else:
        yield f"Stopped   {name} at step {replayed.stopped_at} (its last is {replayed.steps - 1})"
    for finding in replayed.findings:
        yield plain(f"  {'stop' if finding.stops else 'warning'}: {finding.message}")
        if finding.stops:
            for row in finding.evidence:
                yield plain(f"    > {row.tool} {row.arguments_preview} -> {row.result_preview}")
            yield plain(f"    {finding.advice}")
    yield ""
