"""The limits other than cost, and the one warning before a limit."""

import os
import signal
import time

import pytest
from support import Answer, agent, python
from support.cases import quick_first
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped

ENDLESS = python("import itertools, plain\nfor n in itertools.count(): plain.ask(f'item {n}')")
HANGS_IN_C = "import ctypes; ctypes.PyDLL(None).sleep(600)"  # PyDLL keeps the interpreter's lock


@pytest.mark.parametrize("scenario", quick_first(1, ["threads", "sequential"]))
def test_the_provider_sees_exactly_max_calls(guard, provider, scenario):
    result = guard.run("--max-calls 20", agent("spender", "openai", scenario))
    assert_stopped(result, "calls", 123)
    assert len(provider.calls) == 20
    assert_report_equals_bill(result, provider)


def test_an_agent_that_needs_exactly_max_calls_finishes(guard):
    source = "import plain\nfor n in range(20): plain.ask(n)"
    assert_finished(guard.run("--max-calls 20", python(source)))


@pytest.mark.parametrize("threads", quick_first(1, [16, 1]))
def test_tokens(guard, provider, threads):
    provider.script = lambda call: Answer(f"{call.number}", output_tokens=1000, delay=0.005)
    source = f"""
        import plain
        plain.in_threads({threads}, lambda t: [plain.ask((t, n)) for n in range(1000)])
    """
    result = guard.run("--max-tokens 50k", python(source))
    assert_stopped(result, "tokens", 123)
    assert 42_500 <= sum(c.input_tokens + c.output_tokens for c in provider.charges) <= 50_000


def test_duration_stops_a_busy_agent(guard, provider):
    provider.script = lambda call: Answer(f"{call.number}", delay=0.05)
    assert_stopped(guard.run("--max-duration 1s", ENDLESS), "duration", 124)


@pytest.mark.parametrize(
    ("flag", "reason"), quick_first(1, [("--idle-timeout", "idle"), ("--max-duration", "duration")])
)
class TestClocksNeedNoFurtherCall:
    def test_when_the_agent_hangs_in_c(self, guard, flag, reason):
        assert_stopped(guard.run(f"{flag} 0.5s", python(HANGS_IN_C)), reason, 124)

    def test_when_a_stream_stalls(self, guard, provider, flag, reason):
        provider.script = lambda call: Answer("never finished", stall_after=2)
        source = "import plain; plain.ask(stream=True)"
        result = guard.run(f"{flag} 4s --kill-after 0.2s", python(source))
        assert_stopped(result, reason, 124)
        assert [call["estimated"] for call in result.report["calls"]] == [True]


@pytest.mark.matrix
def test_a_stream_that_keeps_flowing_is_not_idle(guard, provider):
    provider.script = lambda call: Answer("x" * 60, chunks=60, pace=0.1)
    result = guard.run("--idle-timeout 4s", python("import plain; plain.ask(stream=True)"))
    assert_finished(result)


@pytest.mark.parametrize(
    "limit", quick_first(1, ["--max-cost 0.2", "--max-calls 20", "--max-tokens 20k"])
)
def test_one_warning_at_eighty_percent(guard, provider, limit):
    provider.script = lambda call: Answer(f"{call.number}", output_tokens=1000)
    result = guard.run(limit, ENDLESS)
    assert [note["name"] for note in result.report["notes"]].count("near-limit") == 1
    assert result.stderr.count("agentguard: warning:") == 1


def test_no_warning_below_eighty_percent(guard):
    result = guard.run("--max-calls 20", python("import plain\nfor n in range(15): plain.ask(n)"))
    assert_finished(result)
    assert "warning" not in result.stderr


@pytest.mark.matrix
def test_time_for_which_the_run_is_suspended_is_not_idle(guard):
    source = """
        import os, time, plain
        plain.ask()
        plain.say("ready")
        while not os.path.exists("go"):
            time.sleep(0.02)
        time.sleep(0.5)
    """
    running = guard.start("--idle-timeout 15s", python(source))
    running.wait_for("ready")
    os.killpg(running.pid, signal.SIGSTOP)
    time.sleep(16)
    os.killpg(running.pid, signal.SIGCONT)
    (guard.cwd / "go").touch()
    assert_finished(running.wait())
