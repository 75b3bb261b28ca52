"""OpenAI embeddings."""

import base64
import struct
from collections.abc import Iterator

from agentguard.demo.apis.chat import error as error
from agentguard.demo.apis.common import Completion, count_tokens
from agentguard.demo.script import Call, Json

VECTOR = (0.5, -0.5, 0.5, -0.5)


def read(path: str, body: Json) -> Call:
    return Call("embeddings", body["model"], body, count_tokens(body["input"]))


def reply(completion: Completion) -> Json:
    body, tokens = completion.call.body, completion.charge.input_tokens
    count = len(body["input"]) if isinstance(body["input"], list) else 1
    packed = base64.b64encode(struct.pack("<4f", *VECTOR)).decode()
    vector = packed if body.get("encoding_format") == "base64" else VECTOR
    return {
        "object": "list",
        "model": completion.charge.model,
        "data": [{"object": "embedding", "index": i, "embedding": vector} for i in range(count)],
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def events(completion: Completion) -> Iterator[bytes]:
    """Embeddings are never streamed."""
    yield from ()
