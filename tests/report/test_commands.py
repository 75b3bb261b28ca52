import json
import os
import signal
import time

import pexpect
import pytest
from store.records import START, begin, call, end, looping_run, troubled_run
from support import AGENTGUARD, Answer, python, wait_until

from agentguard.record import Note, NoteKind, Stop, StopReason

UTC = {"TZ": "UTC"}
LOOPER = """
    import openai
    client, messages = openai.OpenAI(), [{"role": "user", "content": "a private prompt"}]
    for _ in range(50):
        reply = client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
        result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id}
        messages += [reply, result | {"content": "a private result"}]
"""
ONE_CALL = """
    import openai
    openai.OpenAI().chat.completions.create(
        model="gpt-4o", messages=[{"role": "user", "content": "hi"}], max_tokens=500
    )
"""


@pytest.fixture
def past(guard):
    """Runs a command on a store with a run on each of 1 and 2 January 2027."""
    looping_run(guard.home)
    troubled_run(guard.home)
    return lambda line: guard.cli(*line.split(), env=UTC)


def test_list_shows_the_latest_first_and_marks_uncertain_costs(past):
    lines = [line.split() for line in past("list").stdout.splitlines()]
    assert lines[1] == [
        "c41d07be",
        "2027-01-02",
        "12:00",
        "15s",
        "6",
        "~$0.23+",
        "cost",
        "python",
        "agent.py",
    ]
    assert lines[2][-2:] == ["loop", "nightly"]


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("--since 2027-01-02", ["c41d07be"]),
        ("--until 2027-01-01", ["7f3a91c2"]),
        ("--since 2027-01-01T14:00+03:00 --until 2027-01-02T11:00", ["7f3a91c2"]),
        ("--name nightly --since 500w", ["7f3a91c2"]),
        ("--name other", []),
    ],
)
def test_list_filters(past, options, ids):
    assert [run["id"] for run in json.loads(past(f"list --json {options}").stdout)] == ids


def test_list_says_what_it_leaves_out(guard):
    for index in range(23):
        end(begin(guard.home, started=START + index, name="x\n::error::\x1b[2J"))
    listed = guard.cli("list").stdout
    assert listed.splitlines()[21:] == ["3 older: add --all."]
    assert "\x1b" not in listed
    assert len(guard.cli("list", "--all").stdout.splitlines()) == 24


def test_spend_over_a_period(past):
    report = json.loads(past("report --since 2027-01-01 --json").stdout)
    assert (report["runs"], report["unpriced_calls"]) == (2, 1)
    assert report["stops"] == {"loop": 1, "cost": 1}
    assert [row["day"] for row in report["by_day"]] == ["2027-01-01", "2027-01-02"]
    for group in ("by_day", "by_model", "by_name"):
        assert sum(row["cost_usd"] or 0 for row in report[group]) == pytest.approx(
            report["cost_usd"]
        )
    for view in ("", "--markdown"):
        shown = past(f"report --since 2027-01-01 {view}").stdout
        for phrase in (
            "2027-01-02",
            "claude-sonnet-4-5",
            "nightly",
            "unknown",
            "1 loop",
            "c41d07be",
        ):
            assert phrase in shown
        assert "private" not in shown


def test_report_takes_the_latest_run_or_a_prefix(past, guard):
    assert json.loads(past("report --json").stdout)["id"] == "c41d07be"
    assert "a private result" in past("report 7f").stdout
    assert "**Stopped:** the agent is looping." in past("report 7f --markdown").stdout
    assert past("report 7f --html out/run.html").exit_code == 0
    assert "<h1>nightly</h1>" in (guard.cwd / "out/run.html").read_text()


def test_prune(past):
    assert past("prune --older-than 2027-01-02 --dry-run").stdout.startswith("Would delete 1 run ")
    assert past("prune --older-than 2027-01-02").stdout.startswith("Deleted 1 run ")
    assert [run["id"] for run in json.loads(past("list --json").stdout)] == ["c41d07be"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("report ff", "No run has an id that starts with 'ff'"),
        ("report --json --markdown", "Choose one"),
        ("report 7f --since 1d", "RUN is for one run"),
        ("report --html .", "Is a directory"),
        ("list --since 2027-13-01", "--since: cannot read '2027-13-01'"),
        ("list --since 1d --until 2d", "is not before"),
        ("prune --older-than 30", "with its unit"),
    ],
)
def test_bad_usage_names_the_cause(past, line, cause):
    result = past(line)
    assert (result.exit_code, result.stdout) == (125, "")
    assert cause in result.stderr


def test_watch_at_a_terminal_follows_a_run_to_its_end(guard):
    writer = begin(guard.home, started=time.time() - 10)
    call(writer, 1, tools=("[red]first",))
    env = guard.env | {"TERM": "xterm"}
    with pexpect.spawn(AGENTGUARD, ["watch"], env=env, encoding="utf-8", timeout=60) as view:
        view.expect_exact("[red]first")
        writer.noted(Note(NoteKind.WARNING, "near-limit", "Nearly there.", START))
        view.expect_exact("Nearly there.")
        end(writer)
        view.expect_exact("Finished:")
        view.expect(pexpect.EOF)
    assert view.exitstatus == 0


def test_watch_in_a_pipe_prints_changes_and_ends_quietly_on_ctrl_c(guard):
    writer = begin(guard.home)
    watching = guard.spawn([AGENTGUARD, "watch"])
    watching.wait_for("no model calls seen")
    call(writer, 1)
    watching.wait_for("$0.01 of $1.00")
    watching.process.send_signal(signal.SIGINT)
    result = watching.wait()
    end(writer)
    assert (len(result.stdout.splitlines()), result.stderr.strip()) == (2, "")


def test_a_real_loop_under_github_actions(guard, provider):
    tool = "[red]x</script>\n::error::y"
    provider.script = lambda call: Answer(tools=[(tool, {"query": "a private query"})])
    files = {name: guard.cwd / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    result = guard.run(
        "--junit-xml junit.xml", python(LOOPER), env={"GITHUB_ACTIONS": "true", **files}
    )
    assert result.exit_code == 122
    commands = [line for line in result.stderr.splitlines() if line.lstrip().startswith("::")]
    assert [command.split("::")[1] for command in commands] == ["error title=agentguard (loop)"]
    outputs = dict(line.split("=") for line in files["GITHUB_OUTPUT"].read_text().splitlines())
    assert float(outputs["cost_usd"]) == result.report["cost_usd"] == float(provider.bill)
    written = [path.read_text() for path in guard.cwd.iterdir()]
    assert len(written) == 3
    assert not [text for text in [*written, result.stderr] if "private" in text]
    assert "a private result" in guard.cli("report", outputs["run_id"][:4]).stdout
    stored = b"".join(path.read_bytes() for path in guard.home.rglob("*") if path.is_file())
    assert guard.env["OPENAI_API_KEY"].encode() not in stored


def test_a_call_in_flight_survives_a_killed_supervisor(guard, provider):
    provider.script = lambda call: Answer("hello", delay=30)
    running = guard.start("", python(ONE_CALL))
    wait_until(lambda: provider.calls)
    assert json.loads(guard.cli("report", "--json").stdout)["status"] == "running"
    running.process.kill()
    running.process.wait()
    report = json.loads(guard.cli("report", "--json").stdout)
    (sent,) = report["calls"]
    assert (report["stop_reason"], sent["estimated"]) == ("interrupted", True)
    assert report["cost_usd"] == sent["reserved_usd"] > 0


def test_a_run_goes_on_beside_a_damaged_store(guard, provider):
    guard.home.mkdir()
    (guard.home / "runs.db").write_text("nonsense" * 100)
    result = guard.run("", python(ONE_CALL))
    assert (result.exit_code, result.report["cost_usd"]) == (0, float(provider.bill))
    assert "not recorded" in result.stderr


@pytest.mark.parametrize("command", ["list", "report", "prices"])
def test_a_reader_that_leaves_ends_the_command_as_sigpipe_would(guard, command):
    looping_run(guard.home)
    reading, writing = os.pipe()
    os.close(reading)
    result = guard.cli(command, stdout=writing)
    os.close(writing)
    assert (result.exit_code, result.stderr) == (141, "")


def test_a_pool_stop_is_shown_against_the_pool_and_not_the_runs_own_cap(guard):
    stop = Stop(StopReason.POOL, "the pool team cannot cover the next call.")
    writer = begin(guard.home, "a1", pool="team=$0.20/day")
    call(writer, 1)
    end(writer, stop)
    end(begin(guard.home, "b2", pool="team=$0.20/day"), stop)
    shown = guard.cli("report", "a1").stdout
    assert "$0.01 from the pool team=$0.20/day" in shown and "$1.00" not in shown
    guard.cli("report", "a1", "--html", "run.html")
    assert "$1.00 cap" not in (guard.cwd / "run.html").read_text()
    assert "No model calls sent" in guard.cli("report", "b2").stdout
