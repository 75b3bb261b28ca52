"""Providers whose errors and names could mislead the cap."""

import json

import pytest
from support import Answer, python
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped, flat

STATUSES = "import plain\nfor n in range(3): print(plain.ask(n, {}).status_code)"


def test_a_complaint_about_the_agents_own_cap_reaches_the_agent(guard, provider):
    overflow = Answer("input length and max_tokens exceed the context limit", status=400)
    provider.script = lambda call: overflow if call.number == 1 else Answer(f"{call.number}")
    result = guard.run("--max-cost 1", python(STATUSES.format("'messages', cap=128_000")))
    assert_finished(result)
    assert result.stdout.split() == ["400", "200", "200"]
    assert all(call.output_cap < 128_000 for call in provider.calls)


def test_an_error_that_outlasts_our_edit_is_not_blamed_on_it(guard, provider):
    overflow = Answer("too many tokens in the messages and in the completion", status=400)
    provider.script = lambda call: overflow if call.prompt == "0" else Answer(f"{call.number}")
    result = guard.run("--max-cost 1.5", python(STATUSES.format("cap=None")))
    assert result.stdout.split() == ["400", "200", "200"]
    assert [call.output_cap is not None for call in provider.calls] == [True, False, True, True]


def test_a_host_that_states_a_lower_maximum_than_our_cap(guard, provider):
    too_high = Answer("max_tokens is too large: this model supports at most 8192", status=400)
    provider.script = lambda call: (
        too_high if (call.output_cap or 0) > 8192 else Answer("Yes", output_tokens=9000)
    )
    source = python(STATUSES.format("cap=None, model='mine'"))
    result = guard.run("--max-cost 1 --price mine=2/10", source)
    assert_finished(result)
    assert result.stdout.split() == ["200"] * 3
    assert [call.output_cap for call in provider.calls][1:] == [8192] * 3


@pytest.mark.parametrize(("cap", "exit_code", "sent"), [(128_000, 0, 3), (None, 123, 2)])
def test_an_error_that_states_a_range_is_not_met_for_ever(guard, provider, cap, exit_code, sent):
    complaint = "max_tokens must be at least 1 and at most 8192"
    provider.script = lambda call: Answer(complaint, status=400)
    result = guard.run("--max-cost 1", python(STATUSES.format(f"cap={cap}")))
    assert (result.exit_code, len(provider.calls)) == (exit_code, sent)


def test_a_stop_says_that_the_host_rejects_a_cap(guard, provider):
    provider.script = lambda call: Answer("Unknown field max_completion_tokens", status=400)
    result = guard.run("--max-cost 1", python(STATUSES.format("cap=None")))
    assert_stopped(result, "cost", 123)
    assert "Its host rejected our output cap" in flat(result.stderr)


@pytest.mark.parametrize(
    ("api", "output", "error"),
    [
        ("chat", {"choices": [{"index": 0, "delta": {"content": "Once"}}]}, {"error": {"code": 1}}),
        ("responses", {"type": "response.output_item.added"}, {"type": "error"}),
    ],
)
def test_a_stream_that_fails_is_charged_only_if_it_had_begun(guard, provider, api, output, error):
    def script(call):
        events = [output, error] if call.prompt == "begins" else [error]
        return Answer(raw="".join(f"data: {json.dumps(each)}\n\n" for each in events).encode())

    provider.script = script
    source = f"import plain\nfor n in 'begins', 'fails': plain.ask(n, {api!r}, stream=True)"
    report = guard.run("", python(source)).report
    assert [(call["number"], call["estimated"]) for call in report["calls"]] == [(1, True)]
    assert [call["number"] for call in report["failed_calls"]] == [2]


def test_a_deployment_that_is_named_like_a_cheaper_model(guard, provider):
    provider.script = lambda call: Answer(
        f"{call.number}", model="gpt-6.3-astra", output_tokens=2000, delay=0.3
    )
    source = f"""
        import plain
        url = "{provider.url}/openai/deployments/gpt-4o-mini/chat/completions"
        def work(thread):
            while True:
                plain.client.post(url, json=plain.request(thread, cap=2000)["json"])
        plain.in_threads(32, work)
    """
    result = guard.run("--max-cost 1", python(source))
    assert_stopped(result, "cost", 123)
    assert 0.85 <= provider.bill <= 1
    assert_report_equals_bill(result, provider)


def test_an_item_that_is_named_by_its_id_is_reserved_at_its_size(guard, provider):
    provider.script = lambda call: Answer(
        "Long", output_tokens=20_000, input_tokens=20_000 * call.number - 19_990
    )
    source = """
        import plain
        plain.ask("Write.", "responses", cap=20_000)
        plain.ask(None, "responses", cap=20_000, input=[{"type": "item_reference", "id": "msg_1"}])
    """
    _, second = guard.run("", python(source)).report["calls"]
    assert second["cost_usd"] <= second["reserved_usd"]


def test_a_compaction_reserves_the_summary_as_well_as_the_answer(guard):
    source = """
        import plain
        for edit in "clear_thinking", "compact_20260112":
            edits = {"edits": [{"type": edit}]}
            plain.ask(edit[-1] * 60_000, "messages", cap=8000, context_management=edits)
    """
    plain, compacting = guard.run("", python(source)).report["calls"]
    assert compacting["reserved_usd"] > plain["reserved_usd"] + 8000 * 10e-6
