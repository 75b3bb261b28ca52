"""Read a WebSocket as its frames come, and keep them for the agent.

So a response is charged, and its budget freed, even while the agent is busy or waiting to send.
"""

from __future__ import annotations

import queue
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from .sockets import Socket
from .waiting import finish


def payload(message: Any) -> bytes:
    if isinstance(message, str):
        return message.encode(errors="surrogatepass")
    return bytes(message) if isinstance(message, (bytes, bytearray, memoryview)) else b""


class Pump:
    """`receive` raises at the end of the connection. So does `take`, from then on."""

    def __init__(self, socket: Socket, receive: Callable[[], Any]) -> None:
        self._inbox: queue.Queue[Any] = queue.Queue()
        threading.Thread(target=self._run, args=(socket, receive), daemon=True).start()

    def take(self, timeout: float | None) -> Any:
        try:
            item = self._inbox.get(timeout=timeout and max(timeout, 0))
        except queue.Empty:
            raise TimeoutError(f"timed out in {timeout:.1f}s") from None
        if isinstance(item, BaseException):
            self._inbox.put(item)
            raise item
        return item

    def _run(self, socket: Socket, receive: Callable[[], Any]) -> None:
        try:
            while True:
                message = receive()
                finish(socket.received(payload(message)))
                self._inbox.put(message)
        except BaseException as ending:
            socket.closed()
            self._inbox.put(ending)


class AsyncPump:
    def __init__(
        self,
        socket: Socket,
        receive: Callable[[], Awaitable[Any]],
        frame_in: Callable[[Any], bytes] = payload,
    ) -> None:
        asyncio = sys.modules["asyncio"]
        self._inbox = asyncio.Queue()
        self._task = asyncio.create_task(self._run(socket, receive, frame_in))

    async def take(self) -> Any:
        item = await self._inbox.get()
        if isinstance(item, BaseException):
            self._inbox.put_nowait(item)
            raise item
        return item

    async def _run(
        self,
        socket: Socket,
        receive: Callable[[], Awaitable[Any]],
        frame_in: Callable[[Any], bytes],
    ) -> None:
        try:
            while True:
                message = await receive()
                await socket.received(frame_in(message))
                self._inbox.put_nowait(message)
        except BaseException as ending:
            socket.closed()
            self._inbox.put_nowait(ending)
