"""Bad settings stop us before the agent starts. A record that cannot be kept stops nothing."""

import pytest
from support import AGENTGUARD, Answer, python
from support.checks import assert_stopped, flat
from support.environments import in_namespace

LEAVES_A_MARK = ["touch", "started"]
SPENDS = python("import plain\nfor n in range(500): plain.ask(n)")


def assert_refused(guard, result, *named):
    assert (result.exit_code, result.stdout) == (125, "")
    assert [word for word in named if word not in flat(result.stderr)] == []
    assert "Traceback" not in result.stderr
    assert not (guard.cwd / "started").exists()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("max-cost", "five"),
        ("max-cost", "0"),
        ("max-cost", "-1"),
        ("max-cost", "nan"),
        ("max-cost", ""),
        ("max-calls", "2.5"),
        ("max-duration", "soon"),
        ("on-loop", "maybe"),
        ("price", "gpt=2/lots"),
        ("price", "gpt=cheap"),
        ("max-cots", "5"),
    ],
)
def test_a_bad_flag(guard, key, value):
    assert_refused(guard, guard.run([f"--{key}", value], LEAVES_A_MARK), key)


@pytest.mark.parametrize("name", ["AGENTGUARD_MAX_COST", "AGENTGUARD_MAX_COTS"])
def test_a_bad_variable(guard, name):
    assert_refused(guard, guard.run("", LEAVES_A_MARK, env={name: "lots"}), name)


@pytest.mark.parametrize(
    ("file", "text", "named"),
    [
        ("agentguard.toml", "max-cots = 5", "max-cots"),
        ("agentguard.toml", "max-cost = -5", "max-cost"),
        ("agentguard.toml", "max-cost = $5", "line 1"),
        ("pyproject.toml", "[tool.agentguard]\nmax-calls = 'many'", "max-calls"),
    ],
)
def test_a_bad_file(guard, file, text, named):
    (guard.cwd / file).write_text(text + "\n")
    assert_refused(guard, guard.run("", LEAVES_A_MARK), file, named)


def test_a_missing_config_file(guard):
    assert_refused(guard, guard.run("--config absent.toml", LEAVES_A_MARK), "absent.toml")


def test_no_command(guard):
    assert_refused(guard, guard.cli("run", "--max-cost", "1"))


def test_flags_beat_variables_and_variables_beat_the_file(guard, provider):
    (guard.cwd / "agentguard.toml").write_text("max-calls = 3\n")
    variable = {"AGENTGUARD_MAX_CALLS": "2"}
    runs = [("", {}), ("", variable), ("--max-calls 1", variable)]
    seen = [len(guard.run(flags, SPENDS, env=env).report["calls"]) for flags, env in runs]
    assert seen == [3, 2, 1]


@pytest.mark.parametrize(
    ("command", "exit_code"),
    [("no-such-program", 127), ("./notes.txt", 126), ("./folder", 126), ("", 127)],
)
def test_a_command_that_cannot_start(guard, command, exit_code):
    (guard.cwd / "notes.txt").touch()
    (guard.cwd / "folder").mkdir()
    result = guard.run("", [command])
    assert result.exit_code == exit_code
    assert command in result.stderr
    assert "Traceback" not in result.stderr


def assert_held_without_a_record(result, provider):
    assert result.exit_code == 123
    assert 0.85 <= provider.bill <= 1
    assert "record" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_home_that_cannot_be_made(guard, provider):
    provider.script = lambda call: Answer(f"{call.number}", output_tokens=1000)
    (guard.cwd / "a-file").touch()
    result = guard.run("--max-cost 1", SPENDS, env={"AGENTGUARD_HOME": guard.cwd / "a-file/home"})
    assert_held_without_a_record(result, provider)
    assert_stopped(result, "cost", 123)
    assert len(result.report["calls"]) == len(provider.charges)


@pytest.mark.parametrize("options", ["ro", "size=16k"], ids=["read-only", "fills up"])
def test_a_disk_that_takes_no_more(guard, provider, options):
    provider.script = lambda call: Answer(f"{call.number}", output_tokens=250)
    guard.home.mkdir()
    mount_then_run = f'mount -t tmpfs -o {options} tmpfs "$AGENTGUARD_HOME" && exec "$@"'
    run = [AGENTGUARD, "run", "--max-cost", "1", "--", *SPENDS]
    result = guard.spawn([*in_namespace("--mount"), "sh", "-c", mount_then_run, "sh", *run]).wait()
    assert_held_without_a_record(result, provider)
