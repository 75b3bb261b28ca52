"""Pools through `agentguard run`, judged by the provider's own bill."""

import threading
from decimal import Decimal

import pytest
from support import AGENTGUARD, Answer, agent, python, wait_until

# Plain HTTP, so that sixteen agents start quickly. A call costs about two cents.
SPENDER = """
import os, requests, sys
url = os.environ["OPENAI_BASE_URL"].rstrip("/") + "/chat/completions"
for _ in range(int(sys.argv[1]) if sys.argv[1:] else sys.maxsize):
    messages = [{"role": "user", "content": os.urandom(8).hex()}]
    body = {"model": "gpt-6.2-sol", "messages": messages, "max_completion_tokens": 2000}
    requests.post(url, json=body, headers={"Authorization": "Bearer dummy"}).raise_for_status()
"""


def full_answer(call, delay=0.05):
    return Answer(f"Answer {call.number}", output_tokens=1900, delay=delay)


def start(guard, url, usd, command=None):
    options = f"--pool team={usd}/month --on-loop off --kill-after 30"
    return guard.start(options, command or python(SPENDER), env={"AGENTGUARD_POOL_URL": url})


def assert_stopped_by_the_pool(results):
    assert {(r.exit_code, r.report["stop_reason"]) for r in results} == {(123, "pool")}


def test_sixteen_runs_share_two_dollars(guard, provider, url):
    callers, everyone = set(), threading.Event()

    def script(call):
        """No answer until all sixteen have a call in flight."""
        callers.add(call.number)
        if len(callers) >= 16:
            everyone.set()
        everyone.wait(90)
        return full_answer(call)

    provider.script = script
    results = [run.wait() for run in [start(guard, url, 2) for _ in range(16)]]
    assert_stopped_by_the_pool(results)
    assert Decimal("1.70") <= provider.bill <= 2
    assert all(result.report["calls"] for result in results)
    assert sum(r.report["cost_usd"] for r in results) == pytest.approx(float(provider.bill))


def test_a_later_run_gets_only_what_is_left(guard, provider):
    provider.script = full_answer
    assert start(guard, None, "0.2", python(SPENDER, 5)).wait().exit_code == 0
    result = start(guard, None, "0.2", agent("spender", "openai", "threads")).wait()
    assert_stopped_by_the_pool([result])
    assert "team" in result.stderr
    assert Decimal("0.17") <= provider.bill <= Decimal("0.2")


def test_a_run_inside_another_draws_on_their_pool_once(guard, provider):
    provider.script = full_answer
    inner = [AGENTGUARD, "run", "--on-loop", "off", "--pool"]
    result = start(guard, None, "0.2", [*inner, "team=0.2/month", "--", *python(SPENDER)]).wait()
    assert_stopped_by_the_pool([result])
    assert Decimal("0.17") <= provider.bill <= Decimal("0.2")
    result = start(guard, None, 5, [*inner, "team=1/month", "--", *python(SPENDER)]).wait()
    assert (result.exit_code, "another cap" in result.stderr) == (125, True)


@pytest.mark.matrix  # waits until the dead runs count as silent
def test_the_cap_holds_when_supervisors_are_killed_mid_call(guard, provider, url):
    provider.script = lambda call: Answer("Never sent", output_tokens=1900, stall_after=0)
    doomed = [start(guard, url, "0.3") for _ in range(3)]
    wait_until(
        lambda: len(provider.charges) == 3 or any(run.process.poll() is not None for run in doomed),
        "three calls in flight",
    )
    assert len(provider.charges) == 3, [run.stderr for run in doomed]
    for run in doomed:
        run.process.kill()
    provider.script = full_answer
    assert_stopped_by_the_pool([run.wait() for run in [start(guard, url, "0.3") for _ in range(2)]])
    assert Decimal("0.255") <= provider.bill <= Decimal("0.3")


def test_the_cap_holds_across_a_restart_of_redis(guard, provider, server):
    back = threading.Event()

    def script(call):
        if call.number > 30:
            back.wait(60)
        return full_answer(call)

    provider.script = script
    assert start(guard, server.url, 1, python(SPENDER, 5)).wait().exit_code == 0
    runs = [start(guard, server.url, 1) for _ in range(3)]
    wait_until(lambda: len(provider.charges) >= 20, "spending")
    server.kill()
    server.start()
    back.set()
    assert_stopped_by_the_pool([run.wait() for run in runs])
    assert Decimal("0.85") <= provider.bill <= 1


@pytest.mark.matrix  # waits until the run gives up
@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_no_call_goes_out_while_the_server_is_out_of_reach(guard, provider, server, fault):
    getattr(server, fault)()
    result = start(guard, server.url, 1).wait()
    assert_stopped_by_the_pool([result])
    assert not provider.calls
    assert f"Redis at 127.0.0.1:{server.port}" in " ".join(result.stderr.split())
    stored = b"".join(path.read_bytes() for path in guard.home.rglob("*") if path.is_file())
    assert "hunter2" not in f"{result.stderr} {result.report} {stored}"
