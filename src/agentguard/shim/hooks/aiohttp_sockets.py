"""WebSockets in aiohttp."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from typing import Any

from ..link import Link
from ..pumps import AsyncPump, payload
from ..routes import is_billable
from ..sockets import Socket


class _Closed(Exception):
    """aiohttp returns its last message, where a pump expects an exception."""

    def __init__(self, message: Any) -> None:
        self.message = message


def install(client_ws: Any, link: Link) -> None:
    cls, kinds = client_ws.ClientWebSocketResponse, client_ws.WSMsgType
    receive, name = cls.receive, f"_agentguard_{id(link)}"

    def guard_of(connection: Any) -> tuple[Socket | None, AsyncPump | None]:
        guards: dict[str, tuple[Socket | None, AsyncPump | None]] = vars(connection)
        if name not in guards:
            url, socket, pump = connection._response.url, None, None
            if is_billable("WS", url.path):
                socket = Socket(link, str(url.origin()), url.raw_path_qs, blocking=False)
            if socket and socket.carries_responses:
                pump = AsyncPump(
                    socket, lambda: next_message(connection), lambda m: payload(m.data)
                )
            guards[name] = socket, pump
        return guards[name]

    async def next_message(connection: Any) -> Any:
        while True:
            with contextlib.suppress(asyncio.TimeoutError):  # the agent's to have, if it is waiting
                message = await receive(connection)
                if message.type in (kinds.CLOSE, kinds.CLOSING, kinds.CLOSED, kinds.ERROR):
                    raise _Closed(message)
                return message

    @functools.wraps(receive)
    async def guarded_receive(connection: Any, timeout: float | None = None) -> Any:
        _, pump = guard_of(connection)
        if pump is None:
            return await receive(connection, timeout)
        usual = getattr(connection, "_receive_timeout", None)
        usual = getattr(connection._timeout, "ws_receive", usual)
        try:
            return await asyncio.wait_for(pump.take(), timeout or usual)
        except _Closed as closed:
            message, closed.message = closed.message, None
            return message or await receive(connection, timeout)

    def guard_sending(send: Any) -> Any:
        @functools.wraps(send)
        async def guarded(connection: Any, data: Any, *args: Any, **options: Any) -> Any:
            def transmit(edited: str | None) -> Any:
                frame = edited.encode() if edited and not isinstance(data, str) else edited
                return send(connection, frame or data, *args, **options)

            socket, _ = guard_of(connection)
            return await (socket.send(payload(data), transmit) if socket else transmit(None))

        return guarded

    cls.receive = guarded_receive
    cls.send_str, cls.send_bytes = guard_sending(cls.send_str), guard_sending(cls.send_bytes)
