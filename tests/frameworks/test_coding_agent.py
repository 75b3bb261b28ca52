"""mini-swe-agent, as installed from PyPI, with a model whose answers are scripted."""

import pytest
from support import Answer
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped

from frameworks.environments import python_with

pytestmark = [pytest.mark.matrix, pytest.mark.timeout(900)]

CHECK = "python -c 'import sums; assert sums.add(2, 2) == 4'"
REPAIR = [
    "ls",
    CHECK,
    "cat sums.py",
    "sed 's/a - b/a + b/' sums.py > fixed && mv fixed sums.py && rm -rf __pycache__",
    CHECK,
    "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
]


@pytest.fixture(params=["anthropic/claude-sonnet-4-5", "openai/gpt-4o"])
def mini(request, guard):
    (guard.cwd / "sums.py").write_text("def add(a, b):\n    return a - b\n")
    guard.env["MSWEA_CONFIGURED"] = "true"
    program = python_with("mini-swe-agent").with_name("mini")
    return [program, "--yolo", "--exit-immediately", "-m", request.param, "-t", "Repair sums.add."]


def shell(command):
    return Answer("The next step is clear.", tools=[("bash", {"command": command})])


def test_it_finishes_its_task(guard, provider, mini):
    provider.script = lambda call: shell(REPAIR[call.step])
    result = guard.run("--max-cost 1 --strict", mini)
    assert_finished(result)
    assert_report_equals_bill(result, provider)
    assert (len(provider.calls), result.report["findings"]) == (len(REPAIR), [])
    assert "a + b" in (guard.cwd / "sums.py").read_text()


def test_it_is_stopped_when_it_loops(guard, provider, mini):
    provider.script = lambda call: shell(CHECK)
    result = guard.run("--max-cost 1", mini)
    assert_stopped(result, "loop", 122)
    assert len(provider.calls) <= 14
    assert_report_equals_bill(result, provider)
