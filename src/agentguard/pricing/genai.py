"""Rates from the genai-prices package. Importing this module is slow."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import genai_prices
from genai_prices import types
from genai_prices.data_snapshot import get_snapshot

from agentguard.pricing import names
from agentguard.pricing.bytecode import bytecode_kept
from agentguard.pricing.price import Bands, Price

with bytecode_kept(Path(genai_prices.__file__).with_name("data.py")):
    _PROVIDERS = {provider.id: provider for provider in get_snapshot().providers}

# Our key: their keys in order of preference, and how many of our pieces they price at once.
_RATES = {
    "input": (("input_mtok",), 1),
    "output": (("output_mtok",), 1),
    "cache-read": (("cache_read_mtok",), 1),
    "cache-write": (("cache_write_mtok",), 1),
    "long-cache-write": (("cache_write_1h_mtok",), 1),
    "audio-input": (("input_audio_mtok",), 1),
    "audio-cache-read": (("cache_audio_read_mtok",), 1),
    "audio-output": (("output_audio_mtok",), 1),
    "image-input": (("input_image_mtok",), 1),
    "image-output": (("output_image_mtok", "output_video_mtok"), 1),
    "web-search": (("web_searches_kcount",), 1000),
    "file-search": (("storage_searches_kcount",), 1000),
    "call": (("requests_kcount",), 1000),
    "second": (("input_audio_hours", "audio_hours"), 3600),
    "character": (("input_mchars",), 10**6),
}
_TIERS = {
    "batch": ("processing", "batch"),
    "flex": ("service_tier", "flex"),
    "priority": ("service_tier", "priority"),
    "fast": ("service_tier", "fast"),
    "ultrafast": ("service_tier", "ultrafast"),
}
# Nobody else runs these makers' models, so a reseller's price is close to theirs.
_CLOSED_MAKERS = ("openai", "anthropic", "google", "x-ai")
# After this day the Gemini API sent these models' calls to newer ones. Vertex kept the old rates.
_REROUTED = ("gemini-2.5-pro", "gemini-2.5-flash")
_BEFORE_REROUTING = datetime(2026, 11, 30, tzinfo=UTC)
_SPECIAL = re.compile(
    r"audio|image|live|realtime|search|transcribe|tts|vision|healthcare|law|ft-|:"
)
# What may follow a known name without making it another model.
_SAME_MODEL = re.compile(
    r"([-.@]?(\d{2,}+|v\d|preview|latest|exp|default|customtools))*+(:.*)?", re.ASCII
)


def find(name: str, hostname: str, at: float) -> Price | None:
    for provider, spelling in _places_to_look(name, hostname):
        for model in provider.models:
            if model.is_match(spelling) and _names_same_model(model.match, spelling):
                when = datetime.fromtimestamp(at, UTC)
                if names.is_vertex(hostname) and model.id in _REROUTED:
                    when = min(when, _BEFORE_REROUTING)
                if price := _price(model, when, hostname):
                    return price
    return None


def main_models() -> list[str]:
    """The chat models of OpenAI, Anthropic and Google."""
    families = {"openai": r"gpt-\d|o\d", "anthropic": "claude-", "google": r"gemini-\d"}
    return [
        model.id
        for provider, family in families.items()
        for model in _PROVIDERS[provider].models
        if re.match(family, model.id) and not (model.deprecated or _SPECIAL.search(model.id))
    ]


def _places_to_look(name: str, hostname: str) -> Iterator[tuple[types.Provider, str]]:
    """The host's own price list first, then that of the model's maker."""
    everyone = _PROVIDERS.values()
    host = next((p for p in everyone if re.match(p.api_pattern, f"https://{hostname}/")), None)
    if host is None and names.is_bedrock_id(name):
        host = _PROVIDERS["aws"]
    plain = names.plain_name(name)
    makers = [
        provider
        for provider in everyone
        if provider.model_match
        and (provider.model_match.is_match(plain) or provider.model_match.is_match(name))
        and (host is None or provider.id in _CLOSED_MAKERS)
    ]
    if host is None:
        # OpenAI's names follow no one pattern. A vendor/model name may be OpenRouter's alone.
        lists = [*makers, _PROVIDERS["openai"]]
        lists += [_PROVIDERS["openrouter"]] if "/" in name else []
    else:
        lists = [host, *(_PROVIDERS[each] for each in host.fallback_model_providers or ()), *makers]
    for provider in lists:
        for spelling in dict.fromkeys([name, plain, names.undated(name), names.undated(plain)]):
            yield provider, spelling


def _names_same_model(rule: types.MatchLogic, name: str) -> bool:
    """Their rules match by prefix, which would price a new gemini-3.6-flash-pro as a Flash."""
    if isinstance(rule, types.ClauseOr):
        return any(part.is_match(name) and _names_same_model(part, name) for part in rule.or_)
    if isinstance(rule, types.ClauseAnd):
        return all(_names_same_model(part, name) for part in rule.and_)
    if isinstance(rule, types.ClauseStartsWith | types.ClauseContains):
        known = rule.contains if isinstance(rule, types.ClauseContains) else rule.starts_with
        rest = name.partition(known.lower())[2]
        return known.endswith((":", ".ft-")) or _SAME_MODEL.fullmatch(rest) is not None
    return True


def _price(model: types.ModelInfo, when: datetime, hostname: str) -> Price | None:
    standard = model.get_prices(when)
    bands = _bands(standard)
    if not bands[0] and not _is_free(model.id, hostname):
        return None  # no rates is not the same as no charge
    tiers = {}
    for tier, (key, value) in _TIERS.items():
        rates = model.get_prices(when, {key: value, "speed": tier})
        if rates != standard:
            tiers[tier] = _bands(rates)
    return Price(model.id, "genai-prices", genai_prices.__version__, bands, tiers)


def _is_free(model_id: str, hostname: str) -> bool:
    if model_id.startswith("gemma-"):
        return hostname == "generativelanguage.googleapis.com"
    return model_id == "moderation" or model_id.endswith(":free")


def _bands(prices: types.ModelPrice) -> Bands:
    bands: dict[int, dict[str, Decimal]] = {0: {}}
    steps = {}
    for ours, (theirs, pieces) in _RATES.items():
        stated = [rate for key in theirs if (rate := getattr(prices, key, None)) is not None]
        if stated and isinstance(stated[0], types.TieredPrices):
            steps[ours] = {0: stated[0].base} | {tier.start: tier.price for tier in stated[0].tiers}
        elif stated:
            steps[ours] = {0: stated[0] / pieces}
    for above in {start for by_start in steps.values() for start in by_start}:
        bands[above] = {
            key: by_start[max(start for start in by_start if start <= above)]
            for key, by_start in steps.items()
        }
    return bands
