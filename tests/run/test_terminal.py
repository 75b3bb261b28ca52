"""On a real terminal, the agent behaves as it does without us."""

import shlex
import sys
import textwrap

import pexpect
import psutil
import pytest
from support import AGENTGUARD, agent, python, wait_until

PROMPT = "shell> "


@pytest.fixture
def shell(guard):
    """An interactive shell with job control."""
    environment = {**guard.env, "PS1": PROMPT, "TERM": "dumb"}
    terminal = pexpect.spawn(
        "bash", ["--norc", "-i"], env=environment, cwd=guard.cwd, encoding="utf-8", timeout=60
    )
    terminal.delaybeforesend = None
    terminal.expect_exact(PROMPT)
    yield terminal
    terminal.close(force=True)


def guarded(command):
    return shlex.join([AGENTGUARD, "run", "--", *command])


def run_script(shell, guard, text):
    (guard.cwd / "script.sh").write_text(text)
    shell.sendline("bash script.sh")


def test_ctrl_c_twice_is_seen_twice_and_we_stay_up(shell, guard):
    shell.sendline(guarded(agent("counts_signals", "SIGINT")) + '; echo "exit=$?"')
    shell.expect_exact("ready")
    for _ in range(2):
        shell.sendintr()
        shell.expect_exact("got it")
    (guard.cwd / "finish").touch()
    shell.expect_exact("exit=7")
    assert "got it" not in shell.before


def test_ctrl_c_reaches_an_agent_that_has_left_our_group(shell):
    source = "import os, time; os.setpgrp(); print('asleep', flush=True); time.sleep(600)"
    shell.sendline(guarded(python(source)))
    shell.expect("asleep\r\n")
    shell.sendintr()
    shell.expect_exact("KeyboardInterrupt")


def test_ctrl_c_ends_a_shell_loop_of_runs(shell, guard):
    sleeper = python("import time; print('asleep', flush=True); time.sleep(600)")
    run_script(shell, guard, f"for n in 1 2; do {guarded(sleeper)}; echo next run; done")
    shell.expect("asleep\r\n")
    shell.sendintr()
    assert shell.expect_exact([PROMPT, "next run"]) == 0


def test_input_getpass_pdb_and_job_control_from_a_script(shell, guard):
    source = """
        import getpass, os
        name = input("name? ")
        secret = getpass.getpass("secret? ")
        breakpoint()
        input(f"pid {os.getpid()} waits ")
        print("bye", name, len(secret), all(os.isatty(fd) for fd in range(3)))
    """
    (guard.cwd / "talks.py").write_text(textwrap.dedent(source))
    run_script(shell, guard, guarded([sys.executable, "talks.py"]) + '\necho "exit=$?"')
    for question, answer in [("name? ", "Ada"), ("secret? ", "hunter2"), ("(Pdb) ", "p 6 * 7")]:
        shell.expect_exact(question)
        assert "hunter2" not in shell.before
        shell.sendline(answer)
    shell.expect_exact("42")
    shell.sendline("continue")
    shell.expect(r"pid (\d+) waits")
    process = psutil.Process(int(shell.match[1]))
    shell.sendcontrol("z")
    shell.expect_exact(PROMPT)
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
    shell.sendline("fg")
    wait_until(lambda: process.status() != psutil.STATUS_STOPPED)
    shell.sendline()
    shell.expect_exact("bye Ada 7 True")
    shell.expect_exact("exit=0")
