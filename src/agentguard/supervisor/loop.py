"""The supervisor's one thread waits here for whatever happens next."""

import os
import selectors
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress


class Loop:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._posted: deque[Callable[[], None]] = deque()
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        self._epoch = time.time() - time.monotonic()
        self.watch(self._woken, self._run_posted)

    def now(self) -> float:
        """Epoch seconds that never step back."""
        return self._epoch + time.monotonic()

    def watch(self, fd: int, on_ready: Callable[[], None], writing: bool = False) -> None:
        self.forget(fd)
        events = selectors.EVENT_WRITE if writing else selectors.EVENT_READ
        self._selector.register(fd, events, on_ready)

    def forget(self, fd: int) -> None:
        with suppress(KeyError):
            self._selector.unregister(fd)

    def post(self, action: Callable[[], None]) -> None:
        """Run `action` in the loop. This is how other threads get anything done."""
        self._posted.append(action)
        with suppress(BlockingIOError):
            os.write(self._wake, b"!")

    def turn(self, timeout: float) -> bool:
        """Handle what is ready, waiting at most `timeout` for it. False if nothing was."""
        ready = self._selector.select(timeout)
        for key, _ in ready:
            key.data()
        return bool(ready)

    def _run_posted(self) -> None:
        os.read(self._woken, 4096)
        while self._posted:
            self._posted.popleft()()
