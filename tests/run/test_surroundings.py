"""The guard holds, and stays out of the way, wherever and however an agent is started."""

import os
import shlex
import signal

import pytest
from support import AGENTGUARD, Answer, python
from support.cases import quick_first
from support.checks import assert_finished, assert_report_equals_bill
from support.environments import UV

FIVE_CALLS = python("import plain\nfor n in range(5): plain.ask(n)")


def from_a_shell(guard, template, command=FIVE_CALLS, options=("--max-calls", "3")):
    """Runs `template`, with an `agentguard run` in place of its braces."""
    run = shlex.join([AGENTGUARD, "run", *options, "--", *command])
    return guard.spawn(["bash", "-c", template.format(run)])


@pytest.mark.parametrize(
    "template",
    quick_first(
        3,
        [
            "{} <&- >&- 2>&-",
            "{} 2> >(true)",
            "{} 2>/dev/full",
            "true & sleep 0.2 & exec {}",
            "TMPDIR=/no/such/folder {}",
            f"export TMPDIR=$PWD/{'long' * 30}; mkdir $TMPDIR; {{}}",
            "export TMPDIR=$PWD/'a:b c'; mkdir \"$TMPDIR\"; {}",
            "unset HOME AGENTGUARD_HOME; XDG_DATA_HOME=$PWD {}",
            "LANG=C PYTHONUTF8=0 PYTHONCOERCECLOCALE=0 {}",
            "trap '' CHLD; {}",
        ],
    ),
)
def test_limits_hold_in_an_odd_shell(guard, provider, template):
    if "/dev/full" in template and not os.path.exists("/dev/full"):
        pytest.skip("this system has no /dev/full")
    result = from_a_shell(guard, template).wait()
    assert (result.exit_code, len(provider.calls)) == (123, 3)


def test_under_nohup_a_hangup_changes_nothing(guard):
    source = """
        import os, time, plain
        plain.say("ready")
        while not os.path.exists("finish"):
            time.sleep(0.01)
        plain.ask()
    """
    running = from_a_shell(guard, "exec nohup {}", python(source))
    running.wait_for("ready")
    os.killpg(running.pid, signal.SIGHUP)
    (guard.cwd / "finish").touch()
    result = running.wait()
    assert result.exit_code == 0
    assert "Interrupted" not in result.stderr


def test_a_script_without_a_shebang_runs_as_in_a_shell(guard):
    script = guard.cwd / "start"
    script.write_text(shlex.join(FIVE_CALLS))
    script.chmod(0o755)
    assert len(guard.run("", ["./start"]).report["calls"]) == 5


def test_a_broken_binary_cannot_be_run(guard):
    binary = guard.cwd / "broken"
    binary.write_bytes(b"\x7fELF" + bytes(100))
    binary.chmod(0o755)
    assert guard.run("", ["./broken"]).exit_code == 126


def test_through_uv_run(guard):
    uv_run = [UV, "run", "--offline", "--no-project", "--python", FIVE_CALLS[0]]
    assert len(guard.run("", [*uv_run, "python", *FIVE_CALLS[1:]]).report["calls"]) == 5


def test_the_agents_own_options_are_not_ours(guard):
    arguments = ["--max-cost", "--", "", "a b", "--help"]
    result = guard.run("", python("print(sys.argv[1:])", *arguments))
    assert result.stdout == f"{arguments}\n"


def test_the_shim_raises_no_warning_in_development_mode(guard):
    source = """
        import asyncio, httpx2, plain

        async def main():
            async with httpx2.AsyncClient() as client:
                await client.post(**plain.request("async", stream=True))

        asyncio.run(main())
        plain.in_threads(3, lambda n: plain.ask(n, stream=n > 0))
        plain.client.close()
    """
    interpreter, *rest = python(source)
    result = guard.run("", [interpreter, "-X", "dev", *rest])
    assert_finished(result)
    assert "Warning" not in result.stderr


def test_an_agent_that_closes_every_descriptor_is_still_counted(guard, provider):
    source = """
        import os, httpx2, plain
        httpx2.post(**plain.request("before"))
        os.closerange(3, 1024)
        files = [open(f"file-{n}", "w") for n in range(10)]
        httpx2.post(**plain.request("after"))
    """
    result = guard.run("", python(source))
    assert_finished(result)
    assert len(provider.charges) == 2
    assert_report_equals_bill(result, provider)
    assert {path.read_text() for path in guard.cwd.glob("file-*")} == {""}


@pytest.mark.matrix
def test_many_more_tasks_than_descriptors(guard, provider):
    """Unguarded, the client's pool keeps this agent under its limit on open files."""
    source = """
        import asyncio, httpx2, plain

        async def main():
            client = httpx2.AsyncClient(timeout=None, limits=httpx2.Limits(max_connections=10))
            await asyncio.gather(*(client.post(**plain.request(n, cap=50)) for n in range(400)))

        asyncio.run(main())
    """
    result = from_a_shell(guard, "ulimit -S -n 256; {}", python(source), options=()).wait()
    assert (result.exit_code, len(provider.charges)) == (0, 400)


def test_calls_cancelled_while_they_wait_cost_nothing(guard, provider):
    provider.script = lambda call: Answer(f"{call.number}", pace=0.1)
    source = """
        import asyncio, httpx2, plain

        async def main():
            client = httpx2.AsyncClient(timeout=None)
            dear = lambda prompt: plain.request(prompt, cap=60_000, stream=True)
            async with client.stream("POST", **dear("first")) as first:
                waiters = [asyncio.create_task(client.post(**dear(n))) for n in range(5)]
                await anext(lines := first.aiter_lines())
                for waiter in waiters:
                    waiter.cancel()
                [line async for line in lines]
            await client.post(**dear("last"))

        asyncio.run(main())
    """
    result = guard.run("--max-cost 1", python(source))
    assert_finished(result)
    assert [call.prompt for call in provider.calls] == ["first", "last"]
    assert_report_equals_bill(result, provider)


def test_an_agent_that_empties_the_temporary_folder_is_still_guarded(guard, provider):
    source = """
        import os, subprocess, time
        channel = os.environ["_AGENTGUARD_CHANNELS"]
        os.rename(os.path.dirname(channel), os.path.dirname(channel) + "-gone")
        subprocess.run(["rm", "-r", os.path.dirname(channel) + "-gone"])
        while not os.path.exists(channel):
            time.sleep(0.01)
        subprocess.run(sys.argv[1:])
    """
    result = guard.run("--max-calls 3", python(source, *FIVE_CALLS))
    assert (result.exit_code, len(provider.calls)) == (123, 3)
