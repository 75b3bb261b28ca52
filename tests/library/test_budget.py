import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import anthropic
import httpx
import httpx2
import openai
import pydantic
import pytest
from support import Answer, wait_until

from agentguard import (
    BudgetConfig,
    BudgetExceededError,
    ConfigError,
    GuardConfig,
    InMemoryCostLedger,
    TokenBudget,
    UnpricedModelError,
)
from agentguard.integrations import guard_anthropic_client, guard_openai_client

HELLO = [{"role": "user", "content": "Hello"}]
CHAT = {"model": "gpt-4o", "messages": HELLO}
MESSAGE = {"model": "claude-sonnet-5-6", "max_tokens": 8000, "messages": HELLO}
UNKNOWN = {"model": "acme-1", "messages": HELLO}
THREE_CENTS = Answer("A long answer.", output_tokens=3000)


def budgeted(**limits):
    return TokenBudget(cost_ledger=InMemoryCostLedger(), **limits)


def events(budget):
    return budget.config.cost_ledger.query()


def chat_with(budget):
    return guard_openai_client(openai.OpenAI(), budget=budget).chat.completions.create


def assert_matches_bill(budget, provider):
    assert len(events(budget)) == len(provider.charges) > 0
    listed = sum(event.cost_breakdown.total_cost_usd for event in events(budget))
    assert budget.session_spend == pytest.approx(listed) == pytest.approx(float(provider.bill))


def until_refused(call):
    with pytest.raises(BudgetExceededError) as caught:
        for _ in range(500):
            call()
    return caught.value


@pytest.mark.parametrize("stream", [False, True])
def test_32_threads_on_one_client_stay_under_a_dollar(provider, stream):
    provider.script = lambda call: Answer("A long answer.", output_tokens=3000, delay=0.02)
    budget = budgeted(max_cost_per_session=1)
    create = chat_with(budget)
    with ThreadPoolExecutor(32) as pool:
        workers = [
            pool.submit(until_refused, lambda: list(create(**CHAT, stream=stream)))
            for _ in range(32)
        ]
    assert {(it.result().budget_type, it.result().limit) for it in workers} == {("cost", 1)}
    assert Decimal("0.85") <= provider.bill <= 1
    assert_matches_bill(budget, provider)


def test_tasks_on_two_loops_and_a_thread_share_one_cap(provider):
    provider.script = lambda call: Answer("A long answer.", output_tokens=3000, delay=0.02)
    budget = budgeted(max_cost_per_session=1)

    async def many():
        async with guard_anthropic_client(anthropic.AsyncAnthropic(), budget=budget) as client:
            calls = [client.messages.create(**MESSAGE) for _ in range(60)]
            return await asyncio.gather(*calls, return_exceptions=True)

    with ThreadPoolExecutor(2) as pool:
        loops = [pool.submit(asyncio.run, many()) for _ in range(2)]
        create = chat_with(budget)
        until_refused(lambda: create(**CHAT))
    kinds = {type(result) for loop in loops for result in loop.result()}
    assert BudgetExceededError in kinds
    assert kinds <= {BudgetExceededError, anthropic.types.Message}
    assert Decimal("0.85") <= provider.bill <= 1
    assert_matches_bill(budget, provider)


def test_every_way_of_calling_openai_is_one_event(provider):
    class Reply(pydantic.BaseModel):
        ok: bool

    provider.script = lambda call: Answer('{"ok": true}')
    budget = budgeted(max_cost_per_session=5)
    client = guard_openai_client(openai.OpenAI(), budget=budget)
    completions = client.chat.completions
    assert type(client) is openai.OpenAI
    assert completions.parse(**CHAT, response_format=Reply).choices[0].message.parsed.ok
    assert all(chunk.choices for chunk in completions.create(**CHAT, stream=True))
    with completions.stream(**CHAT) as stream:
        stream.get_final_completion()
    completions.with_raw_response.create(**CHAT).parse()
    with client.with_streaming_response.responses.create(model="gpt-4o", input="Hi") as raw:
        raw.parse()
    list(client.responses.create(model="gpt-4o", input="Hi", stream=True))
    client.embeddings.create(model="text-embedding-3-small", input="Hi")
    client.with_options(timeout=30).copy().chat.completions.create(**CHAT)
    client.copy(http_client=httpx.Client()).chat.completions.create(**CHAT)
    assert len(provider.charges) == 9
    assert_matches_bill(budget, provider)


def test_every_way_of_calling_anthropic_is_one_event(provider):
    budget = budgeted(max_cost_per_session=5)
    client = guard_anthropic_client(anthropic.Anthropic(), budget=budget)
    assert type(client) is anthropic.Anthropic
    client.messages.create(**MESSAGE)
    list(client.messages.create(**MESSAGE, stream=True))
    with client.messages.stream(**MESSAGE) as stream:
        assert "".join(stream.text_stream) == "This is answer 3."
    client.with_options(max_retries=0).beta.messages.create(**MESSAGE)
    assert [event.stream for event in events(budget)] == [False, True, True, False]
    assert_matches_bill(budget, provider)


def test_async_streams_are_one_event_each(provider):
    budget = budgeted(max_cost_per_session=5)

    async def main():
        async with guard_openai_client(openai.AsyncOpenAI(), budget=budget) as client:
            stream = await client.copy().chat.completions.create(**CHAT, stream=True)
            assert all([chunk.choices async for chunk in stream])
        claude = guard_anthropic_client(anthropic.AsyncAnthropic(), budget=budget)
        async with claude, claude.messages.stream(**MESSAGE) as stream:
            await stream.get_final_message()

    asyncio.run(main())
    assert [event.provider for event in events(budget)] == ["openai", "anthropic"]
    assert_matches_bill(budget, provider)


def test_an_azure_client_keeps_its_type_and_is_priced_by_the_reply(provider):
    provider.script = lambda call: Answer("Hi", model="gpt-4o")
    budget = budgeted(max_cost_per_session=5)
    azure = openai.AzureOpenAI(azure_endpoint=provider.url, api_key="dummy", api_version="v1")
    client = guard_openai_client(azure, budget=budget)
    client.chat.completions.create(model="my-deployment", messages=HELLO)
    assert type(client) is openai.AzureOpenAI
    assert_matches_bill(budget, provider)


def test_other_clients_are_not_affected_even_on_the_same_http_client(provider):
    http, before = httpx2.Client(), dict(vars(httpx2.Client))
    original = openai.OpenAI(http_client=http)
    spent, other = budgeted(max_calls_per_session=1), budgeted()
    guarded = guard_openai_client(original, budget=spent)
    until_refused(lambda: guarded.chat.completions.create(**CHAT))

    original.chat.completions.create(**CHAT)
    anthropic.Anthropic(http_client=http).messages.create(**MESSAGE)
    guard_openai_client(original, budget=other).chat.completions.create(**CHAT)
    assert (len(provider.charges), len(events(spent)), len(events(other))) == (4, 1, 1)
    assert dict(vars(httpx2.Client)) == before


@pytest.mark.parametrize("stream", [False, True])
def test_a_transport_that_has_already_read_the_reply_is_metered(provider, stream):
    class Recording(httpx2.HTTPTransport):
        def handle_request(self, request):
            response = super().handle_request(request)
            response.read()
            return response

    provider.script = lambda call: Answer("Hi there.", gzip=True)
    budget = budgeted(max_cost_per_session=1)
    sdk = openai.OpenAI(http_client=httpx2.Client(transport=Recording()))
    reply = guard_openai_client(sdk, budget=budget).chat.completions.create(**CHAT, stream=stream)
    assert all(each.choices for each in (reply if stream else [reply]))
    assert_matches_bill(budget, provider)


def test_guarding_twice_counts_once_in_each_budget(provider):
    user, team = budgeted(max_cost_per_session=1), budgeted(max_cost_per_session=5)
    client = openai.OpenAI()
    for budget in (user, team, user):
        client = guard_openai_client(client, budget=budget)
    client.chat.completions.create(**CHAT)
    assert_matches_bill(user, provider)
    assert_matches_bill(team, provider)


def test_a_call_that_another_budget_refuses_costs_nothing(provider):
    tight, roomy = budgeted(max_calls_per_session=1), budgeted(max_cost_per_session=5)
    client = guard_openai_client(guard_openai_client(openai.OpenAI(), budget=tight), budget=roomy)
    until_refused(lambda: client.chat.completions.create(**CHAT))
    assert_matches_bill(roomy, provider)


def test_a_refusal_is_the_error_itself_and_is_not_retried(provider, monkeypatch):
    budget = budgeted(max_calls_per_session=2)
    client = guard_anthropic_client(anthropic.Anthropic(), budget=budget)
    monkeypatch.setattr(client, "_sleep_for_retry", pytest.fail)
    error = until_refused(lambda: client.messages.create(**MESSAGE))
    assert type(error) is BudgetExceededError
    assert (error.budget_type, error.limit, error.actual) == ("calls", 2, 2)
    assert "max_calls_per_session" in str(error)
    assert len(provider.calls) == 2


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_a_reply_that_the_budget_cut_short_is_never_given_as_whole(provider, sdk, stream):
    provider.script = lambda call: THREE_CENTS
    budget = budgeted(max_cost_per_session=0.02)
    claude = guard_anthropic_client(anthropic.Anthropic(), budget=budget).messages.create
    create, asked = (chat_with(budget), CHAT) if sdk == "openai" else (claude, MESSAGE)
    with pytest.raises(BudgetExceededError):
        list(create(**asked, stream=stream))
    assert provider.bill <= Decimal("0.02")
    assert [event.withheld for event in events(budget)] == [True]
    assert_matches_bill(budget, provider)


def test_a_stop_lasts_until_reset_or_a_new_limit(provider):
    provider.script = lambda call: THREE_CENTS
    budget = budgeted(max_cost_per_session=0.05)
    create = chat_with(budget)
    until_refused(lambda: create(**CHAT))
    sent = len(provider.calls)
    until_refused(lambda: create(**CHAT, max_tokens=1))
    until_refused(budget.check)
    assert len(provider.calls) == sent

    budget.config.max_cost_per_session = 0.1
    create(**CHAT)
    until_refused(lambda: create(**CHAT))
    budget.reset()
    create(**CHAT)
    assert (budget.session_calls, round(budget.session_spend, 2)) == (1, 0.03)


@pytest.mark.parametrize("stream", [False, True])
def test_the_limit_for_one_call_refuses_only_that_call(provider, stream):
    provider.script = lambda call: THREE_CENTS if call.prompt == "long" else Answer("Short.")
    budget = budgeted(max_cost_per_call=0.01)
    create = chat_with(budget)
    for prompt in ("long", "big " * 10_000):
        with pytest.raises(BudgetExceededError, match="max_cost_per_call") as caught:
            list(create(model="gpt-4o", messages=[HELLO[0] | {"content": prompt}], stream=stream))
        assert (caught.value.budget_type, caught.value.limit) == ("cost_per_call", 0.01)
        list(create(**CHAT, stream=stream))
    assert len(provider.charges) == 3
    assert max(charge.usd for charge in provider.charges) <= Decimal("0.01")


def test_spend_that_cannot_be_metered_is_refused_and_the_client_lives_on(provider):
    client = guard_openai_client(openai.OpenAI(), budget=budgeted(max_cost_per_session=1))
    with pytest.raises(BudgetExceededError, match="cannot be metered"):
        client.batches.create(completion_window="24h", endpoint="/v1/responses", input_file_id="f")
    client.chat.completions.create(**CHAT)
    assert len(provider.calls) == 1


def test_an_event_describes_its_call(provider):
    usage = {"input_tokens": 1000, "cache_read_tokens": 400, "output_tokens": 200}
    provider.script = lambda call: Answer("Hi", **usage)
    ledger = InMemoryCostLedger()
    config = GuardConfig(budget=BudgetConfig(cost_ledger=ledger), session_id="ada")
    reply = guard_openai_client(openai.OpenAI(), config=config).chat.completions.create(**CHAT)

    [event] = ledger.query(session_id="ada", provider="openai", model="gpt-4o")
    assert ledger.query(provider="anthropic") == []
    assert (event.request_id, event.request_kind) == (reply.id, "chat")
    assert (event.usage.total_tokens, event.usage.cached_input_tokens) == (1200, 400)
    cost = event.cost_breakdown
    assert (cost.input_cost_usd, cost.output_cost_usd, cost.total_cost_usd) == (0.002, 0.002, 0.004)
    assert (cost.pricing_source, cost.priced_model) == ("genai-prices", "gpt-4o")


def test_prices_resolve_from_override_to_table_to_fee_to_unknown(provider):
    provider.script = lambda call: Answer("Hi", input_tokens=1000, output_tokens=100)
    budget = budgeted()
    create = chat_with(budget)
    create(**UNKNOWN)
    budget.config.cost_per_call = 0.5
    create(**UNKNOWN)
    create(**CHAT)
    budget.config.model_pricing_overrides["gpt-4o"] = (1, 2)
    create(**CHAT)
    costs = [event.cost_breakdown for event in events(budget)]
    assert [(it.pricing_source, it.total_cost_usd, it.cost_known) for it in costs] == [
        ("unknown", None, False),
        ("budget.cost_per_call", 0.5, True),
        ("genai-prices", 0.0035, True),
        ("override", 0.0012, True),
    ]
    assert events(budget)[0].usage.total_tokens == 1100


def test_a_model_with_no_price_cannot_run_on_under_a_cap(provider):
    budget = budgeted(max_cost_per_session=5)
    create = chat_with(budget)
    error = until_refused(lambda: create(**UNKNOWN))
    assert isinstance(error, UnpricedModelError)
    assert "acme-1" in str(error)
    assert len(provider.calls) == 1
    budget.config.model_pricing_overrides = {"acme-1": (2, 10)}
    create(**UNKNOWN)


def test_an_error_reply_is_the_sdks_own_and_costs_nothing(provider):
    provider.script = lambda call: Answer("No.", status=401)
    budget = budgeted(max_cost_per_session=1)
    with pytest.raises(openai.AuthenticationError):
        chat_with(budget)(**CHAT)
    assert (budget.session_spend, events(budget)) == (0, [])


def test_a_stream_that_is_dropped_is_charged_an_estimate_even_while_the_lock_is_held(provider):
    provider.script = lambda call: Answer("Many words here.", stall_after=2)
    budget = budgeted(max_cost_per_session=1)
    stream = chat_with(budget)(**CHAT, stream=True)
    with budget.gate:
        del stream
        gc.collect()
    [event] = events(budget)
    assert event.cost_breakdown.estimated
    assert budget.session_spend >= provider.bill


def test_a_call_made_while_a_stream_is_unread_does_not_wait_for_ever(provider):
    budget = budgeted(max_cost_per_session=0.1)
    create = chat_with(budget)
    unread = create(**CHAT, stream=True)
    create(**CHAT)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in unread) == "This is answer 1."
    assert_matches_bill(budget, provider)


def test_a_waiting_task_that_is_cancelled_costs_nothing(provider):
    release = threading.Event()
    provider.script = lambda call: release.wait(60) and Answer("Hi")
    budget = budgeted(max_cost_per_session=0.05)

    def waiting():
        with budget.gate as engine:
            return engine.queue.waiting

    async def main():
        async with guard_openai_client(openai.AsyncOpenAI(), budget=budget) as client:
            first = asyncio.create_task(client.chat.completions.create(**CHAT))
            await asyncio.to_thread(wait_until, lambda: provider.calls, "the first call")
            second = asyncio.create_task(client.chat.completions.create(**CHAT))
            await asyncio.to_thread(wait_until, waiting, "the second to queue")
            second.cancel()
            with suppress(asyncio.CancelledError):
                await second
            release.set()
            await first

    asyncio.run(main())
    assert len(provider.calls) == 1
    assert_matches_bill(budget, provider)


def test_a_ledger_that_fails_does_not_lose_the_reply(provider, caplog):
    class Broken:
        def record(self, event):
            raise OSError(f"disk full at {budget.session_spend}")

    budget = TokenBudget(cost_ledger=Broken())
    assert chat_with(budget)(**CHAT).choices
    assert "disk full" in caplog.text


def test_warn_mode_blocks_nothing_and_says_each_thing_once(provider, caplog):
    provider.script = lambda call: THREE_CENTS
    create = chat_with(TokenBudget(max_cost_per_session=0.1, on_exceed="warn"))
    for _ in range(6):
        create(**CHAT)
    assert [it.message for it in caplog.records if it.name == "agentguard"] == [
        "80% of max_cost_per_session ($0.10) is used",
        "max_cost_per_session ($0.10) is exceeded",
    ]


def test_spend_can_be_checked_and_recorded_by_hand():
    budget = TokenBudget(max_cost_per_session=1, max_calls_per_session=10)
    for _ in range(7):
        budget.record_spend(0.1, tool_name="search")
    budget.check(0.3)
    with pytest.raises(BudgetExceededError):
        budget.check(0.31)
    stats = budget.stats()
    assert (stats.session_spend, stats.budget_utilisation, stats.calls_remaining) == (0.7, 0.7, 3)


@pytest.mark.parametrize(
    "options",
    [
        {"max_cost_per_session": -1},
        {"max_cost_per_session": float("nan")},
        {"max_calls_per_session": 0},
        {"on_exceed": "blok"},
        {"alert_threshold": 80},
        {"model_pricing_overrides": {"m": (1, 2, 3)}},
    ],
)
def test_an_unusable_setting_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        TokenBudget(**options)


def test_mistakes_in_setting_up_are_not_silent():
    with pytest.raises(AttributeError):
        TokenBudget().config.cost_legder = InMemoryCostLedger()
    with pytest.raises(TypeError, match="client"):
        guard_openai_client(openai.OpenAI, budget=TokenBudget())


@pytest.mark.parametrize("limit", [{"max_calls_per_session": 2}, {"max_cost_per_session": 0.05}])
def test_an_error_speaks_of_the_librarys_own_settings(provider, limit):
    provider.script = lambda call: THREE_CENTS
    create = chat_with(TokenBudget(**limit))
    message = str(until_refused(lambda: create(**CHAT)))
    assert message.endswith(f"raise {next(iter(limit))}.")
    assert "run" not in message and "--" not in message


def test_a_subclass_keeps_its_constructor_attributes_and_methods(provider):
    class TeamClient(openai.OpenAI):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def ask(self):
            return self.chat.completions.create(model=self.model, messages=HELLO)

    original, budget = TeamClient("gpt-4o"), budgeted()
    original.ask()
    client = guard_openai_client(original, budget=budget)
    client.ask()
    original.ask()
    assert type(client) is TeamClient
    assert (len(events(budget)), len(provider.charges)) == (1, 3)
