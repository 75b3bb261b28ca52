import gzip
import json
import re
import sys
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlsplit

import genai_prices
import pytest
from support import ROOT

from agentguard.money import to_nanos
from agentguard.pricing import PriceBook, litellm
from agentguard.wire.model import Request, Usage

TODAY = datetime(2027, 1, 4, tzinfo=UTC)
NOW = TODAY.timestamp()
LOCAL = "127.0.0.1:8000"
BEDROCK = "bedrock-runtime.us-east-1.amazonaws.com"
PROFILE = "arn:aws:bedrock:us-east-1:123456789012:inference-profile"


def rates(model, host=LOCAL, at=NOW, **book):
    """As "IN/OUT", in USD per million tokens."""
    price = PriceBook(**book).find(model, host, at)
    return price and "/".join(f"{price.cost(u) / 10**6:g}" for u in (Usage(1000), Usage(0, 1000)))


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("gpt-4o", "2.5/10"),
        ("gpt-4o-mini", "0.15/0.6"),
        ("gpt-4-turbo", "10/30"),
        ("gpt-3.5-turbo", "0.5/1.5"),
        ("claude-3.5-sonnet", "3/15"),
        ("claude-3-haiku", "0.25/1.25"),
        ("claude-3-opus", "15/75"),
        ("gemini-1.5-pro", "1.25/5"),
        ("gemini-1.5-flash", "0.075/0.3"),
        ("gemini-2.0-flash", "0.1/0.4"),
        ("gpt-6.3-astra", "8/40"),
        ("gpt-6.1-terra", "1/5"),
        ("gpt-5.6-luna", "0.2/1.2"),
        ("claude-fable-5-2", "8/40"),
        ("claude-mythos-5", "10/50"),
        ("claude-opus-5-6", "4/20"),
        ("gemini-4-neon", "3/15"),
        ("gemini-3.8-flash", "1.5/7.5"),
    ],
)
def test_well_known_models_have_rates_and_a_longest_reply(model, expected):
    assert rates(model) == expected
    assert PriceBook().find(model, LOCAL, NOW).max_output_tokens >= 4096


@pytest.mark.parametrize(
    ("model", "host", "expected"),
    [
        ("GPT-4o-2024-08-06", "api.openai.com:443", "2.5/10"),
        ("gpt-4o-2024-05-13", "api.openai.com", "5/15"),
        ("gpt-5.2_2025-12-11", "acme.openai.azure.com", "1.75/14"),
        ("text-embedding-3-small", LOCAL, "0.02/0"),
        ("ft:gpt-4o-mini-2024-07-18:acme::a1", LOCAL, "0.3/1.2"),
        ("ft:gpt-4.1-2025-04-14:acme:x:a1", "api.openai.com", "3/12"),
        ("gpt-4.1-2025-04-14.ft-a1", "acme.openai.azure.com", "3/12"),
        ("models/gemini-4-argon", "generativelanguage.googleapis.com", "4/20"),
        ("gemini-2.5-pro", "generativelanguage.googleapis.com", "1.5/7.5"),
        ("gemini-2.5-pro", "us-central1-aiplatform.googleapis.com", "1.25/10"),
        ("claude-sonnet-4-5@20250929", "aiplatform.googleapis.com", "3/15"),
        ("claude-sonnet-4-5@20250929", "us-east5-aiplatform.googleapis.com", "3.3/16.5"),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", BEDROCK, "3/15"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1%3A0", LOCAL, "3.3/16.5"),
        (f"{PROFILE}/eu.anthropic.claude-opus-5-6", BEDROCK, "4.4/22"),
        ("anthropic/claude-sonnet-4.5", "openrouter.ai", "3/15"),
        ("openai/gpt-4o", "gateway.example.com", "2.5/10"),
    ],
)
def test_names_as_they_come_on_the_wire(model, host, expected):
    assert rates(model, host) == expected


@pytest.mark.parametrize(
    "model",
    [
        "gpt-7",
        "gpt-4o-ultra",
        "claude-opus-5-9",
        "claude-opus-4-10",
        "claude-sonnet-4-6-max",
        "gemini-3.6-flash-pro",
        "us.anthropic.claude-opus-9-v1:0",
        "ft:gpt-7:acme",
        "openai:gpt-7",
        "gpt-oss:120b-cloud",
        "gemma-3-27b-it",
        "my-deployment",
        "",
        "a." * 100_000,
    ],
    ids=lambda model: model[:40],
)
def test_a_model_that_nobody_lists_has_no_price(model):
    assert rates(model) is None


def test_an_empty_price_set_is_not_free():
    assert rates("qwen-3-coder-480b", "api.cerebras.ai") is None
    assert rates("gpt-4o", "api.githubcopilot.com") == "2.5/10"


@pytest.mark.parametrize(
    ("model", "host"),
    [
        ("llama3.2", "gpu-box:11434"),
        ("deepseek-r1:8b", "localhost:8080"),
        ("qwen3:latest", "[::1]:8080"),
        ("acme/new-model:free", "openrouter.ai"),
        ("omni-moderation-latest", "api.openai.com"),
    ],
)
def test_free_models(model, host):
    assert PriceBook().find(model, host, NOW).is_free


def test_a_name_with_a_tag_is_not_free_on_another_machine():
    assert rates("llama9:8b", "llm.example.com") is None


def test_rates_follow_the_date_of_the_call():
    book, midnight = PriceBook(), datetime(2027, 1, 1, tzinfo=UTC).timestamp()
    before, after = (book.find("gemini-3.8-flash", LOCAL, midnight + s) for s in (-1, 0))
    assert (before.cost(Usage(1)), after.cost(Usage(1))) == (750, 1500)


def test_an_override_covers_dated_ids_but_not_other_models():
    own = {"gpt-4o": "1/2", "gpt-4o-2024-05-13": "7/8", "claude-opus-5-6": "3/3"}
    assert rates("gpt-4o-2024-08-06", overrides=own) == "1/2"
    assert rates("openai/gpt-4o", overrides=own) == "1/2"
    assert rates("us.anthropic.claude-opus-5-6-v1:0", overrides=own) == "3/3"
    assert rates("gpt-4o-2024-05-13", overrides=own) == "7/8"
    assert rates("gpt-4o-mini", overrides=own) == "0.15/0.6"
    assert rates("ft:gpt-4o-2024-08-06:acme::1", overrides=own) == "3.75/15"
    assert PriceBook(own).find("gpt-4o", LOCAL, NOW).max_output_tokens == 16_384


def test_a_deployment_can_be_priced_like_a_model():
    price = PriceBook({"prod": "gpt-4o"}).find("prod", "acme.openai.azure.com", NOW)
    assert (price.source, price.cost(Usage(1, cache_read_tokens=1))) == ("override", 1250)
    assert rates("prod", overrides={"prod": "gpt-7"}) is None


def test_an_override_of_one_fee_keeps_the_rates_and_prices_no_tokens_itself():
    own = {"gpt-4o": {"web-search": 1}, "gpt-7": {"web-search": 1}}
    price = PriceBook(own).find("gpt-4o", LOCAL, NOW)
    assert price.cost(Usage(1, units={"web_search": 1})) == 10**9 + 2500
    assert rates("gpt-7", overrides=own) is None


def test_cost_per_call_is_the_last_resort():
    assert rates("gpt-4o", cost_per_call=5) == "2.5/10"
    price = PriceBook(cost_per_call=5).find("gpt-7", LOCAL, NOW)
    assert (price.source, price.cost(Usage(9, 9))) == ("cost-per-call", 5)
    assert price.ceiling(Request("chat", "", "", b""), 9, None) == (5, 0)


def test_litellms_table_is_read_without_importing_it(tmp_path, monkeypatch):
    def row(usd):
        return {"input_cost_per_token": usd, "output_cost_per_token": 2 * usd}

    (table := tmp_path / litellm.TABLE).parent.mkdir()
    (table.parent / "__init__.py").write_text("raise SystemExit")
    table.write_text(json.dumps({"gpt-4o": row(1), "acme/new": row(3e-6), "blank": row(0)}))
    (tmp_path / "litellm-1.0.dist-info").mkdir()
    (tmp_path / "litellm-1.0.dist-info/METADATA").write_text("Name: litellm\nVersion: 1.0")
    monkeypatch.syspath_prepend(tmp_path)
    assert rates("new", "api.acme.com") == "3/6"
    assert rates("gpt-4o") == "2.5/10"
    assert rates("blank") is None
    assert "litellm" not in sys.modules


def test_costs_agree_with_genai_prices_for_the_recorded_models():
    traffic = ROOT.parent / "shared/data/traffic.jsonl.gz"
    if not traffic.exists():
        pytest.skip("the recorded traffic is absent")
    with gzip.open(traffic, "rt") as file:
        served = {
            (model, urlsplit(row["url"]).netloc)
            for row in map(json.loads, file)
            for model in re.findall(r'"model(?:Version)?": ?"([^"]+)"', row["response_body"] or "")
            if "aiplatform" not in row["url"]  # where we know better
        }
    book, compared = PriceBook(), 0
    for model, host in served:
        for size in (3000, 300_000):
            counts = {"input_tokens": size, "output_tokens": 700, "cache_read_tokens": 1000}
            counts["cache_write_tokens"] = 500
            try:
                theirs = genai_prices.calc_price(
                    genai_prices.Usage(**counts),
                    model,
                    provider_api_url=f"https://{host}/",
                    genai_request_timestamp=TODAY,
                ).total_price
            except LookupError:
                continue
            if theirs != Decimal(0):
                assert book.find(model, host, NOW).cost(Usage(**counts)) == to_nanos(theirs), model
                compared += 1
    assert compared > 200
