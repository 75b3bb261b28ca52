"""Saving the config file changes a running agent's limits."""

import os
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentguard.config import read_file_limits
from agentguard.config.files import FILE_NAME
from agentguard.engine import Engine
from agentguard.engine.stops import LIMITS, amount
from agentguard.errors import ConfigError
from agentguard.record import NoteKind
from agentguard.settings import Settings
from agentguard.supervisor.loop import Loop

START_AFTER_SECONDS = 0.3  # a shorter run need not load the watcher
RECHECK_MILLISECONDS = 1000  # for file systems that send no events


class LiveLimits:
    def __init__(self, settings: Settings, engine: Engine, loop: Loop) -> None:
        self._file = settings.config_file or Path(FILE_NAME)  # which may yet be written
        self._may_raise = settings.allow_raise
        self._engine = engine
        self._loop = loop
        self._seen: dict[str, Any] = dict(settings.file_limits)
        self._is_watching = False

    def tick(self, now: float) -> None:
        due = now - self._engine.verdict.started >= START_AFTER_SECONDS
        # Not a pipe, such as `--config <(...)`, which can be read only once.
        if due and not self._is_watching and os.path.isfile(self._file):
            self._is_watching = True
            threading.Thread(target=self._watch, args=[self._file], daemon=True).start()

    def _watch(self, file: Path) -> None:
        from watchfiles import watch

        self._read(file)
        # The folder, since editors save by putting a new file in the old one's place.
        for _ in watch(
            file.parent,
            watch_filter=lambda _, path: Path(path).name == file.name,
            recursive=False,
            debounce=200,
            rust_timeout=RECHECK_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            self._read(file)

    def _read(self, file: Path) -> None:
        try:
            limits = read_file_limits(file)
        except ConfigError as error:
            message = f"The limits stay as they were: {error}"
            self._loop.post(lambda: self._say(NoteKind.WARNING, "bad-edit", message))
        else:
            self._loop.post(lambda: self._apply(limits))

    def _apply(self, in_file: dict[str, Any]) -> None:
        limits = self._engine.ledger.limits
        for reason, name in LIMITS.items():
            # Only what was edited: a flag still outranks the values that the file had all along.
            if name not in in_file or self._seen.get(name, ...) == in_file[name]:
                continue
            old, new = getattr(limits, name), in_file[name]
            self._seen[name] = new
            if new == old:
                continue
            key, shown = name.replace("_", "-"), "none" if new is None else amount(reason, new)
            if self._may_raise or old is None or (new is not None and new < old):
                limits = replace(limits, **{name: new})
                self._say(NoteKind.INFO, "limit-changed", f"The config file set {key} to {shown}.")
            else:
                message = (
                    f"{key} stays {amount(reason, old)}: the config file may raise it to {shown} "
                    "only in a run started with --allow-raise."
                )
                self._say(NoteKind.WARNING, "raise-ignored", message)
        if limits != self._engine.ledger.limits:
            self._engine.set_limits(limits, self._loop.now())

    def _say(self, kind: NoteKind, name: str, message: str) -> None:
        self._engine.verdict.note(kind, name, message, self._loop.now())
