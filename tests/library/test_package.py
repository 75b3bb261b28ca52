"""The library in processes of its own: on import, under `agentguard run`, and with old SDKs."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support import ROOT, Answer, build_environment, python
from support.environments import SDK_ENVIRONMENTS

import agentguard

# Each way of calling runs until its own budget refuses it.
SPEND_ALL = """
    import asyncio, json, anthropic, openai
    from agentguard import BudgetExceededError, LoopGuard, TokenBudget
    from agentguard.integrations import guard_anthropic_client, guard_openai_client

    hello = [{"role": "user", "content": "Hello"}]
    asked = {"model": "claude-sonnet-5-6", "max_tokens": 4000, "messages": hello}
    spent = []

    async def spend(make, guard_client, resource, stream):
        budget = TokenBudget(max_cost_per_session=0.08)
        client = guard_client(make(), budget=budget).with_options(timeout=60)
        assert type(client) is make
        client._sleep_for_retry = None
        try:
            while True:
                reply = resource(client).create(**asked, stream=stream)
                if asyncio.iscoroutine(reply):
                    reply = await reply
                    reply = [each async for each in reply] if stream else reply
                list(reply)
        except BudgetExceededError:
            spent.append(budget.session_spend)

    async def main():
        for stream in (False, True):
            for make in (openai.OpenAI, openai.AsyncOpenAI):
                await spend(make, guard_openai_client, lambda it: it.chat.completions, stream)
            for make in (anthropic.Anthropic, anthropic.AsyncAnthropic):
                await spend(make, guard_anthropic_client, lambda it: it.messages, stream)

    asyncio.run(main())
    loops = LoopGuard(max_cost_usd=0.08)
    try:
        create = openai.OpenAI().chat.completions.create
        loops.watch(lambda: [create(**asked) for _ in range(9)])()
    except BudgetExceededError:
        spent.append(loops.budget.summary()["total_cost_usd"])
    print(json.dumps(spent))
"""


def assert_each_cap_held(result, provider):
    assert result.exit_code == 0, result
    spent = json.loads(result.stdout)
    assert len(spent) == 9
    assert all(0.06 <= each <= 0.08 for each in spent)
    assert sum(spent) == pytest.approx(float(provider.bill))


def test_every_exported_name_resolves_and_errors_share_a_base():
    exported = {name: getattr(agentguard, name) for name in agentguard.__all__}
    errors = [it for name, it in exported.items() if name.endswith("Error")]
    assert all(issubclass(error, agentguard.AgentGuardError) for error in errors)
    assert not hasattr(agentguard, "TokenBudgit")
    assert (Path(agentguard.__file__).parent / "py.typed").exists()


def test_importing_loads_no_sdk_and_patches_nothing(guard):
    source = """
        before = set(sys.modules)
        import agentguard
        assert set(sys.modules) - before == {"agentguard"}

        import threading
        untouched = threading.Thread.start, list(sys.meta_path)
        from agentguard import *
        import agentguard.integrations.anthropic
        LoopGuard().watch(print)
        assert (threading.Thread.start, sys.meta_path) == untouched
        print(sorted({"openai", "anthropic", "httpx", "httpx2", "typer", "rich"} & {*sys.modules}))
    """
    result = guard.spawn(python(source)).wait()
    assert (result.exit_code, result.stdout) == (0, "[]\n")


def test_it_needs_nothing_that_windows_lacks(guard, provider):
    provider.script = lambda call: Answer("Long.", output_tokens=3000)
    source = """
    import _socket, os, socket, asyncio, anthropic, openai
    sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pty", "pwd", "grp"]))
    del _socket.AF_UNIX, os.fork, os.register_at_fork
    """
    assert_each_cap_held(guard.spawn(python(source + SPEND_ALL)).wait(), provider)


def test_under_run_each_call_counts_once_in_the_run_and_once_in_its_budget(guard, provider):
    provider.script = lambda call: Answer("Long.", output_tokens=3000)
    result = guard.run("--max-cost 5", python(SPEND_ALL))
    assert_each_cap_held(result, provider)
    assert len(result.report["calls"]) == len(provider.charges)
    assert result.report["cost_usd"] == pytest.approx(float(provider.bill))


def test_under_run_no_second_attempt_is_hidden_from_a_budget(guard, provider):
    provider.script = lambda call: Answer("Very long.", output_tokens=15_000)
    source = """
        import openai
        from agentguard import TokenBudget
        from agentguard.integrations import guard_openai_client

        budget = TokenBudget()
        client = guard_openai_client(openai.OpenAI(), budget=budget)
        client.responses.create(model="gpt-4o", input="Hi")
        print(budget.session_spend)
    """
    result = guard.run("--max-cost 0.30", python(source))
    assert float(result.stdout) == float(provider.bill) == result.report["cost_usd"]


@pytest.mark.matrix
def test_old_sdks_get_the_error_itself_with_no_retry(guard, provider):
    provider.script = lambda call: Answer("Long.", output_tokens=3000)
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    interpreter = build_environment("library-old-sdks", ours + SDK_ENVIRONMENTS["old-sdks"][0][:2])
    env = {"PYTHONPATH": Path(agentguard.__file__).parent.parent}
    result = guard.spawn(python(SPEND_ALL, interpreter=interpreter), env=env).wait()
    assert_each_cap_held(result, provider)


@pytest.mark.matrix
def test_type_checkers_see_the_api_as_users_call_it():
    usage = Path(__file__).with_name("typed_usage.py")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", usage]
    result = subprocess.run(mypy, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
