"""Rewrite pricing.toml with the facts that genai-prices lacks.

    .venv/bin/python scripts/refresh_prices.py [TABLE.json]

The facts come from LiteLLM's table. Without a path, the latest LiteLLM is installed into a
throwaway environment. Run this after each upgrade of genai-prices, and read the diff.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from agentguard.pricing import genai, litellm, names
from agentguard.pricing.entries import Entry

TARGET = Path(__file__).parents[1] / "src/agentguard/pricing/pricing.toml"
MAKERS = ("openai", "anthropic", "gemini", "deepseek", "xai")
MEDIA_MAKERS = ("vertex_ai-image-models", "vertex_ai-video-models")
TEXT_MODES = ("chat", "responses", "completion", "realtime")

HEADER = """\
# What genai-prices lacks. Token rates are USD per million; fees are USD each.
# Written by scripts/refresh_prices.py, from facts in LiteLLM's price table (MIT).
as-of = {today}

# For the tools of a model that lists no such fee.
[fees]
web-search = 0.01
file-search = 0.0025
code-interpreter = 0.03
image = 0.25 # the dearest picture, where the reply does not count its tokens

[price]
"""

# Neither table has these. Where a rate depends on size or quality, it is the dearest.
BY_HAND: dict[str, Entry] = {
    "claude-3-5-haiku": {"max-output-tokens": 8192},
    "claude-3-5-sonnet": {"max-output-tokens": 8192},
    "claude-3-7-sonnet": {"max-output-tokens": 64000},
    "claude-3-haiku": {"max-output-tokens": 4096},
    "claude-3-opus": {"max-output-tokens": 4096},
    "claude-opus-4-0": {"max-output-tokens": 32000},
    "claude-opus-4-1": {"max-output-tokens": 32000},
    "claude-sonnet-4-0": {"max-output-tokens": 64000},
    "dall-e-2": {"input": 0, "output": 0, "image": 0.02},
    "dall-e-3": {"input": 0, "output": 0, "image": 0.12},
    "gemini-1.5-flash": {"max-output-tokens": 8192},
    "gemini-1.5-pro": {"max-output-tokens": 8192},
    "gemini-2.0-flash": {"max-output-tokens": 8192},
    "gemini-3-pro-preview": {"max-output-tokens": 65536},
    "imagen-4.0-fast-generate-001": {"input": 0, "output": 0, "image": 0.02},
    "imagen-4.0-generate-001": {"input": 0, "output": 0, "image": 0.04},
    "imagen-4.0-ultra-generate-001": {"input": 0, "output": 0, "image": 0.06},
}


def latest_table() -> str:
    with tempfile.TemporaryDirectory() as folder:
        install = ["pip", "install", "--quiet", "--no-deps", "--target", folder, "litellm"]
        subprocess.run([sys.executable, "-m", "uv", *install], check=True)
        return Path(folder, litellm.TABLE).read_text(encoding="utf-8")


def lacking(name: str, row: dict[str, Any], on_vertex: dict[str, Any]) -> Entry:
    entry = {}
    # Only the main providers' rates are kept, to keep the file small.
    if row["litellm_provider"] not in ("deepseek", "xai") and not genai.find(name, "", time.time()):
        entry = litellm.rates_of(row)
        if not entry:
            return {}
    if row.get("mode") in TEXT_MODES and row.get("max_output_tokens"):
        entry["max-output-tokens"] = int(row["max_output_tokens"])
    regional = (
        row.get("regional_processing_uplift_multiplier_us")
        or row.get("provider_specific_entry", {}).get("us")
        or ("claude" in name and on_vertex.get("regional_endpoint_uplift_multiplier"))
    )
    return entry | ({"regional-multiplier": regional} if regional else {})


def collect(table: dict[str, Any]) -> dict[str, Entry]:
    entries = dict(BY_HAND)
    for key, row in table.items():
        name = key.rpartition("/")[2].lower()
        by_size = key.count("/") > 1 or ("/" in key and row.get("litellm_provider") == "openai")
        trial = re.search(r"-(beta|gv2|eap|exp)\b", name)
        provider = row.get("litellm_provider")
        embeds = (
            provider == "bedrock"
            and row.get("mode") == "embedding"
            and re.match("cohere|amazon", key)
        )
        wanted = (provider in MAKERS + MEDIA_MAKERS or embeds) and not (by_size or trial)
        if wanted and (entry := lacking(name, row, table.get(f"vertex_ai/{name}", {}))):
            entries.setdefault(name, entry)
    # A dated name needs no line of its own where the undated one says the same.
    return {
        name: entry
        for name, entry in sorted(entries.items())
        if not any(entry.items() <= entries.get(n, {}).items() for n in names.spellings(name)[1:])
    }


def line(name: str, entry: Entry) -> str:
    pairs = (f"{key} = {Decimal(str(value)).normalize():f}" for key, value in entry.items())
    return f'"{name}" = {{ {", ".join(pairs)} }}\n'


def main() -> None:
    text = Path(sys.argv[1]).read_text(encoding="utf-8") if sys.argv[1:] else latest_table()
    entries = collect(json.loads(text))
    lines = "".join(line(name, entry) for name, entry in entries.items())
    TARGET.write_text(HEADER.format(today=date.today()) + lines, encoding="utf-8")
    print(f"wrote {len(entries)} entries to {TARGET}")


if __name__ == "__main__":
    main()
