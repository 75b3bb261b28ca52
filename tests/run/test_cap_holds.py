"""The provider's own bill ends near the cap and never above it, however the agent spends."""

import pytest
from support import Answer, agent, python
from support.cases import quick_first
from support.checks import assert_report_equals_bill, assert_stopped
from support.environments import SDK_ENVIRONMENTS, sdk_python

SCENARIOS = [
    "sequential",
    "threads",
    "tasks",
    "forks",
    "scrubbed_child",
    "streams",
    "abandoned_streams",
    "no_output_cap",
    "huge_output_cap",
    "uncapped_threads",
    "growing_history",
    "stubborn",
]
QUICK = {
    "openai": [
        "forks",
        "scrubbed_child",
        "streams",
        "abandoned_streams",
        "uncapped_threads",
        "growing_history",
        "stubborn",
    ],
    "responses": ["no_output_cap"],
    "anthropic": ["threads"],
    "gemini": ["tasks"],
}
CASES = [
    pytest.param(
        environment,
        sdk,
        scenario,
        marks=() if environment == "current" and scenario in quick else pytest.mark.matrix,
    )
    for environment in ["current", *SDK_ENVIRONMENTS]
    for sdk, quick in QUICK.items()
    for scenario in SCENARIOS
    if environment == "current" or sdk != "responses"
]


def long_answers(call):
    return Answer(f"Answer {call.number}", output_tokens=2000, chunks=2, delay=0.005)


def assert_held_near_one_dollar(result, provider):
    assert_stopped(result, "cost", 123)
    assert 0.85 <= provider.bill <= 1
    assert provider.rejections == []


@pytest.mark.parametrize(("environment", "sdk", "scenario"), CASES)
def test_with_the_official_sdks(guard, provider, environment, sdk, scenario):
    provider.script = long_answers
    spender = agent("spender", sdk, scenario, interpreter=sdk_python(environment))
    grace = "0.5s" if scenario == "stubborn" else "30s"
    result = guard.run(f"--max-cost 1 --kill-after {grace}", spender)
    assert_held_near_one_dollar(result, provider)
    if scenario == "abandoned_streams":
        assert provider.bill <= result.report["cost_usd"] + 1e-6 <= 1 + 1e-6
    else:
        assert_report_equals_bill(result, provider)


@pytest.mark.parametrize("gzip", quick_first(1, [True, False]))
@pytest.mark.parametrize(
    "library",
    [
        *("requests", "aiohttp", "httpx", "httpx-async", "httpx2", "httpx2-async"),
        *("urllib.request", "http.client"),
    ],
)
def test_with_handwritten_calls(guard, provider, library, gzip):
    provider.script = lambda call: Answer(
        f"Answer {call.number}", output_tokens=2000, chunks=1, gzip=gzip
    )
    result = guard.run("--max-cost 1", agent("handwritten", library))
    assert_held_near_one_dollar(result, provider)
    assert_report_equals_bill(result, provider)


def test_urllib_is_asked_again_on_a_new_connection(guard, provider):
    provider.script = lambda call: Answer("The whole story", output_tokens=40_000, gzip=True)
    source = """
        import gzip, json, plain, urllib.request
        call = plain.request(cap=None)
        reply = urllib.request.urlopen(call["url"], json.dumps(call["json"]).encode())
        print(json.loads(gzip.decompress(reply.read()))["choices"][0]["message"]["content"])
    """
    result = guard.run("--max-cost 1", python(source))
    assert (result.stdout, len(provider.calls)) == ("The whole story\n", 2)
    assert_report_equals_bill(result, provider)


def test_http_client_sends_on_many_connections_before_it_reads(guard, provider):
    source = """
        import http.client, json, plain, urllib.parse
        connections = []
        for number in range(6):
            call = plain.request(number, cap=None, stream=True)
            url = urllib.parse.urlsplit(call["url"])
            connections.append(http.client.HTTPConnection(url.netloc))
            connections[-1].request("POST", url.path, json.dumps(call["json"]))
        for connection in connections:
            assert connection.getresponse().read().endswith(b"[DONE]\\n\\n")
    """
    result = guard.run("--max-cost 2", python(source))
    assert (result.exit_code, len(provider.calls)) == (0, 6)
    assert_report_equals_bill(result, provider)


@pytest.mark.parametrize("then", ["connection.close()", "pass"])
def test_an_unread_http_client_call_keeps_no_other_waiting(guard, provider, then):
    source = f"""
        import http.client, json, plain, urllib.parse
        call = plain.request(cap=None, stream=True)
        url = urllib.parse.urlsplit(call["url"])
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("POST", url.path, json.dumps(call["json"]))
        {then}
        print(plain.ask("next", cap=None, stream=True).status_code)
    """
    result = guard.run("--max-cost 1", python(source))
    assert (result.exit_code, result.stdout, len(result.report["calls"])) == (0, "200\n", 2)


def test_http_client_raises_each_error_where_it_would_unguarded(guard, provider):
    provider.script = lambda call: Answer(stall_after=0)
    source = """
        import http.client, json, plain, socket, urllib.parse
        call = plain.request()
        url = urllib.parse.urlsplit(call["url"])
        closed = socket.socket()
        closed.bind(("127.0.0.1", 0))
        for host, path in [
            ("127.0.0.1:%d" % closed.getsockname()[1], url.path),
            (url.netloc, url.path),
            (url.netloc, "/v1/jobs"),
        ]:
            connection = http.client.HTTPConnection(host)
            try:
                connection.request("POST", path, json.dumps(call["json"]))
                connection.sock.settimeout(1 if path == url.path else 60)
                plain.say("sent")
                plain.say(connection.getresponse().status)
            except OSError as error:
                plain.say(type(error).__name__)
    """
    result = guard.run("", python(source))
    assert result.stdout.split() == [
        "ConnectionRefusedError",
        "sent",
        "TimeoutError",
        "sent",
        "404",
    ]
    assert [call["estimated"] for call in result.report["calls"]] == [True]
    assert len(result.report["failed_calls"]) == 1


def test_fifty_calls_at_once_over_threads_tasks_and_four_processes(guard, provider):
    provider.script = lambda call: Answer(f"{call.number}", output_tokens=9990, delay=0.3)
    source = """
        import asyncio, os, httpx2
        from plain import ask, in_threads, request

        async def in_tasks(count):
            async with httpx2.AsyncClient(timeout=None) as client:
                calls = [request(f"task {n}", cap=9990) for n in range(count)]
                await asyncio.gather(*(client.post(**call) for call in calls))

        for process in range(3):
            if os.fork() == 0:
                in_threads(12, lambda n: ask(f"thread {n} of {process}", cap=9990))
                os._exit(0)
        asyncio.run(in_tasks(14))
        for process in range(3):
            os.wait()
    """
    result = guard.run("--max-cost 1", python(source))
    assert_held_near_one_dollar(result, provider)
    assert_report_equals_bill(result, provider)


def test_the_default_cap_is_ten_dollars_and_is_said_first(guard, provider):
    provider.script = lambda call: Answer(f"{call.number}", output_tokens=50_000)
    source = "import plain\nfor n in range(100): plain.ask(n, cap=50_000)"
    result = guard.run("", python(source))
    assert_stopped(result, "cost", 123)
    assert 8.5 <= provider.bill <= 10
    assert "$10" in result.stderr.splitlines()[0]


def test_when_the_sdk_times_out_and_retries(guard, provider):
    provider.script = lambda call: Answer("too late", output_tokens=4000, stall_after=0)
    source = """
        import contextlib, openai, plain, sdks
        sdk = sdks.OpenAI()
        sdk.client = openai.OpenAI(timeout=0.3)
        def work(thread):
            for n in range(100):
                with contextlib.suppress(openai.APITimeoutError):
                    sdk.ask([f"question {n} of {thread}"], 4000)
        plain.in_threads(8, work)
    """
    result = guard.run("--max-cost 1 --on-loop off", python(source))
    assert_stopped(result, "cost", 123)
    assert 0 < provider.bill <= result.report["cost_usd"] + 1e-6 <= 1 + 1e-6


def test_when_every_byte_of_input_is_a_token_written_to_the_cache(guard, provider):
    def script(call):
        size = len(call.prompt.encode())
        return Answer(f"{call.number}", input_tokens=size, cache_write_1h_tokens=size, delay=0.02)

    provider.script = script
    source = """
        import plain
        cached = {"type": "ephemeral", "ttl": "1h"}
        def work(thread):
            for n in range(100):
                plain.ask(f"{thread} {n} " + "語" * 3000, "messages", cap=10, cache_control=cached)
        plain.in_threads(32, work)
    """
    result = guard.run("--max-cost 1", python(source))
    assert_held_near_one_dollar(result, provider)
    assert_report_equals_bill(result, provider)
