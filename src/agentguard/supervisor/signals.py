"""Signals that are sent to us but meant for the agent."""

import os
import signal
import sys
import threading
from collections.abc import Callable

ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
FORWARDED = ENDING | {signal.SIGUSR1, signal.SIGUSR2}
FROM_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}


class Signals:
    """Blocks them, before any thread or child exists, so that none is missed or handled twice."""

    def __init__(self) -> None:
        # One that our caller ignores, as nohup does, stays ignored for us and for the agent.
        self._caught = {each for each in FORWARDED if signal.getsignal(each) != signal.SIG_IGN}
        self._caught.add(signal.SIGCHLD)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # by default macOS discards it
        self.original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._caught)

    def listen(self, on_signal: Callable[[int, bool], None]) -> None:
        """Call `on_signal(number, our whole process group got it)` from another thread."""

        def wait() -> None:
            while True:
                on_signal(*self._next())

        threading.Thread(target=wait, name="signals", daemon=True).start()

    def _next(self) -> tuple[int, bool]:
        if sys.platform == "linux":
            info = signal.sigwaitinfo(self._caught)
            from_terminal = info.si_code > 0  # the kernel sent it, to our whole group
            return info.si_signo, from_terminal and info.si_signo in FROM_KEYBOARD
        number = signal.sigwait(self._caught)
        return number, number in FROM_KEYBOARD and in_foreground()


def in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def die_of_interrupt() -> None:
    """A shell ends its loop or script only if we die of the signal; exit code 130 is not enough."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    signal.raise_signal(signal.SIGINT)
