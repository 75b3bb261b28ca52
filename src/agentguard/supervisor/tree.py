"""The agent and its descendants.

They share our process group, so that the terminal works as it does without us. That group may also
hold the calling script and `tee`, so it is never signalled: each process is, one by one.
"""

import ctypes
import errno
import os
import signal
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from agentguard.errors import CommandError

if TYPE_CHECKING:
    from psutil import Process

PR_SET_CHILD_SUBREAPER = 36
UNKILLABLE_SECONDS = 5.0  # another user's process, or one that is stuck in the kernel


class Tree:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], mask: Iterable[int]) -> None:
        self.status: int | None = None  # the agent's exit code, or minus its signal
        self.pid = 0  # no child has this one, should the scan below reap any
        self.adopts_orphans = _become_subreaper()
        self._known: set[Process] = set()
        self._strangers: set[Process] = set()
        if _has_children():
            # The shell started these before it became us, as for `> >(tee log)`.
            self._strangers = self.scan()
            self._known = set()
        try:
            self.pid = _spawn(command, env, mask)
        except OSError as error:
            missing = error.errno in (errno.ENOENT, errno.ENOTDIR)
            cause = "command not found" if missing else f"cannot be run: {error.strerror}"
            raise CommandError(f"{command[0]}: {cause}", 127 if missing else 126) from None

    def reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid:
                    self.status = os.waitstatus_to_exitcode(ended[1])

    def signal_agent(self, number: int) -> None:
        # Until we reap it, its PID cannot be given to another process.
        if self.status is None:
            with suppress(PermissionError):
                os.kill(self.pid, number)

    def shares_our_group(self) -> bool:
        """False for an agent that has left it, as `timeout` does."""
        return self.status is None and os.getpgid(self.pid) == os.getpgrp()

    def scan(self) -> "set[Process]":
        """Every living descendant. They are remembered, for where orphans are not adopted."""
        self.reap()
        if self.adopts_orphans and not _has_children():
            return set()
        import psutil

        found = set(psutil.Process().children(recursive=True))
        for orphan in self._known - found:
            with suppress(psutil.Error):
                if orphan.is_running():  # which compares start times, so a recycled PID is not
                    found |= {orphan, *orphan.children(recursive=True)}
        for stranger in self._strangers:
            with suppress(psutil.Error):
                found -= {stranger, *stranger.children(recursive=True)}
        self._known = set()
        for process in found:
            with suppress(psutil.Error):
                # A zombie with threads is a live process whose main thread has left.
                if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                    self._known.add(process)
        return set(self._known)

    def signal_all(self, *numbers: int) -> list[str]:
        """Returns the names of those that were signalled."""
        processes = self.scan()
        if not processes:
            return []
        import psutil

        signalled = []
        for process in sorted(processes, key=lambda each: each.create_time()):
            with suppress(psutil.Error):
                name = process.name()
                for number in numbers:
                    process.send_signal(number)
                signalled.append(name)
        return signalled

    def kill(self) -> None:
        """KILL, and look again, until nothing is left that we are allowed to signal."""
        deadline = time.monotonic() + UNKILLABLE_SECONDS
        while not self.is_empty() and time.monotonic() < deadline:
            self.signal_all(signal.SIGKILL)
            time.sleep(0.005)

    def is_empty(self) -> bool:
        # A scan can miss a process that forks and exits meanwhile. Having no children cannot.
        if self.adopts_orphans and not self._strangers:
            self.reap()
            return not _has_children()
        return not self.scan() and self.status is not None


def _spawn(command: Sequence[str], env: Mapping[str, str], mask: Iterable[int]) -> int:
    if not command[0]:  # an unset shell variable, in quotes
        raise FileNotFoundError(errno.ENOENT, "")
    try:
        return os.posix_spawnp(
            command[0],
            list(command),
            env,
            setsigmask=mask,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        # A shell runs a script that has no #! line, and turns down a binary with 126.
        return _spawn(["/bin/sh", "-c", 'exec "$0" "$@"', *command], env, mask)


def _become_subreaper() -> bool:
    if sys.platform != "linux":
        return False
    return bool(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0) == 0)


def _has_children() -> bool:
    try:
        if hasattr(os, "waitid"):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
