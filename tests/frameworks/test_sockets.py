"""Responses and Realtime over a WebSocket."""

import json
import sys
from decimal import Decimal

import pytest
from support import AGENTGUARD, Answer, python
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped, flat
from support.environments import sdk_python

from frameworks.checks import assert_metered_and_unchanged, read, reads_three_pages
from frameworks.environments import AGENTS, agent_on
from frameworks.socket_provider import serving_sockets

TOOL_USERS = [
    "responses",
    *(pytest.param(name, marks=pytest.mark.matrix) for name in ("responses_async", "realtime")),
]


@pytest.fixture(autouse=True)
def sockets(guard, provider):
    with serving_sockets(provider) as url:
        guard.env |= {"OPENAI_BASE_URL": url, "PYTHONPATH": AGENTS}
        yield


def agent(*arguments):
    return [sys.executable, AGENTS / "sockets.py", *arguments]


@pytest.mark.parametrize("name", [*TOOL_USERS, "in_fragments", "legacy", "on_aiohttp"])
def test_healthy_work_is_metered_and_unchanged(guard, provider, name):
    provider.script = reads_three_pages
    assert_metered_and_unchanged(guard, provider, agent(name))


@pytest.mark.matrix
def test_openai_agents_on_its_websocket_transport(guard, provider):
    provider.script = reads_three_pages
    assert_metered_and_unchanged(guard, provider, agent_on("openai-agents", "websocket"))


@pytest.mark.matrix
@pytest.mark.parametrize("name", TOOL_USERS)
def test_on_python_3_9(guard, provider, name):
    provider.script = reads_three_pages
    assert_metered_and_unchanged(guard, provider, [sdk_python("python3.9"), *agent(name)[1:]])


def test_inside_another_run_both_meter_each_response(guard, provider):
    provider.script = reads_three_pages
    inner = guard.cwd / "inner.json"
    command = [AGENTGUARD, "run", "--max-cost", "0.2", "--report-json", inner, "--"]
    result = guard.run("--max-cost 1", [*command, *agent("realtime")])
    assert_finished(result)
    assert_report_equals_bill(result, provider)
    assert json.loads(inner.read_text())["cost_usd"] == result.report["cost_usd"]


@pytest.mark.parametrize("name", TOOL_USERS)
def test_the_cap_holds_and_a_reply_that_it_cut_is_withheld(guard, provider, name):
    provider.script = lambda call: read(call.step, output_tokens=3000)
    result = guard.run("--max-cost 0.5", agent(name))
    assert_stopped(result, "cost", 123)
    assert Decimal("0.4") < provider.bill <= Decimal("0.5")
    assert_report_equals_bill(result, provider)
    assert provider.calls[-1].output_cap < 3000
    assert "incomplete" not in result.stdout


@pytest.mark.parametrize("name", TOOL_USERS)
def test_a_loop_is_stopped_by_the_14th_call(guard, provider, name):
    provider.script = lambda call: read(7)
    assert_stopped(guard.run("--max-cost 1", agent(name)), "loop", 122)
    assert len(provider.calls) <= 14


@pytest.mark.parametrize("how", ["sends_ahead", "sends_ahead_async", "sends_ahead pair 1000"])
def test_requests_sent_before_any_reading_are_all_answered(guard, provider, how):
    provider.script = lambda call: Answer(call.prompt, output_tokens=100 * call.number)
    result = guard.run("--max-cost 1", agent(*how.split()))
    assert_finished(result)
    assert_report_equals_bill(result, provider)
    assert [call["output_tokens"] for call in result.report["calls"]] == [100, 200, 300, 400]
    assert all(f"Question {number}" in result.stdout for number in range(4))


def test_responses_that_the_server_begins_are_metered_with_their_transcripts(guard, provider):
    provider.script = lambda call: Answer("Mm-hm.")
    result = guard.run("--max-cost 1", agent("voice", 20))
    assert_finished(result)
    assert_report_equals_bill(result, provider)
    assert len(result.report["calls"]) == 40


def test_no_more_audio_is_sent_once_its_answer_could_pass_the_cap(guard, provider):
    provider.script = lambda call: Answer(f"Verse {call.number}", output_tokens=3000)
    result = guard.run("--max-cost 1", agent("voice", 20))
    assert_stopped(result, "cost", 123)
    assert Decimal("0.4") < provider.bill <= 1
    assert_report_equals_bill(result, provider)


def test_a_response_that_begins_past_the_cap_is_recorded_and_stops_the_run(guard, provider):
    provider.script = lambda call: Answer("A long speech.", output_tokens=4000)
    source = """
        from sockets import *
        with openai.OpenAI().realtime.connect(model="gpt-realtime") as connection:
            for _ in range(2):
                connection.input_audio_buffer.append(audio="A" * 64_000)
            list(connection)
    """
    result = guard.run("--max-cost 0.4", python(source))
    assert_stopped(result, "cost", 123)
    assert_report_equals_bill(result, provider)


def test_a_session_s_own_output_cap_is_never_raised(guard, provider):
    source = "import sockets; sockets.realtime(max_output_tokens=50)"
    assert_finished(guard.run("--max-cost 0.1", python(source)))
    assert [call.output_cap for call in provider.calls] == [50]


@pytest.mark.parametrize(("cap", "exit_code", "calls"), [(2, 0, 2), (1, 123, 1)])
def test_steering_is_metered_and_needs_the_budget_for_a_successor(
    guard, provider, cap, exit_code, calls
):
    provider.script = lambda call: Answer("A long answer.", output_tokens=55_000)
    source = """
        from sockets import *
        with openai.OpenAI().responses.connect() as connection:
            connection.response.create(model=MODEL, input=TASK, max_output_tokens=60_000)
            first = connection.recv().response
            steer = {"type": "response.steer", "previous_response_id": first.id, "input": "No."}
            connection.send(steer)
            last_event(connection), last_event(connection)
    """
    result = guard.run(f"--max-cost {cap}", python(source))
    assert (result.exit_code, len(provider.calls)) == (exit_code, calls)
    assert_report_equals_bill(result, provider)


def test_an_error_frame_reaches_the_agent_costs_nothing_and_frees_its_budget(guard, provider):
    provider.script = lambda call: Answer("No.", status=429 if call.number == 1 else 200)
    source = """
        from sockets import *
        with openai.OpenAI().responses.connect() as connection:
            for _ in range(2):
                connection.response.create(model=MODEL, input=TASK)
                last_event(connection)
    """
    result = guard.run("--max-cost 1", python(source))
    assert result.stdout.split() == ["error", "response.completed", "completed"]
    assert_report_equals_bill(result, provider)


def test_an_error_about_another_frame_hides_no_spend(guard, provider):
    source = """
        from sockets import *
        with openai.OpenAI().responses.connect() as connection:
            connection.response.create(model=MODEL, input=TASK, metadata={"stray": "error"})
            last_event(connection), last_event(connection)
    """
    result = guard.run("--max-cost 2", python(source))
    assert result.stdout.split() == ["error", "response.completed", "completed"]
    assert_report_equals_bill(result, provider)


def test_a_response_whose_socket_is_closed_early_is_charged_a_ceiling(guard, provider):
    provider.script = lambda call: Answer("Half an answer", output_tokens=500, stall_after=3)
    source = """
        from sockets import *
        with openai.OpenAI().responses.connect() as connection:
            connection.response.create(model=MODEL, input=TASK)
            connection.recv()
    """
    [call] = guard.run("--max-cost 1", python(source)).report["calls"]
    assert call["estimated"] and call["cost_usd"] > provider.bill


@pytest.mark.parametrize("path", ["chat", "live/websocket", "realtime/v1/websocket"])
def test_other_websockets_pass_untouched(guard, path):
    source = f"""
        import threading
        from sockets import URL, creation
        from websockets.sync.client import connect
        with connect(URL + "/{path}") as connection:
            threads = threading.active_count()
            connection.send(creation())
            print(connection.recv() == creation(), threading.active_count() == threads)
    """
    result = guard.run("--max-cost 0.0001", python(source))
    assert_finished(result)
    assert (result.stdout, result.report["calls"]) == ("True True\n", [])


def test_a_live_session_that_cannot_be_metered_is_refused_under_a_cap(guard):
    source = """
        from sockets import URL
        from websockets.sync.client import connect
        method = "google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
        with connect(f"{URL}/ws/{method}") as connection:
            connection.send('{"setup": {"model": "models/gemini-live"}}')
            print(connection.recv())
    """
    result = guard.run("--max-cost 1", python(source))
    assert_stopped(result, "unmonitored", 121)
    assert result.stdout == "" and "live session" in flat(result.stderr)


def test_the_library_holds_its_cap_on_a_websocket(guard, provider):
    provider.script = lambda call: read(call.step, output_tokens=3000)
    source = """
        import sockets
        from agentguard import BudgetExceededError, LoopGuard
        try:
            LoopGuard(max_cost_usd=0.2).watch()(sockets.responses)()
        except BudgetExceededError:
            print("stopped")
    """
    assert guard.spawn(python(source)).wait().stdout.endswith("completed\nstopped\n")
    assert Decimal("0.15") < provider.bill <= Decimal("0.2")
