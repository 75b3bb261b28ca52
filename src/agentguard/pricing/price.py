"""One model's rates: what a call cost, and the most that one can cost."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from agentguard.money import Nanos
from agentguard.pricing.entries import FEES, TOKEN_RATES

if TYPE_CHECKING:  # settings are read through this package before the agent starts; wire is slow
    from agentguard.wire.model import Request, Usage

Rates = Mapping[str, Decimal]  # keyed and scaled as in pricing.toml
Bands = Mapping[int, Rates]  # by the input tokens above which they reprice the whole call

# Sums are kept in billionths of a nano, so that a call is rounded only once.
_PARTS_PER_NANO = 10**9
_PARTS_PER_USD = 10**18

# For a tier with no published rates. A discount counts only where it is documented for all models.
_TIER_MULTIPLIERS = {
    "priority": Decimal(2),
    "fast": Decimal(2),
    "ultrafast": Decimal(6),
    "background-2h": Decimal("0.7"),
    "background-8h": Decimal("0.6"),
}
_NO_REGION = (None, "", "global", "not_available")


class _Card(NamedTuple):
    """One band in whole parts. The rates are in the order of TOKEN_RATES."""

    above: int
    input: int
    output: int
    cache_read: int
    cache_write: int
    long_cache_write: int
    audio_input: int
    audio_cache_read: int
    audio_output: int
    image_input: int
    image_output: int
    fees: Mapping[str, int]  # keyed like Usage.units


@dataclass(frozen=True)
class Price:
    model: str
    source: str  # override, agentguard, genai-prices, litellm or cost-per-call
    as_of: str  # a date, or a package's version; empty for the user's own
    bands: Bands
    tiers: Mapping[str, Bands] = field(default_factory=dict)
    max_output_tokens: int | None = None
    regional_multiplier: Decimal = Decimal(1)
    always_regional: bool = False  # the host decides, whatever the call says
    _cards: dict[tuple[str | None, bool], list[_Card]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def is_free(self) -> bool:
        return not any(rate for rates in self.bands.values() for rate in rates.values())

    def cost(self, usage: Usage) -> Nanos:
        card = self._cards_for(usage.tier, usage.region, usage.input_tokens)[-1]
        parts = _input_cost(card, usage) + _output_cost(card, usage) + _fees(card, usage.units)
        return _round_up(parts)

    def ceiling(self, request: Request, input_tokens: int, tier: str | None) -> tuple[Nanos, Nanos]:
        """The most for the input with `request.units`, and the most for one output token."""
        # Claude writes to its cache only when asked. OpenAI's newer models do so unasked.
        may_write = request.cache_write is not None or "claude" not in self.model
        upfront = per_output = 0
        # The standard tier counts too: a host may ignore a request for a cheaper one.
        for each in {None, tier, request.tier}:
            for card in self._cards_for(each, request.region, input_tokens):
                per_input = max(
                    card.input,
                    card.cache_read,
                    card.audio_input,
                    card.audio_cache_read,
                    card.image_input,
                    card.cache_write if may_write else 0,
                    card.long_cache_write if request.cache_write == "long" else 0,
                )
                upfront = max(upfront, input_tokens * per_input + _fees(card, request.units))
                per_output = max(per_output, card.output, card.audio_output, card.image_output)
        return _round_up(upfront), _round_up(per_output)

    def _cards_for(self, tier: str | None, region: str | None, input_tokens: int) -> list[_Card]:
        """The bands that an input of up to this size can fall in, lowest first."""
        if tier not in self.tiers and tier not in _TIER_MULTIPLIERS:
            tier = None
        regional = self.always_regional or region not in _NO_REGION
        cards = self._cards.get((tier, regional))
        if cards is None:
            cards = self._cards[tier, regional] = self._compile(tier, regional)
        if len(cards) == 1:
            return cards
        return [card for card in cards if card.above < input_tokens or not card.above]

    def _compile(self, tier: str | None, regional: bool) -> list[_Card]:
        scale = self.regional_multiplier if regional else Decimal(1)
        # Claude's priority tier is capacity bought beforehand, not a dearer rate.
        if tier and tier not in self.tiers and not (tier == "priority" and "claude" in self.model):
            scale *= _TIER_MULTIPLIERS[tier]
        cards = []
        for above, stated in sorted(self.tiers.get(tier or "", self.bands).items()):
            rates = all_token_rates(stated, self.model)
            per_token = [math.ceil(rates[key] * scale * _PARTS_PER_USD / 10**6) for key in rates]
            fees = {
                key.replace("-", "_"): math.ceil(stated[key] * _PARTS_PER_USD)
                for key in FEES
                if key in stated
            }
            cards.append(_Card._make([above, *per_token, fees]))
        return cards


FREE = Price("local", "agentguard", "", {0: {}})


def all_token_rates(stated: Rates, model: str) -> Rates:
    """Every token rate, in order. A kind of token with no rate of its own is an ordinary one."""
    plain = stated.get("input", Decimal(0))
    read = stated.get("cache-read", plain)
    write = stated.get("cache-write", plain)
    audio = stated.get("audio-input", plain)
    output = stated.get("output", Decimal(0))
    # Claude's hour costs twice the input rate; OpenAI's 12 hours, twice the short write.
    long_write = max(write, 2 * plain) if "claude" in model else 2 * write
    defaults = {
        "cache-read": read,
        "long-cache-write": long_write if write > plain else write,
        "cache-write": write,
        "audio-cache-read": read if audio == plain else audio,
    }
    return {
        key: stated.get(key, defaults.get(key, output if key.endswith("output") else plain))
        for key in TOKEN_RATES
    }


def _input_cost(card: _Card, usage: Usage) -> int:
    read = max(0, usage.cache_read_tokens)
    long_written = max(0, usage.long_cache_write_tokens)
    short_written = max(0, usage.cache_write_tokens - long_written)
    fresh = max(0, usage.input_tokens - read - short_written - long_written)
    parts = short_written * card.cache_write + long_written * card.long_cache_write
    if usage.audio_input_tokens > 0 or usage.image_input_tokens > 0:
        # Usage does not say which tokens were cached, so the dear ones count as fresh first.
        audio = min(max(0, usage.audio_input_tokens), fresh)
        read_audio = min(max(0, usage.audio_input_tokens) - audio, read)
        image = min(max(0, usage.image_input_tokens), fresh - audio)
        parts += audio * card.audio_input + read_audio * card.audio_cache_read
        parts += image * card.image_input
        fresh -= audio + image
        read -= read_audio
    return parts + fresh * card.input + read * card.cache_read


def _output_cost(card: _Card, usage: Usage) -> int:
    audio, image = max(0, usage.audio_output_tokens), max(0, usage.image_output_tokens)
    text = max(0, usage.output_tokens - audio - image)
    return text * card.output + audio * card.audio_output + image * card.image_output


def _fees(card: _Card, units: Mapping[str, float]) -> int:
    parts = card.fees.get("call", 0)
    for unit, count in units.items():
        if 0 < count < math.inf:
            parts += math.ceil(Decimal(str(count)) * card.fees.get(unit, 0))
    return parts


def _round_up(parts: int) -> Nanos:
    return -(-parts // _PARTS_PER_NANO)
