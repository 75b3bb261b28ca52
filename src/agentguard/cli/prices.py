"""`agentguard prices`."""

import shlex
import time
from typing import Annotated

import typer

from agentguard.errors import ConfigError


def prices_command(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL]... | set MODEL IN/OUT", show_default=False),
    ] = None,
    host: Annotated[
        str, typer.Option(help="Price as served by this host, such as openrouter.ai.")
    ] = "",
) -> None:
    """Show rates with their source, or set your own in USD per million tokens."""
    from urllib.parse import urlsplit

    from agentguard.config import load_settings
    from agentguard.pricing import PriceBook, genai
    from agentguard.report.prices import price_details, price_list
    from agentguard.report.text import write_stdout
    from agentguard.units import did_you_mean, shown

    if words and words[0] == "set":
        words = [_store(words[1:])]
    settings = load_settings({})
    book = PriceBook(settings.prices, settings.cost_per_call)
    host = urlsplit(host).netloc if "://" in host else host
    known = list(dict.fromkeys([*settings.prices, *genai.main_models()]))
    found = {model: book.find(model, host, time.time()) for model in words or known}
    priced = {model: price for model, price in found.items() if price}
    write_stdout([price_details(priced) if words else price_list(priced)])
    for model in found.keys() - priced.keys() if words else ():
        hint = did_you_mean(model, known) or "."
        line = f"agentguard prices set {shlex.quote(model)} IN/OUT"
        raise ConfigError(f"{shown(model)} has no known price{hint} To set one: {line}")


def _store(words: list[str]) -> str:
    from agentguard.config import load_settings
    from agentguard.paths import user_prices
    from agentguard.pricing import PriceBook
    from agentguard.pricing.entries import parse_prices
    from agentguard.pricing.stored import store_price
    from agentguard.report.text import announce

    if len(words) not in (1, 2):
        raise ConfigError("give a model and its rates: agentguard prices set my-model 2.50/10")
    ((model, rates),) = parse_prices(["=".join(words)]).items()
    if "like" in rates and not PriceBook(load_settings({}).prices).find(
        rates["like"], "", time.time()
    ):
        raise ConfigError(
            f"{rates['like']} has no known price, so {model} cannot be priced like it"
        )
    store_price(user_prices(), model, rates)
    announce(f"saved in {user_prices()}")
    if not rates.items() <= load_settings({}).prices[model].items():
        announce("here, a price in the config file or AGENTGUARD_PRICE wins over it", warning=True)
    return model
