"""A process that may spend unseen is named, and one that cannot is not."""

import sys

import pytest
from support import python, require_program
from support.checks import assert_finished, assert_stopped, flat
from support.gateway import isolated

from agentguard.supervisor.coverage import skipping_flag

WAITS = ["-c", "import time; time.sleep(100)"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ([sys.executable, "-I"], "started with -I"),
        ([sys.executable, "-uE"], "started with -E"),
        ([sys.executable, "-S"], "started with -S"),
        (["env", "-i", sys.executable], "its environment was cleared"),
        (["env", "PYTHONPATH=src", sys.executable], "its PYTHONPATH was replaced"),
        (python("import os; os.execv(sys.executable, ['python', '-I', *sys.argv[1:]])"), "-I"),
    ],
)
def test_strict_stops_at_a_python_without_the_shim(guard, command, cause):
    result = guard.run("--strict", [*command, *WAITS])
    assert_stopped(result, "unmonitored", 121)
    assert cause in flat(result.stderr)


def test_without_strict_it_is_named_and_left_to_work(guard):
    result = guard.run("", isolated("one_call"))
    assert_finished(result)
    assert [note["name"] for note in result.report["notes"]] == ["no-shim"]


@pytest.mark.matrix
def test_node_that_goes_past_the_gateway_is_named(guard, provider):
    node = [require_program("node"), "-e", "setTimeout(() => {}, 100000)"]
    result = guard.run("--strict", ["env", f"OPENAI_BASE_URL={provider.url}", *node])
    assert_stopped(result, "unmonitored", 121)
    assert "node ran without the gateway in OPENAI_BASE_URL, so" in flat(result.stderr)


def test_no_false_alarm(guard):
    launcher = guard.cwd / "python3"
    launcher.write_text(f'#!/bin/sh\nsleep 1\nexec {sys.executable} "$@"\n')
    launcher.chmod(0o755)
    source = """
        import os, subprocess, time, one_call
        slow = subprocess.Popen(["./python3", "-c", "import time; time.sleep(1)", "-I"])
        if not os.fork():
            os.closerange(3, 100)
            time.sleep(1)
            os._exit(0)
        while slow.poll() is None:
            subprocess.run([sys.executable, "-c", "import os; os.fork() and os.wait()"], env={})
        os.wait()
    """
    result = guard.run("--strict", python(source))
    assert_finished(result)
    assert result.report["notes"] == []


@pytest.mark.parametrize(
    ("words", "flag"),
    [
        ("-X importtime -W ignore -I a.py", "-I"),
        ("-Wignore::ImportWarning -m pytest -S", None),
        ("-uc -I", None),
        ("a.py -E", None),
        ("--check-hash-based-pycs never -BS", "-S"),
    ],
)
def test_only_pythons_own_options_count(words, flag):
    assert skipping_flag(["python", *words.split()]) == flag
