"""Message content, in the neutral form that the detectors read."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, overload

import msgspec

from agentguard.wire.attachments import attachment
from agentguard.wire.model import Message, ToolCall, ToolResult
from agentguard.wire.values import Json, load, string

Role = Literal["system", "user", "assistant", "tool"]

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_MAX_DRAFT_CHARACTERS = 2_000_000  # several times the longest reply of any model
MAX_DRAFT_CALLS = 1_000


def message(
    role: Any, text: str, calls: Sequence[ToolCall] = (), results: Sequence[ToolResult] = ()
) -> Message:
    """Whatever carries tool results has the role "tool", though some APIs call it a user's."""
    neutral = "tool" if results and not calls else _ROLES.get(string(role), "user")
    return Message(neutral, text, tuple(calls), tuple(results))


def text_of(content: Any) -> str:
    """What a message says. Reasoning and tool blocks are left out."""
    if type(content) is list:
        return "".join(map(text_of, content))
    if type(content) is not dict:
        return string(content)
    if found := attachment(content):
        return f"<<attachment {found.digest & 0xFFFFFFFFFFFF:x}>>"
    if content.get("thought") is True:
        return ""
    return string(content.get("text") or content.get("refusal") or content.get("transcript"))


def result_text(content: Any) -> str:
    """What a tool returned. Data that is not text stands as JSON."""
    if type(content) is list:
        return "\n".join(map(result_text, content))
    if type(content) is dict and (content.get("type") or len(content) == 1):
        return text_of(content) or json_text(content.get("json", content))
    return json_text(content)


def json_text(value: Any) -> str:
    if value is None or type(value) is str:
        return value or ""
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


class Messages(Sequence[Message]):
    """A history whose messages are decoded only when asked for."""

    __slots__ = ("_decode", "_items")

    def __init__(self, items: Sequence[bytes], decode: Callable[[Json], Message]) -> None:
        self._items = items
        self._decode = decode

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | Sequence[Message]:
        if isinstance(index, slice):
            return Messages(self._items[index], self._decode)
        item = self._items[index]
        value = load(item)
        try:
            if type(value) is dict:
                return self._decode(value)
        except RecursionError:
            pass
        return Message("user", string(value) or item.decode(errors="replace"))


class Draft:
    """The assistant's message, as it arrives in fragments."""

    __slots__ = ("_calls", "_room", "_text")

    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: dict[Hashable, tuple[str, str, list[str]]] = {}
        self._room = _MAX_DRAFT_CHARACTERS

    def say(self, text: str) -> None:
        if text and self._room > 0:
            self._room -= len(text)
            self._text.append(text)

    def call(self, key: Hashable, call_id: Any, name: Any, arguments: str = "") -> None:
        """Start a tool call, or add to the one with this key."""
        if key in self._calls or len(self._calls) < MAX_DRAFT_CALLS:
            known_id, known_name, fragments = self._calls.get(key) or ("", "", [])
            self._calls[key] = (known_id or string(call_id), known_name or string(name), fragments)
            self.extend_call(key, arguments)

    def extend_call(self, key: Hashable, arguments: str) -> None:
        if arguments and key in self._calls and self._room > 0:
            self._room -= len(arguments)
            self._calls[key][2].append(arguments)

    def add(self, part: Message) -> None:
        self.say(part.text)
        for call in part.tool_calls:
            self.call(("whole", len(self._calls)), call.id, call.name, call.arguments)

    def message(self) -> Message | None:
        if not self._text and not self._calls:
            return None
        calls = tuple(
            ToolCall(call_id or name, name, "".join(fragments) or "{}")
            for call_id, name, fragments in self._calls.values()
        )
        return Message("assistant", "".join(self._text), calls)


def tool_call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    """Where an API gives calls no id, the tool's name pairs a call with its result."""
    return ToolCall(string(call_id) or string(name), string(name), json_text(arguments) or "{}")
