"""Tell the supervisor that this process has the shim, and end the process if it dies."""

from __future__ import annotations

import _socket
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

SIGKILL = 9
_held: list[Socket] = []


class Socket:
    """A bare descriptor: a socket object would warn when collected, and gevent would patch it."""

    def __init__(self, path: str) -> None:
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        try:
            connection.setblocking(True)
            # macOS refuses, where Linux waits, while many processes connect at once.
            for _ in range(0 if sys.platform == "linux" else 50):
                if connection.connect_ex(path) == 0:
                    break
                time.sleep(0.01)
            else:
                connection.connect(path)
            self.fd = connection.detach()
        finally:
            connection.close()
        self._inode = os.fstat(self.fd).st_ino

    def is_ours(self) -> bool:
        """False once closed, even by a daemon that closed everything and reused the number."""
        try:
            return os.fstat(self.fd).st_ino == self._inode
        except OSError:
            return False

    def close(self) -> None:
        if self.is_ours():
            os.close(self.fd)
        self.fd = -1


def hold(channels: list[str]) -> None:
    def connect() -> None:
        while _held:
            _held.pop().close()
        for path in channels:
            try:
                line = Socket(path)
                _end_when_closed(line)  # first, so that a supervisor that dies now fails the write
                os.write(line.fd, b'{"event":"hello","pid":%d}\n' % os.getpid())
            except ConnectionError:
                end_process()
            except OSError:
                # Out of reach, as in a sandbox. The process may run, but cannot call a model.
                continue
            _held.append(line)

    connect()
    os.register_at_fork(after_in_child=connect)


def _end_when_closed(line: Socket) -> None:
    if sys.platform == "linux":
        import fcntl

        # The kernel does it, so it works in a process that hangs in C, and needs no thread.
        fcntl.fcntl(line.fd, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(line.fd, fcntl.F_SETSIG, SIGKILL)
        fcntl.fcntl(line.fd, fcntl.F_SETFL, os.O_ASYNC)
    else:
        import _thread

        def watch() -> None:
            try:
                os.read(line.fd, 1)
            except OSError:
                return
            if line.is_ours():
                end_process()

        _thread.start_new_thread(watch, ())


def end_process() -> NoReturn:
    try:
        os.write(2, b"agentguard: the supervisor cannot be reached, so this process ends.\n")
    finally:
        os._exit(125)
