"""The format of pricing.toml, of `price` in a config file and of --price."""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from agentguard.errors import ConfigError
from agentguard.tomlfile import read_toml
from agentguard.units import did_you_mean, parse_count, parse_usd, shown

Entry = dict[str, Any]

# USD per million tokens.
TOKEN_RATES = (
    "input",
    "output",
    "cache-read",
    "cache-write",
    "long-cache-write",
    "audio-input",
    "audio-cache-read",
    "audio-output",
    "image-input",
    "image-output",
)
# USD each. The keys of Usage.units, and the call itself.
PIECE_RATES = ("image", "second", "character", "call")
FEES = ("web-search", "file-search", "code-interpreter", *PIECE_RATES)


def _model_name(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise ConfigError(f"{shown(value)} is not a model name")
    if "*" in value:
        raise ConfigError(f"{shown(value)} has a wildcard; name each model")
    return value.strip().lower()


_FIELDS: dict[str, Callable[[object], object]] = {
    **dict.fromkeys(TOKEN_RATES + FEES, partial(parse_usd, allow_zero=True)),
    "long-context-above": parse_count,
    "long-context-input": parse_usd,
    "long-context-output": parse_usd,
    "regional-multiplier": parse_usd,
    "max-output-tokens": parse_count,
    "like": _model_name,
}


def parse_prices(value: object) -> dict[str, Entry]:
    """Entries by model, from MODEL=IN/OUT (one, or a list) or from a table of models."""
    if isinstance(value, str):
        value = re.split(r"[,;\n]\s*(?=[^,;\n]*=)", value)
    if isinstance(value, list | tuple):
        return dict(_named(*_split(item)) for item in value)
    if not isinstance(value, Mapping):
        raise ConfigError(f"{shown(value)} is not MODEL=IN/OUT or a table of models")
    entries: dict[str, Entry] = {}
    for model, entry in value.items():
        for name, parsed in _flattened(model, entry):
            if entries.setdefault(name, parsed) != parsed:
                raise ConfigError(f"{shown(name)} has two prices")
    return entries


def read_prices(path: Path) -> dict[str, Entry]:
    """The entries of a pricing file, or none if there is no such file."""
    return prices_in(read_toml(path), path) if os.path.exists(path) else {}


def prices_in(document: Mapping[str, Any], path: Path) -> dict[str, Entry]:
    for key in document.keys() - {"price", "as-of"}:
        raise ConfigError(f'{path}: unknown key {shown(key)}; prices go under [price."MODEL"]')
    try:
        return parse_prices(document.get("price", {}))
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _split(item: object) -> tuple[str, str]:
    if not isinstance(item, str) or "=" not in item:
        raise ConfigError(f"{shown(item)} is not MODEL=IN/OUT, such as my-model=2.50/10")
    model, _, rates = item.rpartition("=")
    return model, rates


def _flattened(model: str, entry: object) -> list[tuple[str, Entry]]:
    """TOML reads an unquoted gpt-4.1 as a table `1` inside a table `gpt-4`."""
    if not isinstance(entry, Mapping) or len(model) > 200:
        return [_named(model, entry)]
    inner = {
        key: value
        for key, value in entry.items()
        if isinstance(value, Mapping) or str(key)[:1].isdigit()
    }
    own = {key: value for key, value in entry.items() if key not in inner}
    nested = [pair for key, value in inner.items() for pair in _flattened(f"{model}.{key}", value)]
    return [_named(model, own), *nested] if own or not inner else nested


def _named(model: object, value: object) -> tuple[str, Entry]:
    name = _model_name(model)
    try:
        return name, _entry(value)
    except ConfigError as error:
        raise ConfigError(f"{shown(name)}: {error}") from None


def _entry(value: object) -> Entry:
    if isinstance(value, str):
        value = _from_text(value.strip())
    if not isinstance(value, Mapping):
        raise ConfigError(f'{shown(value)} is not "IN/OUT" or a table of rates')
    entry = {}
    for spelt, raw in value.items():
        key = str(spelt).lower().replace("_", "-")
        if key not in _FIELDS:
            raise ConfigError(f"unknown key {shown(spelt)}{did_you_mean(key, _FIELDS)}")
        try:
            entry[key] = _FIELDS[key](raw)
        except ConfigError as error:
            raise ConfigError(f"{key}: {error}") from None
    if not entry:
        raise ConfigError("it has no rates")
    if ("input" in entry) != ("output" in entry):
        raise ConfigError("give both input and output, in USD per million tokens")
    long_context = [key for key in entry if key.startswith("long-context-")]
    if long_context and (len(long_context) < 3 or not entry.get("input")):
        raise ConfigError("long-context-above, -input and -output go together, with an input rate")
    if "input" not in entry and entry.keys() & set(TOKEN_RATES):
        raise ConfigError("give input and output too, in USD per million tokens")
    return entry


def _from_text(text: str) -> dict[str, object]:
    if text.lower() == "free":
        return {"input": 0, "output": 0}
    if text.count("/") == 1:
        return dict(zip(("input", "output"), text.split("/"), strict=True))
    if re.fullmatch(r"[A-Za-z][\w.:@-]*", text):
        return {"like": text}
    raise ConfigError(f"{shown(text)} is not IN/OUT in USD per million tokens, such as 2.50/10")
