"""Whole programs as users write them, and the examples in the docs."""

import json
import re
from types import SimpleNamespace

import anthropic
import pytest
from openai import OpenAI
from support import ROOT, Answer

from agentguard import (
    BudgetExceededError,
    BudgetTracker,
    GuardConfig,
    InMemoryCostLedger,
    LoopDetectedError,
    LoopGuard,
    TokenBudget,
    guard,
)
from agentguard.integrations import OpenAIToolExecutor, guard_anthropic_client, guard_openai_client
from agentguard.integrations.anthropic import to_anthropic_tool

QUESTION = [{"role": "user", "content": "Is it warm in Tokyo?"}]
USAGE = {"model": "gpt-4o", "input_tokens": 100, "output_tokens": 50}
SAME_STEP = {"tool_name": "search", "tool_args": {"query": "tea"}, "output": "no result", **USAGE}


@guard(validate_input=True, verify_response=True, max_retries=2)
def get_weather(city: str) -> dict:
    """Look up the weather."""
    return {"city": city, "temperature": 72}


def test_the_examples_in_the_docs_run_and_print_what_they_say(provider, capsys):
    def script(call):
        if call.tools and not call.step:
            return Answer(tools=[("get_forecast", {"city": "Oslo"})])
        return Answer("It will be warm.")

    provider.script = script
    page = (ROOT / "docs" / "library.md").read_text()
    source = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    names = {}
    exec(source, names)

    printed = capsys.readouterr().out
    promised = re.findall(r"print\(.*\)  # (.*?)(?:\.\.\.)?$", source, re.MULTILINE)
    assert len(promised) == 3
    assert [line for line in promised if line not in printed] == []
    assert json.loads(names["messages"][-1]["content"][0]["content"])["high"] == 21
    watched = names["loops"].budget.summary()["total_cost_usd"]
    assert names["budget"].session_spend + watched == pytest.approx(float(provider.bill))


def test_openai_function_calling(provider):
    @guard(validate_input=True)
    def search_web(query: str) -> str:
        """Search."""
        return f"Found {query}"

    asked = [("get_weather", {"city": "Tokyo"}), ("search_web", {"query": "tea"})]
    provider.script = lambda call: Answer(tools=asked)
    executor = OpenAIToolExecutor()
    executor.register(get_weather).register(search_web)
    response = OpenAI().chat.completions.create(
        model="gpt-4o", messages=QUESTION, tools=executor.tools, tool_choice="auto"
    )
    results = executor.execute_all(response.choices[0].message.tool_calls)
    assert list(provider.calls[0].tools) == ["get_weather", "search_web"]
    assert [(it["role"], json.loads(it["content"])) for it in results] == [
        ("tool", {"city": "Tokyo", "temperature": 72}),
        ("tool", "Found tea"),
    ]


def test_a_ledger_set_on_the_budgets_config_gets_the_event(provider):
    budget = TokenBudget(max_cost_per_session=5.00)
    budget.config.cost_ledger = InMemoryCostLedger()
    client = guard_openai_client(OpenAI(), budget=budget)
    executor = OpenAIToolExecutor().register(get_weather)
    client.chat.completions.create(model="gpt-4o", messages=QUESTION, tools=executor.tools)
    [event] = budget.config.cost_ledger.query()
    assert event.cost_breakdown.total_cost_usd == float(provider.bill) > 0


@pytest.mark.filterwarnings("ignore:The model .* is deprecated")
def test_anthropic_tool_use_with_its_cost(provider):
    @guard(validate_input=True, verify_response=True)
    def search_database(query: str, limit: int = 10) -> list:
        """Search the products."""
        return [query] * limit

    provider.script = lambda call: Answer(tools=[("search_database", {"query": "laptop"})])
    budget = TokenBudget(max_cost_per_session=5.00)
    for client in (
        anthropic.Anthropic(),
        guard_anthropic_client(anthropic.Anthropic(), budget=budget),
    ):
        response = client.messages.create(
            model="claude-sonnet-4-20250514",
            max_tokens=1024,
            tools=[to_anthropic_tool(search_database)],
            messages=QUESTION,
        )
        calls = [block for block in response.content if block.type == "tool_use"]
        assert [search_database(**block.input) for block in calls] == [["laptop"] * 10]
    used = response.usage
    assert budget.session_spend == (3 * used.input_tokens + 15 * used.output_tokens) / 10**6


def test_an_agent_loop_with_several_tools(provider):
    config, sent = GuardConfig(validate_input=True, max_retries=2, timeout=30.0), []

    @guard(config=config)
    def search_web(query: str) -> list:
        return [f"https://example.com/{query}"]

    @guard(config=config)
    def get_page(url: str) -> str:
        return f"The page at {url}"

    @guard(config=config)
    def send_email(to: str, subject: str, body: str) -> bool:
        sent.append(to)
        return True

    plan = [
        Answer(tools=[("search_web", {"query": "safety"})]),
        Answer(tools=[("get_page", {"url": "https://example.com/safety"})]),
        Answer(tools=[("send_email", {"to": "me@example.com", "subject": "Hi", "body": "..."})]),
        Answer("Sent."),
    ]
    provider.script = lambda call: plan[call.step]
    executor = OpenAIToolExecutor()
    executor.register(search_web).register(get_page).register(send_email)
    by_name = {tool.__name__: tool for tool in (search_web, get_page, send_email)}
    client, messages = OpenAI(), list(QUESTION)
    while True:
        reply = client.chat.completions.create(
            model="gpt-4o", messages=messages, tools=executor.tools
        )
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            break
        for call in message.tool_calls:
            result = by_name[call.function.name](**json.loads(call.function.arguments))
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}
            )
    assert (message.content, sent) == ("Sent.", ["me@example.com"])


def test_a_session_that_records_an_agents_steps(provider):
    def run():
        for page in range(5):
            usage = client.chat.completions.create(model="gpt-4o", messages=QUESTION).usage
            yield SimpleNamespace(args={"page": page}, result=f"Page {page}", usage=usage)

    client = OpenAI()
    loops = LoopGuard(max_iterations=50, max_cost_usd=10.00, max_duration_seconds=300)
    with loops.session() as session:
        for step in run():
            session.record(
                {
                    "tool_name": "read",
                    "tool_args": step.args,
                    "output": step.result,
                    "model": "gpt-4o",
                    "input_tokens": step.usage.prompt_tokens,
                    "output_tokens": step.usage.completion_tokens,
                }
            )
    assert session.summary()["budget"]["total_cost_usd"] == float(provider.bill)


def test_one_repeated_call_stops_at_the_third_and_not_on_velocity():
    loops = LoopGuard(max_iterations=100, max_cost_usd=5.00)
    with pytest.raises(LoopDetectedError) as caught, loops.session() as session:
        for _ in range(200):
            session.record(SAME_STEP)
    assert (caught.value.loop_type, caught.value.iteration_count) == ("exact_repeat", 3)


def test_a_hundred_distinct_steps_run_and_the_next_raises():
    loops = LoopGuard(max_iterations=100, max_cost_usd=5.00)
    with pytest.raises(BudgetExceededError), loops.session() as session:
        for number in range(200):
            distinct = {"tool_args": {"query": f"topic {number}"}, "output": f"result {number}"}
            session.record(SAME_STEP | distinct)
    assert number == 100


def test_a_bare_watch_runs_the_agent_and_meters_it(provider):
    loops = LoopGuard(max_cost_usd=10.00)

    @loops.watch
    def run_agent(prompt: str) -> str:
        return OpenAI().responses.create(model="gpt-4o", input=prompt).output_text

    assert run_agent("Hi") == "This is answer 1."
    assert loops.budget.summary()["total_cost_usd"] == float(provider.bill)


def test_a_custom_alert_handler():
    notices = []
    loops = LoopGuard(
        max_iterations=50,
        on_alert="callback",
        alert_callback=lambda result: notices.append(f"Loop detected: {result.description}"),
    )
    with loops.session() as session:
        for _ in range(3):
            session.record(SAME_STEP)
    assert notices == ["Loop detected: search returned the same result 3 times in a row"]


def test_budget_tracking_alone():
    tracker = BudgetTracker(max_cost_usd=20.00, max_tokens=1_000_000)
    tracker.record(model="gpt-4o", input_tokens=500, output_tokens=200)
    expected = {"total_cost_usd": 0.00325, "total_tokens": 700, "iterations": 1}
    assert tracker.summary().items() >= expected.items()
