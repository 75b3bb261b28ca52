"""Agents that the shim cannot enter are metered, held under the cap and stopped when they loop."""

import json

import pytest
from support import AGENTGUARD, Answer, python
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped
from support.gateway import isolated, node_agent, node_environment

NODE = ["openai", "openai stream", "anthropic", "anthropic stream", "child of Python"]
KINDS = ["python -I", *(pytest.param(kind, marks=pytest.mark.matrix) for kind in NODE)]
STARTS_A_CHILD = "import subprocess; sys.exit(subprocess.run(sys.argv[1:]).returncode)"


@pytest.fixture(params=KINDS)
def command(request, guard):
    """Gives the command for a scenario."""
    if request.param == "python -I":
        return lambda scenario: isolated("unshimmed", scenario)
    guard.env |= node_environment()
    if request.param == "child of Python":
        return lambda scenario: python(STARTS_A_CHILD, *node_agent("openai", scenario))
    sdk, *mode = request.param.split()
    return lambda scenario: node_agent(sdk, scenario, *mode)


def long_answers(call):
    return Answer(f"Answer {call.number}", output_tokens=2000, delay=0.005)


def test_it_is_metered_to_the_bill(guard, provider, command):
    result = guard.run("--max-cost 1", command("three"))
    assert_finished(result)
    assert result.stdout.splitlines() == [f"This is answer {n}." for n in (1, 2, 3)]
    assert_report_equals_bill(result, provider)


@pytest.mark.parametrize("scenario", [pytest.param("spend", marks=pytest.mark.matrix), "parallel"])
def test_it_is_held_under_the_cap(guard, provider, command, scenario):
    provider.script = long_answers
    result = guard.run("--max-cost 1 --kill-after 30s", command(scenario))
    assert_stopped(result, "cost", 123)
    assert 0.85 <= provider.bill <= 1
    assert_report_equals_bill(result, provider)


def test_it_is_stopped_when_it_loops(guard, provider, command):
    provider.script = lambda call: Answer(tools=[("search", {"query": "report"})])
    result = guard.run("", command("loop"))
    assert_stopped(result, "loop", 122)
    assert len(provider.calls) <= 14


@pytest.mark.parametrize("command", KINDS[:3], indirect=True)
@pytest.mark.parametrize(("outer_cap", "inner_cap"), [(0.2, 5), (5, 0.2)])
def test_nested_runs_both_hold_and_count_once(guard, provider, command, outer_cap, inner_cap):
    provider.script = lambda call: Answer(f"Answer {call.number}", output_tokens=1000)
    inner = [AGENTGUARD, "run", "--max-cost", inner_cap, "--report-json", "inner.json", "--"]
    lasting = ["sh", "-c", 'trap "" TERM; "$@"', "sh", *command("spend")]
    result = guard.run(f"--max-cost {outer_cap}", [*inner, *lasting])
    assert result.exit_code == 123
    assert 0.15 <= provider.bill <= 0.2
    assert_report_equals_bill(result, provider)
    # A reply that the outer run withholds is one whose usage the inner run has to estimate.
    counted = json.loads((guard.cwd / "inner.json").read_text())
    assert len(counted["calls"]) == len(provider.charges)
    assert sum(call["estimated"] for call in counted["calls"]) <= (outer_cap < inner_cap)
    assert counted["cost_usd"] >= float(provider.bill) - 1e-6
