"""What a script is shown, and what it tells the provider to do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(slots=True)
class Call:
    """A request, as the provider understood it."""

    api: str  # "chat", "responses", "embeddings", "messages" or "gemini"
    model: str
    body: Json
    input_tokens: int
    stream: bool = False
    output_cap: int | None = None
    prompt: str = ""  # the text of the last message
    step: int = 0  # how many earlier replies this conversation holds
    tools: Sequence[str] = ()  # the names on offer
    number: int = 0  # from 1, in the order received
    path: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)  # names in lower case


@dataclass(frozen=True, slots=True)
class Answer:
    text: str = ""
    tools: Sequence[tuple[str, Json]] = ()  # calls to make: (name, arguments)
    model: str | None = None  # the model that the reply names and is billed as

    output_tokens: int | None = None  # reasoning included; by default from the answer's size
    reasoning_tokens: int = 0
    input_tokens: int | None = None  # the cache counts included; by default from the request's size
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0  # Messages only

    delay: float = 0.0  # seconds before the first byte
    chunks: int = 3  # pieces that a streamed text comes in
    pace: float = 0.0  # seconds between stream events
    stall_after: int | None = None  # fall silent after this many events; at 0, before any reply
    after_event: Callable[[int], object] | None = None  # given the number of events sent; may block
    gzip: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)

    status: int = 200  # any other is an error with `text` as its message, and is not billed
    raw: bytes | None = None  # sent in place of the body


Script = Callable[[Call], Answer]


def numbered_answers(call: Call) -> Answer:
    """The default script: a short text that is never the same twice."""
    return Answer(f"This is answer {call.number}.")
