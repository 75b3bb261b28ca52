"""The link to a supervisor: JSON lines over a Unix socket, each followed by its body."""

from __future__ import annotations

import contextlib
import errno
import functools
import json
import os
import resource
import sys
from typing import Any, NoReturn

from .lifeline import Socket, end_process
from .link import Message, Stopped
from .loops import Loops, Turn
from .waiting import block_until_ready, finish, running_loop, until_ready

IDLE_LINES = 64
READ_SIZE = 64 * 1024
JOINED_SIZE = 256 * 1024  # up to here, a copy costs less than waking the supervisor twice

_channels: dict[str, Channel] = {}


# One call's messages are nearly always those of the call before it.
@functools.lru_cache(maxsize=256)
def _without_size(fields: tuple[tuple[str, Any], ...]) -> bytes:
    return json.dumps(dict(fields)).encode()[:-1]


_verdict = functools.lru_cache(maxsize=64)(json.loads)


def channel_at(path: str) -> Channel:
    if path not in _channels:
        _channels[path] = Channel(path)
    return _channels[path]


class Channel:
    def __init__(self, path: str) -> None:
        self._path = path
        self.idle: list[Socket] = []
        self.sockets: set[Socket] = set()
        self._most_sockets = IDLE_LINES
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._descriptors = sys.maxsize if hard < 0 else hard
        # The supervisor has the same limit, and it must last for the idle lines of every process.
        self.most_idle = min(IDLE_LINES, self._descriptors // IDLE_LINES)
        self._loops = Loops(self._descriptors)
        os.register_at_fork(after_in_child=self._leave_to_parent)

    def open_line(self, blocking: bool) -> SocketLine:
        self._loops.give_up_closed()
        line = SocketLine(self, blocking)
        if not blocking and (loop := running_loop()):
            line.turn = self._loops.join(loop, line)
        else:
            line.attach(self.connect())
        return line

    def connect(self) -> Socket:
        try:
            return self._socket()
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                raise  # as the agent's own connection would have
            self.lost()

    def lost(self) -> NoReturn:
        end_process()

    def refusal(self, verdict: Message) -> BaseException:
        return Stopped(verdict["exit_code"])

    def notify(self, event: Message) -> None:
        with contextlib.suppress(OSError):
            line = SocketLine(self, blocking=True)
            line.attach(self._socket())
            finish(line.send(event))
            line.release()

    def _socket(self) -> Socket:
        with contextlib.suppress(IndexError):
            while True:
                socket = self.idle.pop()
                if socket.is_ours():
                    return socket
                self.sockets.discard(socket)
        if len(self.sockets) >= self._most_sockets:
            self._make_room()
        socket = Socket(self._path)
        os.set_blocking(socket.fd, False)
        self.sockets.add(socket)
        return socket

    def _make_room(self) -> None:
        """Thousands of tasks may wait at once, and must not use up the agent's descriptors."""
        self._most_sockets += IDLE_LINES
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft != hard:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (soft + IDLE_LINES, hard))

    def _leave_to_parent(self) -> None:
        self.idle.clear()
        self._loops = Loops(self._descriptors)
        while self.sockets:
            self.sockets.pop().close()


class SocketLine:
    def __init__(self, channel: Channel, blocking: bool) -> None:
        self.blocking = blocking
        self.turn: Turn | None = None  # on an event loop, it connects when that comes
        self._channel = channel
        self._socket: Socket | None = None
        self._received = bytearray()

    def attach(self, socket: Socket) -> None:
        self._socket = socket

    @property
    def _fd(self) -> int:
        """Negative once the line is given up, or in a fork of the process that opened it."""
        return self._socket.fd if self._socket else -1

    async def send(self, event: Message, body: bytes = b"") -> None:
        if self.turn:
            if event["event"] == "ask":
                await self.turn.take()
                self.attach(self._channel.connect())
            else:
                self.turn.pass_on()
        head = b'%b, "size": %d}\n' % (_without_size(tuple(event.items())), len(body))
        for part in (head + body,) if len(body) < JOINED_SIZE else (head, body):
            unsent = memoryview(part)
            while unsent and self._fd >= 0:
                try:
                    unsent = unsent[os.write(self._fd, unsent) :]
                except BlockingIOError:
                    await self._ready(writing=True)
                except OSError:
                    self._channel.lost()

    async def receive(self) -> tuple[Message, bytes]:
        if self._fd < 0:
            return {"do": "deliver"}, b""
        received = self._received
        while b"\n" not in received:
            await self._read()
        start = received.index(b"\n") + 1
        verdict = _verdict(received[:start].decode())
        end = start + verdict["size"]
        while len(received) < end:
            await self._read()
        body = bytes(received[start:end])
        del received[:end]
        return verdict, body

    def release(self) -> None:
        if self._socket and len(self._channel.idle) < self._channel.most_idle:
            socket, self._socket = self._socket, None
            self._channel.idle.append(socket)
        self.abandon()

    def abandon(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            self._channel.sockets.discard(socket)
            socket.close()
        turn, self.turn = self.turn, None
        if turn:
            turn.leave()

    async def _read(self) -> None:
        await self._ready(writing=False)
        try:
            data = os.read(self._fd, READ_SIZE)
        except BlockingIOError:
            return
        except ConnectionError:
            self._channel.lost()
        if not data:
            self._channel.lost()
        self._received += data

    async def _ready(self, writing: bool) -> None:
        if self.blocking:
            block_until_ready(self._fd, writing)
        else:
            await until_ready(self._fd, writing)
