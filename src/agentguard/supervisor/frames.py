"""The channel's format: a JSON line, then as many raw bytes as its `size` says."""

from collections.abc import Iterator
from typing import Any

import msgspec

MAX_LINE = 1024 * 1024

_decode = msgspec.json.Decoder(dict[str, Any]).decode
_encode = msgspec.json.Encoder().encode


class FrameError(ValueError):
    """What arrived is not from the shim."""


def frame(message: dict[str, Any], body: bytes) -> bytes:
    return b"%b\n%b" % (_encode({**message, "size": len(body)}), body)


class FrameReader:
    def __init__(self) -> None:
        self._line = b""
        self._event: dict[str, Any] | None = None
        self._parts: list[bytes] = []
        self._missing = 0

    def feed(self, data: bytes) -> Iterator[tuple[dict[str, Any], bytes]]:
        at = 0
        while at < len(data):
            if self._event is None:
                end = data.find(b"\n", at)
                if end < 0:
                    self._line += data[at:]
                    if len(self._line) > MAX_LINE:
                        raise FrameError("an event is too long")
                    return
                self._begin(self._line + data[at:end])
                self._line, at = b"", end + 1
            part = data[at : at + self._missing]
            self._parts.append(part)
            self._missing -= len(part)
            at += len(part)
            if self._event is not None and not self._missing:
                event, body = self._event, b"".join(self._parts)
                self._event, self._parts = None, []
                yield event, body

    def _begin(self, line: bytes) -> None:
        try:
            event = _decode(line)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise FrameError(str(error)) from None
        size = event.get("size", 0)
        if not isinstance(event.get("event"), str) or not isinstance(size, int) or size < 0:
            raise FrameError("an event lacks its name or size")
        self._event, self._missing = event, size
