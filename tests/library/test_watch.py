import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import anthropic
import openai
import pytest
import requests
from support import Answer

from agentguard import (
    BudgetExceededError,
    ConfigError,
    LoopDetectedError,
    LoopGuard,
    TokenBudget,
    UnpricedModelError,
)
from agentguard.integrations import guard_openai_client

HELLO = [{"role": "user", "content": "Hello"}]
CHAT = {"model": "gpt-4o", "messages": HELLO}


@pytest.fixture
def create(provider):
    provider.script = lambda call: Answer(f"Answer {call.number}.", output_tokens=3000)
    return openai.OpenAI().chat.completions.create


def spent(guard):
    return Decimal(str(guard.budget.summary()["total_cost_usd"]))


def test_bare_or_called_it_runs_the_function():
    guard = LoopGuard()

    def agent(prompt: str) -> str:
        return prompt.upper()

    for watched in (guard.watch(agent), guard.watch()(agent), guard.watch(model="gpt-4o")(agent)):
        assert watched("hi") == "HI"
        assert inspect.signature(watched) == inspect.signature(agent)


def test_positional_arguments_tell_calls_apart():
    agent = LoopGuard().watch(lambda prompt: "ok")
    for prompt in "abcc":
        agent(prompt)
    with pytest.raises(LoopDetectedError):
        agent("c")


def test_the_call_past_max_iterations_does_not_run(create):
    ran = []

    @LoopGuard(max_iterations=3).watch
    def step(number):
        ran.append(number)
        create(**CHAT)

    with pytest.raises(BudgetExceededError):
        for number in range(9):
            step(number)
    assert ran == [0, 1, 2]


def test_each_model_call_inside_is_an_iteration(provider, create):
    with pytest.raises(BudgetExceededError, match="max_iterations"):
        LoopGuard(max_iterations=5).watch(lambda: [create(**CHAT) for _ in range(9)])()
    assert len(provider.calls) == 5


def test_the_cap_holds_against_a_function_that_swallows_errors(provider, create):
    guard = LoopGuard(max_cost_usd=0.2)

    @guard.watch
    def agent():
        for _ in range(50):
            with suppress(Exception):
                create(**CHAT)

    with pytest.raises(BudgetExceededError, match="max_cost_usd"):
        agent()
    assert Decimal("0.17") <= provider.bill == spent(guard) <= Decimal("0.2")


def test_the_token_limit_holds(provider, create):
    guard = LoopGuard(max_tokens=10_000)
    with pytest.raises(BudgetExceededError, match="max_tokens"):
        guard.watch(lambda: [create(**CHAT) for _ in range(9)])()
    used = sum(it.input_tokens + it.output_tokens for it in provider.charges)
    assert 9000 < used == guard.budget.total_tokens <= 10_000


def test_threads_and_pools_that_it_uses_are_metered(provider, create):
    guard = LoopGuard(max_cost_usd=1)

    @guard.watch
    def agent(pool):
        thread = threading.Thread(target=create, kwargs=CHAT)
        thread.start()
        thread.join()
        list(pool.map(lambda _: create(**CHAT), range(100)))

    with ThreadPoolExecutor(32) as pool, pytest.raises(BudgetExceededError):
        agent(pool)
    assert Decimal("0.85") <= provider.bill == spent(guard) <= 1


def test_calls_outside_it_are_not_counted(provider, create):
    guard = LoopGuard(max_cost_usd=1)
    with ThreadPoolExecutor(1) as pool:
        guard.watch(lambda: pool.submit(create, **CHAT).result())()
        inside = provider.bill
        pool.submit(create, **CHAT).result()
    create(**CHAT)
    assert 0 < spent(guard) == inside < provider.bill


def test_a_coroutine_with_a_task_group_gets_the_error_itself(provider, create):
    guard = LoopGuard(max_cost_usd=0.5)

    @guard.watch
    async def agent():
        async with anthropic.AsyncAnthropic() as client, asyncio.TaskGroup() as tasks:
            asked = {"model": "claude-sonnet-5-6", "max_tokens": 4000, "messages": HELLO}
            for _ in range(40):
                tasks.create_task(client.messages.create(**asked))

    with pytest.raises(BudgetExceededError):
        asyncio.run(agent())
    assert Decimal("0.4") <= provider.bill <= spent(guard) <= Decimal("0.5")


def test_generators_are_metered_but_their_consumers_are_not(provider, create):
    guard = LoopGuard()

    @guard.watch
    def blocking():
        assert (yield create(**CHAT)) == "more"
        yield create(**CHAT)

    @guard.watch
    async def streaming():
        yield await asyncio.to_thread(create, **CHAT)

    async def consume():
        return [create(**CHAT) async for _ in streaming()]

    replies = blocking()
    next(replies)
    create(**CHAT)
    replies.send("more")
    replies.close()
    asyncio.run(consume())
    assert spent(guard) == provider.bill * 3 / 5


def test_hand_written_requests_are_metered(provider):
    guard = LoopGuard()
    guard.watch(lambda: requests.post(f"{provider.url}/v1/chat/completions", json=CHAT))()
    assert spent(guard) == provider.bill > 0


def test_a_call_is_counted_once_by_each_guard_around_it(provider, create):
    outer, inner = LoopGuard(max_cost_usd=5), LoopGuard(max_cost_usd=2)
    budget = TokenBudget(max_cost_per_session=1)
    client = guard_openai_client(openai.OpenAI(), budget=budget)

    def agent():
        client.chat.completions.create(**CHAT)
        list(client.chat.completions.create(**CHAT, stream=True))

    outer.watch(inner.watch(outer.watch(agent)))()
    assert spent(outer) == spent(inner) == Decimal(str(budget.session_spend)) == provider.bill


def test_a_step_that_is_also_recorded_is_counted_once(provider, create):
    guard = LoopGuard()

    @guard.watch
    def agent():
        with guard.session() as session:
            for _ in range(4):
                usage = create(**CHAT).usage
                used = {"input_tokens": usage.prompt_tokens, "output_tokens": 3000}
                session.record({"model": "gpt-4o", **used})

    agent()
    assert (spent(guard), guard.budget.summary()["iterations"]) == (provider.bill, 4)


def test_a_tool_loop_inside_is_detected(provider, create):
    provider.script = lambda call: Answer(tools=[("search", {"query": "tea"})])

    @LoopGuard().watch
    def agent():
        messages = list(HELLO)
        for _ in range(20):
            message = create(model="gpt-4o", messages=messages).choices[0].message
            result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "none"}
            messages += [message, result]

    with pytest.raises(LoopDetectedError, match="search returned the same result 3 times"):
        agent()
    assert len(provider.calls) == 3


def test_spending_fast_inside_is_detected(provider, create):
    provider.script = lambda call: Answer("Long.", output_tokens=16_000)
    with pytest.raises(LoopDetectedError, match="cost_velocity"):
        LoopGuard().watch(lambda: [create(**CHAT) for _ in range(30)])()
    assert len(provider.calls) == 13


def test_an_unpriced_model_inside_is_not_free(provider, create):
    with pytest.raises(UnpricedModelError):
        LoopGuard(max_cost_usd=5).watch(
            lambda: [create(model="acme-1", messages=HELLO) for _ in range(9)]
        )()
    assert len(provider.calls) == 1


async def ask_often():
    async with openai.AsyncOpenAI() as client:
        for _ in range(9):
            with suppress(Exception):
                await client.chat.completions.create(**CHAT)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_task_that_outlives_it_gets_the_error_itself(provider, create):
    @LoopGuard(max_cost_usd=0.1).watch
    async def start():
        asyncio.create_task(ask_often()).cancel()
        return asyncio.create_task(ask_often())

    async def main():
        await (await start())

    with pytest.raises(BudgetExceededError):
        asyncio.run(main())
    assert provider.bill <= Decimal("0.1")


def test_a_stop_among_the_results_of_gather_is_raised(create):
    @LoopGuard(max_cost_usd=0.1).watch
    async def agent():
        return await asyncio.gather(ask_often(), return_exceptions=True)

    with pytest.raises(BudgetExceededError):
        asyncio.run(agent())


def test_a_guarded_client_inside_does_not_let_the_stop_be_swallowed(create):
    client = guard_openai_client(openai.OpenAI(), budget=TokenBudget())

    @LoopGuard(max_cost_usd=0.1).watch
    def agent():
        for _ in range(9):
            with suppress(Exception):
                client.chat.completions.create(**CHAT)

    with pytest.raises(BudgetExceededError):
        agent()


def test_a_coroutine_that_a_plain_function_returns_is_metered(provider, create):
    agent = LoopGuard(max_cost_usd=0.1).watch(lambda: ask_often())
    with pytest.raises(BudgetExceededError):
        asyncio.run(agent())
    assert provider.bill <= Decimal("0.1")


@pytest.mark.parametrize("part", ["reply", "message", "stream"])
def test_replies_of_an_sdk_are_compared_by_what_the_model_said(create, provider, part):
    @LoopGuard().watch
    def ask(question):
        reply = create(**CHAT, stream=part == "stream")
        return reply.choices[0].message if part == "message" else reply

    for number in range(6):
        ask(number)
    if part != "stream":
        provider.script = lambda call: Answer("The same")
        with pytest.raises(LoopDetectedError):
            [ask("again") for _ in range(3)]


def test_calls_to_different_tools_are_different_replies(create, provider):
    tools = iter(["status", "list_files", "run_tests", "deploy"])
    provider.script = lambda call: Answer(tools=[(next(tools), {})])
    ask = LoopGuard().watch(lambda: create(**CHAT))
    assert len([ask() for _ in range(4)]) == len(provider.calls)


def test_a_failure_that_may_pass_can_be_tried_again():
    @LoopGuard().watch
    def fetch():
        raise requests.ConnectionError("no route")

    for _ in range(5):
        with pytest.raises(requests.ConnectionError):
            fetch()


def test_the_same_failure_again_is_a_loop():
    @LoopGuard().watch
    def deploy():
        raise PermissionError("no")

    for expected in PermissionError, PermissionError, LoopDetectedError:
        with pytest.raises(expected):
            deploy()


@pytest.mark.parametrize("returned", ["generator", "stream manager", "async generator"])
def test_calls_that_leave_after_the_function_returns_are_held_too(create, provider, returned):
    guard = LoopGuard(max_cost_usd=0.1, detectors=[])
    claude = {"model": "claude-sonnet-5-6", "max_tokens": 3000, "messages": HELLO}

    async def replies():
        for _ in range(20):
            yield create(**CHAT)

    async def drain(lazy):
        return [reply async for reply in lazy]

    with pytest.raises(BudgetExceededError):
        if returned == "generator":
            list(guard.watch(lambda: (create(**CHAT) for _ in range(20)))())
        elif returned == "async generator":
            asyncio.run(drain(guard.watch(lambda: replies())()))
        else:
            for _ in range(20):
                with guard.watch(lambda: anthropic.Anthropic().messages.stream(**claude))() as it:
                    it.until_done()
    assert 0 < provider.bill == spent(guard) <= Decimal("0.1")


def test_an_async_callback_is_refused_rather_than_dropped():
    async def alert(found): ...

    with pytest.raises(ConfigError, match="async"):
        LoopGuard(alert_callback=alert)


def test_a_budgets_totals_say_what_they_leave_out(provider, caplog):
    budget = TokenBudget()
    client = guard_openai_client(openai.OpenAI(), budget=budget)
    client.chat.completions.create(model="unheard-of", messages=HELLO)
    assert budget.stats().unpriced_calls == 1
    assert "no known price" in caplog.text
