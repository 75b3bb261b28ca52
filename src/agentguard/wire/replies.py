"""Reads a reply as its bytes arrive."""

from collections.abc import Mapping

from agentguard.wire.apis import DECODERS
from agentguard.wire.apis.bedrock import usage_in_headers
from agentguard.wire.framing import Frames, Framing, framing_for
from agentguard.wire.model import Reply, Request

_BLANKS = b" \t\r\n\xef\xbb\xbf"  # with the bytes of a byte order mark
_SOUND = ("audio/", "application/octet-stream")


class ReplyReader:
    """Takes decompressed bytes, split anywhere. On a WebSocket each feed is one whole frame.

    `headers`, with names in lower case, matter only to Bedrock, where some models report their
    usage nowhere else.
    """

    def __init__(
        self, request: Request, content_type: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        self._decoder = DECODERS[request.api](request)
        self._framing: Framing | None = Frames(self._decoder) if request.websocket else None
        self._gave_up = request.api == "speech" and content_type.startswith(_SOUND)
        self._header_usage = usage_in_headers(headers) if headers else None

    def feed(self, data: bytes) -> None:
        if self._gave_up:
            return
        if self._framing is None:
            data = data.lstrip(_BLANKS)
            if not data:
                return
            self._framing = framing_for(data, self._decoder)
        try:
            self._framing.feed(data)
        except (ValueError, RecursionError):
            self._give_up(self._framing)

    def reply(self) -> Reply:
        """What is known so far."""
        framing = self._framing
        if framing and not self._gave_up:
            try:
                framing.take_events()
            except (ValueError, RecursionError):
                self._give_up(framing)
        reply = self._decoder.result()
        if framing and framing.damaged:
            reply.complete = False
        if self._header_usage and not reply.complete:
            reply.usage, reply.complete = self._header_usage, True
        return reply

    def _give_up(self, framing: Framing) -> None:
        self._gave_up = framing.damaged = True
        framing.buffer.clear()
