"""OpenAI Realtime on a WebSocket. Each response that the model gives is one call."""

from agentguard.wire.api import Api, Endpoint
from agentguard.wire.apis.responses import ResponsesDecoder
from agentguard.wire.model import Prompt, Request
from agentguard.wire.values import Json, dig, parse, whole

# The session's audio and instructions travel in other frames. This is allowed for what they add
# to the input of the response before.
TURN_TOKENS = 4_000
REPLY_TOKENS = 4_096


def read_frame(endpoint: Endpoint, data: bytes) -> Request | None:
    if b"response.create" not in data:
        return None
    frame = parse(data, dict)
    if frame.get("type") != "response.create":
        return None
    return Request(
        endpoint.api,
        endpoint.host,
        endpoint.model,
        data,
        stream=True,
        output_cap=whole(dig(frame, "response", "max_output_tokens")) or REPLY_TOKENS,
        editable=True,
        cap_fields=("response.max_output_tokens",),
        unbounded=True,
        prompt=Prompt((hash(endpoint.api),), (0,), loose_tokens=TURN_TOKENS + len(data)),
    )


class RealtimeDecoder(ResponsesDecoder):
    def read(self, event: Json) -> None:
        # Once the response has begun, an error is about some other frame.
        if event.get("type") == "error" and self.reply.id:
            return
        if dig(event, "response", "id") in (None, self.reply.id) or not self.reply.id:
            super().read(event)


APIS = (Api("realtime", r"/realtime", read_frame, RealtimeDecoder, "WS"),)
