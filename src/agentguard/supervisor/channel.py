"""The supervisor's end of the channel: one connection for each call in flight."""

import resource
import socket
from collections.abc import Callable
from typing import Any

from agentguard.supervisor.frames import FrameError, FrameReader, frame
from agentguard.supervisor.loop import Loop

READ_SIZE = 256 * 1024
SPARE_DESCRIPTORS = 64  # for the record, the report and looking at processes

Handler = Callable[["Connection", dict[str, Any], bytes], None]


class Channel:
    def __init__(
        self,
        listener: socket.socket,
        loop: Loop,
        on_event: Handler,
        on_close: Callable[["Connection"], None],
    ) -> None:
        self.loop = loop
        self.on_event = on_event
        self.on_close = on_close
        self.buffer = memoryview(bytearray(READ_SIZE))
        self._listener = listener
        self._room = max(resource.getrlimit(resource.RLIMIT_NOFILE)[0] - SPARE_DESCRIPTORS, 16)
        loop.watch(listener.fileno(), self._accept)

    def make_room(self) -> None:
        if not self._room:
            self.loop.watch(self._listener.fileno(), self._accept)
        self._room += 1

    def _accept(self) -> None:
        while self._room:
            try:
                accepted, _ = self._listener.accept()
            except (BlockingIOError, ConnectionError):
                return
            self._room -= 1
            Connection(accepted, self)
        self.loop.forget(self._listener.fileno())  # the others wait in its backlog


class Connection:
    def __init__(self, accepted: socket.socket, channel: Channel) -> None:
        self.pid: int | None = None  # set if this is a process's lifeline
        self.heard = True  # false if it closed before it had read our last verdict
        self._socket = accepted
        self._channel = channel
        self._frames = FrameReader()
        self._unsent = bytearray()
        accepted.setblocking(False)
        channel.loop.watch(accepted.fileno(), self._read)

    def answer(self, verdict: dict[str, Any], body: bytes = b"") -> None:
        backed_up = bool(self._unsent)
        self._unsent += frame(verdict, body)
        if not backed_up and not self._write():
            self._channel.loop.watch(self._socket.fileno(), self._write_on, writing=True)

    def _write(self) -> bool:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.heard = False
            self._unsent.clear()  # reading will find it closed
        return not self._unsent

    def _write_on(self) -> None:
        if self._write():
            self._channel.loop.watch(self._socket.fileno(), self._read)

    def _read(self) -> None:
        channel = self._channel
        try:
            size = self._socket.recv_into(channel.buffer)
        except BlockingIOError:
            return
        except ConnectionError:
            self.heard = False
            size = 0
        try:
            for event, body in self._frames.feed(bytes(channel.buffer[:size])):
                channel.on_event(self, event, body)
        except FrameError:
            size = 0
        if not size:
            channel.loop.forget(self._socket.fileno())
            self._socket.close()
            channel.make_room()
            channel.on_close(self)
