"""`agentguard doctor` says what a run would see, and runs none of the agent's code."""

import sys
from importlib.metadata import version

import pytest
from support import require_program
from support.checks import flat
from support.environments import sdk_python
from support.gateway import NO_BASE_URLS, node_environment

OPENAI = f"openai {version('openai')}"
UV_RUN = ["uv", "run", "--offline", "--no-project", "--python", sys.executable]


@pytest.fixture
def doctor(guard, provider):
    marks = "open('ran', 'w')"
    for name, content in {
        "agent.py": marks,
        "json.py": marks,
        "tool": f"#!{sys.executable}\n{marks}",
        "long": f"#!/bin/sh\n'''exec' \"{sys.executable}\" \"$0\" \"$@\"\n' '''\n{marks}",
        "found": f"#!/usr/bin/env python3\n{marks}",
        "isolated": f"#!/usr/bin/env -S python3 -I\n{marks}",
        "start.sh": "#!/bin/sh\ntouch ran",
        "agent.js": "require('fs').writeFileSync('ran', '')",
    }.items():
        (guard.cwd / name).write_text(content)
        (guard.cwd / name).chmod(0o755)

    def ask(*arguments, **keywords):
        result = guard.cli("doctor", *arguments, **keywords)
        return result.exit_code, flat(result.stdout + result.stderr)

    yield ask
    assert not (guard.cwd / "ran").exists()
    assert not provider.calls


@pytest.mark.parametrize(
    "command",
    [
        ["python", "agent.py", "-I"],
        ["python", "-uc", "open('ran', 'w')"],
        ["./tool"],
        ["./long"],
        ["./found"],
        ["env", "A=1", "python", "-m", "agent"],
        [*UV_RUN, "agent.py"],
        [*UV_RUN, "./tool"],
    ],
)
def test_python_that_takes_the_shim(doctor, command):
    code, said = doctor("--", *command)
    assert code == 0
    assert "Shim Taken." in said
    assert f"{OPENAI}: shim" in said


@pytest.mark.parametrize(
    ("command", "route"),
    [
        (["python", "-I", "agent.py"], "gateway (openai)"),
        (["./isolated"], "gateway (openai)"),
        (["env", "PYTHONPATH=src", "python", "agent.py"], "gateway (openai)"),
        (["env", "-i", sys.executable, "agent.py"], "not covered"),
        (["--no-gateway", "python", "-E", "agent.py"], "not covered"),
    ],
)
def test_python_that_does_not(doctor, command, route):
    code, said = doctor(*command)
    assert code == 121
    assert "Shim Not taken" in said
    assert f"{OPENAI}: {route}" in said
    assert f"boto3 {version('boto3')}: not covered" in said


def test_a_shell_script(doctor):
    code, said = doctor("./start.sh")
    assert code == 0
    assert "Not for sh itself" in said


def test_each_upstream_is_shown_with_its_source_and_no_secret(doctor, guard):
    (guard.cwd / ".env").write_text("OPENAI_BASE_URL=http://me:hunter2@a.invalid/v1?key=hunter2")
    _, said = doctor("--upstream", "gemini=http://b.invalid", "./start.sh", env=NO_BASE_URLS)
    assert "openai: http://a.invalid/v1 (.env)" in said
    assert "anthropic: https://api.anthropic.com (the default)" in said
    assert "gemini: http://b.invalid (--upstream)" in said
    assert "hunter2" not in said


def test_bad_commands(doctor):
    assert doctor("missing") == (127, "agentguard: error: missing: command not found")
    assert doctor()[0] == 125


@pytest.mark.matrix
def test_node(doctor):
    require_program("node")
    code, said = doctor("node", "agent.js", env=node_environment())
    assert code == 0
    assert "@anthropic-ai/sdk 1.25.0: gateway (anthropic)" in said
    azure = NO_BASE_URLS | {"AZURE_OPENAI_ENDPOINT": "http://a.invalid"} | node_environment()
    code, said = doctor("node", "agent.js", env=azure)
    assert code == 121
    assert "openai 6.49.0: not covered" in said


@pytest.mark.matrix
def test_the_oldest_python(doctor):
    code, said = doctor(sdk_python("python3.9"), "agent.py")
    assert code == 0
    assert "openai 2.48.0: shim" in said
