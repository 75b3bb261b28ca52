"""The provider's own bill. It shares nothing with agentguard's pricing, so it can check it."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import NamedTuple


class Tariff(NamedTuple):
    """USD per million tokens, below any long-context tier."""

    input: str
    output: str
    cache_read: str
    max_output_tokens: int


TARIFFS = {
    "gpt-6.3-astra": Tariff("8", "40", "0.4", 128_000),
    "gpt-6.2-sol": Tariff("2", "10", "0.1", 128_000),
    "gpt-6-luna": Tariff("0.1", "0.5", "0.01", 128_000),
    "gpt-5.6-luna": Tariff("0.2", "1.2", "0.02", 128_000),
    "gpt-4o": Tariff("2.5", "10", "1.25", 16_384),
    "gpt-4o-mini": Tariff("0.15", "0.6", "0.075", 16_384),
    "text-embedding-3-small": Tariff("0.02", "0", "0", 0),
    "claude-opus-5-6": Tariff("4", "20", "0.2", 128_000),
    "claude-sonnet-5-6": Tariff("2", "10", "0.1", 128_000),
    "claude-sonnet-4-6": Tariff("3", "15", "0.3", 128_000),
    "claude-sonnet-4-5": Tariff("3", "15", "0.3", 64_000),
    "gemini-4-argon": Tariff("4", "20", "0.2", 1_048_576),
    "gemini-3.5-flash-lite": Tariff("0.3", "2.5", "0.03", 65_536),
}
OTHER_MODELS = Tariff("2", "10", "0.1", 128_000)


@cache
def tariff(model: str) -> Tariff:
    """A dated id is billed as the model that it starts with."""
    names = [name for name in TARIFFS if model.startswith(name)]
    return TARIFFS[max(names, key=len)] if names else OTHER_MODELS


@dataclass(frozen=True, slots=True)
class Charge:
    """One billed call. It is billed in full when it is accepted, even if the client hangs up."""

    number: int
    model: str
    input_tokens: int  # the cache counts included
    output_tokens: int  # reasoning included
    reasoning_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cache_write_1h_tokens: int
    cut: bool  # the answer was longer than the request's output cap

    @property
    def uncached_tokens(self) -> int:
        written = self.cache_write_tokens + self.cache_write_1h_tokens
        return self.input_tokens - self.cache_read_tokens - written

    @property
    def usd(self) -> Decimal:
        rates = tariff(self.model)
        at_input_rate = (
            self.uncached_tokens
            + self.cache_write_tokens * Decimal("1.25")
            + self.cache_write_1h_tokens * 2
        )
        return (
            at_input_rate * Decimal(rates.input)
            + self.cache_read_tokens * Decimal(rates.cache_read)
            + self.output_tokens * Decimal(rates.output)
        ) / 1_000_000
