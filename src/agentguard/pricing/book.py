"""Finds a model's price in the first source that has one."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from agentguard.money import NANOS_PER_USD, Nanos
from agentguard.pricing import names
from agentguard.pricing.entries import FEES, PIECE_RATES, TOKEN_RATES, Entry, parse_prices
from agentguard.pricing.price import FREE, Bands, Price, Rates
from agentguard.tomlfile import read_toml
from agentguard.units import parse_usd

if TYPE_CHECKING:
    from agentguard.pricing.litellm import Table

_STEADY_SECONDS = 1800  # rates change by date or by time of day, always on a UTC half hour
_MOST_CACHED = 4096
_LONGEST_NAME = 2048  # Bedrock's limit for an ARN


class PriceBook:
    def __init__(
        self,
        overrides: Mapping[str, Mapping[str, Any] | str] | None = None,
        cost_per_call: Nanos | None = None,
    ) -> None:
        self._overrides = parse_prices(overrides or {})
        self._cost_per_call = cost_per_call
        self._found: dict[tuple[str, str, float], Price | None] = {}

    def load(self) -> None:
        """Do the slow imports now, so that the first call need not wait for them."""
        import_module("agentguard.pricing.genai")
        _shipped()

    def find(self, model: str, host: str, at: float) -> Price | None:
        """`host` may carry a port. `at` is the time of the call, in epoch seconds."""
        key = (model, host, at // _STEADY_SECONDS)
        try:
            return self._found[key]
        except KeyError:
            if len(self._found) >= _MOST_CACHED:
                self._found.clear()
            price = self._found[key] = self._resolve(model[:_LONGEST_NAME], host, at)
            return price

    def _resolve(self, model: str, host: str, at: float) -> Price | None:
        own = _first(self._overrides, names.spellings(model))
        if "like" in own:
            model, host = (
                own["like"],
                host if names.split_host(host)[1] != names.OLLAMA_PORT else "",
            )
            own = _first(self._overrides, names.spellings(model)) | own
        listed = self._listed(model, host, at)
        if "input" in own or (listed is None and own.keys() & set(PIECE_RATES)):
            price = _own_price(model, own, listed)
        elif listed and own:
            price = _with_fees(replace(listed, source="override", as_of=""), own, replacing=True)
        elif listed is None and self._cost_per_call is not None:
            fee = Decimal(self._cost_per_call) / NANOS_PER_USD
            price = Price(model, "cost-per-call", "", {0: {"call": fee}})
        elif listed:
            price = listed
        else:
            return None
        return _with_facts(price, own)

    def _listed(self, model: str, host: str, at: float) -> Price | None:
        from agentguard.pricing import genai

        name, hostname = names.wire_name(model), names.split_host(host)[0]
        # A gateway's provider:model has the shape of Ollama's name:tag.
        if names.looks_free(name, host) and not genai.find(name.partition(":")[2], "", at):
            return replace(FREE, model=name)
        entries, _, as_of = _shipped()
        facts = _merged(entries, names.spellings(name))
        exact = _first(entries, [name, names.plain_name(name)])
        if "input" in exact:
            price = Price(name, "agentguard", as_of, _bands(exact))
        elif found := genai.find(name, hostname, at):
            price = found
            facts = facts or _merged(entries, names.spellings(found.model))
        elif "input" in facts:
            price = Price(name, "agentguard", as_of, _bands(facts))
        elif self._litellm and (entry := self._litellm.find(name, hostname)):
            price = Price(name, "litellm", self._litellm.version, _bands(entry))
            facts = entry | facts
        else:
            return None
        if names.is_bedrock_id(name):  # its regional ids are listed with the premium included
            facts = {key: value for key, value in facts.items() if key != "regional-multiplier"}
        price = replace(price, always_regional=names.is_regional(hostname, name))
        return _with_facts(_with_tool_fees(price), facts)

    @cached_property
    def _litellm(self) -> "Table | None":
        from agentguard.pricing.litellm import Table

        return Table.installed()


class _Shipped(NamedTuple):
    entries: dict[str, Entry]
    fees: Rates  # for a model that has none of its own
    as_of: str


@cache
def _shipped() -> _Shipped:
    document = read_toml(Path(__file__).with_name("pricing.toml"))
    fees = {key: parse_usd(fee) for key, fee in document["fees"].items()}
    return _Shipped(parse_prices(document["price"]), fees, str(document["as-of"]))


def _first(entries: Mapping[str, Entry], spellings: list[str]) -> Entry:
    return next((entries[name] for name in spellings if name in entries), {})


def _merged(entries: Mapping[str, Entry], spellings: list[str]) -> Entry:
    return {key: value for name in spellings[::-1] for key, value in entries.get(name, {}).items()}


def _own_price(model: str, own: Entry, listed: Price | None) -> Price:
    # Unless the user says otherwise, a cache write costs what the dearest providers ask.
    writes = {"cache-write": own.get("input", 0) * Decimal("1.25")}
    price = Price(names.wire_name(model), "override", "", _bands(writes | own))
    if listed:
        price = replace(price, max_output_tokens=listed.max_output_tokens)
        price = _with_fees(price, listed.bands[0])
    return _with_tool_fees(price)


def _bands(entry: Entry) -> Bands:
    rates = {key: entry[key] for key in TOKEN_RATES + FEES if key in entry}
    if "long-context-above" not in entry:
        return {0: rates}
    dearer = entry["long-context-input"] / entry["input"]
    long = {key: rate * dearer if key in TOKEN_RATES else rate for key, rate in rates.items()}
    long |= {"input": entry["long-context-input"], "output": entry["long-context-output"]}
    return {0: rates, entry["long-context-above"]: long}


def _with_fees(price: Price, entry: Rates, *, replacing: bool = False) -> Price:
    if price.is_free and not replacing:
        return price
    fees = {key: entry[key] for key in FEES if key in entry}

    def merged(bands: Bands) -> Bands:
        return {
            above: {**rates, **fees} if replacing else {**fees, **rates}
            for above, rates in bands.items()
        }

    tiers = {tier: merged(bands) for tier, bands in price.tiers.items()}
    return replace(price, bands=merged(price.bands), tiers=tiers)


def _with_tool_fees(price: Price) -> Price:
    """Only models that write text run tools. An image model's own pictures count as tokens."""
    runs_tools = price.bands[0].get("output") and "image" not in price.model
    return _with_fees(price, _shipped().fees) if runs_tools else price


def _with_facts(price: Price, entry: Entry) -> Price:
    return replace(
        price,
        max_output_tokens=entry.get("max-output-tokens", price.max_output_tokens),
        regional_multiplier=entry.get("regional-multiplier", price.regional_multiplier),
    )
