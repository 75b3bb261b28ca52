"""Python with the shim sees the user's values and goes direct. Its children get the gateway's."""

import pytest
from support import agent, build_environment, python
from support.checks import assert_report_equals_bill
from support.gateway import NO_BASE_URLS, isolated

PRINTS_ITS_VALUES = """
    import os
    print(sorted(pair for pair in os.environ.items() if "_BASE" in pair[0] or "PROXY" in pair[0]))
"""
WAYS = {
    "subprocess": "subprocess.run(child)",
    "a copy": "subprocess.run(child, env=dict(os.environ))",
    "bytes": "subprocess.run(child, env=os.environb)",
    "only the URL": "subprocess.run(child, env={'OPENAI_BASE_URL': os.environ['OPENAI_BASE_URL']})",
    "system": "os.system(shlex.join(child))",
    "execv": "os.execv(child[0], child)",
    "spawnve": "os.spawnve(os.P_WAIT, child[0], child, os.environ)",
    "posix_spawn": "os.waitpid(os.posix_spawn(child[0], child, os.environ), 0)",
    "asyncio": "asyncio.run(spawn())",
}
PARENT = """
    import asyncio, os, shlex, subprocess, dotenv
    child = sys.argv[1:]
    async def spawn():
        await (await asyncio.create_subprocess_exec(*child)).wait()
"""


@pytest.mark.parametrize(
    "own", [{}, NO_BASE_URLS, {"OPENAI_BASE_URL": "", "HTTP_PROXY": "p", "NO_PROXY": "a"}]
)
def test_python_sees_what_it_would_without_us(guard, own):
    command = ["sh", "-c", '"$@"', "sh", *python(PRINTS_ITS_VALUES)]
    assert guard.run("", command, env=own).stdout == guard.spawn(command, env=own).wait().stdout


@pytest.mark.parametrize("way", WAYS)
def test_a_child_goes_where_its_parent_chose_and_is_metered(guard, provider, recorder, way):
    (guard.cwd / "chosen.env").write_text(f"OPENAI_BASE_URL={provider.url}/v1")
    (guard.cwd / ".env").write_text(f"OPENAI_BASE_URL={recorder.url}")
    source = f"{PARENT}\n    dotenv.load_dotenv('chosen.env')\n    {WAYS[way]}"
    result = guard.run("", python(source, *isolated("one_call")), env=NO_BASE_URLS)
    assert (len(provider.calls), recorder.seen) == (1, [])
    assert_report_equals_bill(result, provider)


@pytest.mark.matrix
def test_a_child_that_uvloop_starts(guard, provider):
    interpreter = build_environment("uvloop", ["uvloop==0.22.1", "python-dotenv==1.2.5"])
    source = f"{PARENT}\n    import uvloop; uvloop.run(spawn())"
    result = guard.run("", python(source, *isolated("one_call"), interpreter=interpreter))
    assert len(provider.calls) == 1
    assert_report_equals_bill(result, provider)


@pytest.mark.parametrize(
    "way",
    [
        "subprocess.run(child, env={'HTTPS_PROXY': os.environ['HTTPS_PROXY']})",
        "subprocess.run(child)",
    ],
)
def test_a_child_does_not_get_a_host_that_its_parent_took_away(guard, provider, recorder, way):
    (guard.cwd / ".env").write_text(f"OPENAI_BASE_URL={provider.url}/v1")
    source = f"{PARENT}\n    del os.environ['OPENAI_BASE_URL']\n    {way}"
    command = python(source, *isolated("one_call"))
    result = guard.run("", command, env={"OPENAI_BASE_URL": recorder.url})
    assert (len(provider.calls), recorder.seen) == (1, [])
    assert_report_equals_bill(result, provider)


def test_a_url_that_a_shell_sets_is_metered_below_the_next_python(guard, provider):
    parent = python(f"{PARENT}\n    subprocess.run(child)", *isolated("one_call"))
    result = guard.run("", ["env", f"OPENAI_BASE_URL={provider.url}/v1", *parent], env=NO_BASE_URLS)
    assert len(provider.calls) == 1
    assert_report_equals_bill(result, provider)


def test_python_that_is_handed_an_address_is_counted_once(guard, provider):
    source = "import os; os.environ['OPENAI_BASE_URL'] = os.environ['HANDED']; import one_call"
    script = 'HANDED="$OPENAI_BASE_URL" "$@"'
    result = guard.run("", ["sh", "-c", script, "sh", *python(source)])
    assert len(provider.calls) == 1
    assert_report_equals_bill(result, provider)


def test_no_gateway_sets_nothing(guard, provider):
    source = "import os; os.system('env')"
    result = guard.run("--no-gateway", python(source), env={"ANTHROPIC_BASE_URL": None})
    assert f"OPENAI_BASE_URL={provider.url}/v1\n" in result.stdout
    assert "ANTHROPIC_BASE_URL" not in result.stdout
    assert "GATEWAY" not in result.stdout


def test_the_server_is_not_loaded_until_it_is_needed(guard):
    def imported(command):
        return guard.run("", command, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr

    assert "aiohttp.web" not in imported(agent("one_call"))
    assert "aiohttp.web" in imported(isolated("one_call"))
