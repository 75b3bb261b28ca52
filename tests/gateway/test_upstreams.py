"""A key goes only where it would have gone without us. Default hosts are compared, never called."""

import json
import sys

import pytest
from support import AGENTGUARD, agent, python
from support.checks import assert_report_equals_bill, assert_stopped, flat
from support.environments import UV
from support.gateway import NO_BASE_URLS, isolated, node_agent, node_environment

from agentguard.shim.addresses import EMPTY, UNSET, Addresses, own_value, parse
from agentguard.supervisor.gateway.client import Client, own_environment
from agentguard.supervisor.gateway.upstreams import (
    UnknownUpstreamError,
    choose,
    rebased,
    versioned,
)

OPENAI = "https://api.openai.com/v1"
OWN_KEY = "sk-proj-" + "a1" * 20
OTHER_KEY = "sk-or-v1-" + "b2" * 20
A, B = "http://a.invalid/v1", "http://b.invalid/v1"
UNKNOWN = None


@pytest.fixture
def chosen(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)

    def upstream(files, key=OWN_KEY, name="openai", route=UNSET, command=(), **environment):
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        client = Client({"HOME": str(tmp_path), **environment}, folder, command)
        try:
            return choose(name, route, client, key).url
        except UnknownUpstreamError:
            return UNKNOWN

    return upstream


def test_the_defaults(chosen):
    assert chosen({}) == OPENAI
    assert chosen({}, "sk-ant-api03-" + "a" * 40, "anthropic") == "https://api.anthropic.com"
    assert chosen({}, "AIza" + "a" * 35, "gemini") == "https://generativelanguage.googleapis.com"
    assert chosen({}, "placeholder") == OPENAI


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"OPENAI_BASE_URL={A}", A),
        (f'\ufeffexport OPENAI_BASE_URL="{A}"\r\nX=1\r\n', A),
        (f"OPENAI_BASE_URL = '{A}' # ours\n", A),
        (f"OPENAI_BASE_URL={B}\nnot a setting\nOPENAI_BASE_URL={A}", A),
        ("HOST=a.invalid\nOPENAI_BASE_URL=http://${HOST}/v1", A),
        (b"NAME=caf\xe9\nOPENAI_BASE_URL=" + A.encode(), A),
        (f"# OPENAI_BASE_URL={A}", OPENAI),
        ("OPENAI_BASE_URL=", OPENAI),
        (f"OPENAI_BASE_URL: {A}", UNKNOWN),
        (f"OPENAI_BASE_URL={A}".encode("utf-16"), UNKNOWN),
        ("OPENAI_BASE_URL=encrypted:BDq", UNKNOWN),
    ],
)
def test_a_dotenv_as_people_save_it(chosen, content, expected, capfd):
    assert chosen({".env": content}) == expected
    assert capfd.readouterr().err == ""


def names(url=None, key=None):
    return "\n".join([f"OPENAI_BASE_URL={url}" * bool(url), f"OPENAI_API_KEY={key}" * bool(key)])


@pytest.mark.parametrize(
    ("files", "key", "expected"),
    [
        ({}, OTHER_KEY, UNKNOWN),
        ({".env": names(key=OTHER_KEY)}, OTHER_KEY, UNKNOWN),
        ({".env": f"OPENAI_API_BASE={A}"}, "local", UNKNOWN),
        ({".env": f"AZURE_OPENAI_ENDPOINT={A}"}, "azure", UNKNOWN),
        ({".env": f"AZURE_OPENAI_ENDPOINT={A}"}, OWN_KEY, OPENAI),
        ({".env.local": names(A, OTHER_KEY)}, OTHER_KEY, A),
        ({"../.env": names(A, OTHER_KEY)}, OTHER_KEY, A),
        ({".env.local": names(A, OTHER_KEY)}, OWN_KEY, OPENAI),
        ({".env.example": names(A)}, OWN_KEY, OPENAI),
        ({".env.local": names(A)}, OWN_KEY, UNKNOWN),
        ({".env": names(key=OWN_KEY), ".env.staging": names(A, OWN_KEY)}, OWN_KEY, UNKNOWN),
        ({".env": names(A), ".env.local": names(B, OTHER_KEY)}, OTHER_KEY, UNKNOWN),
        ({".env": names(A), "../.env": names(B, OTHER_KEY)}, OTHER_KEY, UNKNOWN),
        ({".env": names(A, OWN_KEY), "../.env": names(B)}, OWN_KEY, A),
    ],
)
def test_nothing_is_guessed(chosen, files, key, expected):
    assert chosen(files, key) == expected


def test_a_file_that_the_program_is_told_to_load_comes_first(chosen):
    files = {".env": names(A), "prod": names(B)}
    assert chosen(files, command=["node", "--env-file=prod", "a.js"]) == B
    assert chosen(files, DOTENV_CONFIG_PATH="prod") == B


def test_an_empty_variable_keeps_dotenv_out(chosen):
    assert chosen({".env": names(A)}, route=EMPTY) == OPENAI


def test_an_anthropic_profile_with_its_own_host(chosen):
    files = {"../.config/anthropic/configs/default.json": json.dumps({"base_url": A})}
    assert chosen(files, "sk-ant-oat01-token", "anthropic") is UNKNOWN
    assert chosen(files, "sk-ant-api03-key", "anthropic") == "https://api.anthropic.com"


@pytest.mark.parametrize(
    ("target", "new_base", "expected"),
    [
        ("/v1/models?a=1", "http://h/api/", "http://h/api/models?a=1"),
        ("/v1/models?a=1", "http://h?version=2", "http://h/models?version=2&a=1"),
        ("/v1beta/models", "http://h/team/v1", "http://h/team/v1beta/models"),
        ("?@other", "http://h", "http://h/?@other"),
    ],
)
def test_a_path_moves_to_the_chosen_base(target, new_base, expected):
    assert rebased(target, OPENAI, new_base) == expected


def test_a_client_that_knows_anthropics_default_gets_its_version():
    assert (
        versioned("https://api.anthropic.com/messages") == "https://api.anthropic.com/v1/messages"
    )
    assert versioned("http://h/messages") == "http://h/messages"


@pytest.mark.parametrize(
    "own",
    [
        {},
        {"OPENAI_BASE_URL": "", "ANTHROPIC_BASE_URL": "localhost:80"},
        {"OPENAI_BASE_URL": " HTTPS://me:p%40@[::1]:8/a/?b\r", "ANTHROPIC_API_URL": "http://h"},
        {"http_proxy": "p"},
        {"http_proxy": "p", "NO_PROXY": "a,b"},
        {"http_proxy": "p", "no_proxy": "*"},
    ],
)
def test_the_users_values_come_back_through_any_number_of_runs(own):
    environment = dict(own)
    for port in (1, 2):
        Addresses.create(port, {}).route(environment)
        assert environment["GOOGLE_GEMINI_BASE_URL"].startswith(f"http://127.0.0.1:{port}/")
    del environment["_AGENTGUARD_GATEWAY"]
    assert own_environment(environment) == own


@pytest.mark.parametrize(
    "own", [{"AZURE_OPENAI_ENDPOINT": A}, {"OPENAI_API_BASE": A}, {"OPENAI_API_KEY": OTHER_KEY}]
)
def test_the_variable_is_left_unset_where_it_would_hide_a_host(own, chosen):
    environment = dict(own)
    Addresses.create(1, {}).route(environment)
    assert "OPENAI_BASE_URL" not in environment
    Addresses.create(1, {"openai": B}).route(environment)
    assert parse(environment["OPENAI_BASE_URL"])
    assert own_value(environment["OPENAI_BASE_URL"]) is None


def test_vertex_is_left_alone():
    environment = {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_VERTEX_BASE_URL": A}
    Addresses.create(1, {}).route(environment)
    assert environment["GOOGLE_VERTEX_BASE_URL"] == A


def assert_one_metered_call(result, provider):
    assert (result.stdout, len(provider.calls)) == ("200\n", 1)
    assert_report_equals_bill(result, provider)


def test_dotenv_is_read_when_and_where_the_client_runs(guard, provider):
    (guard.cwd / ".env").write_text(names(A))
    script = f'mkdir sub; cd sub; echo OPENAI_BASE_URL={provider.url}/v1 > .env; "$@"'
    result = guard.run("", ["sh", "-c", script, "sh", *isolated("one_call")], env=NO_BASE_URLS)
    assert_one_metered_call(result, provider)


def test_a_key_for_an_unknown_host_stops_the_run(guard):
    result = guard.run("", isolated("one_call", OTHER_KEY), env=NO_BASE_URLS)
    assert_stopped(result, "unmonitored", 121)
    assert "--upstream openai=URL" in flat(result.stderr)
    assert OTHER_KEY not in result.stderr


def test_the_older_variable_is_metered_too(guard, provider):
    older = NO_BASE_URLS | {"OPENAI_API_BASE": f"{provider.url}/v1"}
    assert_one_metered_call(guard.run("", isolated("one_call"), env=older), provider)


@pytest.mark.parametrize("inner", [[], [AGENTGUARD, "run", "--"]], ids=["once", "nested"])
@pytest.mark.parametrize("is_set", [False, True])
def test_upstream_overrides(guard, provider, recorder, is_set, inner):
    own = {"OPENAI_BASE_URL": f"{recorder.url}/own" if is_set else None}
    command = [*inner, *isolated("one_call")]
    result = guard.run(f"--upstream openai={provider.url}/v1", command, env=own)
    assert_one_metered_call(result, provider)
    assert provider.calls[0].path == "/v1/chat/completions"


def test_upstream_does_not_override_what_a_parent_chose(guard, provider, recorder):
    parent = "import subprocess; subprocess.run(sys.argv[2:], env={'OPENAI_BASE_URL': sys.argv[1]})"
    command = python(parent, f"{provider.url}/v1", *isolated("one_call"))
    result = guard.run(f"--upstream openai={recorder.url}", command, env=NO_BASE_URLS)
    assert_one_metered_call(result, provider)


@pytest.mark.parametrize("key", [OWN_KEY, OTHER_KEY])
@pytest.mark.parametrize("launcher", ["uv", "shell"])
def test_a_launcher_that_loads_a_file_for_a_python_agent(guard, provider, launcher, key):
    (guard.cwd / ".env").write_text(names(f"{provider.url}/v1", key))
    uv = [UV, "run", "--offline", "--no-project", "-p", sys.executable, "--env-file", ".env"]
    prefix = uv if launcher == "uv" else ["sh", "-c", '"$@"', "sh", *uv]
    nothing_set = NO_BASE_URLS | {"OPENAI_API_KEY": None}
    assert_one_metered_call(guard.run("", [*prefix, *agent("one_call")], env=nothing_set), provider)


@pytest.mark.matrix
@pytest.mark.parametrize("file", [".env", "prod.env"])
def test_node_with_an_env_file(guard, provider, file):
    (guard.cwd / file).write_text(names(f"{provider.url}/v1", OTHER_KEY))
    node, *arguments = node_agent("openai", "three")
    nothing_set = NO_BASE_URLS | {"OPENAI_API_KEY": None} | node_environment()
    command = ["sh", "-c", '"$@"', "sh", node, f"--env-file={file}", *arguments]
    result = guard.run("", command, env=nothing_set)
    assert len(provider.calls) == 3
    assert_report_equals_bill(result, provider)
