"""Cuts one message, or one field of a request, into pieces with a ceiling on their tokens.

No tokenizer makes more tokens than the text has bytes. Long text is cut at line ends, so that
most of its pieces stay the same when a prompt is rebuilt around a new question.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from agentguard.wire import attachments
from agentguard.wire.values import Json, dig, load, objects, string

# What a part holds, as bits.
ATTACHMENT, REMOTE, SHORT_CACHE, LONG_CACHE, RECALLED = 1, 2, 4, 8, 16

RECALLED_ITEM_TOKENS = 2_000  # an item that the provider looks up by its id
_FULL_SIZE_IMAGE_TOKENS = 20_000

_SHORTEST_PIECE, _LONGEST_PIECE = 768, 2048
# A short message needs a closer look only if a key or a type in it ends like one of these.
_SIGNS = (*attachments.KEY_ENDINGS, "cache_control", "[pP]oint", "reasoning", "reference")
_has_sign = re.compile(f'"(?:{"|".join(f"(?<={sign}.)" for sign in _SIGNS)})'.encode()).search
_CACHE_MARKERS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
# A tool's own data, in which nothing is an attachment whatever its keys are.
_OPAQUE = {"input", "args", "arguments", "response", "json", "parameters", "input_schema"}
_GENERATION_USES, _GENERATION_PIECES = 1_000, 30_000


class Part(msgspec.Struct, gc=False):
    digests: tuple[int, ...]
    sizes: tuple[int, ...]
    holds: int = 0


class _Memo:
    """An agent sends its whole history each time, and only the end of it is new.

    What a whole generation of requests has not sent again is forgotten.
    """

    def __init__(self) -> None:
        self._newer: dict[int, Part] = {}
        self._older: dict[int, Part] = {}
        self._pieces = self._uses = 0

    def parts_of(self, items: list[bytes]) -> list[Part]:
        self._uses += 1
        if self._uses > _GENERATION_USES or self._pieces > _GENERATION_PIECES:
            self._newer, self._older, self._pieces, self._uses = {}, self._newer, 0, 0
        known = self._newer.get
        return [known(hash(item)) or self._add(item) for item in items]

    def _add(self, item: bytes) -> Part:
        part = self._newer[hash(item)] = self._older.get(hash(item)) or _cut(item)
        self._pieces += len(part.digests)
        return part


parts_of = _Memo().parts_of


def _cut(item: bytes) -> Part:
    if item[:1] == b"[" and item[1:2].isdigit():  # text that the client has tokenized already
        return Part((hash(item),), (item.count(b",") + 1,))
    if len(item) > _LONGEST_PIECE or _has_sign(item):
        cutter = _Cutter()
        try:
            value = load(item)
            if value is not None:
                cutter.add_json(msgspec.json.encode(cutter.strip(value)))
                return Part(tuple(cutter.digests), tuple(cutter.sizes), cutter.holds)
        except RecursionError:
            pass
    return Part((hash(item),), (_json_tokens(item),))


def _json_tokens(data: bytes) -> int:
    """A provider may put a space after each comma when it shows JSON to the model."""
    return len(data) + data.count(b",")


class _Cutter:
    def __init__(self) -> None:
        self.digests: list[int] = []
        self.sizes: list[int] = []
        self.holds = 0

    def strip(self, value: Any, opaque: bool = False) -> Any:
        """Take out long text, attachments and cache markers, and return what is left."""
        if type(value) is str and len(value) > _SHORTEST_PIECE:
            # Text inside a tool's data reaches the model with its escapes.
            for piece in _split(msgspec.json.encode(value) if opaque else value.encode()):
                self._add(hash(piece), len(piece))
            return ""
        if type(value) is list:
            return [self.strip(item, opaque) for item in value]
        if type(value) is not dict:
            return value
        if not opaque and self._took_block(value):
            return None
        return {key: self.strip(item, opaque or key in _OPAQUE) for key, item in value.items()}

    def add_json(self, data: bytes) -> None:
        for piece in _split(data):
            self._add(hash(piece), _json_tokens(piece))

    def _took_block(self, block: Json) -> bool:
        for key in _CACHE_MARKERS:
            if marker := block.pop(key, None):
                self.holds |= LONG_CACHE if dig(marker, "ttl") == "1h" else SHORT_CACHE
        kind = block.get("type")
        if kind == "item_reference" or (kind == "reasoning" and not block.get("encrypted_content")):
            self._add(hash(string(block.get("id"))), RECALLED_ITEM_TOKENS)
            self.holds |= RECALLED
        if type(block.get("images")) is list and not objects(block["images"]):
            for content in block.pop("images"):
                self._attach(attachments.image(string(content)))
        found = attachments.attachment(block)
        if found:
            self._attach(found, string(block.get("detail") or dig(block, "image_url", "detail")))
            # A title or a caption beside the file is text like any other.
            self.strip([block.get("title"), block.get("context")])
        return found is not None

    def _attach(self, found: attachments.Attachment, detail: str = "") -> None:
        full_size = _FULL_SIZE_IMAGE_TOKENS if detail == "original" else 0
        self._add(hash((found.digest, detail)), max(found.tokens, full_size))
        self.holds |= ATTACHMENT | (REMOTE if found.is_remote else 0)

    def _add(self, digest: int, size: int) -> None:
        self.digests.append(digest)
        self.sizes.append(size)


def _split(text: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        earliest, latest = start + _SHORTEST_PIECE, start + _LONGEST_PIECE
        end = text.find(b"\n", earliest, latest) + 1 or text.find(b".", earliest, latest) + 1
        yield text[start : end or latest]
        start = end or latest
