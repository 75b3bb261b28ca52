"""OpenAI Realtime on a WebSocket. Each response, and each transcript of speech, is one call.

A response's input travels in other frames, so the shim adds what it knows of those to the frame
that it asks about, under "so_far" (see shim/realtime.py).
"""

from dataclasses import replace

import msgspec

from agentguard.wire.api import Api, Endpoint
from agentguard.wire.apis.audio import TranscriptionDecoder
from agentguard.wire.apis.responses import ResponsesDecoder, item_message
from agentguard.wire.model import Prompt, Request
from agentguard.wire.prompts import allow_cap, new_request
from agentguard.wire.values import Json, count, dig, dump, obj, objects, parse, string

REPLY_TOKENS = 4_096  # the highest cap that the API takes
_BYTES_PER_AUDIO_TOKEN = 6_400  # ten tokens a second, of 24 kHz PCM in base64
_TURN_TOKENS = 2_000  # for denser formats, and speech that came while the last reply was written
_TRANSCRIBED = "conversation.item.input_audio_transcription.completed"


def read_frame(endpoint: Endpoint, data: bytes) -> Request | None:
    frame = parse(data, dict)
    so_far = obj(frame.get("so_far"))
    session, asked = obj(so_far.get("session")), obj(frame.get("response"))
    if frame.get("type") != "response.create" or session.get("type") == "transcription":
        return None
    audio_bytes, after = count(so_far.get("audio_bytes")), string(so_far.get("after"))
    items = objects(so_far.get("items")) + objects(asked.get("input"))
    if audio_bytes:  # no two utterances are the same
        items.append({"role": "user", "content": f"<<attachment {hash(after) % 2**48:x}>>"})
    preamble = [asked.get(key) or session.get(key) for key in ("instructions", "tools")]
    request = new_request(
        endpoint,
        b"",
        model=session.get("model"),
        messages=[dump(item) for item in items],
        decode=item_message,
        preamble=[msgspec.Raw(dump(part)) for part in preamble if part],
        stream=True,
        continues=after or None,
    )
    request.body, request.unbounded = data, True
    heard = audio_bytes and _TURN_TOKENS + audio_bytes // _BYTES_PER_AUDIO_TOKEN
    request.prompt = replace(request.prompt, loose_tokens=heard)
    cap = asked.get("max_output_tokens") or session.get("max_output_tokens")  # or "inf"
    allow_cap(request, cap if type(cap) is int else REPLY_TOKENS, "response.max_output_tokens")
    return request


def read_transcript(endpoint: Endpoint, data: bytes) -> Request | None:
    """The server's frame, which is both the first news of this call and its whole reply."""
    frame = parse(data, dict)
    if frame.get("type") != _TRANSCRIBED:
        return None
    session = dig(frame, "so_far", "session")
    model = dig(session, "audio", "input", "transcription", "model")
    return Request(
        endpoint.api,
        endpoint.host,
        string(model or dig(session, "input_audio_transcription", "model")),
        data,
        stream=True,
        output_cap=len(string(frame.get("transcript")).encode()) + 1,
        prompt=Prompt(loose_tokens=_TURN_TOKENS),
    )


class RealtimeDecoder(ResponsesDecoder):
    def read(self, event: Json) -> None:
        # Once the response has begun, an error is about some other frame.
        if event.get("type") == "error" and self.reply.id:
            return
        if dig(event, "response", "id") in (None, self.reply.id) or not self.reply.id:
            super().read(event)


APIS = (
    Api("realtime", r"/realtime", read_frame, RealtimeDecoder, "WS"),
    Api("transcription", r"/realtime", read_transcript, TranscriptionDecoder, "WS"),
)
