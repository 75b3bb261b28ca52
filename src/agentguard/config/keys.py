"""Every setting, and how its value is read."""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agentguard.errors import ConfigError
from agentguard.settings import PoolSpec
from agentguard.units import did_you_mean, parse_count, parse_duration, parse_money, shown

Parser = Callable[[object], Any]


def _or_none(parse: Parser) -> Parser:
    return lambda value: None if str(value).strip().lower() == "none" else parse(value)


def _text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike):
        raise ConfigError(f"{shown(value)} is not text")
    if not (text := str(value).strip()):
        raise ConfigError("it is empty")
    if "\0" in text:
        raise ConfigError("it holds a NUL character")
    return text


def _one_of(*choices: str) -> Parser:
    def parse(value: object) -> str:
        if (choice := str(value).strip().lower()) not in choices:
            raise ConfigError(f"{shown(value)} is not one of {', '.join(choices)}")
        return choice

    return parse


def _switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ConfigError(f"{shown(value)} is not true or false")
    return word in ("true", "yes", "on", "1")


def _items(value: object) -> list[str]:
    listed = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return [part.strip() for item in listed for part in _text(item).split(",") if part.strip()]


def _repeats(value: object) -> int:
    if (count := parse_count(value)) < 2:
        raise ConfigError("it must be 2 or more")
    return count


def _fraction(value: object) -> float:
    if not re.fullmatch(r"0?\.[0-9]*[1-9]0*|1(\.0*)?", str(value).strip()[:40]):
        raise ConfigError(f"{shown(value)} is not a number above 0 and up to 1, such as 0.92")
    return float(str(value).strip()[:40])


def _path(value: object) -> Path:
    return Path(os.path.expanduser(_text(value)))


def _pool(value: object) -> PoolSpec:
    match = re.fullmatch(r"([^=]*)=([^/]*)/(.*)", _text(value))
    if not match or "://" in match[0]:
        raise ConfigError(f"{shown(value)} is not NAME=USD/PERIOD, such as team=50/day")
    if not re.fullmatch(r"[\w.:/@-]{1,100}", name := match[1].strip()):
        raise ConfigError(f"the name {shown(name)} must be 1 to 100 letters, digits or . _ - : / @")
    return PoolSpec(name, parse_money(match[2]), _one_of("day", "week", "month")(match[3]))


def _url(value: object, *schemes: str) -> str:
    """No message here repeats the value: it may hold a password."""
    if not isinstance(value, str) or not _text(value).startswith(tuple(f"{s}://" for s in schemes)):
        raise ConfigError(f"it must start with {' or '.join(f'{s}://' for s in schemes)}")
    try:
        parts = urlsplit(value.strip())
        valid = parts.port != 0 and bool(parts.path if parts.scheme == "unix" else parts.hostname)
    except ValueError:
        valid = False
    if not valid or "@" in parts.path + parts.query + parts.fragment:
        raise ConfigError("its host or port is malformed; in a password, percent-encode / ? # [ ]")
    return value.strip()


def _pool_url(value: object) -> str:
    url = _url(value, "redis", "rediss", "valkey", "valkeys", "unix")
    if not url.startswith("unix") and not re.fullmatch(r"(/[0-9]{0,5})?", urlsplit(url).path):
        raise ConfigError("only a database number may follow the host, as in redis://host:6379/0")
    return url


def _upstreams(value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        pairs = [item.partition("=") for item in _items(value)]
        if not all(equals for _, equals, _ in pairs):
            raise ConfigError("it must be PROVIDER=URL, such as openai=https://example.com/v1")
        value = {provider: url for provider, _, url in pairs}
    provider = _one_of("openai", "anthropic", "gemini")
    return {provider(name): _url(url, "http", "https") for name, url in value.items()}


def _prices(value: object) -> Mapping[str, object]:
    from agentguard.pricing.entries import parse_prices

    for model in value if isinstance(value, Mapping) else ():
        if spelling(model) in KEYS:
            raise ConfigError(f"{model} is a setting, not a model; move it above [price]")
    return parse_prices(value)


KEYS: dict[str, Parser] = {
    "max-cost": _or_none(parse_money),
    "max-tokens": _or_none(parse_count),
    "max-calls": _or_none(parse_count),
    "max-duration": _or_none(parse_duration),
    "idle-timeout": _or_none(parse_duration),
    "max-rate": _or_none(parse_money),
    "on-loop": _one_of("stop", "strict", "warn", "off"),
    "allow-repeat": lambda value: frozenset(_items(value)),
    "exact-repeats": _repeats,
    "similarity-threshold": _fraction,
    "similarity-steps": _repeats,
    "oscillation-cycles": _repeats,
    "velocity-warning": parse_money,
    "on-limit": _one_of("stop", "ask"),
    "kill-after": partial(parse_duration, allow_zero=True),
    "price": _prices,
    "cost-per-call": _or_none(parse_money),
    "strict": _switch,
    "allow-unmetered": _switch,
    "allow-raise": _switch,
    "pool": _or_none(_pool),
    "pool-url": _or_none(_pool_url),
    "gateway": _switch,
    "upstream": _upstreams,
    "github": _switch,
    "report-json": _path,
    "junit-xml": _path,
    "name": lambda value: _text(value) if str(value).strip() else None,
    "quiet": _switch,
}


def spelling(key: str) -> str:
    """max_cost and MAX_COST are max-cost."""
    return key.strip().lower().replace("_", "-")


def field_name(key: str) -> str:
    """The field of Settings, Limits or LoopSettings that a key sets."""
    return {"price": "prices", "upstream": "upstreams"}.get(key, key.replace("-", "_"))


def parse_value(key: str, value: object, label: str) -> Any:
    """`label` says where the user set it: "--max-cost", "max-cost in agentguard.toml"."""
    try:
        return KEYS[key](value)
    except ConfigError as error:
        raise ConfigError(f"{label}: {error}{_hint(key, value, label)}") from None


def unknown_key(spelt: str, where: str) -> ConfigError:
    return ConfigError(f"unknown key {shown(spelt)} {where}{did_you_mean(spelling(spelt), KEYS)}")


def _hint(key: str, value: object, label: str) -> str:
    # A shell turns $5 into nothing, $10 into 0 and $0.50 into bash.50.
    swallowed = re.fullmatch(r"0*|--.*|[^0-9]+(\.[0-9]+)?", str(value))
    if label.startswith("--") and key in ("max-cost", "max-rate", "cost-per-call") and swallowed:
        return ". If you typed $5, the shell swallowed it: leave out the $. For no limit, give none"
    if key.startswith(("max-", "idle-")) and len(str(value)) < 12:
        return ". For no limit, give none"
    return ""
