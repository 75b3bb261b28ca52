"""How a call is fitted under the cap. With no cap of its own, one could cost $1.28 or more."""

import json
import threading

import pytest
from support import Answer, python, wait_until
from support.cases import quick_first
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped

APIS = ["chat", "messages", "responses", "gemini"]
SIGNS_OF_AN_END = ['"length"', "[DONE]", "response.incomplete", "message_stop", "MAX_TOKENS"]


@pytest.mark.parametrize("api", quick_first(2, APIS))
def test_a_call_that_fits_is_sent_as_it_is(guard, provider, api):
    source = f"""
        import json, plain
        print(json.dumps(plain.request(api={api!r})["json"]))
        plain.ask(api={api!r})
    """
    result = guard.run("--max-cost 1", python(source))
    assert [call.body for call in provider.calls] == [json.loads(result.stdout)]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("cap", quick_first(1, [50_000, None]))
def test_twenty_calls_that_could_be_dear_but_are_cheap_all_finish(guard, provider, cap, stream):
    provider.script = lambda call: Answer(f"{call.number}", output_tokens=200, delay=0.02)
    source = f"""
        from plain import ask, in_threads, say
        in_threads(20, lambda n: say(ask(n, cap={cap}, stream={stream}).status_code))
    """
    result = guard.run("--max-cost 1", python(source))
    assert_finished(result)
    assert result.stdout.split() == ["200"] * 20
    assert_report_equals_bill(result, provider)


def test_uncapped_calls_still_run_side_by_side(guard, provider):
    together = threading.Barrier(8, timeout=60)
    provider.script = lambda call: Answer(f"place {together.wait()}")
    source = "from plain import *; in_threads(8, lambda n: say(ask(n, cap=None).status_code))"
    result = guard.run("--max-cost 1", python(source))
    assert result.stdout.split() == ["200"] * 8
    assert all(call.output_cap >= 2000 for call in provider.calls)


@pytest.mark.parametrize("api", quick_first(2, APIS))
def test_a_reply_that_hits_our_cap_is_paid_for_and_asked_again(guard, provider, api):
    first_try = threading.Event()

    def script(call):
        if call.prompt == "bystander":
            return Answer("meanwhile", after_event=lambda sent: first_try.wait(60))
        if first_try.is_set():
            return Answer("the whole answer")
        first_try.set()
        return Answer("a partial answer...", output_tokens=call.output_cap + 1)

    provider.script = script
    source = f"""
        import threading, plain
        bystander = plain.open_stream("bystander", cap=40_000)
        threading.Thread(target=bystander.read).start()
        print(plain.ask("essay", api={api!r}, cap=None).text)
    """
    result = guard.run("--max-cost 1", python(source))
    assert_finished(result)
    assert "the whole answer" in result.stdout
    assert "partial" not in result.stdout
    assert [call["outcome"] for call in result.report["calls"]] == ["ok", "cut", "ok"]
    assert_report_equals_bill(result, provider)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", quick_first(2, APIS))
def test_a_reply_that_the_budget_cut_never_looks_complete(guard, provider, api, stream):
    provider.script = lambda call: Answer("on and on and on", output_tokens=128_000)
    source = f"""
        import plain
        with plain.client.stream("POST", **plain.request("", {api!r}, None, {stream})) as reply:
            for line in reply.iter_lines():
                plain.say(line)
        plain.say("carried on")
    """
    result = guard.run("--max-cost 1", python(source))
    assert_stopped(result, "cost", 123)
    assert [sign for sign in [*SIGNS_OF_AN_END, "carried on"] if sign in result.stdout] == []
    assert stream or result.stdout == ""
    assert provider.bill <= 1
    assert provider.bill <= result.report["cost_usd"] + 1e-6


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_cut_by_the_agents_own_cap_is_delivered(guard, provider, stream):
    provider.script = lambda call: Answer("on and on", output_tokens=5000)
    result = guard.run(
        "--max-cost 1", python(f"import plain; print(plain.ask(stream={stream}).text)")
    )
    assert_finished(result)
    assert '"length"' in result.stdout
    assert len(provider.calls) == 1


def test_a_call_that_does_not_fit_waits_and_keeps_its_own_cap(guard, provider):
    provider.script = lambda call: Answer(f"{call.number}", delay=0.3)
    source = "from plain import *; in_threads(3, lambda n: ask(n, cap=60_000, stream=True))"
    result = guard.run("--max-cost 1", python(source))
    assert_finished(result)
    assert [call.output_cap for call in provider.calls] == [60_000] * 3
    assert result.report["waited_seconds"] > 0


def test_input_that_cannot_be_paid_for_is_never_sent(guard, provider):
    result = guard.run("--max-cost 0.01", python("import plain; plain.ask('word ' * 20_000)"))
    assert_stopped(result, "cost", 123)
    assert not provider.calls


def test_a_stored_conversation_counts_as_input(guard, provider):
    provider.script = lambda call: Answer(f"{call.number}", output_tokens=4000)
    source = """
        import plain
        last = None
        for n in range(100):
            last = plain.ask(n, "responses", 4000, previous_response_id=last).json()["id"]
    """
    result = guard.run("--max-cost 1", python(source))
    assert_stopped(result, "cost", 123)
    assert 0.85 <= provider.bill <= 1


@pytest.mark.parametrize(
    ("fields", "stream"),
    [(["max_completion_tokens", "max_tokens"], False), (["stream_options"], True)],
)
def test_a_host_that_rejects_our_field_gets_the_original(guard, provider, fields, stream):
    def script(call):
        for field in set(fields) & set(call.body):
            return Answer(f"Unrecognized request argument supplied: {field}", status=400)
        return Answer(f"{call.number}")

    provider.script = script
    source = f"""
        import plain
        for n in range(3):
            print(plain.ask(n, cap={1000 if stream else None}, stream={stream}).status_code)
    """
    result = guard.run("--max-cost 1.5", python(source))
    assert_finished(result)
    assert result.stdout.split() == ["200"] * 3
    edited = [bool(set(fields) & set(call.body)) for call in provider.calls]
    assert edited == [True, False, False, False]


def test_our_cap_is_never_above_the_models_maximum(guard, provider):
    source = "from plain import *; in_threads(8, lambda n: ask(n, cap=None, model='gpt-4o'))"
    assert_finished(guard.run("--max-cost 0.5", python(source)))
    assert (len(provider.charges), provider.rejections) == (8, [])


@pytest.mark.parametrize(("budget", "exit_code", "calls"), [(30_000, 0, 6), (120_000, 123, 0)])
def test_our_cap_stays_above_a_thinking_budget(guard, provider, budget, exit_code, calls):
    provider.script = lambda call: Answer(f"{call.number}", delay=0.1)
    source = f"""
        from plain import ask, in_threads
        thinking = {{"type": "enabled", "budget_tokens": {budget}}}
        in_threads(6, lambda n: ask(n, "messages", cap=None, thinking=thinking))
    """
    result = guard.run("--max-cost 1", python(source))
    assert (result.exit_code, len(provider.charges), provider.rejections) == (exit_code, calls, [])


INNER_CALLS = {
    "same thread": "plain.ask('inner', cap=None)",
    "same thread, streamed": "plain.ask('inner', cap=None, stream=True)",
    "another thread": "plain.in_threads(1, lambda n: plain.ask('inner', cap=None, stream=True))",
    "child process": "subprocess.run([sys.executable, '-c', child], cwd=sys.path[-1], check=True)",
}


@pytest.mark.parametrize("place", INNER_CALLS)
def test_a_call_while_holding_an_unread_stream(guard, provider, place):
    source = f"""
        import subprocess, plain
        child = "import plain; plain.ask('inner', cap=None, stream=True)"
        outer = plain.open_stream("outer", cap=None)
        {INNER_CALLS[place]}
        print(outer.read().decode())
    """
    result = guard.run("--max-cost 1", python(source))
    assert_finished(result)
    assert [call.prompt for call in provider.calls] == ["outer", "inner"]
    assert "[DONE]" in result.stdout
    assert_report_equals_bill(result, provider)


@pytest.mark.parametrize(
    "inner", ["plain.ask(**call)", "await client.post(**plain.request(**call))"]
)
def test_a_call_inside_an_event_loop_that_holds_a_stream(guard, provider, inner):
    provider.script = lambda call: Answer(f"answer {call.number}", pace=0.02)
    source = f"""
        import asyncio, httpx2, plain

        async def main():
            client = httpx2.AsyncClient(timeout=None)
            call = dict(cap=None, stream=True)
            async with client.stream("POST", **plain.request("outer", **call)) as outer:
                print(({inner}).status_code)
                await outer.aread()

        asyncio.run(main())
    """
    result = guard.run("--max-cost 1", python(source))
    assert_finished(result)
    assert result.stdout == "200\n"
    assert provider.bill <= result.report["cost_usd"] + 1e-6


def test_waiting_for_budget_does_not_block_the_event_loop(guard, provider):
    def script(call):
        wait_until((guard.cwd / "the-loop-turned").exists)
        return Answer(f"{call.number}")

    provider.script = script
    source = """
        import asyncio, pathlib, httpx2, plain

        async def main():
            client = httpx2.AsyncClient(timeout=None)
            calls = [plain.request(n, cap=60_000, stream=True) for n in range(3)]
            replies = asyncio.gather(*(client.post(**call) for call in calls))
            for _ in range(50):
                await asyncio.sleep(0.01)
            pathlib.Path("the-loop-turned").touch()
            await replies

        asyncio.run(main())
    """
    assert_finished(guard.run("--max-cost 1", python(source)))
    assert len(provider.charges) == 3
