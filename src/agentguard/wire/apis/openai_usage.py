"""The usage object of OpenAI's APIs, and of the many hosts that imitate them."""

from typing import Any

from agentguard.wire.api import long_writes
from agentguard.wire.model import Request, Usage
from agentguard.wire.values import Json, count, dig, number, obj, whole


def read_usage(reported: Any, request: Request) -> Usage | None:
    """None unless it gives both the input and the output."""
    usage = obj(reported)
    names = ("prompt", "completion") if "prompt_tokens" in usage else ("input", "output")
    input_tokens, output_tokens = (whole(usage.get(f"{name}_tokens")) for name in names)
    total = whole(usage.get("total_tokens"))
    if input_tokens is None or (output_tokens is None and total is None):
        return None
    inputs, outputs = (
        obj(usage.get(f"{name}_tokens_details") or usage.get(f"{name}_token_details"))
        for name in names
    )
    read = count(
        inputs.get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")
        or usage.get("num_cached_tokens")
        or usage.get("cache_read_input_tokens")
        or usage.get("cached_tokens")
    )
    written = count(inputs.get("cache_write_tokens") or usage.get("cache_creation_input_tokens"))
    long_lived = whole(dig(inputs, "cache_write_tokens_details", "ttl_12h_tokens"))
    # Some hosts leave reasoning out of the output, but not out of the total.
    unlisted = max(0, (total or 0) - input_tokens - (output_tokens or 0))
    searches = count(
        dig(usage, "server_tool_use", "web_search_requests")
        or dig(usage, "server_tool_use_details", "web_search_requests")
    )
    return Usage(
        # A few report cached tokens beside the input, as Anthropic does.
        input_tokens=input_tokens + (read + written if read + written > input_tokens else 0),
        output_tokens=(output_tokens or 0) + unlisted,
        cache_read_tokens=read,
        cache_write_tokens=written,
        long_cache_write_tokens=long_writes(written, long_lived, request),
        reasoning_tokens=count(outputs.get("reasoning_tokens")) or unlisted,
        audio_input_tokens=count(inputs.get("audio_tokens")),
        audio_output_tokens=count(outputs.get("audio_tokens")),
        image_input_tokens=count(inputs.get("image_tokens")),
        image_output_tokens=count(outputs.get("image_tokens")),
        units={"web_search": searches} if searches else {},
    )


def billed_usd(usage: Json) -> float | None:
    """The cost as OpenRouter, Perplexity or xAI states it."""
    if (ticks := whole(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / 10**10
    cost = number(dig(usage, "cost", "total_cost") or usage.get("cost"))
    if cost is not None and usage.get("is_byok"):
        cost += number(dig(usage, "cost_details", "upstream_inference_cost")) or 0
    return cost
