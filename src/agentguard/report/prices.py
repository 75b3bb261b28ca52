"""What `agentguard prices` prints."""

from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal

from rich.console import RenderableType
from rich.table import Table

from agentguard.pricing import Price
from agentguard.pricing.entries import FEES, TOKEN_RATES
from agentguard.pricing.price import Rates, all_token_rates
from agentguard.report.screen import Screen, one_line, text


def price_list(prices: Mapping[str, Price]) -> str:
    table = _table("model", "input", "output", "cached")
    table.add_column("source", no_wrap=True)
    for model, price in prices.items():
        if price.bands[0].get("input") or price.source == "override":
            rates = all_token_rates(price.bands[0], price.model)
            cells = (_usd(rates[key]) for key in ("input", "output", "cache-read"))
            table.add_row(text(model), *cells, _source(price))
    today = datetime.now(UTC).date()
    footer = text(f"USD per million tokens on {today}. For any model: agentguard prices MODEL")
    return Screen().render([table, footer])


def price_details(prices: Mapping[str, Price]) -> str:
    parts = [part for model, price in prices.items() for part in ("", *_details(model, price))]
    return Screen().render(parts[1:]) if parts else ""


def _details(model: str, price: Price) -> list[RenderableType]:
    priced_as = f", priced as {price.model}" if price.model != model.lower() else ""
    source = f"Source: {_source(price)}; rates for {datetime.now(UTC).date()}"
    parts: list[RenderableType] = [text(model + priced_as, "bold"), text(source)]
    if price.is_free:
        return [*parts, text("Free.")]
    standard = price.bands[0]
    if any(standard.get(key) for key in TOKEN_RATES):
        parts.append(_token_table(price))
    if fees := [f"{key} ${_usd(standard[key])}" for key in FEES if key in standard]:
        parts.append(text(f"Each: {', '.join(fees)}"))
    if price.regional_multiplier != 1:
        parts.append(text(f"Kept to one region: {price.regional_multiplier} times the token rates"))
    if price.max_output_tokens:
        parts.append(text(f"Longest reply: {price.max_output_tokens:,} tokens"))
    return parts


def _token_table(price: Price) -> Table:
    columns: dict[str, Rates] = {}
    for above, rates in sorted(price.bands.items()):
        columns[f"over {above / 1000:g}k" if above else "standard"] = rates
    columns |= {tier: bands[0] for tier, bands in price.tiers.items()}
    table = _table("USD per million", *columns)
    stated = {"cache-read", *price.bands[0]}
    stated |= {"long-cache-write"} if "cache-write" in stated else set()
    for key in TOKEN_RATES:
        if key in stated:
            cells = (_usd(all_token_rates(rates, price.model)[key]) for rates in columns.values())
            table.add_row(one_line(key), *cells)
    return table


def _table(first: str, *numbers: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(first, overflow="fold")
    for header in numbers:
        table.add_column(header, justify="right", no_wrap=True)
    return table


def _source(price: Price) -> str:
    return f"{price.source} {price.as_of}".strip()


def _usd(rate: Decimal) -> str:
    return f"{Decimal(f'{rate:.6g}').normalize():f}"
