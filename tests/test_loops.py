"""Loop detection from end to end: real SDKs, `agentguard run` and the loopback provider."""

import pytest
from support import Answer, python
from support.cases import quick_first

APIS = ["Chat", "Responses", "Messages", "Gemini", "StoredResponses"]


def searching(call):
    return Answer("Let me look.", tools=[("search", {"query": "tea", "limit": 5})])


def tool_user(result, api="Chat", stream=False, most=60):
    """An agent whose tools answer with the expression `result`, of `n`, `name` and `arguments`."""
    return python(f"""
        import itertools, time, uuid, tool_user
        counter = itertools.count()
        def run_tool(name, arguments):
            n = next(counter)
            return {result}
        tool_user.work(tool_user.{api}("Find the price of tea.", {stream}), run_tool, {most})
    """)


def stop_of(result):
    assert (result.exit_code, result.report["stop_reason"]) == (122, "loop")
    return result.report["findings"][-1]


@pytest.mark.parametrize(
    ("api", "stream"), quick_first(4, [(APIS[n % 5], n % 2 == 1) for n in range(10)])
)
def test_an_exact_repeat_is_stopped_before_the_eleventh_call(guard, provider, api, stream):
    provider.script = searching
    result = guard.run("", tool_user('"Permission denied"', api, stream))
    finding = stop_of(result)
    assert len(provider.calls) == 10
    assert (finding["tool"], finding["first_step"], finding["last_step"]) == ("search", 0, 9)
    assert finding["cost_usd"] == pytest.approx(float(provider.bill))
    said = " ".join(result.stderr.split())
    assert "search returned the same result 10 times" in said
    assert "--allow-repeat search" in said
    assert "Permission denied" in said
    assert "steps 0-9 of conversation 1 (its first is 0), calls 1-10" in said
    assert said.count("3 times in a row") == 1  # the live warning, which the report leaves out


@pytest.mark.parametrize("api", quick_first(1, APIS))
def test_a_poll_that_advances_finishes(guard, provider, api):
    provider.script = searching
    result = guard.run("--on-loop strict", tool_user('f"{2 * n + 2}%"', api, most=50))
    assert (result.exit_code, result.report["findings"], len(provider.calls)) == (0, [], 50)


@pytest.mark.matrix
def test_times_and_request_ids_do_not_hide_a_loop(guard, provider):
    provider.script = searching
    stop_of(guard.run("", tool_user('f"pending at {time.time()}, request {uuid.uuid4()}"')))
    assert len(provider.calls) == 10


def test_the_looping_one_of_four_conversations_is_named(guard, provider):
    def script(call):
        if "Task 2" in str(call.body["messages"][1]):
            return searching(call)
        return Answer(tools=[("read", {"page": call.step})])

    provider.script = script
    source = """
        import tool_user
        agents = [tool_user.Chat(f"Task {n}") for n in range(4)]
        for _ in range(30):
            for agent in agents:
                agent.step(lambda name, arguments: str(arguments))
    """
    finding = stop_of(guard.run("", python(source)))
    assert (finding["conversation"], finding["tool"]) == (3, "search")


@pytest.mark.parametrize("period", quick_first(1, [3, 2, 5]))
def test_the_report_shows_a_cycle(guard, provider, period):
    def script(call):
        pairs = [("page", call.step % period), ("full", True)]
        return Answer(tools=[("read", dict(pairs[:: 1 if call.step // period % 2 else -1]))])

    provider.script = script
    result = guard.run("", tool_user("f\"text of page {arguments['page']}\""))
    assert len(stop_of(result)["evidence"]) == period
    assert all(f"text of page {page}" in result.stderr for page in range(period))


@pytest.mark.parametrize("words", quick_first(1, ["", "Thank you, and goodbye"]))
def test_two_agents_with_nothing_to_say(guard, provider, words):
    provider.script = lambda call: Answer(words and words + "!" * call.number)
    source = """
        import openai
        client, said = openai.OpenAI(), "Hello."
        sides = [[{"role": "system", "content": name}] for name in ("Writer", "Critic")]
        for side in sides * 40:
            side.append({"role": "user", "content": said})
            reply = client.chat.completions.create(model="gpt-6.2-sol", messages=side)
            said = reply.choices[0].message.content or ""
            side.append({"role": "assistant", "content": said})
    """
    stop_of(guard.run("", python(source)))
    assert len(provider.calls) <= 22


@pytest.mark.parametrize("new_work", quick_first(1, [False, True]))
def test_summaries(guard, provider, new_work):
    pages = 100 if new_work else 4
    provider.script = lambda call: Answer(tools=[("read", {"page": (call.number - 1) % pages})])
    source = """
        import tool_user
        agent = tool_user.Chat("Review the project.")
        for n in range(12):
            tool_user.work(agent, lambda name, arguments: f"The text of {arguments}", 4)
            agent.history[1:] = [{"role": "user", "content": f"Summary {n}: four files read."}]
    """
    result = guard.run("", python(source))
    assert result.report["stop_reason"] == (None if new_work else "loop")


@pytest.mark.matrix
def test_different_work_with_the_same_answer_finishes(guard, provider):
    tools = ["search", "move", "edit"]
    provider.script = lambda c: Answer(tools=[(tools[c.step % 3], {"path": f"{c.step // 3}.py"})])
    result = guard.run("", tool_user('"ok"', most=150))
    assert (result.exit_code, result.report["findings"], len(provider.calls)) == (0, [], 150)


@pytest.mark.matrix
def test_independent_calls_and_a_long_table_finish(guard, provider):
    table = "".join(f"| row {n} | 1.00 | yes |\n" for n in range(200))
    provider.script = lambda call: Answer(table if call.prompt == "Table" else "positive")
    source = """
        import openai
        client = openai.OpenAI()
        for prompt in [*(f"Review {n}" for n in range(500)), *["Sample"] * 100, "Table"]:
            messages = [{"role": "user", "content": prompt}]
            client.chat.completions.create(model="gpt-6.2-sol", messages=messages)
    """
    result = guard.run("--on-loop strict", python(source))
    assert (result.exit_code, result.report["findings"], len(provider.calls)) == (0, [], 601)


def test_retries_of_one_request_are_one_billed_call_and_no_finding(guard, provider):
    statuses = iter([429, 500, 529, 200])
    provider.script = lambda call: Answer(
        "Hi", status=next(statuses), headers={"retry-after-ms": "5"}
    )
    source = """
        import openai
        openai.OpenAI(max_retries=3).responses.create(model="gpt-6.2-sol", input="Hello")
    """
    result = guard.run("", python(source))
    assert (result.exit_code, result.report["findings"], len(provider.charges)) == (0, [], 1)


@pytest.mark.matrix
def test_a_burst_of_429s_across_workers_is_waited_out(guard, provider):
    provider.script = lambda call: Answer("Hi", status=429 if call.number <= 96 else 200, delay=0.2)
    source = """
        import concurrent.futures, openai
        client = openai.OpenAI(max_retries=9)
        def ask(_):
            client.responses.create(model="gpt-6.2-sol", input="Hello", max_output_tokens=50)
        list(concurrent.futures.ThreadPoolExecutor(48).map(ask, range(48)))
    """
    result = guard.run("", python(source))
    assert (result.exit_code, result.report["findings"], len(provider.charges)) == (0, [], 48)


@pytest.mark.parametrize("status", quick_first(1, [401, 500]))
def test_endless_errors_stop(guard, provider, status):
    provider.script = lambda call: Answer("No.", status=status)
    source = """
        import contextlib, openai
        client = openai.OpenAI(max_retries=0)
        for _ in range(500):
            with contextlib.suppress(openai.APIError):
                client.responses.create(model="gpt-6.2-sol", input="Hello")
    """
    result = guard.run("", python(source))
    assert (result.exit_code, result.report["stop_reason"]) == (122, "errors")
    assert f"status {status}" in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("options", "exit_code", "calls", "found"),
    quick_first(
        1,
        [
            ("--on-loop strict", 122, 3, ["exact_repeat"]),
            ("--on-loop warn", 0, 25, ["exact_repeat", "no_progress"]),
            ("--on-loop off", 0, 25, []),
            ("--allow-repeat search", 0, 25, []),
            ("--allow-repeat read", 122, 10, ["exact_repeat", "no_progress"]),
        ],
    ),
)
def test_options(guard, provider, options, exit_code, calls, found):
    provider.script = searching
    result = guard.run(options, tool_user('"pending"', most=25))
    detectors = [finding["detector"] for finding in result.report["findings"]]
    assert (result.exit_code, len(provider.calls), detectors) == (exit_code, calls, found)


@pytest.mark.parametrize(
    ("options", "exit_code", "calls"),
    quick_first(1, [("--max-rate 1", 123, 4), ("", 0, 10), ("--max-rate 5", 0, 10)]),
)
def test_spending_fast(guard, provider, options, exit_code, calls):
    provider.script = lambda call: Answer(tools=[("read", {})], output_tokens=30_000)
    result = guard.run(f"--max-cost 50 {options}", tool_user("str(n)", most=10))
    assert (result.exit_code, len(provider.calls)) == (exit_code, calls)
    detectors = [finding["detector"] for finding in result.report["findings"]]
    assert detectors == ([] if options == "--max-rate 5" else ["cost_velocity"])
