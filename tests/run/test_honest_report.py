"""The report equals the provider's bill, and says so where it had to guess."""

import json
import socket

import pytest
from support import Answer, python
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped, flat

ONE_CALL = python("import plain; plain.ask()")


def test_every_api_with_caching_and_reasoning(guard, provider):
    provider.script = lambda call: Answer(
        f"{call.number}",
        input_tokens=900,
        cache_read_tokens=0 if call.api == "embeddings" else 300,
        cache_write_tokens=0 if call.api in ("gemini", "embeddings") else 200,
        output_tokens=700,
        reasoning_tokens=400,
    )
    source = """
        import os, plain
        for api in "chat", "responses", "messages", "gemini":
            for stream in False, True:
                plain.ask((api, stream), api, stream=stream)
        embed = {"model": "text-embedding-3-small", "input": "hello"}
        plain.client.post(os.environ["OPENAI_BASE_URL"] + "/embeddings", json=embed)
    """
    result = guard.run("", python(source))
    assert_finished(result)
    assert len(provider.charges) == 9
    assert_report_equals_bill(result, provider)
    assert [call["model"] for call in result.report["calls"]] == [c.model for c in provider.calls]


@pytest.mark.parametrize(
    ("api", "model", "usage", "usd"),
    [
        pytest.param(
            "messages",
            "claude-sonnet-4-6",
            {"input_tokens": 130_213, "cache_read_tokens": 128_955, "cache_write_tokens": 1253},
            0.04340025 + 10 * 15e-6,
            id="Anthropic's cache counts are additional",
        ),
        pytest.param(
            "chat",
            "gpt-4o",
            {"input_tokens": 17_903, "cache_read_tokens": 17_817},
            86 * 2.5e-6 + 17_817 * 1.25e-6 + 10 * 10e-6,
            id="OpenAI's cached tokens are inside the prompt",
        ),
        pytest.param(
            "messages",
            "claude-sonnet-4-6",
            {"input_tokens": 100_000, "cache_write_1h_tokens": 100_000},
            0.60 + 10 * 15e-6,
            id="one-hour cache writes cost double",
        ),
    ],
)
def test_cached_input(guard, provider, api, model, usage, usd):
    provider.script = lambda call: Answer("hi", output_tokens=10, **usage)
    source = f"""
        import plain
        for stream in False, True:
            plain.ask(stream, {api!r}, stream=stream, model={model!r})
    """
    result = guard.run("", python(source))
    assert [call["cost_usd"] for call in result.report["calls"]] == pytest.approx([usd, usd])
    assert_report_equals_bill(result, provider)


def test_gemini_thoughts_are_output(guard, provider):
    provider.script = lambda call: Answer("hi", output_tokens=2060 + 1939, reasoning_tokens=1939)
    result = guard.run("", python("import plain; print(plain.ask(api='gemini', cap=8000).text)"))
    assert '"candidatesTokenCount":2060' in result.stdout
    assert result.report["output_tokens"] == 3999


WAYS_TO_LEAVE_A_STREAM = {
    "break": """
        with plain.client.stream("POST", **plain.request(stream=True)) as reply:
            for line in reply.iter_lines():
                break
    """,
    "cancellation": """
        async def read():
            async with httpx2.AsyncClient().stream("POST", **plain.request(stream=True)) as reply:
                async for line in reply.aiter_lines():
                    asyncio.current_task().cancel()

        async def main():
            await asyncio.wait([asyncio.create_task(read())])

        asyncio.run(main())
    """,
    "a killed worker": """
        if os.fork() == 0:
            for line in plain.open_stream().iter_lines():
                os.kill(os.getpid(), 9)
        os.wait()
    """,
    "a time-out": """
        try:
            plain.client.post(**plain.request(stream=True), timeout=httpx2.Timeout(60, read=1))
        except httpx2.ReadTimeout:
            pass
    """,
}


@pytest.mark.parametrize("way", WAYS_TO_LEAVE_A_STREAM)
def test_a_stream_that_was_left_is_charged_as_an_estimate(guard, provider, way):
    provider.script = lambda call: Answer("a long story", output_tokens=800, stall_after=2)
    imports = "        import asyncio, os, httpx2, plain"
    result = guard.run("", python(imports + WAYS_TO_LEAVE_A_STREAM[way]))
    assert_finished(result)
    [call] = result.report["calls"]
    assert call["estimated"]
    assert call["cost_usd"] >= provider.bill > 0
    assert "Estimated" in result.stderr


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("raw", [b"<html>\xff busy</html>", b'{"usage": "none", "choices": 7}'])
def test_a_reply_that_cannot_be_decoded_arrives_unchanged(guard, provider, raw, stream):
    provider.script = lambda call: Answer(raw=raw)
    result = guard.run("", python(f"import plain; print(plain.ask(stream={stream}).content)"))
    assert_finished(result)
    assert result.stdout == f"{raw}\n"
    [call] = result.report["calls"]
    assert call["estimated"]
    assert call["cost_usd"] > 0


def test_error_replies_cost_nothing(guard, provider):
    statuses = iter([429, 500, 200])
    provider.script = lambda call: Answer("hi", status=next(statuses))
    result = guard.run(
        "", python("import plain\nfor _ in range(3): print(plain.ask().status_code)")
    )
    assert result.stdout.split() == ["429", "500", "200"]
    assert [call["status"] for call in result.report["failed_calls"]] == [429, 500]
    assert_report_equals_bill(result, provider)


def test_refused_connections_cost_nothing(guard, provider):
    source = """
        import httpx2, plain
        for n in range(3):
            try:
                plain.client.post(sys.argv[1], json=plain.request(n, cap=90_000)["json"])
            except httpx2.ConnectError:
                print("refused")
        plain.ask(cap=90_000)
    """
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1/chat/completions"
        result = guard.run("--max-cost 1", python(source, url))
    assert_finished(result)
    assert result.stdout.split() == ["refused"] * 3
    assert_report_equals_bill(result, provider)


MIXED_MODELS = python("""
    import plain
    plain.ask()
    plain.in_threads(4, lambda n: plain.ask(n, model="house-model"))
""")


def test_under_a_cap_a_missing_price_is_blamed_after_one_call(guard, provider):
    result = guard.run("--max-cost 1", MIXED_MODELS)
    assert_stopped(result, "unpriced", 121)
    assert [call.model for call in provider.calls] == ["gpt-6.2-sol", "house-model"]
    assert result.report["calls"][1]["cost_usd"] is None
    assert "--price house-model=" in flat(result.stderr)


def test_without_a_cap_a_missing_price_is_unknown_and_never_zero(guard, provider):
    result = guard.run("--max-cost none", MIXED_MODELS)
    assert_finished(result)
    assert [call["cost_usd"] for call in result.report["calls"][1:]] == [None] * 4
    assert result.report["output_tokens"] == sum(c.output_tokens for c in provider.charges)
    assert "price" in result.stderr


def test_a_price_from_the_user_fills_the_gap(guard, provider):
    result = guard.run("--max-cost 1 --price house-model=2/10", MIXED_MODELS)
    assert_finished(result)
    assert_report_equals_bill(result, provider)


AZURE = python("""
    import os, openai
    endpoint = os.environ["OPENAI_BASE_URL"].removesuffix("/v1")
    client = openai.AzureOpenAI(azure_endpoint=endpoint, api_key="dummy", api_version="2024-10-21")
    for n in range(3):
        client.chat.completions.create(model="prod", messages=[{"role": "user", "content": str(n)}])
""")


def dated_model(call):
    return Answer(f"{call.number}", model="gpt-4o-2024-08-06", input_tokens=10, output_tokens=100)


def test_a_deployment_is_priced_by_the_model_in_the_reply(guard, provider):
    provider.script = dated_model
    result = guard.run("--max-cost 1", AZURE)
    assert_finished(result)
    assert all("/deployments/prod/" in call.path for call in provider.calls)
    assert_report_equals_bill(result, provider)


def test_the_users_price_for_a_deployment_wins(guard, provider):
    provider.script = dated_model
    result = guard.run("--max-cost 1 --price prod=1/3", AZURE)
    assert result.report["cost_usd"] == pytest.approx(3 * (10 * 1e-6 + 100 * 3e-6))


def test_a_run_in_which_no_call_was_seen_says_so(guard):
    result = guard.run("", python("pass"))
    assert_finished(result)
    assert "no model call" in flat(result.stderr).lower()


def test_the_stored_report_is_the_one_that_the_run_wrote(guard):
    result = guard.run("", ONE_CALL)
    assert json.loads(guard.cli("report", "--json").stdout) == result.report


def test_runs_at_the_same_time_keep_their_own_records(guard):
    source = "import plain\nfor n in range(int(sys.argv[1])): plain.ask(n)"
    runs = {count: guard.start("", python(source, count)) for count in (10, 20, 30, 40)}
    for count, running in runs.items():
        stored = guard.cli("report", running.wait().report["id"], "--json")
        assert len(json.loads(stored.stdout)["calls"]) == count


def test_no_prompt_reply_or_key_is_kept(guard, provider):
    provider.script = lambda call: Answer("private-reply")
    (guard.cwd / "agent.py").write_text("import plain; plain.ask('private-prompt')")
    secret = "sk-proj-" + "a1B2" * 10
    source = """
        import plain
        plain.client.headers["authorization"] = f"Bearer {sys.argv[2]}"
        exec(open("agent.py").read())
    """
    result = guard.run("", python(source, "--api-key", secret))
    assert_report_equals_bill(result, provider)
    files = [path.read_bytes() for path in guard.home.rglob("*") if path.is_file()]
    kept = b"".join(files) + f"{result.stderr}{result.report}".encode()
    assert [
        word for word in (secret, "private-prompt", "private-reply") if word.encode() in kept
    ] == []
    assert guard.home.stat().st_mode & 0o077 == 0
