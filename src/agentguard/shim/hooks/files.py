"""What the two libraries that read a reply as a file have in common."""

from __future__ import annotations

import io
from typing import Any

from ..body import Body
from ..waiting import finish


def body_bytes(body: Any) -> bytes:
    """Text, a buffer, a file or an iterable, as bytes that can be sent more than once."""
    if hasattr(body, "read"):
        body = body.read()
    if isinstance(body, str):
        return body.encode()
    if body is None or isinstance(body, bytes):
        return body or b""
    try:
        return memoryview(body).tobytes()
    except TypeError:
        return b"".join(map(body_bytes, body))


def header_text(headers: Any) -> dict[str, str]:
    return {_text(name).lower(): _text(value) for name, value in (headers or {}).items()}


def without_length(headers: Any) -> dict[Any, Any]:
    framing = ("content-length", "transfer-encoding")
    return {name: value for name, value in headers.items() if _text(name).lower() not in framing}


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


class BodyFile(io.RawIOBase):
    def __init__(self, body: Body) -> None:
        self._body = body
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(finish(self._body.read()))
        size = min(len(buffer), len(unread))
        buffer[:size] = unread[:size]
        self._unread = unread[size:]
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            finish(self._body.close())
