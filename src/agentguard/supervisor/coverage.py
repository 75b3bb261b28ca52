"""Names the descendants that may call a model where we cannot see it."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from agentguard.engine.verdict import Verdict
from agentguard.shim import BOOT_FOLDER
from agentguard.shim.addresses import parse
from agentguard.shim.children import channels_in
from agentguard.shim.providers import PROVIDERS
from agentguard.supervisor.tree import Tree

if TYPE_CHECKING:
    from psutil import Process

LOOK_SECONDS = 0.25
IDLE_SHARE = 50  # on a crowded machine a look is slow, so we rest this many times as long
# A Python that has worked this long has been past its sitecustomize for a while.
STARTING_CPU_SECONDS = 1.0
_PYTHON = r"(?i)(python|pypy)[\d.]*[a-z]?"
# Runtimes and agents that find a provider through the variables.
GATEWAY_USERS = {"node", "nodejs", "bun", "deno", "claude", "codex", "opencode"}
UV_PROBE = "get_interpreter_info"  # uv asks each Python about itself, with -I


class Coverage:
    def __init__(self, tree: Tree, verdict: Verdict, channel: str) -> None:
        self.shimmed: set[int] = set()  # PIDs with an open lifeline
        self._tree = tree
        self._verdict = verdict
        self._channel = channel
        self._ever_shimmed: set[int] = set()
        self._suspects: dict[Process, tuple[str, str]] = {}
        self._next_look = verdict.started + LOOK_SECONDS

    def hello(self, pid: int) -> None:
        self.shimmed.add(pid)
        self._ever_shimmed.add(pid)

    def tick(self, now: float) -> None:
        if now >= self._next_look:
            self.look(now)

    def look(self, now: float, at_once: bool = False) -> None:
        """A process is named when two looks agree, as it may be about to become another."""
        import psutil

        began = time.thread_time()
        earlier, self._suspects = self._suspects, {}
        for process in self._tree.scan():
            with suppress(psutil.Error):
                if process.pid not in self.shimmed and (gap := self._gap_in(process)):
                    self._suspects[process] = gap
                    if at_once or earlier.get(process) == gap:
                        self._verdict.gap(*gap, now)
        has_news = self._suspects.items() - earlier.items()
        rest = 0 if has_news else IDLE_SHARE * (time.thread_time() - began)
        self._next_look = now + max(LOOK_SECONDS, rest)

    def _gap_in(self, process: "Process") -> tuple[str, str] | None:
        import psutil

        # A new object, since psutil remembers the program from before an exec.
        program = os.path.basename(psutil.Process(process.pid).exe())
        if is_python(program):
            command, environment = process.cmdline(), process.environ()
            if not command or any(UV_PROBE in word for word in command):
                return None  # in the middle of an exec, or no agent
            if cause := self._why_no_shim(process, command, environment):
                return "no-shim", (
                    f"a Python process ran without the shim ({cause}), "
                    "so its calls were seen only if they came through the gateway."
                )
        elif program in GATEWAY_USERS and (unrouted := past_gateway(process.environ())):
            return "no-gateway", (
                f"{program} ran without the gateway in {', '.join(unrouted)}, "
                "so such calls were not seen."
            )
        return None

    def _why_no_shim(
        self, process: "Process", command: Sequence[str], environment: Mapping[str, str]
    ) -> str | None:
        if flag := skipping_flag(command):
            return f"started with {flag}"
        if self._channel not in channels_in(environment):
            return "its environment was cleared"
        if BOOT_FOLDER not in environment.get("PYTHONPATH", "").split(os.pathsep):
            return "its PYTHONPATH was replaced; add to it instead, as in .:$PYTHONPATH"
        has_started = sum(process.cpu_times()[:2]) > STARTING_CPU_SECONDS
        if has_started and process.pid not in self._ever_shimmed:  # a daemon closes its lifeline
            return "it did not run our sitecustomize"
        return None


def is_python(program: str) -> bool:
    return bool(re.fullmatch(_PYTHON, program))


def python_flags(command: Sequence[str]) -> Iterator[str]:
    """The one-letter options that go to Python itself, and not to its script."""
    words = iter(command[1:])
    for word in words:
        if word == "--check-hash-based-pycs":
            next(words, None)
            continue
        if not re.match(r"-\w", word):
            return
        for at, letter in enumerate(word[1:], 2):
            if letter in "cm":
                return
            if letter in "WX":
                if at == len(word):
                    next(words, None)
                break
            yield letter


def skipping_flag(command: Sequence[str]) -> str | None:
    """The option, if any, that makes this Python skip a sitecustomize on PYTHONPATH."""
    return next((f"-{letter}" for letter in python_flags(command) if letter in "IES"), None)


def past_gateway(environment: Mapping[str, str]) -> list[str]:
    """The base URL variables that do not lead to a gateway."""
    variables = (provider.variable for provider in PROVIDERS.values())
    return [variable for variable in variables if not parse(environment.get(variable, ""))]
