"""The command line's prices, with the overrides that a library user passes."""

from collections.abc import Mapping
from typing import Any

from agentguard import paths
from agentguard.library.arguments import required
from agentguard.money import Nanos
from agentguard.pricing import PriceBook
from agentguard.pricing.entries import parse_prices, read_prices

# (input, output) in USD per million tokens, or anything that pricing.toml takes.
Rates = tuple[float, float] | Mapping[str, Any] | str
Overrides = Mapping[str, Rates]


class Prices(PriceBook):
    def use(self, name: str, overrides: Overrides, cost_per_call: Nanos | None = None) -> None:
        """Start afresh. `name` is the argument that held the overrides."""
        tables = {
            model: "/".join(map(str, rates)) if isinstance(rates, tuple | list) else rates
            for model, rates in overrides.items()
        }
        own = required(name, tables, parse_prices)
        super().__init__(read_prices(paths.user_prices()) | own, cost_per_call)
