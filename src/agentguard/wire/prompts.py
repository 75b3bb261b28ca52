"""The part of reading a request that every API shares: its history and the size of its input."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from agentguard.wire import pieces
from agentguard.wire.api import ABSENT, Endpoint
from agentguard.wire.attachments import IMAGE_TOKENS, REMOTE_TOKENS
from agentguard.wire.content import Messages
from agentguard.wire.model import History, Message, Prompt, Request
from agentguard.wire.tools import NO_TOOLS, Tools
from agentguard.wire.values import Json, string

TEMPLATE_TOKENS = 600  # a chat template, and the short system prompt that some hosts add
_TOOL_CHOICE_TOKENS = 200  # a provider words its preamble by which tool must be called
_MINI_IMAGE_TOKENS = 50_000  # gpt-4o-mini counts an image 33 times over, to match gpt-4o's price


def new_request(
    endpoint: Endpoint,
    body: bytes,
    *,
    model: Any = None,
    messages: Any = None,
    decode: Callable[[Json], Message] | None = None,
    preamble: Sequence[msgspec.Raw] = (),
    schema: msgspec.Raw = ABSENT,
    tools: Tools = NO_TOOLS,
    stream: bool = False,
    continues: str | None = None,
    stored_input: str = "",
) -> Request:
    """Without `decode` the messages are only input, and no conversation.

    `preamble` is the system prompt and the tools, and `schema` the format asked of the reply.
    `stored_input` names input that the provider keeps: a cache, or a prompt template.
    """
    model = endpoint.model or string(model)
    fields = [bytes(field) for field in preamble if field]
    items = _encoded(messages)
    digests: list[int] = []
    sizes: list[int] = []
    holds = _gather(fields, digests, sizes) if fields else 0
    preamble_digest = hash(tuple(digests)) if fields else 0
    if schema:
        _gather([bytes(schema)], digests, sizes)
    if decode:
        digests.append(hash(("template", tools.preamble_tokens)))
        sizes.append(TEMPLATE_TOKENS + tools.preamble_tokens)
    if stored_input:
        digests.append(hash(stored_input))
        sizes.append(REMOTE_TOKENS)
        holds |= pieces.REMOTE
    preamble_pieces = len(digests)
    holds |= _gather(items, digests, sizes)
    if holds & pieces.ATTACHMENT and "gpt-4o-mini" in model:
        sizes = [_MINI_IMAGE_TOKENS if size == IMAGE_TOKENS else size for size in sizes]

    # Text given as one string was unescaped by parsing, so the body's length overstates the rest.
    unmeasured = len(body) - len(schema) - sum(map(len, fields)) - sum(map(len, items))
    if type(messages) is str and not messages.isascii():
        unmeasured -= _escape_overhead(body, messages)
    request = Request(
        endpoint.api,
        endpoint.host,
        model,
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
            max(0, unmeasured - len(items)) + (_TOOL_CHOICE_TOKENS if tools.preamble_tokens else 0),
            tools.hosted_tokens,
            bool(holds & pieces.ATTACHMENT),
            bool(holds & pieces.RECALLED),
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
