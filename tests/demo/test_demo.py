import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support import ROOT, require_program
from support.environments import uv


def assert_shows_a_loop_being_caught(result):
    assert result.exit_code == 0
    assert "Stopped" in result.stderr
    assert "deploy" in result.stderr
    billed, counted = re.findall(r"\$[\d.]+ for \d+ calls", result.stdout)
    assert billed == counted


def test_the_demo_ignores_the_users_settings_keys_and_proxies(guard, provider):
    (guard.cwd / "agentguard.toml").write_text("not even = TOML")
    summary = guard.cwd / "summary.md"
    surroundings = {
        "AGENTGUARD_MAX_CALLS": "1",
        "HTTP_PROXY": provider.url,
        "GITHUB_ACTIONS": "true",
        "GITHUB_STEP_SUMMARY": summary,
    }
    assert_shows_a_loop_being_caught(guard.cli("demo", env=surroundings))
    assert not provider.calls
    assert not summary.exists()


def test_the_demo_can_be_reported_but_is_no_part_of_real_spend(guard):
    result = guard.cli("demo")
    [run_id] = set(re.findall(r"agentguard report (\w+)", result.stderr))
    assert json.loads(guard.cli("report", run_id, "--json").stdout)["stop_reason"] == "loop"
    assert run_id not in guard.cli("list").stdout
    assert guard.home.stat().st_mode & 0o077 == 0


@pytest.fixture
def source(tmp_path):
    """A copy of what a release is built from, away from the checkout."""
    copy = tmp_path / "source"
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, copy)
    return copy


def as_wheel(source):
    uv("build", "--wheel", source)
    return next(source.glob("dist/*.whl"))


def as_git_url(source):
    git = [require_program("git"), "-C", source, "-c", "user.name=Test", "-c", "user.email=<>"]
    for step in "init --quiet", "add .", "commit --quiet --no-gpg-sign --message Release":
        subprocess.run([*git, *shlex.split(step)], check=True)
    return f"git+{source.as_uri()}"


@pytest.mark.matrix
@pytest.mark.timeout(900)
@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_the_demo_works_when_installed_elsewhere(guard, source, tmp_path, package):
    venv = tmp_path / "a venv"
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv / "bin/python", package(source))
    shutil.rmtree(source)
    result = guard.spawn([venv / "bin/agentguard", "demo"], env={"PATH": "/usr/bin:/bin"}).wait()
    assert_shows_a_loop_being_caught(result)
    assert not list(venv.glob("lib/*/site-packages/openai"))
