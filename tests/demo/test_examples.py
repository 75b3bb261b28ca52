import sys

import pytest
from support import ROOT, Answer
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped

EXAMPLES = [
    ("openai_agent.py", ("list_folder", {"path": "."}), "notes.txt"),
    ("anthropic_agent.py", ("days_until", {"day": "2030-01-01"}), " days"),
]


@pytest.mark.parametrize(("name", "tool_call", "in_the_result"), EXAMPLES)
class TestExample:
    def test_uses_its_tool_and_answers(self, guard, provider, name, tool_call, in_the_result):
        (guard.cwd / "notes.txt").touch()
        provider.script = lambda call: (
            Answer(f"The tool said: {call.prompt}") if call.step else Answer(tools=[tool_call])
        )
        result = guard.run("--max-cost 1", [sys.executable, ROOT / "examples" / name])
        assert_finished(result)
        assert in_the_result in result.stdout
        assert_report_equals_bill(result, provider)

    @pytest.mark.matrix
    def test_is_stopped_when_it_loops(self, guard, provider, name, tool_call, in_the_result):
        provider.script = lambda call: Answer(tools=[tool_call])
        result = guard.run("--max-cost 1", [sys.executable, ROOT / "examples" / name])
        assert_stopped(result, "loop", 122)
        assert len(provider.calls) <= 12
