"""The two changes that we make to a request, and how a host answers them."""

import re
from typing import Any

import msgspec

from agentguard.wire.apis import DECODERS
from agentguard.wire.model import Request
from agentguard.wire.values import UnreadableError, dump, parse

_Fields = dict[str, Any]
_USAGE_MARK = r'"usage"\s*:\s*\{'
_TOO_LOW = rb"(?i)at least|minimum|too (?:small|low)|must be (?:greater|larger|>)"
_AT_MOST = (
    rb"(?i)(?:at most|less than or equal to|<=|maximum (?:value|allowed)(?: \w+)*? (?:is|of)"
    rb"|range of max_tokens is \[1,) `?(\d[\d,]{2,8}\d)"
)
_COMPLAINTS = {
    "cap": rb"(?i)max_?(completion_?|output_?|new_?)?tokens|num_predict|in the completion",
    "usage": rb"(?i)stream_?options|include_?usage",
}


def edit(request: Request, *, output_cap: int | None, ask_usage: bool) -> bytes:
    """The new body. Every other field keeps its place and its spelling. No cap is raised."""
    changes: _Fields = {}
    if output_cap is not None:
        cap = max(output_cap, request.lowest_cap)
        if request.output_cap is None or cap < request.output_cap:
            changes = dict.fromkeys(request.cap_fields, cap)
    if ask_usage and request.lacks_usage:
        changes["stream_options.include_usage"] = True
    if not changes or not request.editable:
        return request.body
    fields = _fields(request.body)
    for path, value in changes.items():
        _put(fields, path, value)
    return dump(fields)


def rejected_edits(request: Request, status: int, error_body: bytes) -> set[str]:
    """Which of "cap" and "usage" an error reply complains about."""
    if status not in (400, 413, 422):
        return set()
    named = {name for name, words in _COMPLAINTS.items() if re.search(words, error_body)}
    # A cap of the agent's own is only ever lowered, which cannot make it too high or unknown.
    is_too_low = re.search(_TOO_LOW, error_body) and not stated_maximum(error_body)
    if request.output_cap is not None and not is_too_low:
        named.discard("cap")
    return named


def stated_maximum(error_body: bytes) -> int:
    """The highest output cap that an error reply says its host takes, or 0."""
    # What is left of the context holds for one prompt only.
    found = b"context" not in error_body and re.search(_AT_MOST, error_body)
    return int(found[1].replace(b",", b"")) if found else 0


def stream_marks(request: Request, *, capped: bool, asked_usage: bool) -> str:
    """A regex for each event that may show that our cap was hit, or be the usage we asked for."""
    marks = [DECODERS[request.api].cap_mark] * capped + [_USAGE_MARK] * asked_usage
    return "|".join(marks) or r"(?!)"


def _fields(data: bytes) -> _Fields:
    return parse(data, dict[str, msgspec.Raw])


def _put(fields: _Fields, path: str, value: Any) -> None:
    key, _, rest = path.partition(".")
    if rest:
        try:
            inner = _fields(bytes(fields.get(key, b"{}")))
        except UnreadableError:
            inner = {}
        _put(inner, rest, value)
        value = msgspec.Raw(msgspec.json.encode(inner))
    fields[key] = value
