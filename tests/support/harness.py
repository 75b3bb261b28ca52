"""Runs agentguard as a real process, in a clean environment, against the loopback provider."""

import itertools
import json
import os
import shlex
import subprocess
import sys
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from support.paths import AGENTS
from support.waiting import PATIENCE, wait_until

BIN = Path(sys.executable).parent
AGENTGUARD = str(BIN / "agentguard")


def agent(name, *arguments, interpreter=sys.executable):
    """The command that runs tests/agents/NAME.py."""
    return [str(interpreter), str(AGENTS / f"{name}.py"), *map(str, arguments)]


def python(source, *arguments, interpreter=sys.executable):
    """The command that runs `source`, which may import the modules in tests/agents."""
    prelude = f"import sys; sys.path.append({str(AGENTS)!r})\n"
    return [str(interpreter), "-c", prelude + textwrap.dedent(source), *map(str, arguments)]


@dataclass(repr=False)
class Result:
    exit_code: int  # -n after death by signal n
    stdout: str
    stderr: str
    report: dict | None  # what --report-json wrote

    def __repr__(self):
        return f"<exit {self.exit_code}, stderr {self.stderr[-2000:]!r}>"


@dataclass
class Running:
    process: subprocess.Popen
    folder: Path

    @property
    def pid(self):
        return self.process.pid

    @property
    def stdout(self):
        return (self.folder / "stdout").read_bytes().decode(errors="surrogateescape")

    @property
    def stderr(self):
        return (self.folder / "stderr").read_bytes().decode(errors="surrogateescape")

    def wait_for(self, text):
        """Wait until `text` is on stdout."""
        wait_until(lambda: text in self.stdout or self.process.poll() is not None, repr(text))
        assert text in self.stdout, f"it ended without printing {text!r}:\n{self.stderr}"

    def wait(self, timeout=2 * PATIENCE):
        try:
            exit_code = self.process.wait(timeout)
        finally:
            print(self.stderr[-6000:], file=sys.stderr)  # pytest shows it if the test fails
        path = self.folder / "report.json"
        report = json.loads(path.read_text()) if path.exists() else None
        return Result(exit_code, self.stdout, self.stderr, report)


class Guard:
    """`options` is a list, or a string that is split as a shell would.

    The keywords of every method are `env` (additions; None removes a variable), `stdin` (text),
    and whatever else `subprocess.Popen` takes.
    """

    def __init__(self, folder, provider):
        self.folder = folder
        self.home = folder / "agentguard-home"
        self.cwd = folder / "project"
        self.cwd.mkdir()
        (folder / "user").mkdir()
        self.env = {
            "PATH": os.pathsep.join([str(BIN), os.environ["PATH"]]),
            "HOME": str(folder / "user"),
            "LANG": "C.UTF-8",
            "AGENTGUARD_HOME": str(self.home),
            "STARTED_BY_TEST": str(folder),
            **provider.environment,
        }
        self._numbers = itertools.count(1)
        self._started = []

    def run(self, options, command, **keywords):
        """`agentguard run OPTIONS -- COMMAND`, to its end."""
        return self.start(options, command, **keywords).wait()

    def start(self, options, command, **keywords):
        """`agentguard run OPTIONS -- COMMAND`, left running."""
        folder = self._new_folder()
        options = shlex.split(options) if isinstance(options, str) else options
        ours = [AGENTGUARD, "run", "--report-json", folder / "report.json", *options]
        return self._spawn([*ours, "--", *command], folder, **keywords)

    def cli(self, *arguments, **keywords):
        """`agentguard ARGUMENTS`, to its end."""
        return self.spawn([AGENTGUARD, *arguments], **keywords).wait()

    def spawn(self, command, **keywords):
        """Any command, unguarded, in the same environment."""
        return self._spawn(command, self._new_folder(), **keywords)

    def close(self):
        """Kill what this test started. Orphans are known by the variable that they inherited."""
        doomed = [p for p in psutil.process_iter(["environ"]) if self._is_ours(p.info["environ"])]
        for process in self._started:
            if process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    doomed += psutil.Process(process.pid).children(recursive=True)
        for process in [*self._started, *doomed]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self._started:
            process.wait()

    def _is_ours(self, environ):
        return (environ or {}).get("STARTED_BY_TEST") == str(self.folder)

    def _new_folder(self):
        folder = self.folder / f"process-{next(self._numbers)}"
        folder.mkdir()
        return folder

    def _spawn(self, command, folder, *, env=None, stdin="", **keywords):
        merged = {**self.env, **(env or {})}
        (folder / "stdin").write_text(stdin)
        with (
            open(folder / "stdin") as given,
            open(folder / "stdout", "w") as stdout,
            open(folder / "stderr", "w") as stderr,
        ):
            defaults = {"cwd": self.cwd, "stdout": stdout, "stderr": stderr}
            process = subprocess.Popen(
                [str(part) for part in command],
                env={name: str(value) for name, value in merged.items() if value is not None},
                stdin=given,
                start_new_session=True,  # away from the terminal that runs the tests
                **defaults | keywords,
            )
        self._started.append(process)
        return Running(process, folder)
