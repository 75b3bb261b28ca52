from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentguard.money import to_nanos
from agentguard.pricing import FREE, PriceBook
from agentguard.wire.model import Request, Usage

NOW = datetime(2027, 1, 4, tzinfo=UTC).timestamp()
BOOK = PriceBook({"mine": "1/2", "odd": "0.0004/0.0004"})
K = 1000


def find(model, host="127.0.0.1:8000"):
    return BOOK.find(model, host, NOW)


def request(**fields):
    return Request("chat", "", "", b"", **fields)


@pytest.mark.parametrize(
    ("model", "usage", "usd"),
    [
        (
            "claude-sonnet-4-6",
            Usage(5 + 128_955 + 1253, cache_read_tokens=128_955, cache_write_tokens=1253),
            "0.04340025",
        ),
        ("gpt-4o", Usage(17_903, cache_read_tokens=17_817), "0.02248625"),  # 86 at the full rate
        (
            "claude-sonnet-4-6",
            Usage(100 * K, cache_write_tokens=100 * K, long_cache_write_tokens=100 * K),
            "0.60",
        ),
        ("gemini-4-argon", Usage(0, 3999, reasoning_tokens=1939), "0.07998"),
        ("gpt-6.2-sol", Usage(K, cache_write_tokens=K), "0.0025"),
        ("gpt-6.2-sol", Usage(K, cache_write_tokens=K, long_cache_write_tokens=K), "0.005"),
        ("gpt-4o", Usage(K, cache_write_tokens=K), "0.0025"),
        ("gpt-6.2-sol", Usage(272 * K, K), "0.554"),
        ("gpt-6.2-sol", Usage(272 * K + 1, K), "1.103004"),
        ("claude-haiku-5-5", Usage(200 * K, K), "0.1025"),
        ("gpt-daybreak-blue-latest", Usage(300 * K, K, cache_read_tokens=100 * K), "2.145"),
        ("gpt-6.2-sol", Usage(K, K, tier="priority"), "0.024"),
        ("gpt-6.2-sol", Usage(K, K, tier="ultrafast"), "0.036"),
        ("gpt-6.2-sol", Usage(K, K, tier="batch"), "0.006"),
        ("gpt-6.2-sol", Usage(K, K, tier="background-8h"), "0.0072"),
        ("gpt-6.2-sol", Usage(K, K, tier="unheard-of"), "0.012"),
        ("claude-opus-5-6", Usage(K, K, tier="fast"), "0.048"),
        ("claude-opus-5-6", Usage(K, K, tier="priority"), "0.024"),
        ("claude-opus-5-6", Usage(K, K, region="us"), "0.0264"),
        ("claude-opus-5-6", Usage(K, K, region="not_available"), "0.024"),
        ("gpt-realtime", Usage(2 * K, 2 * K, audio_input_tokens=K, audio_output_tokens=K), "0.116"),
        ("gemini-2.5-flash-image", Usage(0, 1390, image_output_tokens=1290), "0.03895"),
        ("gpt-6.2-sol", Usage(units={"web_search": 3, "file_search": 2}), "0.035"),
        ("gemini-4-argon", Usage(units={"web_search": 1}), "0.014"),
        ("whisper-1", Usage(units={"second": 90.5}), "0.00905"),
        ("tts-1", Usage(units={"character": K}), "0.015"),
        ("dall-e-3", Usage(units={"image": 2}), "0.24"),
        ("mine", Usage(K, cache_read_tokens=K), "0.001"),
        ("mine", Usage(K, cache_write_tokens=K), "0.00125"),
        ("odd", Usage(1, 1), "0.000000001"),  # rounded up once, not once for each kind
    ],
)
def test_costs(model, usage, usd):
    assert find(model).cost(usage) == to_nanos(usd)


def test_a_regional_host_costs_more_and_bedrocks_premium_counts_once():
    assert find("gpt-6.2-sol", "eu.api.openai.com").cost(Usage(K)) == to_nanos("0.0022")
    assert find("us.anthropic.claude-opus-5-6").cost(Usage(K, region="us")) == to_nanos("0.0044")


def test_senseless_counts_neither_raise_nor_give_money_back():
    usage = Usage(-5, -5, 10, audio_input_tokens=99, units={"web_search": float("nan"), "x": 1})
    assert find("gpt-6.2-sol").cost(usage) == 1000


def test_free_is_free():
    assert FREE.is_free
    assert FREE.cost(Usage(K, K, units={"web_search": 1})) == 0
    assert FREE.ceiling(request(), K, "priority") == (0, 0)


@pytest.mark.parametrize(
    ("model", "asks", "per_input", "per_output"),
    [
        ("gpt-4o", {}, 2500, 10_000),
        ("gpt-6.2-sol", {}, 2500, 10_000),
        ("gpt-6.2-sol", {"cache_write": "long"}, 5000, 10_000),
        ("gpt-6.2-sol", {"tier": "priority"}, 5000, 20_000),
        ("gpt-6.2-sol", {"tier": "background-2h"}, 2500, 10_000),
        ("claude-sonnet-5-6", {}, 2000, 10_000),
        ("claude-sonnet-5-6", {"cache_write": "short"}, 2500, 10_000),
        ("claude-sonnet-5-6", {"cache_write": "long"}, 4000, 10_000),
    ],
)
def test_the_ceiling_is_no_looser_than_needed(model, asks, per_input, per_output):
    assert find(model).ceiling(request(**asks), K, None) == (K * per_input, per_output)


MODELS = "gpt-6.2-sol gpt-4o gpt-realtime claude-haiku-5-5 claude-opus-5-6 gemini-3.1-pro-preview"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    model=st.sampled_from([*MODELS.split(), "gemini-2.5-flash-image", "mine", "odd"]),
    tier=st.sampled_from([None, "flex", "priority", "fast", "ultrafast", "background-2h"]),
    region=st.sampled_from([None, "us"]),
    cache_write=st.sampled_from([None, "short", "long"]),
    inputs=st.lists(st.sampled_from([0, 0, 1, 777, 99_999, 272_000]), min_size=7, max_size=7),
    outputs=st.lists(st.integers(0, 10**5), min_size=3, max_size=3),
    searches=st.integers(0, 5),
)
def test_the_ceiling_bounds_the_cost(model, tier, region, cache_write, inputs, outputs, searches):
    text, read, short, long, audio, image, unused = inputs
    long *= cache_write == "long"
    short *= cache_write is not None or "claude" not in model
    shared = {"tier": tier, "region": region, "units": {"web_search": searches}}
    usage = Usage(
        input_tokens=text + read + short + long + audio + image,
        output_tokens=sum(outputs),
        cache_read_tokens=read,
        cache_write_tokens=short + long,
        long_cache_write_tokens=long,
        audio_input_tokens=audio,
        image_input_tokens=image,
        audio_output_tokens=outputs[0],
        image_output_tokens=outputs[1],
        **shared,
    )
    asked = request(cache_write=cache_write, **shared)
    upfront, per_output = find(model).ceiling(asked, usage.input_tokens + unused, tier)
    assert find(model).cost(usage) <= upfront + per_output * usage.output_tokens
