"""Embeddings in OpenAI's format, at the Gemini API and at Vertex."""

from typing import Any

import msgspec

from agentguard.wire.api import ABSENT, Api, Decoder, Endpoint, RawItems
from agentguard.wire.model import Request, Usage
from agentguard.wire.prompts import new_request
from agentguard.wire.values import Json, count, dig, objects, parse, whole


class Body(msgspec.Struct):
    model: Any = None
    input: RawItems = None
    texts: RawItems = None
    inputs: RawItems = None
    requests: RawItems = None
    instances: RawItems = None
    content: msgspec.Raw = ABSENT


def read_embeddings(endpoint: Endpoint, data: bytes) -> Request | None:
    body = parse(data, Body)
    inputs = body.input or body.texts or body.inputs or body.requests or body.instances
    if not (endpoint.is_provider or ((body.model or endpoint.model) and (inputs or body.content))):
        return None
    request = new_request(
        endpoint, data, model=body.model, messages=inputs, preamble=[body.content]
    )
    request.output_cap = 0
    return request


class EmbeddingsDecoder(Decoder):
    bulk = ("data", "embedding", "embeddings")

    def read(self, event: Json) -> None:
        self.identify(event.get("id"), event.get("model"))
        self.reply.failed = bool(event.get("error"))
        reported = (
            dig(event, "usage", "prompt_tokens"),
            dig(event, "usage", "total_tokens"),
            dig(event, "usageMetadata", "promptTokenCount"),
            dig(event, "meta", "billed_units", "input_tokens"),
            event.get("prompt_eval_count"),
            sum(
                count(dig(prediction, "embeddings", "statistics", "token_count"))
                for prediction in objects(event.get("predictions"))
            )
            or None,
        )
        counts = [tokens for tokens in map(whole, reported) if tokens is not None]
        if counts:
            self.settle(Usage(input_tokens=max(counts)))


APIS = (
    Api("embeddings", r"/embeddings|/v[12]/embed", read_embeddings, EmbeddingsDecoder),
    Api(
        "embeddings",
        r"/(?P<model>[^/]+):(?:embedContent|batchEmbedContents)",
        read_embeddings,
        EmbeddingsDecoder,
        distinctive=True,
    ),
    Api(
        "embeddings",
        r"/publishers/google/models/(?P<model>[^/]*embedding[^/]*):predict",
        read_embeddings,
        EmbeddingsDecoder,
    ),
)
