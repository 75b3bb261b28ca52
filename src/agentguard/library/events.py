"""What each model call cost, and a place to keep it."""

import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Protocol

from agentguard.engine.call import Call
from agentguard.money import to_usd
from agentguard.pricing import Price
from agentguard.record import CallRecord, Outcome
from agentguard.wire.model import Reply, Usage


@dataclass(frozen=True, slots=True)
class LLMUsage:
    input_tokens: int  # cache reads and writes included
    output_tokens: int  # reasoning included
    total_tokens: int
    cached_input_tokens: int
    cache_creation_tokens: int
    reasoning_tokens: int
    audio_input_tokens: int
    audio_output_tokens: int


@dataclass(frozen=True, slots=True)
class LLMCostBreakdown:
    """An amount that is not known is None, never 0. The total also holds any fees."""

    total_cost_usd: float | None
    input_cost_usd: float | None
    output_cost_usd: float | None
    pricing_source: str
    priced_model: str | None
    pricing_as_of: str | None
    estimated: bool  # the usage never arrived, so this is a ceiling
    cost_known: bool


@dataclass(frozen=True, slots=True)
class LLMSpendEvent:
    """One request that a provider billed."""

    event_id: str
    timestamp: datetime
    session_id: str | None
    provider: str  # the SDK: "openai" or "anthropic"
    model: str
    request_kind: str  # the API: "chat", "responses", "messages", "embeddings"
    request_id: str | None  # the id of the reply
    stream: bool
    usage: LLMUsage
    cost_breakdown: LLMCostBreakdown
    withheld: bool  # it hit an output cap that the budget set, so the caller did not get it


class CostLedger(Protocol):
    def record(self, event: LLMSpendEvent) -> object:
        """Called on whichever thread ends the call."""


class InMemoryCostLedger:
    """Keeps every event, in the order in which the calls ended."""

    def __init__(self) -> None:
        self._events: list[LLMSpendEvent] = []

    def record(self, event: LLMSpendEvent) -> None:
        self._events.append(event)

    def query(
        self,
        *,
        session_id: str | None = None,
        provider: str | None = None,
        model: str | None = None,
    ) -> list[LLMSpendEvent]:
        """`model` is the name that the reply gave."""
        return [
            event
            for event in self._events[:]
            if session_id in (None, event.session_id)
            and provider in (None, event.provider)
            and model in (None, event.model)
        ]


def spend_event(
    call: Call, record: CallRecord, reply: Reply, provider: str, session_id: str | None
) -> LLMSpendEvent:
    reported = reply.usage or Usage()
    usage = LLMUsage(
        record.input_tokens,
        record.output_tokens,
        record.input_tokens + record.output_tokens,
        record.cache_read_tokens,
        record.cache_write_tokens,
        record.reasoning_tokens,
        reported.audio_input_tokens,
        reported.audio_output_tokens,
    )
    charged = replace(reported, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    return LLMSpendEvent(
        event_id=str(uuid.uuid4()),
        timestamp=datetime.fromtimestamp(record.started, UTC),
        session_id=session_id,
        provider=provider,
        model=record.model,
        request_kind=record.api,
        request_id=reply.id,
        stream=call.request.stream,
        usage=usage,
        cost_breakdown=_breakdown(record, call.price, charged),
        withheld=record.outcome is Outcome.CUT,
    )


def _breakdown(record: CallRecord, price: Price | None, usage: Usage) -> LLMCostBreakdown:
    source = record.price_source
    if source == "provider":
        price = None
    input_cost = output_cost = None
    if price is not None and source != "cost-per-call":
        tokens = replace(usage, units={})
        read = replace(tokens, output_tokens=0, audio_output_tokens=0, image_output_tokens=0)
        input_cost = to_usd(price.cost(read) - price.cost(Usage()))
        output_cost = to_usd(price.cost(tokens) - price.cost(read))
    return LLMCostBreakdown(
        total_cost_usd=None if record.cost is None else to_usd(record.cost),
        input_cost_usd=input_cost,
        output_cost_usd=output_cost,
        pricing_source="budget.cost_per_call" if source == "cost-per-call" else source,
        priced_model=price.model if price else None,
        pricing_as_of=(price.as_of or None) if price else None,
        estimated=record.estimated,
        cost_known=record.cost is not None,
    )
