"""Rates from the table that LiteLLM ships. The package itself is never imported."""

import re
from decimal import Decimal
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Any

import msgspec

from agentguard.pricing import names
from agentguard.pricing.entries import Entry

TABLE = "litellm/model_prices_and_context_window_backup.json"

_PER_TOKEN = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache-read": "cache_read_input_token_cost",
    "cache-write": "cache_creation_input_token_cost",
    "long-cache-write": "cache_creation_input_token_cost_above_1hr",
    "audio-input": "input_cost_per_audio_token",
    "audio-output": "output_cost_per_audio_token",
    "image-input": "input_cost_per_image_token",
    "image-output": "output_cost_per_image_token",
}
# They list these beside token rates as another way to say the same charge.
_PER_PIECE = {
    "image": ("output_cost_per_image", "input_cost_per_image"),
    "second": ("output_cost_per_second", "input_cost_per_second"),
    "character": ("input_cost_per_character",),
}
# Where a provider's prefix in the table is not a word of its host's name.
_PREFIXES = {
    "generativelanguage": "gemini",
    "aiplatform": "vertex_ai",
    "x": "xai",
    "z": "zai",
    "vercel": "vercel_ai_gateway",
}


class Table:
    def __init__(self, path: Path, version: str) -> None:
        self.version = version
        # Decoded row by row on demand: whole, the table would take tens of megabytes.
        self._rows = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])

    @classmethod
    def installed(cls) -> "Table | None":
        try:
            package = distribution("litellm")
            return cls(Path(str(package.locate_file(TABLE))), package.version)
        except (PackageNotFoundError, OSError, msgspec.DecodeError):
            return None

    def find(self, name: str, hostname: str) -> Entry | None:
        words = [_PREFIXES.get(word, word) for word in re.split(r"[.-]", hostname)]
        keys = [f"{word}{ai}/{name}" for word in words for ai in ("", "_ai")]
        for key in (*keys, name, names.plain_name(name), f"gemini/{name}"):
            if key in self._rows and (entry := rates_of(msgspec.json.decode(self._rows[key]))):
                return entry
        return None


def rates_of(row: dict[str, Any]) -> Entry:
    """Empty if the row has no rates. Zeros there often stand for a price that nobody knew."""
    entry: Entry = {
        ours: rate * 10**6 for ours, key in _PER_TOKEN.items() if (rate := _number(row.get(key)))
    }
    if entry:
        for side in ("input", "output"):  # usage is not always split by kind
            kinds = (entry.get(f"{kind}-{side}", Decimal(0)) for kind in ("audio", "image"))
            entry.setdefault(side, max(kinds))
        entry |= _long_context(row)
        searches = row.get("search_context_cost_per_query")
        if isinstance(searches, dict) and (fee := max(map(_number, searches.values()), default=0)):
            entry["web-search"] = fee
    else:
        fees = {ours: max(_number(row.get(k)) for k in keys) for ours, keys in _PER_PIECE.items()}
        if row.get("mode") not in ("image_generation", "image_edit"):
            fees["call"] = fees.pop("image")  # how they list a price for each song
        if any(fees.values()):
            entry = {"input": Decimal(0), "output": Decimal(0)}
            entry |= {ours: fee for ours, fee in fees.items() if fee}
    most = int(_number(row.get("max_output_tokens")))
    return {**entry, "max-output-tokens": most} if entry and most else entry


def _long_context(row: dict[str, Any]) -> Entry:
    for key in row if row.get("input_cost_per_token") else ():
        if match := re.fullmatch(r"input(_cost_per_token_above_(\d+)k_tokens)", key):
            rates = _number(row[key]), _number(row.get(f"output{match[1]}"))
            if all(rates):
                return {
                    "long-context-above": int(match[2]) * 1000,
                    "long-context-input": rates[0] * 10**6,
                    "long-context-output": rates[1] * 10**6,
                }
    return {}


def _number(value: object) -> Decimal:
    return Decimal(str(value)) if isinstance(value, int | float) and value > 0 else Decimal(0)
