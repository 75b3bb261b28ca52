"""Decisions, at OpenAI and at Google: short answers to set questions about an input."""

from typing import Any

import msgspec

from agentguard.wire.api import ABSENT, Api, Decoder, Endpoint, RawItems
from agentguard.wire.apis import interactions, openai_usage
from agentguard.wire.apis.responses import item_message
from agentguard.wire.content import json_text
from agentguard.wire.model import Request
from agentguard.wire.prompts import new_request
from agentguard.wire.values import Json, parse

ANSWER_TOKENS = 4_000  # allowed for the answers, as the API takes no cap


class Body(msgspec.Struct):
    model: Any = None
    input: RawItems = None
    questions: msgspec.Raw = ABSENT


def read_decision(endpoint: Endpoint, data: bytes) -> Request | None:
    body = parse(data, Body)
    if not (body.model and body.questions):
        return None
    request = new_request(
        endpoint,
        data,
        model=body.model,
        messages=body.input,
        decode=item_message,
        preamble=[body.questions],
    )
    request.output_cap = ANSWER_TOKENS
    return request


class DecisionsDecoder(Decoder):
    def read(self, event: Json) -> None:
        self.identify(event.get("id"), event.get("model"))
        self.draft.say(json_text(event.get("answers")))
        reported = event.get("usage")
        self.settle(
            openai_usage.read_usage(reported, self.request) or interactions.read_usage(reported)
        )


APIS = (Api("decisions", r"/decisions", read_decision, DecisionsDecoder),)
