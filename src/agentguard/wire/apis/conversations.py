"""OpenAI's stored conversations. Writing to one is free, but later responses read it all."""

import re

import msgspec

from agentguard.wire.api import Api, Decoder, Endpoint, RawItems
from agentguard.wire.model import Kind, Request
from agentguard.wire.prompts import new_request
from agentguard.wire.values import Json, parse

_ITEMS = r"/conversations/(conv_[^/]+)/items"


class Body(msgspec.Struct):
    items: RawItems = None


def read_items(endpoint: Endpoint, data: bytes) -> Request | None:
    if parse(data or b"{}", dict[str, msgspec.Raw]).keys() - {"items", "metadata"}:
        return None  # Mistral's, for one, have the same path
    named = re.search(_ITEMS, endpoint.path)
    items = parse(data or b"{}", Body).items
    request = new_request(endpoint, data, messages=items, continues=named[1] if named else None)
    request.kind, request.joins_conversation = Kind.POLL, True
    return request


class ConversationDecoder(Decoder):
    bulk = ("data",)

    def read(self, event: Json) -> None:
        self.identify(event.get("id"), None)


APIS = (Api("conversations", f"/v1/conversations|{_ITEMS}", read_items, ConversationDecoder),)
