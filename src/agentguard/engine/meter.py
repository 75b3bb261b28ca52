"""Prices a call: its worst case before it is sent, and its cost afterwards."""

from dataclasses import dataclass, field, replace

from agentguard import pricing
from agentguard.budget.inputs import InputMemory
from agentguard.budget.ledger import Quote
from agentguard.engine.call import Attempt, Call
from agentguard.money import to_nanos
from agentguard.pricing import Price, PriceBook
from agentguard.record import CallRecord
from agentguard.wire.model import Message, Reply, Request, Usage

ASSUMED_MAX_OUTPUT = 128_000  # where neither the request nor the price tables give one
MODEST_OUTPUT = 4096
SHORT_REPLY = 256
BARE_TEMPLATE = 32
FAST_TOKENS_PER_SECOND = 400
# Nanos a token, to size the one call of a model with no price. Dearer than current flagships.
GUESSED_INPUT, GUESSED_OUTPUT = 10_000, 50_000


@dataclass(slots=True)
class _Habits:
    """What replies have shown about one model name at one host."""

    served_by: str | None = None  # the dearest model that has answered for it
    # A project's settings can choose a dearer tier or region than the request names.
    tier: str | None = None
    region: str | None = None
    has_answered: bool = False
    longest_reply: int = 0
    highest_caps: dict[bool, int] = field(default_factory=dict)  # as errors stated, by streaming
    refuses: set[str] = field(default_factory=set)  # edits


class Meter:
    def __init__(self, prices: PriceBook) -> None:
        self._prices = prices
        self._inputs = InputMemory()
        self._habits: dict[tuple[str, str], _Habits] = {}

    def habits(self, request: Request) -> _Habits:
        key = (request.host, request.model)
        return self._habits.get(key) or self._habits.setdefault(key, _Habits())

    def host_limit(self, request: Request) -> int | None:
        """The longest reply that its host says it writes. We send it, since the cap rests on it."""
        habits = self.habits(request)
        can_write = request.editable and request.output_cap is None and "cap" not in habits.refuses
        return habits.highest_caps.get(request.stream) if can_write else None

    def quote(self, call: Call, cost_is_capped: bool, now: float) -> Quote:
        request, habits = call.request, self.habits(call.request)
        price = call.price = self._price(request, habits.served_by, now)
        recalled = habits.longest_reply if request.prompt.recalls else 0
        bound = call.input_bound = self._inputs.bound(request) + recalled
        request.region = request.region or habits.region
        unpriced = price is None and cost_is_capped
        if price is not None:
            fixed, per_token = price.ceiling(request, bound, request.tier or habits.tier)
        else:
            fixed, per_token = (bound * GUESSED_INPUT, GUESSED_OUTPUT) if unpriced else (0, 0)

        most = request.output_cap
        if most is None:
            most = (
                self.host_limit(request)
                or (price and price.max_output_tokens)
                or ASSUMED_MAX_OUTPUT
            )
        least = modest = most
        if request.editable and "cap" not in habits.refuses:
            thinking = request.lowest_cap - 1
            least = min(most, max(thinking, call.cut_at) + SHORT_REPLY)
            if request.repeatable and not call.cut_at:
                modest = min(most, max(thinking + MODEST_OUTPUT, 2 * habits.longest_reply))
        elif price is None:
            per_token = 0  # a guess is no reason to refuse the call that may name the model
        if unpriced:
            modest = most
        return Quote(
            bound, fixed, per_token, request.choices, most, least, modest, request.stream, unpriced
        )

    def stored(self, request: Request, reply: Reply, written: int = 0) -> None:
        """Take note of what a request with no usage has added to a stored conversation."""
        if request.joins_conversation and (name := request.history.continues or reply.id):
            self._inputs.add_to(name, request, written)

    def charge(self, call: Call, attempt: Attempt, reply: Reply, now: float) -> None:
        """Write what the attempt used, or failing that a ceiling on it, into its record."""
        request, record = call.request, attempt.record
        price = self._price(request, reply.model, now) or call.price
        if reply.model or reply.usage:
            self._learn(call, reply, price, now)
        if reply.complete and reply.usage is not None:
            usages = [reply.usage, *reply.extra_usage]
        else:
            usages = [self._ceiling(call, attempt, reply, now)]
            record.estimated = True
            self.stored(request, reply, usages[0].output_tokens)

        call.price = price
        record.model = reply.model or request.model
        for usage in usages:
            _count_tokens(record, usage)
        if price is not None:
            record.price_source = price.source
            record.cost = sum(self._cost(usage, price, request, now) for usage in usages)
        if reply.billed_usd and not record.estimated and record.price_source != "override":
            record.price_source, record.cost = "provider", to_nanos(reply.billed_usd)
        if reply.message is not None:
            record.tools = tuple(tool.name for tool in reply.message.tool_calls)

    def _cost(self, usage: Usage, price: Price, request: Request, now: float) -> int:
        own = usage.model and self._prices.find(usage.model, request.host, now)
        return (own or price).cost(usage)

    def _price(self, request: Request, served_by: str | None, now: float) -> Price | None:
        """The reply knows best which model ran, but a price that the user set for the name wins."""
        asked = self._prices.find(request.model, request.host, now)
        if asked is not None and asked.source == "override":
            return asked
        if request.api.startswith("ollama"):
            return pricing.FREE
        if not served_by or served_by == request.model:
            return asked
        served = self._prices.find(served_by, request.host, now)
        if served is None or (asked is not None and served.source == "cost-per-call"):
            return asked
        return served

    def _learn(self, call: Call, reply: Reply, price: Price | None, now: float) -> None:
        request, habits = call.request, self.habits(call.request)
        habits.has_answered = True
        if price is not None and price is not call.price:
            known = habits.served_by and self._price(request, habits.served_by, now)
            if not known or price.ceiling(request, 1, None) > known.ceiling(request, 1, None):
                habits.served_by = reply.model
        if reply.usage is not None:
            self._inputs.learn(request, reply)
            per_choice = reply.usage.output_tokens // request.choices
            habits.longest_reply = max(habits.longest_reply, per_choice)
            habits.region = reply.usage.region
            if request.tier is None and reply.usage.tier in ("priority", "fast", "ultrafast"):
                habits.tier = reply.usage.tier

    def _ceiling(self, call: Call, attempt: Attempt, reply: Reply, now: float) -> Usage:
        request = call.request
        output = attempt.grant.output_cap
        if not reply.pending:  # a background call writes on after we have gone
            seconds = max(0.0, now - attempt.record.started)
            written = max(int(seconds * FAST_TOKENS_PER_SECOND), _bytes_in(reply.message))
            output = min(output, max(MODEST_OUTPUT + written, self.habits(request).longest_reply))
        so_far = reply.usage or Usage()
        output = max(output * request.choices, so_far.output_tokens)
        # Messages states its input before the first token, and only provider-side tools add to it.
        if so_far.input_tokens and request.api == "messages" and not request.unbounded:
            return replace(so_far, output_tokens=output)
        # Few hosts add a prompt of their own, so the room for one must not outweigh a short call.
        bound = min(call.input_bound, self._inputs.bound(request, max(BARE_TEMPLATE, output // 4)))
        return Usage(
            input_tokens=max(bound, so_far.input_tokens),
            output_tokens=output,
            units=request.units,
            tier=request.tier or self.habits(request).tier,
            region=request.region,
        )


def _bytes_in(message: Message | None) -> int:
    texts = [message.text, *(tool.arguments for tool in message.tool_calls)] if message else []
    return sum(len(text.encode(errors="replace")) for text in texts)


def _count_tokens(record: CallRecord, usage: Usage) -> None:
    record.input_tokens += usage.input_tokens
    record.output_tokens += usage.output_tokens
    record.cache_read_tokens += usage.cache_read_tokens
    record.cache_write_tokens += usage.cache_write_tokens
    record.reasoning_tokens += usage.reasoning_tokens
