"""The websockets package, which carries the SDKs' WebSocket calls: sync, asyncio and legacy."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from ..link import Link
from ..pumps import AsyncPump, Pump, payload
from ..routes import is_billable
from ..sockets import Socket
from ..waiting import finish

_WHOLE = (str, bytes, bytearray, memoryview)
_opening = threading.Lock()


def install(client: Any, link: Link) -> None:
    connection = getattr(client, "ClientConnection", None) or client.WebSocketClientProtocol
    if inspect.iscoroutinefunction(connection.send):
        _guard_async(connection, link)
    else:
        _guard_sync(connection, link)


def _guard_sync(cls: Any, link: Link) -> None:
    send, recv, recv_streaming = cls.send, cls.recv, cls.recv_streaming
    guard_of = _guards(link, recv, Pump)

    @functools.wraps(send)
    def guarded_send(connection: Any, message: Any, *args: Any, **options: Any) -> Any:
        socket, _ = guard_of(connection)
        if socket is None or isinstance(message, dict):  # the library has an error for that
            return send(connection, message, *args, **options)
        whole = message if isinstance(message, _WHOLE) else _joined(list(message))

        async def transmit(edited: str | None) -> Any:
            return send(connection, edited or whole, *args, **options)

        return finish(socket.send(payload(whole), transmit))

    @functools.wraps(recv)
    def guarded_recv(connection: Any, *args: Any, **options: Any) -> Any:
        _, pump = guard_of(connection)
        if pump is None:
            return recv(connection, *args, **options)
        options.update(zip(("timeout", "decode"), args))
        return _decoded(pump.take(options.get("timeout")), options.get("decode"))

    @functools.wraps(recv_streaming)
    def guarded_streaming(connection: Any, *args: Any, **options: Any) -> Iterator[Any]:
        if guard_of(connection)[1] is None:
            yield from recv_streaming(connection, *args, **options)
        else:
            yield guarded_recv(connection, None, *args, **options)

    cls.send, cls.recv, cls.recv_streaming = guarded_send, guarded_recv, guarded_streaming


def _guard_async(cls: Any, link: Link) -> None:
    send, recv, recv_streaming = cls.send, cls.recv, getattr(cls, "recv_streaming", None)
    guard_of = _guards(link, recv, AsyncPump)

    @functools.wraps(send)
    async def guarded_send(connection: Any, message: Any, *args: Any, **options: Any) -> Any:
        socket, _ = guard_of(connection)
        if socket is None or isinstance(message, dict):
            return await send(connection, message, *args, **options)
        if hasattr(message, "__aiter__"):
            message = [fragment async for fragment in message]
        whole = message if isinstance(message, _WHOLE) else _joined(list(message))
        return await socket.send(
            payload(whole), lambda edited: send(connection, edited or whole, *args, **options)
        )

    @functools.wraps(recv)
    async def guarded_recv(connection: Any, *args: Any, **options: Any) -> Any:
        _, pump = guard_of(connection)
        if pump is None:
            return await recv(connection, *args, **options)
        return _decoded(await pump.take(), *args, **options)

    cls.send, cls.recv = guarded_send, guarded_recv
    if recv_streaming is None:
        return

    @functools.wraps(recv_streaming)
    async def guarded_streaming(connection: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
        if guard_of(connection)[1] is None:
            async for fragment in recv_streaming(connection, *args, **options):
                yield fragment
        else:
            yield await guarded_recv(connection, *args, **options)

    cls.recv_streaming = guarded_streaming


def _guards(link: Link, recv: Any, pump_class: Any) -> Callable[[Any], tuple[Socket | None, Any]]:
    name = f"_agentguard_{id(link)}"

    def open_guard(connection: Any) -> tuple[Socket | None, Any]:
        origin, target = _address(connection)
        if not is_billable("WS", target):
            return None, None
        socket = Socket(link, origin, target, blocking=pump_class is Pump)
        if not socket.carries_responses:
            return socket, None
        return socket, pump_class(socket, functools.partial(recv, connection))

    def guard_of(connection: Any) -> tuple[Socket | None, Any]:
        guards: dict[str, tuple[Socket | None, Any]] = vars(connection)
        if name not in guards:
            with _opening:
                guards[name] = guards.get(name) or open_guard(connection)
        return guards[name]

    return guard_of


def _address(connection: Any) -> tuple[str, str]:
    if hasattr(connection, "request_headers"):  # the legacy implementation
        headers, target = connection.request_headers, connection.path
    else:
        headers, target = connection.request.headers, connection.request.path
    return f"ws://{headers.get_all('Host')[-1]}", target


def _joined(fragments: list[Any]) -> str | bytes:
    return (
        "".join(fragments) if fragments and isinstance(fragments[0], str) else b"".join(fragments)
    )


def _decoded(message: str | bytes, decode: bool | None = None) -> str | bytes:
    if decode is None or decode == isinstance(message, str):
        return message
    return message.encode() if isinstance(message, str) else message.decode()
