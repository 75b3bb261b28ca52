"""The part of reading a request that every API shares: its history and the size of its input."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from agentguard.wire import pieces
from agentguard.wire.api import Endpoint
from agentguard.wire.attachments import REMOTE_TOKENS
from agentguard.wire.content import Messages
from agentguard.wire.model import History, Message, Prompt, Request
from agentguard.wire.tools import NO_TOOLS, Tools
from agentguard.wire.values import Json, string

TEMPLATE_TOKENS = 600  # a chat template, and the short system prompt that some hosts add

_TEMPLATE, _TOOL_PREAMBLE = 1, 2  # digests of the pieces that no request shows


def new_request(
    endpoint: Endpoint,
    body: bytes,
    *,
    model: Any = None,
    messages: Any = None,
    decode: Callable[[Json], Message] | None = None,
    preamble: Sequence[msgspec.Raw] = (),
    tools: Tools = NO_TOOLS,
    stream: bool = False,
    continues: str | None = None,
    stored_input: str = "",
) -> Request:
    """Without `decode` the messages are only input, and no conversation.

    `stored_input` names input that the provider keeps: a cache, or a prompt template.
    """
    fields = [bytes(field) for field in preamble if field]
    items = _encoded(messages)
    digests, sizes = [], []
    if decode:
        digests.append(_TEMPLATE)
        sizes.append(TEMPLATE_TOKENS)
    if tools.preamble_tokens:
        digests.append(hash((_TOOL_PREAMBLE, tools.preamble_tokens)))
        sizes.append(tools.preamble_tokens)
    if stored_input:
        digests.append(hash(stored_input))
        sizes.append(REMOTE_TOKENS)
    holds = _gather(fields, digests, sizes) | (pieces.REMOTE if stored_input else 0)
    preamble_pieces, preamble_digest = len(digests), hash(tuple(digests)) if fields else 0
    holds |= _gather(items, digests, sizes)

    # Text given as one string was unescaped by parsing, so the body's length overstates the rest.
    unmeasured = len(body) - sum(map(len, fields)) - sum(map(len, items))
    if type(messages) is str and not messages.isascii():
        unmeasured -= _escape_overhead(body, messages)
    request = Request(
        endpoint.api,
        endpoint.host,
        endpoint.model or string(model),
        body,
        history=History(Messages(items, decode) if decode else (), preamble_digest, continues),
        stream=stream,
        repeatable=not stream and not tools.hosted_tokens,
        unbounded=bool(tools.hosted_tokens or holds & pieces.REMOTE),
        units=tools.units,
        prompt=Prompt(
            tuple(digests),
            tuple(sizes),
            preamble_pieces,
            max(0, unmeasured - len(items)),
            tools.hosted_tokens,
            bool(holds & pieces.ATTACHMENT),
        ),
    )
    if holds & (pieces.LONG_CACHE | pieces.SHORT_CACHE):
        request.cache_write = "long" if holds & pieces.LONG_CACHE else "short"
    return request


def allow_cap(request: Request, asked: int | None, *fields: str, thinking: int = 0) -> None:
    """Say where an output cap goes in this request, and what it asked for itself."""
    request.output_cap = asked
    request.cap_fields = fields
    request.editable = True
    if thinking:
        request.lowest_cap = min(thinking + 1, asked or thinking + 1)


def _encoded(messages: Any) -> list[bytes]:
    if type(messages) is list:
        return list(map(bytes, messages))
    return [msgspec.json.encode(messages)] if messages else []


def _gather(items: list[bytes], digests: list[int], sizes: list[int]) -> int:
    holds = 0
    for part in pieces.parts_of(items):
        digests += part.digests
        sizes += part.sizes
        holds |= part.holds
    return holds


def _escape_overhead(body: bytes, text: str) -> int:
    """How much longer the text is in a body that spells every character in ASCII."""
    if not body.isascii():
        return 0
    plain = len(text.encode("ascii", "ignore"))
    escaped_units = len(text.encode("utf-16-le")) // 2 - plain
    return 6 * escaped_units - (len(text.encode()) - plain)
