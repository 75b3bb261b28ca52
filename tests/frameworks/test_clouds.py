"""Bedrock, Vertex and the less travelled routes, with their real clients."""

import sys
from decimal import Decimal

import pytest
from support import Answer
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped, flat

from frameworks.checks import assert_metered_and_unchanged, read, reads_three_pages
from frameworks.cloud_provider import add_cloud_routes
from frameworks.environments import AGENTS, python_with

pytestmark = pytest.mark.matrix

BEDROCK_KEY = {"AWS_BEARER_TOKEN_BEDROCK": "dummy-key", "AWS_ACCESS_KEY_ID": None}


@pytest.fixture(autouse=True)
def routes(provider):
    add_cloud_routes(provider)


def agent(arguments, interpreter=sys.executable):
    return [interpreter, AGENTS / "clouds.py", *arguments.split()]


@pytest.mark.parametrize(
    "route",
    [
        "converse",
        "converse_stream",
        "invoke_model",
        "invoke_mistral",
        "anthropic_bedrock",
        "anthropic_vertex",
        "gemini_vertex",
        "interactions",
        "background polled",
        "background streamed",
        "background resumed",
        "images",
        "audio",
    ],
)
def test_each_route_is_metered_and_unchanged(guard, provider, route):
    assert_metered_and_unchanged(guard, provider, agent(route))


def test_bedrock_through_aiobotocore(guard, provider):
    command = agent("bedrock_async", python_with("other-clients"))
    assert_metered_and_unchanged(guard, provider, command)


def test_signed_requests_are_held_under_the_cap_without_an_edit(guard, provider):
    provider.script = lambda call: read(call.step, output_tokens=3000)
    result = guard.run("--max-cost 0.05", agent("converse"))
    assert_stopped(result, "cost", 123)
    assert Decimal("0.03") < provider.bill <= Decimal("0.05")
    assert {call.output_cap for call in provider.calls} == {4000}
    assert "cannot be edited" in flat(result.stderr)


@pytest.mark.parametrize(
    ("route", "env"),
    [
        ("anthropic_bedrock 64000", BEDROCK_KEY),
        ("anthropic_vertex 64000", {}),
        ("gemini_vertex", {}),
        ("interactions", {}),
    ],
)
def test_the_cap_holds_and_no_reply_that_it_cut_reaches_the_agent(guard, provider, route, env):
    provider.script = lambda call: Answer("A long answer.", output_tokens=20_000)
    result = guard.run("--max-cost 0.5", agent(route), env=env)
    assert_stopped(result, "cost", 123)
    assert 0 < provider.bill <= Decimal("0.5")
    assert_report_equals_bill(result, provider)
    assert "max_tokens" not in result.stdout.lower() and "incomplete" not in result.stdout


def test_a_loop_on_bedrock_is_stopped(guard, provider):
    provider.script = lambda call: read(7)
    assert_stopped(guard.run("", agent("converse")), "loop", 122)
    assert len(provider.calls) <= 14


def test_an_error_from_bedrock_reaches_the_agent_unchanged(guard, provider):
    provider.script = lambda call: Answer("The input is too long.", status=400)
    result = guard.run("", agent("converse_refused"))
    assert (result.exit_code, result.report["cost_usd"]) == (0, 0)
    assert result.stdout.startswith("ValidationException")
    assert result.stdout == guard.spawn(agent("converse_refused")).wait().stdout


@pytest.mark.parametrize("how", ["polled", "streamed", "resumed"])
def test_a_background_response_that_we_cut_is_withheld(guard, provider, how):
    provider.script = lambda call: Answer("A long answer.", output_tokens=50_000)
    result = guard.run("--max-cost 0.2", agent(f"background {how}"))
    assert_stopped(result, "cost", 123)
    assert "incomplete" not in result.stdout
    assert [call["outcome"] for call in result.report["calls"]] == ["cut"]
    assert result.report["cost_usd"] == pytest.approx(float(provider.bill))


def test_a_background_response_that_is_never_fetched_is_charged_its_ceiling(guard, provider):
    provider.script = lambda call: Answer("A long answer.", output_tokens=50_000)
    report = guard.run("--max-cost 1", agent("background forgotten")).report
    assert report["calls"][0]["estimated"]
    assert provider.bill <= report["cost_usd"] <= 1


def test_images_are_held_under_the_cap(guard, provider):
    assert_stopped(guard.run("--max-cost 1", agent("images 10")), "cost", 123)
    assert Decimal("0.5") < provider.bill <= 1


@pytest.mark.parametrize("how", ["whole", "stream"])
def test_ollama_is_free_but_checked_for_loops(guard, provider, how):
    command = agent(f"ollama_chat {how}", python_with("other-clients"))
    provider.script = reads_three_pages
    assert assert_metered_and_unchanged(guard, provider, command).report["cost_usd"] == 0

    provider.calls.clear()
    provider.script = lambda call: read(7)
    assert_stopped(guard.run("--max-cost 0.000001", command), "loop", 122)
    assert len(provider.calls) <= 14


def test_a_batch_is_refused_under_a_cap(guard, provider):
    result = guard.run("", agent("batch"))
    assert_stopped(result, "unmonitored", 121)
    assert provider.batches == []
    assert "(batch)" in flat(result.stderr) and "--allow-unmetered" in flat(result.stderr)


@pytest.mark.parametrize("options", ["--max-cost none", "--allow-unmetered"])
def test_a_batch_that_is_let_through_is_named_in_the_report(guard, provider, options):
    result = guard.run(options, agent("batch"))
    assert_finished(result)
    assert (result.stdout, len(provider.batches)) == ("batch_1\n", 1)
    assert "cannot be metered (batch)" in flat(guard.cli("report").stdout)


@pytest.mark.parametrize("options", ["--max-cost none", "--allow-unmetered"])
def test_a_batch_is_refused_under_strict(guard, provider, options):
    assert_stopped(guard.run(f"--strict {options}", agent("batch")), "unmonitored", 121)
    assert provider.batches == []
