"""Ollama's own API. Its calls are free, but they can loop like any others."""

from typing import Any

import msgspec

from agentguard.wire.api import ABSENT, Api, Decoder, Endpoint, RawItems
from agentguard.wire.apis.chat import chat_message
from agentguard.wire.apis.embeddings import EmbeddingsDecoder, read_embeddings
from agentguard.wire.model import Request, Usage
from agentguard.wire.prompts import allow_cap, new_request
from agentguard.wire.tools import read_tools
from agentguard.wire.values import Json, count, dig, obj, parse, string, whole


class Body(msgspec.Struct):
    model: Any = None
    messages: RawItems = None
    prompt: RawItems = None
    system: msgspec.Raw = ABSENT
    tools: msgspec.Raw = ABSENT
    format: msgspec.Raw = ABSENT
    stream: Any = None
    options: Any = None


def read_call(endpoint: Endpoint, data: bytes) -> Request | None:
    body = parse(data, Body)
    messages = body.messages if endpoint.path.endswith("/chat") else body.prompt
    if not (body.model and messages):  # with no input it only loads or unloads the model
        return None
    request = new_request(
        endpoint,
        data,
        model=body.model,
        messages=messages,
        decode=chat_message,
        preamble=(body.system, body.tools),
        schema=body.format,
        tools=read_tools(bytes(body.tools)),
        stream=body.stream is not False,
    )
    allow_cap(request, whole(dig(body.options, "num_predict")), "options.num_predict")
    # Many web applications have these paths too, and must not be sent Ollama's options.
    request.editable = endpoint.host.endswith(":11434") or body.options is not None
    return request


class OllamaDecoder(Decoder):
    cap_mark = r'"done_reason"\s*:\s*"length"'

    def read(self, event: Json) -> None:
        self.identify(None, event.get("model"))
        self.draft.say(string(event.get("response")))
        self.draft.add(chat_message(obj(event.get("message"))))
        self.reply.failed |= bool(event.get("error"))
        if event.get("done"):
            self.reply.hit_cap = event.get("done_reason") == "length"
            self.settle(
                Usage(count(event.get("prompt_eval_count")), count(event.get("eval_count")))
            )


APIS = (
    Api("ollama", r"/api/(?:chat|generate)", read_call, OllamaDecoder),
    Api("ollama-embed", r"/api/embed", read_embeddings, EmbeddingsDecoder),
)
