"""Finds the interpreter behind a command, and puts our probe in the place of its script."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentguard.errors import AgentGuardError, CommandError
from agentguard.masking import mask
from agentguard.supervisor.coverage import is_python, python_flags

PROBE = str(Path(__file__).with_name("probe.py"))
PATIENCE_SECONDS = 60
DEEPEST = 8  # launchers and #! lines, one inside another
# For each launcher, the options that take the next word as their value.
LAUNCHERS = {
    "env": r"-[uC]|--unset|--chdir",
    "uv run": (
        r"-[wifPCp]|--(with.*|(no-|only-)?(extra|group)|env-file|.*package|python(-platform)?"
        r"|(default-|extra-)?index(-url|-strategy)?|find-links|resolution|prerelease|link-mode"
        r"|exclude-newer|config-(file|setting)|cache-dir|color|directory|project)"
    ),
    "poetry run": "",
    "pipenv run": "",
    "conda run": r"-[np]|--(name|prefix|cwd)",
}


@dataclass(frozen=True, slots=True)
class Program:
    launcher: list[str]  # what sets its environment up, if anything does
    words: list[str]  # the interpreter or binary, and its arguments


@dataclass(frozen=True, slots=True)
class Seen:
    environment: Mapping[str, str]  # as the program would be given it
    python: str | None = None
    has_shim: bool = False
    versions: Mapping[str, str] = field(default_factory=dict)


def identify(command: Sequence[str], environment: Mapping[str, str]) -> Program:
    launcher: list[str] = []
    words = list(command)
    for _ in range(DEEPEST):
        path = _find(words[0], launcher, environment)
        if is_python(os.path.basename(path)):
            break
        if (length := _launcher_length(words)) and words[length:]:
            own, words = words[:length], words[length:]
            if os.path.basename(own[0]) == "uv":
                own, words = _as_uv_runs_it(own, words)
            launcher += own
        elif interpreter := _interpreter_of(path):
            words = [*interpreter, path, *words[1:]]
        else:
            break
    return Program(launcher, words)


def probe(program: Program, environment: Mapping[str, str], packages: Sequence[str]) -> Seen:
    launcher, words = program.launcher, program.words
    if launcher:
        listing = _output([*launcher, "/usr/bin/env", "-0"], environment)
        given = dict(entry.partition("=")[::2] for entry in listing.split("\0"))
    else:
        given = dict(environment)
    if not is_python(os.path.basename(words[0])):
        return Seen(given)
    flags = [f"-{letter}" for letter in python_flags(words) if letter in "IESsP"]
    answer = _output([*launcher, words[0], *flags, PROBE, *packages], environment)
    try:
        return Seen(given, **json.loads(answer.rpartition("agentguard-probe:")[2].splitlines()[0]))
    except (ValueError, IndexError):
        raise AgentGuardError(f"{words[0]} did not answer as a Python does") from None


def _find(name: str, launcher: Sequence[str], environment: Mapping[str, str]) -> str:
    search_path = environment.get("PATH")
    if launcher:
        asked = [*launcher, "/bin/sh", "-c", 'printf %s "$PATH"']
        search_path = _output(asked, environment)
    if path := shutil.which(name, path=search_path):
        return path
    if os.sep in name and os.path.exists(name):
        raise CommandError(f"{name}: cannot be run: Permission denied", 126)
    raise CommandError(f"{name}: command not found", 127)


def _launcher_length(words: Sequence[str]) -> int:
    """How many of the first words belong to a launcher that we know."""
    name = os.path.basename(words[0])
    at = 1 if name == "env" else 2
    takes_value = LAUNCHERS.get(" ".join([name, *words[1:at]]))
    if takes_value is None:
        return 0
    while at < len(words) and re.match(r"-|\w+=", words[at]):
        at += 2 if re.fullmatch(takes_value, words[at]) else 1
    return at


def _as_uv_runs_it(own: list[str], words: list[str]) -> tuple[list[str], list[str]]:
    modes = {"-m", "--module", "-s", "--script"}
    # A sync would build the project, which runs its code.
    options = ["--no-sync", *(word for word in own[2:] if word not in modes)]
    if words[0].endswith(".py") or modes.intersection(own):
        with suppress(OSError):
            if b"# /// script" in Path(words[0]).read_bytes():
                options = ["--no-project", "--with-requirements", words[0], *options]
        words = ["python", *words]
    return [*own[:2], *options], words


def _interpreter_of(path: str) -> list[str]:
    """The command on a script's #! line."""
    with suppress(OSError, ValueError), open(path, "rb") as file:
        first, second, *_ = os.fsdecode(file.read(4096) + b"\n").split("\n")
        if second.startswith("'''exec'"):  # how installers name a Python with a long path
            return shlex.split(second)[1:2]
        if first.startswith("#!"):
            words = shlex.split(first[2:])
            return words[2:] if words[1:2] == ["-S"] and words[0].endswith("/env") else words
    return []


def _output(command: Sequence[str], environment: Mapping[str, str]) -> str:
    name = os.path.basename(command[0])
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise AgentGuardError(f"{name} gave no answer in {PATIENCE_SECONDS} seconds") from None
    except OSError as error:
        raise CommandError(f"{name}: cannot be run: {error.strerror}", 126) from None
    if done.returncode:
        last_line = os.fsdecode(done.stderr).strip().rpartition("\n")[2]
        raise AgentGuardError(f"{name} failed with code {done.returncode}: {mask(last_line)}")
    return os.fsdecode(done.stdout)
