"""Calls that wait for one another, are given up, or come in thousands."""

import threading

import pytest
from support import AGENTGUARD, Answer, python, wait_until
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped


def test_parallel_calls_that_use_their_whole_cap_are_not_paid_for_twice(guard, provider):
    together = threading.Barrier(8, timeout=60)
    provider.script = lambda call: Answer(f"place {together.wait()}", output_tokens=9990)
    source = "from plain import *; in_threads(8, lambda n: ask(n, cap=10_000))"
    assert_finished(guard.run("--max-cost 1", python(source)))
    assert [call.output_cap for call in provider.calls] == [10_000] * 8


def test_calls_that_were_waiting_when_their_worker_died_cost_nothing(guard, provider):
    provider.script = lambda call: Answer("late", stall_after=0 if call.number == 1 else None)
    source = """
        import os, signal, time, plain
        worker = os.fork()
        if not worker:
            plain.in_threads(32, lambda n: plain.ask(n, cap=50_000, stream=True))
        while not os.path.exists("sent"):
            time.sleep(0.01)
        # The lines close oldest first, so budget comes free while the others still seem to wait.
        os.kill(worker, signal.SIGKILL)
        os.wait()
        plain.ask("afterwards")
    """
    run = guard.start("--max-cost 1", python(source))
    wait_until(lambda: provider.calls)
    (guard.cwd / "sent").touch()
    result = run.wait()
    assert_finished(result)
    assert sum(call["estimated"] for call in result.report["calls"]) == 1


def test_a_verdict_that_was_never_read_sent_nothing(guard, provider):
    source = """
        import asyncio, time, httpx2, plain

        async def main():
            client = httpx2.AsyncClient(timeout=None)
            await client.post(**plain.request("first"))
            calls = [asyncio.ensure_future(client.post(**plain.request(n))) for n in range(20)]
            await asyncio.sleep(0)
            time.sleep(0.2)
            for call in calls:
                call.cancel()
            await asyncio.wait(calls)

        asyncio.run(main())
    """
    result = guard.run("--max-cost 1", python(source))
    assert_finished(result)
    assert result.report["cost_usd"] == pytest.approx(float(provider.bill))


def test_short_streams_that_are_closed_early_use_most_of_the_cap(guard, provider):
    provider.script = lambda call: Answer(f"{call.number}", output_tokens=500)
    source = "import plain\nfor n in range(100): plain.open_stream(n, cap=500).close()"
    result = guard.run("--max-cost 0.2", python(source))
    assert_stopped(result, "cost", 123)
    assert 0.17 <= provider.bill <= 0.2


def test_an_estimate_covers_the_text_that_had_arrived(guard, provider):
    provider.script = lambda call: Answer("abc " * 20_000, output_tokens=20_000, stall_after=4)
    source = """
        import plain
        reply, seen = plain.open_stream(cap=30_000), 0
        for line in reply.iter_lines():
            seen += len(line)
            if seen > 50_000:
                reply.close()
                break
    """
    result = guard.run("--max-cost 1", python(source))
    [call] = result.report["calls"]
    assert call["estimated"] and call["cost_usd"] >= provider.bill


HOLDERS = {
    "a thread, while the loop holds it": """
        import asyncio, httpx2, plain

        async def main():
            client = httpx2.AsyncClient(timeout=None)
            async with client.stream("POST", **plain.request(cap=None, stream=True)) as outer:
                chunks = outer.aiter_raw()
                for _ in range(12):
                    await anext(chunks)
                await asyncio.to_thread(plain.ask, "inner", cap=None, stream=True)
                print([chunk async for chunk in chunks][-1])

        asyncio.run(main())
    """,
    "a loop, while the thread holds it": """
        import asyncio, httpx2, plain
        chunks = plain.open_stream(cap=None).iter_raw()
        for _ in range(12):
            next(chunks)
        asyncio.run(httpx2.AsyncClient().post(**plain.request("inner", cap=None, stream=True)))
        print(list(chunks)[-1])
    """,
    "a fork": """
        import os, httpx2, plain
        chunks = plain.open_stream(cap=None).iter_raw()
        for _ in range(12):
            next(chunks)
        if not os.fork():
            plain.client = httpx2.Client()
            held = plain.open_stream("held", cap=9000)
            plain.ask("inner", cap=None, stream=True)
            os._exit(0)
        os.wait()
        print(list(chunks)[-1])
    """,
}


@pytest.mark.parametrize(
    "caller", [*list(HOLDERS)[:2], pytest.param("a fork", marks=pytest.mark.matrix)]
)
def test_a_call_while_a_stream_is_put_aside_part_way(guard, provider, caller):
    provider.script = lambda call: Answer("word " * 40, chunks=40)
    result = guard.run("--max-cost 1", python(HOLDERS[caller]))
    assert_finished(result)
    assert "[DONE]" in result.stdout
    assert_report_equals_bill(result, provider)


def test_a_dropped_stream_that_stays_silent_holds_nothing_up(guard, provider):
    provider.script = lambda call: Answer("word", stall_after=2 if call.number == 1 else None)
    source = """
        import contextlib, gc, plain
        gc.disable()
        def events():
            with contextlib.closing(plain.open_stream(cap=None)) as reply:
                yield from reply.iter_lines()
        cycle = [events()]
        next(cycle[0])
        cycle.append(cycle)
        del cycle
        plain.ask("next", cap=None, stream=True)
    """
    assert_finished(guard.run("--max-cost 1", python(source)))
    assert provider.calls[1].output_cap > 50_000


def test_a_loop_that_closes_on_its_calls_gives_their_budget_back(guard, provider):
    provider.script = lambda call: Answer("late", stall_after=0 if call.number == 1 else None)
    source = """
        import asyncio, os, httpx2, plain

        async def until_sent():
            while not os.path.exists("sent"):
                await asyncio.sleep(0.01)

        loop = asyncio.new_event_loop()
        call = loop.create_task(httpx2.AsyncClient(timeout=None).post(**plain.request(cap=None)))
        loop.run_until_complete(until_sent())
        loop.close()
        asyncio.run(httpx2.AsyncClient().post(**plain.request("next", cap=None, stream=True)))
    """
    run = guard.start("--max-cost 1", python(source))
    wait_until(lambda: provider.calls)
    (guard.cwd / "sent").touch()
    result = run.wait()
    assert result.exit_code == 0
    assert [call["estimated"] for call in result.report["calls"]] == [True, False]
    assert "different Context" not in result.stderr


def test_more_tasks_than_descriptors(guard, provider):
    source = """
        import asyncio, os, aiohttp, plain

        async def main():
            async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=10)) as session:
                async def ask(n):
                    async with session.post(**plain.request(f"{os.getpid()} {n}", cap=50)) as reply:
                        await reply.read()
                await asyncio.gather(*map(ask, range(150)))

        os.fork(), os.fork()
        asyncio.run(main())
        while True:
            try:
                os.wait()
            except ChildProcessError:
                break
    """
    limited = ["bash", "-c", 'ulimit -n 128; exec "$@"', "-", AGENTGUARD, "run", "--"]
    result = guard.spawn([*limited, *python(source)]).wait()
    assert (result.exit_code, len(provider.charges)) == (0, 600)


@pytest.mark.parametrize("way", ["reply.close()", "del reply"])
def test_a_stream_that_is_left_at_its_finish_reason_is_charged_exactly(guard, provider, way):
    provider.script = lambda call: Answer("short", pace=0.02)
    source = f"""
        import json, threading, plain
        reply = plain.open_stream()
        lines = reply.iter_lines()
        for line in lines:
            if line and json.loads(line[5:])["choices"][0]["finish_reason"]:
                break
        {way}
        plain.ask("next")
        for reader in threading.enumerate()[1:]:
            reader.join()
    """
    result = guard.run("--max-cost 1", python(source))
    assert_finished(result)
    assert_report_equals_bill(result, provider)
