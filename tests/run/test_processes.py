"""Signals and exit codes pass through, and a stop leaves nothing behind."""

import json
import os
import shlex
import signal
import subprocess
from decimal import Decimal

import psutil
import pytest
from support import AGENTGUARD, Answer, agent, is_alive, python, wait_until
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped
from support.environments import in_namespace

CALLS_THEN_SLEEPS = (
    "import os, time, plain; plain.ask(); plain.say('pid', os.getpid()); time.sleep(600)"
)
ONE_TOO_MANY = "import plain; plain.ask(1); plain.ask(2)"
PID_NAMESPACE = ("--pid", "--fork", "--mount-proc")


def latest_report(guard):
    return json.loads(guard.cli("report", "--json").stdout)


@pytest.mark.parametrize("code", [0, 3, 123])
def test_the_agents_own_exit_code_is_ours(guard, code):
    result = guard.run("", ["sh", "-c", f"exit {code}"])
    report = result.report
    assert (result.exit_code, report["child_exit_code"], report["stop_reason"]) == (
        code,
        code,
        None,
    )


def test_a_segfault_is_named(guard):
    source = """
        import ctypes, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)
    """
    result = guard.run("", python(source))
    assert (result.exit_code, result.report["child_exit_code"]) == (139, 139)
    assert "SIGSEGV" in result.stderr


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_to_us_reaches_the_agent_once(guard, name):
    running = guard.start("--kill-after 60s", agent("counts_signals", name))
    running.wait_for("ready")
    os.kill(running.pid, signal.Signals[name])
    running.wait_for("got it")
    (guard.cwd / "finish").touch()
    result = running.wait()
    assert result.stdout == "ready\ngot it\n"
    assert result.exit_code == result.report["child_exit_code"] == 7


@pytest.mark.parametrize(
    ("number", "exit_code"), [(signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 143)]
)
def test_a_signal_that_ends_the_agent_reads_as_interrupted(guard, provider, number, exit_code):
    """We die of SIGINT ourselves, or a calling shell loop would start the next paid run."""
    running = guard.start("", python(CALLS_THEN_SLEEPS))
    running.wait_for("pid")
    os.kill(running.pid, number)
    result = running.wait()
    assert (result.exit_code, result.report["stop_reason"]) == (exit_code, "interrupted")
    assert_report_equals_bill(result, provider)


DAEMON = """
    import os, signal, time
    ready, is_ready = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            print(os.getpid(), flush=True)
            os.write(is_ready, b".")
            os.execvp("sleep", ["sleep", "600"])
        os._exit(0)
    os.read(ready, 1)
"""


def test_a_daemon_that_ignores_term_and_holds_stdout_is_gone_after_a_stop(guard):
    command = python(f"{DAEMON}    {ONE_TOO_MANY}")
    running = guard.start("--max-calls 1 --kill-after 0.3s", command, stdout=subprocess.PIPE)
    printed, _ = running.process.communicate(timeout=60)
    assert_stopped(running.wait(), "calls", 123)
    assert not is_alive(int(printed))


def test_what_a_finished_agent_left_running_is_ended_and_named(guard):
    result = guard.run("--kill-after 0.3s", python(DAEMON))
    assert_finished(result)
    assert not is_alive(int(result.stdout))
    assert any("sleep" in note["message"] for note in result.report["notes"])


def test_an_agent_that_keeps_forking_is_still_ended(guard):
    source = """
        import os, signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for generation in range(3000):
            if os.fork():
                os._exit(0) if generation else time.sleep(600)
            time.sleep(0.02)
    """
    running = guard.start(
        "--max-duration 0.5s --kill-after 0.2s", python(source), stdout=subprocess.PIPE
    )
    running.process.communicate(timeout=30)  # returns when nothing holds the pipe any more
    assert_stopped(running.wait(), "duration", 124)


def test_a_stopped_agent_may_clean_up_but_not_call(guard, provider):
    source = """
        import signal, plain
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        try:
            plain.ask(1), plain.ask(2)
        finally:
            plain.say("saved my work")
            plain.ask(3)
    """
    result = guard.run("--max-calls 1 --kill-after 3s", python(source))
    assert_stopped(result, "calls", 123)
    assert (result.stdout, len(provider.calls)) == ("saved my work\n", 1)


def test_calls_in_flight_may_finish_after_a_budget_stop(guard, provider):
    provider.script = lambda call: Answer("slow and paid for", pace=0.1)
    source = """
        import threading, plain
        threading.Thread(target=plain.open_stream().read).start()
        plain.ask("one too many")
    """
    result = guard.run("--max-calls 1 --kill-after 60s", python(source))
    assert_stopped(result, "calls", 123)
    assert_report_equals_bill(result, provider)


def test_the_rest_of_a_pipeline_is_not_signalled(guard):
    run = shlex.join([AGENTGUARD, "run", "--max-calls", "1", "--", *python(ONE_TOO_MANY)])
    script = f'{run} 2>&1 | tee log >/dev/null; echo "${{PIPESTATUS[@]}}"'
    assert guard.spawn(["bash", "-c", script]).wait().stdout == "123 0\n"
    assert "Stopped" in (guard.cwd / "log").read_text()


def test_a_recycled_pid_is_not_signalled(guard):
    source = f"""
        import subprocess
        helper = subprocess.Popen(["sleep", "1.5"])  # long enough to be noticed
        helper.wait()
        print(helper.pid, flush=True)
        input()
        {ONE_TOO_MANY}
    """
    run = [AGENTGUARD, "run", "--max-calls", "1", "--", *python(source)]
    result = guard.spawn([*in_namespace(*PID_NAMESPACE), *agent("recycles_a_pid", *run)]).wait()
    assert result.stdout == "exit 123 bystander alive\n"


@pytest.mark.parametrize("agent_is", ["sleeping", "calling", "yet to call"])
def test_when_we_are_killed_the_agent_ends_too(guard, provider, agent_is):
    work = {
        "sleeping": "plain.ask(); announce(); time.sleep(600)",
        "calling": "plain.ask(); announce(); [plain.ask(n) for n in range(10**6)]",
        "yet to call": "announce(); time.sleep(600)",
    }[agent_is]
    source = f"import os, time, plain\nannounce = lambda: plain.say('pid', os.getpid())\n{work}"
    # Under a shell, the agent is not our own child.
    running = guard.start("--max-cost none", ["sh", "-c", f"{shlex.join(python(source))}; true"])
    running.wait_for("pid")
    running.process.kill()
    running.wait()
    wait_until(lambda: not is_alive(int(running.stdout.split()[1])), "the agent to end")
    report = latest_report(guard)
    assert report["stop_reason"] == "interrupted"
    assert len(report["calls"]) >= len(provider.calls), "a call went out that we never granted"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_as_pid_1(guard, provider, number):
    run = [AGENTGUARD, "run", "--", *python(CALLS_THEN_SLEEPS)]
    running = guard.spawn([*in_namespace(*PID_NAMESPACE), *run])
    running.wait_for("pid")
    [supervisor] = psutil.Process(running.pid).children()
    descendants = supervisor.children(recursive=True)
    supervisor.send_signal(number)
    running.wait()
    wait_until(lambda: not any(is_alive(process.pid) for process in descendants))
    report = latest_report(guard)
    assert (report["stop_reason"], len(report["calls"])) == ("interrupted", 1)


def test_after_a_cancelled_ci_job_a_later_step_can_report(guard, provider):
    """The runner sends INT, then TERM, then KILL, to an agent that heeds none of them."""
    source = """
        import signal, time, plain
        for name in "SIGINT", "SIGTERM":
            signal.signal(signal.Signals[name], lambda number, _: plain.say("signal", number))
        plain.ask()
        plain.say("ready")
        time.sleep(600)
    """
    running = guard.start("--kill-after 60s", python(source))
    running.wait_for("ready")
    for number in signal.SIGINT, signal.SIGTERM:
        os.kill(running.pid, number)
        running.wait_for(f"signal {number:d}")
    running.process.kill()
    running.wait()
    later = guard.cli("report")
    assert later.exit_code == 0
    assert "interrupted" in later.stdout.lower()
    assert latest_report(guard)["cost_usd"] >= provider.bill - Decimal("1e-9") > 0
