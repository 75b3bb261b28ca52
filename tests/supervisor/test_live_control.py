"""Limits that change while the agent runs: through the config file, or at the terminal."""

import json
import os

import pexpect
import pytest
from support import AGENTGUARD, Answer, python, wait_until
from support.checks import assert_finished, assert_stopped

# Three calls, then ten more once the test says so.
IN_TWO_PARTS = python("""
    import os, time
    from plain import ask, say
    for number in range(13):
        if number == 3:
            say("halfway")
            while not os.path.exists("go"):
                time.sleep(0.02)
        ask(number)
""")
SIX_CALLS = python("""
    from plain import ask, say
    for number in range(6):
        ask(number)
    say("all done")
""")
LOOPS_14_TIMES = python("""
    from plain import client, request, say
    call = request()
    for _ in range(14):
        message = client.post(**call).json()["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "no"}
        call["json"]["messages"] += [message, result]
    say("all done")
""")


def edit_halfway(guard, options, before, after, heard):
    config = guard.cwd / "agentguard.toml"
    if before is not None:
        config.write_text(before)
    running = guard.start(options, IN_TWO_PARTS)
    running.wait_for("halfway")
    (guard.cwd / "saved").write_text(after)
    os.replace(guard.cwd / "saved", config)
    wait_until(lambda: heard in running.stderr, heard)
    (guard.cwd / "go").touch()
    return running.wait()


def test_saving_the_file_tightens_a_limit_even_one_from_a_flag(guard, provider):
    result = edit_halfway(guard, "--max-calls 50", "", "max-calls = 5", "set max-calls to 5")
    assert_stopped(result, "calls", 123)
    assert len(provider.calls) == 5
    assert result.report["limits"]["max_calls"] == 5


def test_a_file_that_appears_during_the_run_tightens_a_limit(guard, provider):
    result = edit_halfway(guard, "", None, "max-calls = 5", "set max-calls to 5")
    assert_stopped(result, "calls", 123)
    assert len(provider.calls) == 5


def test_saving_the_file_tightens_a_pool(guard, provider):
    before, after = 'pool = "team=5/month"', 'pool = "team=0.0001/month"'
    result = edit_halfway(guard, "", before, after, "set pool to")
    assert_stopped(result, "pool", 123)
    assert (len(provider.calls), result.report["pool"]) == (3, "team=$0.00010/month")


def test_a_limit_tightened_below_what_is_used_stops_the_run_with_no_further_call(guard, provider):
    result = edit_halfway(guard, "", "max-cost = 5", "max-cost = 0.000001", "Stopped")
    assert_stopped(result, "cost", 123)
    assert len(provider.calls) == 3


@pytest.mark.parametrize(
    ("after", "heard"),
    [
        ("max-calls = 50", "--allow-raise"),
        ('max-calls = "none"', "--allow-raise"),
        ("max-calls = ", "stay as they were"),
        ("max-cals = 50", "stay as they were"),
        ("max-cost = 3", "set max-cost"),
        ('on-loop = "off"', "on-loop changes from the next run on"),
    ],
)
def test_the_file_does_not_loosen_a_limit(guard, provider, after, heard):
    assert_stopped(edit_halfway(guard, "", "max-calls = 5", after, heard), "calls", 123)
    assert len(provider.calls) == 5


def test_allow_raise_lets_the_file_loosen_a_limit(guard):
    assert_finished(
        edit_halfway(guard, "--allow-raise", "max-calls = 5", "max-calls = 50", "to 50")
    )


def test_values_that_were_not_edited_do_not_outrank_a_flag(guard):
    before = "max-calls = 5\n"
    after = before + "max-cost = 3"
    assert_finished(edit_halfway(guard, "--max-calls 50", before, after, "set max-cost"))


@pytest.fixture
def at_terminal(guard):
    started = []

    def start(options, command):
        arguments = ["run", "--on-limit", "ask", "--report-json", "r.json", *options.split(), "--"]
        terminal = pexpect.spawn(
            AGENTGUARD, [*arguments, *command], env=guard.env, cwd=guard.cwd, encoding="utf-8"
        )
        terminal.timeout = 60
        started.append(terminal)
        return terminal

    yield start
    for terminal in started:
        terminal.close(force=True)


def outcome(terminal, guard):
    terminal.expect(pexpect.EOF)
    terminal.close()
    return terminal.exitstatus, json.loads((guard.cwd / "r.json").read_text())["stop_reason"]


def test_the_call_is_held_until_the_limit_is_raised(at_terminal, guard, provider):
    terminal = at_terminal("--max-calls 2", SIX_CALLS)
    for sent, offer, answer in [(2, 4, "y"), (4, 8, "lots"), (4, 8, "3"), (4, 8, "6")]:
        terminal.expect_exact(f"Raise the limit to {offer} calls?")
        assert len(provider.calls) == sent
        terminal.sendline(answer)
    terminal.expect_exact("all done")
    assert outcome(terminal, guard) == (0, None)


def test_a_raised_cap_pays_for_the_reply_that_the_old_one_cut(at_terminal, guard, provider):
    provider.script = lambda call: Answer("text", output_tokens=1000)
    terminal = at_terminal("--max-cost 0.05", SIX_CALLS)
    terminal.expect_exact("Raise the limit to $0.10?")
    assert provider.bill <= 0.05
    terminal.sendline("$1")
    terminal.expect_exact("all done")
    assert outcome(terminal, guard) == (0, None)


@pytest.mark.parametrize("keys", ["\n", "n\n", "\x04", "\x03"])
def test_any_refusal_stops_the_run(at_terminal, guard, provider, keys):
    terminal = at_terminal("--max-calls 2", SIX_CALLS)
    terminal.expect_exact("Raise the limit")
    terminal.send(keys)
    assert outcome(terminal, guard) == (123, "calls")
    assert len(provider.calls) == 2


def test_a_loop_can_be_let_through(at_terminal, guard, provider):
    provider.script = lambda call: Answer(tools=[("poll", {})])
    terminal = at_terminal("", LOOPS_14_TIMES)
    terminal.expect_exact("Carry on?")
    terminal.sendline("y")
    terminal.expect_exact("all done")
    assert outcome(terminal, guard) == (0, None)


def test_with_no_terminal_it_stops(guard, provider):
    result = guard.run("--on-limit ask --max-calls 2", SIX_CALLS)
    assert_stopped(result, "calls", 123)
    assert len(provider.calls) == 2
