"""The shim reaches every Python process, and changes nothing that the agent could notice."""

import itertools
import json
import threading

import pytest
from support import AGENTGUARD, Answer, agent, build_environment, is_alive, python, wait_until
from support.cases import quick_first
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped
from support.environments import sdk_python

SPENDS = python("import plain\nfor n in range(100): plain.ask(n)")
TRACED_LITELLM = [
    "litellm==1.116.0",
    "openai==3.77.0",
    "openinference-instrumentation-openai==0.1.81",
    "opentelemetry-instrumentation-httpx==0.67b1",
    "opentelemetry-sdk==1.46.1",
    "smolagents==1.26.0",
]


@pytest.fixture
def own_sitecustomize(guard):
    """The environment of a user whose `sitecustomize` counts its runs in `sys.customized`."""
    folder = guard.cwd / "site"
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(
        "import sys\nsys.customized = getattr(sys, 'customized', 0) + 1\nMINE = True\n"
    )
    return {"PYTHONPATH": folder}


@pytest.mark.parametrize("outer", [[], [AGENTGUARD, "run", "--"]], ids=["once", "nested"])
def test_the_users_sitecustomize_runs_once(guard, provider, own_sitecustomize, outer):
    source = "import plain, sitecustomize; plain.ask(); print(sys.customized, sitecustomize.MINE)"
    result = guard.run("", [*outer, *python(source)], env=own_sitecustomize)
    assert result.stdout == "1 True\n"
    assert_report_equals_bill(result, provider)


@pytest.mark.parametrize(("outer_cap", "inner_cap"), [(0.2, 5), (5, 0.2)])
def test_nested_runs_both_hold_and_count_each_call_once(guard, provider, outer_cap, inner_cap):
    provider.script = lambda call: Answer(f"{call.number}", output_tokens=1000)
    inner = [AGENTGUARD, "run", "--max-cost", inner_cap, "--report-json", "inner.json", "--"]
    result = guard.run(f"--max-cost {outer_cap}", [*inner, *SPENDS])
    assert result.exit_code == 123
    assert 0.17 <= provider.bill <= 0.2
    assert_report_equals_bill(result, provider)
    # A last reply that the outer run withholds is an estimate to the inner one.
    inner_report = json.loads((guard.cwd / "inner.json").read_text())
    assert len(inner_report["calls"]) == len(provider.charges)
    assert provider.bill <= inner_report["cost_usd"] + 1e-6 < 0.21


def test_start_up_imports_nothing_heavy_and_nothing_of_ours_by_name(guard):
    listing = python("print(*sys.modules)")
    unguarded = set(guard.spawn(listing).wait().stdout.split())
    added = set(guard.run("", listing).stdout.split()) - unguarded
    assert added & {"agentguard", "ssl", "asyncio", "threading", "httpx", "httpx2"} == set()


@pytest.mark.matrix
@pytest.mark.parametrize("environment", ["python3.9", "python3.13"])
def test_an_agent_in_its_own_venv_sees_only_its_own_packages(guard, provider, environment):
    (guard.cwd / "agentguard.py").write_text("OWNER = 'the agent'")
    source = """
        import importlib.util, agentguard, sdks
        sdks.OpenAI().ask(["hello"], 100)
        print(agentguard.OWNER, [importlib.util.find_spec(name) for name in ("rich", "psutil")])
        files = [getattr(module, "__file__", None) or "" for module in list(sys.modules.values())]
        print([f for f in files if "site-packages" in f and not f.startswith(sys.prefix)])
    """
    result = guard.run("", python(source, interpreter=sdk_python(environment)))
    assert result.stdout == "the agent [None, None]\n[]\n"
    assert_report_equals_bill(result, provider)


def test_every_process_writes_the_same_bytes_as_without_us(guard):
    source = r"""
        import subprocess
        helper = "import os, plain; plain.ask(); os.write(1, bytes(range(256)))"
        done = subprocess.run([sys.executable, "-c", helper], capture_output=True, cwd=sys.path[-1])
        sys.stdout.buffer.write(done.stdout + done.stderr + sys.stdin.buffer.read())
    """
    result = guard.run("", python(source), stdin="from stdin")
    assert result.stdout.encode(errors="surrogateescape") == bytes(range(256)) + b"from stdin"
    assert len(result.report["calls"]) == 1


CHILD_ENVIRONMENTS = {
    "empty": "subprocess.run(child, env={})",
    "its own PYTHONPATH": "subprocess.run(child, env={**os.environ, 'PYTHONPATH': '/nowhere'})",
    "cleared in place": "os.environ.clear(); subprocess.run(child)",
    "through a shell": "subprocess.run(shlex.join(child), shell=True, env={})",
    "exec": "os.execve(child[0], child, {})",
    "posix_spawn": "os.waitpid(os.posix_spawn(child[0], child, {}), 0)",
    "asyncio": "asyncio.run(spawn())",
}
CALLS_THE_URL_IT_IS_GIVEN = """
    import os, plain
    print("OPENAI_API_KEY" in os.environ)
    os.environ["OPENAI_BASE_URL"] = sys.argv[1]
    plain.ask()
"""


@pytest.mark.parametrize("way", quick_first(3, CHILD_ENVIRONMENTS))
def test_a_child_is_counted_whatever_its_environment(guard, provider, way):
    source = f"""
        import asyncio, os, shlex, subprocess
        child = sys.argv[1:]
        async def spawn():
            await (await asyncio.create_subprocess_exec(*child, env={{}})).wait()
        {CHILD_ENVIRONMENTS[way]}
    """
    result = guard.run("", python(source, *python(CALLS_THE_URL_IT_IS_GIVEN, provider.url)))
    assert result.stdout == f"{way == 'its own PYTHONPATH'}\n", "a scrubbed key came back"
    assert len(result.report["calls"]) == 1


def test_an_mcp_server_is_counted_and_killed(guard, provider):
    server = """
        import os, signal, plain
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.environ["OPENAI_BASE_URL"] = sys.argv[1]
        plain.say(os.getpid())
        for n in range(100):
            plain.ask(n)
    """
    host = """
        import os, subprocess
        six = {name: os.getenv(name, "x") for name in "HOME LOGNAME PATH SHELL TERM USER".split()}
        subprocess.run(sys.argv[1:], env=six, stdin=subprocess.PIPE, start_new_session=True)
    """
    result = guard.run(
        "--max-calls 5 --kill-after 0.3s", python(host, *python(server, provider.url))
    )
    assert_stopped(result, "calls", 123)
    assert len(provider.calls) == 5
    assert not is_alive(int(result.stdout))


@pytest.mark.parametrize("library", quick_first(1, ["requests", "httpx2"]))
def test_gevent_patches_first_and_calls_over_tls(guard, tls_provider, library):
    together = threading.Barrier(20, timeout=60)
    tls_provider.script = lambda call: Answer(f"place {together.wait()}")
    source = f"""
        from gevent import monkey; monkey.patch_all()
        import gevent, plain, {library}
        calls = [gevent.spawn({library}.post, **plain.request(n), timeout=90) for n in range(20)]
        gevent.joinall(calls, raise_error=True)
    """
    trust = dict.fromkeys(["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"], tls_provider.ca_file)
    result = guard.run("", python(source), env=tls_provider.environment | trust)
    assert_finished(result)
    assert "warning" not in result.stderr.lower()
    assert len(result.report["calls"]) == 20
    assert_report_equals_bill(result, tls_provider)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_started_during_a_call_share_the_budget(guard, provider, method):
    def hold_the_slow_call(sent):
        wait_until(lambda: any("done" in call.prompt for call in list(provider.calls)))

    provider.script = lambda call: Answer(f"{call.number}", after_event=hold_the_slow_call)
    result = guard.run("", agent("pools", method))
    assert_finished(result)
    assert len(provider.charges) == 22
    assert_report_equals_bill(result, provider)


@pytest.mark.parametrize(
    ("gzip", "cap"),
    quick_first(1, [(True, "10"), (False, "1")]),
    ids=["gzip", "plain, with edited requests"],
)
def test_the_sdks_behave_as_they_do_without_us(guard, provider, gzip, cap):
    provider.script = lambda call: Answer(
        '{"name": "Oslo"}', gzip=gzip, status=404 if call.prompt == "fail" else 200
    )
    unguarded = guard.spawn(agent("observer")).wait()
    provider.numbers = itertools.count(1)
    provider.charges.clear()
    result = guard.run(f"--max-cost {cap}", agent("observer"))
    assert (unguarded.exit_code, result.exit_code) == (0, 0)
    # The one trace: once we ask a Chat stream for usage, its raw chunks carry a null one.
    seen, expected = (run.stdout.replace('"usage":null,', "") for run in (result, unguarded))
    assert seen.splitlines() == expected.splitlines()
    assert_report_equals_bill(result, provider)


@pytest.mark.parametrize("gzip", quick_first(1, [False, True]))
@pytest.mark.parametrize("api", ["chat", "responses", "messages", "gemini"])
def test_no_chunk_is_held_back(guard, provider, api, gzip):
    """The provider sends each event only when the agent has printed the one before."""

    def wait_for_the_agent(sent):
        if sent < 8:
            wait_until(lambda: running.stdout.count("data:") >= sent, f"event {sent}")

    provider.script = lambda call: Answer(
        "0123456789", chunks=10, gzip=gzip, after_event=wait_for_the_agent
    )
    source = f"""
        import plain
        for line in plain.open_stream(api={api!r}, cap=None).iter_lines():
            plain.say(line)
    """
    running = guard.start("--max-cost 1", python(source))
    result = running.wait()
    assert_finished(result)
    assert_report_equals_bill(result, provider)


def test_a_loop_that_reads_the_first_choice_of_every_chunk(guard, provider):
    source = """
        import sdks
        for chunk in sdks.OpenAI().stream(["hello"], 100):
            print(chunk.choices[0].delta.content or "", end="")
    """
    result = guard.run("", python(source))
    assert_finished(result)
    assert result.stdout == "This is answer 1."
    assert_report_equals_bill(result, provider)


def test_streams_left_to_the_collector_do_not_hang_httpx(guard, provider):
    source = """
        import gc, httpx, plain
        gc.disable()
        client = httpx.Client()
        request = client.build_request("POST", **plain.request(stream=True))
        cycle = [client.send(request, stream=True).iter_lines()]
        next(cycle[0])
        cycle.append(cycle)
        del cycle
        with client._transport._pool._optional_thread_lock:  # where any allocation may collect
            gc.collect()
    """
    assert_finished(guard.run("--idle-timeout 20s", python(source)))


def test_usage_that_the_agent_asked_for_reaches_it(guard):
    source = (
        "import plain; print(plain.ask(stream=True, stream_options={'include_usage': True}).text)"
    )
    assert "prompt_tokens" in guard.run("", python(source)).stdout


def test_other_requests_pass_through_uncounted(guard, provider):
    source = """
        import plain
        for n in range(3):
            print(plain.client.get(f"{sys.argv[1]}/bill").status_code)
            print(plain.client.post(f"{sys.argv[1]}/v1/messages/count_tokens", json={}).status_code)
    """
    result = guard.run("--max-calls 1", python(source, provider.url))
    assert result.stdout.split() == ["200", "404"] * 3
    assert result.report["calls"] == result.report["failed_calls"] == []


@pytest.mark.matrix
def test_a_call_through_two_http_libraries_is_counted_once(guard, provider):
    source = """
        import asyncio, openai, sdks
        sdk = sdks.OpenAI()
        sdk.async_client = openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient())
        asyncio.run(sdk.ask_async(["hello"], 100))
    """
    result = guard.run("", python(source))
    assert_finished(result)
    assert_report_equals_bill(result, provider)


@pytest.mark.matrix
def test_old_and_new_sdk_majors_give_the_same_totals(guard, provider):
    provider.script = lambda call: Answer(f"answer to {call.prompt}", input_tokens=50)
    source = """
        import sdks
        for name, sdk in sdks.SDKS.items():
            client = sdk()
            client.ask([name], 100)
            list(client.stream([name + " streamed"], 100))
    """
    old, new = (
        guard.run("", python(source, interpreter=sdk_python(name))).report
        for name in ("old-sdks", "current")
    )
    assert len(old["calls"]) == len(new["calls"]) == 8
    assert old["cost_usd"] == new["cost_usd"] == pytest.approx(float(provider.bill) / 2)


@pytest.mark.matrix
@pytest.mark.timeout(900)
def test_a_framework_over_litellm_over_the_sdk_with_a_tracer(guard, provider):
    interpreter = build_environment("traced-litellm", TRACED_LITELLM)
    source = """
        from openinference.instrumentation.openai import OpenAIInstrumentor
        from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        from smolagents import LiteLLMModel

        spans, tracer = InMemorySpanExporter(), TracerProvider()
        tracer.add_span_processor(SimpleSpanProcessor(spans))
        OpenAIInstrumentor().instrument(tracer_provider=tracer)
        HTTPXClientInstrumentor().instrument(tracer_provider=tracer)
        model = LiteLLMModel("openai/gpt-4o")
        for n in range(3):
            question = [{"role": "user", "content": [{"type": "text", "text": f"question {n}"}]}]
            model.generate(question)
            list(model.generate_stream(question))
        print(len(spans.get_finished_spans()))
    """
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1"}
    result = guard.run("", python(source, interpreter=interpreter), env=offline)
    assert_finished(result)
    assert int(result.stdout) >= len(provider.charges) == 6
    assert_report_equals_bill(result, provider)
