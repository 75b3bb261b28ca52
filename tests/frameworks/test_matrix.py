"""Unedited agents on each framework are metered, capped and stopped when they loop."""

from decimal import Decimal

import pytest
from support import Answer
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped

from frameworks.environments import agent_on

AGENTS = [
    "openai-agents responses",
    "openai-agents chat",
    "pydantic-ai openai:gpt-6.2-sol",
    "pydantic-ai anthropic:claude-sonnet-5-6",
    "pydantic-ai google:gemini-4-argon",
    "langgraph responses",
    "langgraph chat-stream",
    "langgraph anthropic",
    "smolagents tools",
    "smolagents code",
    "crewai openai/gpt-6.2-sol",
    "litellm sync openai/gpt-4o",
    "litellm stream anthropic/claude-sonnet-5-6",
    "litellm sync gemini/gemini-4-argon",
    "litellm native anthropic/claude-sonnet-5-6",
]
CONCLUSION = "The keeper rang it."

pytestmark = [pytest.mark.matrix, pytest.mark.timeout(900)]


@pytest.fixture(params=AGENTS)
def command(request):
    return agent_on(*request.param.split())


def read(call, page, **size):
    if call.tools:
        return Answer(tools=[("read_page", {"number": page})], **size)
    return Answer(f"<code>print(read_page({page}))</code>", **size)


def conclude(call):
    if "final_answer" in call.tools:
        return Answer(tools=[("final_answer", {"answer": CONCLUSION})])
    return Answer(CONCLUSION if call.tools else f"<code>final_answer({CONCLUSION!r})</code>")


def test_healthy_work_is_metered_and_prints_what_it_does_unguarded(guard, provider, command):
    provider.script = lambda call: read(call, call.step) if call.step < 4 else conclude(call)
    result = guard.run("--max-cost 1 --strict", command)
    assert_finished(result)
    assert_report_equals_bill(result, provider)
    assert (len(provider.calls), result.report["findings"]) == (5, [])
    assert CONCLUSION in result.stdout
    assert result.stdout == guard.spawn(command).wait().stdout


def test_the_cap_holds(guard, provider, command):
    provider.script = lambda call: read(call, call.step, output_tokens=9000)
    result = guard.run("--max-cost 1", command)
    assert_stopped(result, "cost", 123)
    assert Decimal("0.8") < provider.bill <= 1
    assert_report_equals_bill(result, provider)


def test_a_loop_is_stopped_by_the_14th_call(guard, provider, command):
    # CrewAI ends a plain repeat by itself, so its agent goes back and forth between two pages.
    pages = 2 if command[1].stem == "on_crewai" else 1
    provider.script = lambda call: read(call, call.step % pages)
    result = guard.run("--max-cost 1", command)
    assert_stopped(result, "loop", 122)
    assert 3 <= len(provider.calls) <= 14
    assert_report_equals_bill(result, provider)
