"""Speech, transcription and translation in OpenAI's format."""

import math

from agentguard.wire.api import Api, Decoder, Endpoint
from agentguard.wire.apis.openai_usage import read_usage
from agentguard.wire.forms import read_form
from agentguard.wire.model import Prompt, Request, Usage
from agentguard.wire.prompts import TEMPLATE_TOKENS
from agentguard.wire.values import Json, dig, number, parse, string

FEWEST_BYTES_PER_SECOND = 2_000  # 16 kbit/s, for a file whose header does not say
REMOTE_SECONDS = 3_600  # a recording given by URL
HEARD_TOKENS_PER_SECOND = 20
WRITTEN_TOKENS_PER_SECOND = 10
SPOKEN_TOKENS_PER_CHARACTER = 3
_SLOWEST_SPEECH = 0.25


def read_speech(endpoint: Endpoint, data: bytes) -> Request | None:
    body = parse(data, dict)
    model, text = endpoint.model or string(body.get("model")), string(body.get("input"))
    if not (model and text):
        return None
    speed = max(_SLOWEST_SPEECH, number(body.get("speed")) or 1)
    return Request(
        endpoint.api,
        endpoint.host,
        model,
        data,
        stream=True,  # audio may be played as it arrives
        output_cap=math.ceil(len(text) * SPOKEN_TOKENS_PER_CHARACTER / speed),
        units={"character": len(text)},
        prompt=Prompt(loose_tokens=len(data)),
    )


class SpeechDecoder(Decoder):
    noise = rb' ?\{"type": ?"speech\.audio\.delta"'

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        if request.model.startswith("tts"):  # billed by the character, so the request says it all
            self.settle(Usage(units=request.units))

    def read(self, event: Json) -> None:
        if usage := read_usage(event.get("usage"), self.request):
            usage.audio_output_tokens = usage.output_tokens
            self.settle(usage)


def read_transcription(endpoint: Endpoint, data: bytes) -> Request | None:
    fields, files = read_form(data)
    model = endpoint.model or string(fields.get("model"))
    if not model:
        return None
    seconds = sum(map(_longest_seconds, files)) if files else REMOTE_SECONDS
    hint = len(string(fields.get("prompt")).encode())
    return Request(
        endpoint.api,
        endpoint.host,
        model,
        data,
        stream=fields.get("stream") in (True, "true"),
        output_cap=TEMPLATE_TOKENS + seconds * WRITTEN_TOKENS_PER_SECOND,
        unbounded=not files,
        units={"second": seconds},
        prompt=Prompt(loose_tokens=TEMPLATE_TOKENS + hint + seconds * HEARD_TOKENS_PER_SECOND),
    )


def _longest_seconds(recording: bytes) -> int:
    is_wave = recording[:4] == b"RIFF" and recording[8:16] == b"WAVEfmt "
    stated_rate = int.from_bytes(recording[28:32], "little") if is_wave else 0
    return math.ceil(len(recording) / (stated_rate or FEWEST_BYTES_PER_SECOND))


class TranscriptionDecoder(Decoder):
    def read(self, event: Json) -> None:
        seconds = number(dig(event, "usage", "seconds") or event.get("duration"))
        usage = read_usage(event.get("usage"), self.request)
        self.settle(usage or (None if seconds is None else Usage(units={"second": seconds})))


APIS = (
    Api("speech", r"/audio/speech", read_speech, SpeechDecoder),
    Api(
        "transcription",
        r"/audio/(?:transcriptions|translations)",
        read_transcription,
        TranscriptionDecoder,
    ),
)
