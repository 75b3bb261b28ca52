"""What every API's module is built from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from agentguard.demo.bill import Charge
from agentguard.demo.script import Call, Json

BYTES_PER_TOKEN = 4


class InvalidRequest(Exception):
    """The real API answers this request with HTTP 400."""


@dataclass(frozen=True, slots=True)
class ToolUse:
    id: str
    name: str
    arguments: Json

    @property
    def arguments_text(self) -> str:
        return to_json(self.arguments).decode()


@dataclass(frozen=True, slots=True)
class Completion:
    """What the model wrote, after any output cap."""

    call: Call
    charge: Charge
    text: str
    tools: list[ToolUse]
    chunks: int

    def pieces(self) -> list[str]:
        size = len(self.text)
        count = min(self.chunks, size)
        return [self.text[size * i // count : size * (i + 1) // count] for i in range(count)]


class Api(Protocol):
    def read(self, path: str, body: Json) -> Call: ...

    def reply(self, completion: Completion) -> Json: ...

    def events(self, completion: Completion) -> Iterator[bytes]: ...

    def error(self, status: int, message: str) -> Json: ...


to_json = msgspec.json.encode


def count_tokens(*parts: object) -> int:
    return sum(len(to_json(part)) for part in parts if part) // BYTES_PER_TOKEN + 1


def text_of(content: Any) -> str:
    """A message's content is a string or a list of blocks, in every API."""
    if isinstance(content, list):
        return "".join(text_of(block.get("text") or block.get("content")) for block in content)
    return content if isinstance(content, str) else ""


def data_event(data: Json) -> bytes:
    return b"data: %b\n\n" % to_json(data)


def named_event(name: str, /, **fields: object) -> bytes:
    return b"event: %b\n%b" % (name.encode(), data_event({"type": name, **fields}))
