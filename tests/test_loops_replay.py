"""`agentguard replay`, and the files that it reads."""

import gzip
import io
import json

import pytest
from support import ROOT

from agentguard.detectors import LoopWatch
from agentguard.errors import TranscriptError
from agentguard.replay import read_transcripts, reading, replay, transcript_from
from agentguard.settings import LoopSettings

RUNS = ROOT.parent / "shared" / "data" / "agent-runs.jsonl.gz"


def polling(results, every=None, tool="status"):
    messages = [{"role": "user", "content": "Wait for the café's job."}]
    for n, result in enumerate(results):
        call = {"id": f"c{n}", "type": "function", "function": {"name": tool, "arguments": "{}"}}
        time = {} if every is None else {"timestamp": 1_800_000_000 + n * every}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call], **time})
        messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": result, **time})
    return messages


STUCK = polling(["running"] * 14)
FINE = polling([f"{n}%" for n in range(14)])
LINES = [json.dumps({"id": "stuck", "messages": STUCK}), json.dumps({"id": 7, "messages": FINE})]


def stopped_at(messages):
    return replay(transcript_from(messages, ""), LoopWatch(LoopSettings())).stopped_at


def read(content):
    data = content if isinstance(content, bytes) else content.encode()
    items = read_transcripts(io.BufferedReader(io.BytesIO(data)), "file")
    return [str(i) if isinstance(i, TranscriptError) else (i.id, len(i.messages)) for i in items]


def replay_file(guard, content, *options):
    (guard.cwd / "runs.jsonl").write_text(content)
    return guard.cli("replay", "runs.jsonl", *options)


@pytest.mark.parametrize(("every", "step"), [(None, 9), (5, 9), (300, None)])
def test_timestamps_give_the_pace(every, step):
    assert stopped_at(polling(["running"] * 12 + ["done"], every)) == step


def test_steps_are_assistant_messages_however_they_are_laid_out():
    musings = [{"role": "assistant", "content": f"Thought {n}"} for n in range(3)]
    remarks = [{"role": "user", "content": f"Remark {n}"} for n in range(40)]
    for start in ([], [STUCK[0]]):
        messages = [*start, musings[0], *remarks, *musings[1:], *STUCK[1:]]
        (*_, stop) = replay(transcript_from(messages, ""), LoopWatch(LoopSettings())).findings
        assert (stop.first_step, stop.last_step, stopped_at(messages)) == (3, 12, 12)


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES),
        "\ufeff" + "\r\n".join(LINES) + "\r\n",
        "\n\n" + "\n  \n".join(LINES) + "\n\n",
        "".join(f"\ufeff{line}\n" for line in LINES),
        gzip.compress("\n".join(LINES).encode()),
        "[\n" + ",\n".join(LINES) + "\n]",
        "[" + ",\n".join(LINES) + "]",
        json.dumps([json.loads(line) for line in LINES], indent=2),
    ],
)
def test_files_as_people_save_them(content):
    assert read(content) == [("stuck", 29), (7, 29)]


@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize("document", [STUCK, {"id": "file", "messages": STUCK}])
def test_one_document(document, indent):
    text = "\ufeff" + json.dumps(document, indent=indent, ensure_ascii=False).replace("\n", "\r\n")
    assert read(text) == read(gzip.compress(text.encode())) == [("file", 29)]


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"not json", "not valid JSON"),
        (LINES[0][:90].encode(), "not valid JSON"),
        (b'[{"role": "user"', "not valid JSON"),
        (b'{"id": "caf\xe9"}', "not UTF-8"),
        (b'{"id": 1}', '"messages"'),
        (b'{"messages": []}', "no messages"),
        (b'{"messages": [3]}', "message 1 is not an object"),
        (b'{"messages": [{"role": "robot"}]}', "needs a role"),
        (b'{"messages": [{"role": "assistant", "tool_calls": "x"}]}', "tool_calls"),
        (b'{"messages": [{"role": "user", "content": [{"type": "tool_result"}]}]}', "chat form"),
        (b'{"messages": [{"role": "user", "timestamp": "noon"}]}', "not a number of seconds"),
        (b'{"messages": [{"role": "user", "timestamp": NaN}]}', "not a number of seconds"),
        (b'{"messages": [{"role": "user", "timestamp": 1800000000000}]}', "milliseconds"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_the_rest_are_read(line, cause, place):
    lines = [each.encode() for each in LINES]
    items = read(b"\n".join([*lines[:place], line, *lines[place:]]))
    problem = items.pop(place)
    assert problem.startswith(f"line {place + 1}: ")
    assert cause in problem
    assert items == [("stuck", 29), (7, 29)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "is empty"),
        (LINES[0].encode("utf-16"), "save it as UTF-8"),
        (gzip.compress(LINES[0].encode())[:-20], "cannot be read to its end"),
        ('[\n\n{"role": "user"},\n{"role" "user"}\n]', "line 4: not valid JSON"),
    ],
)
def test_a_bad_file_gets_one_message(content, cause):
    (problem,) = read(content)
    assert cause in problem


def test_a_line_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "LARGEST", 5000)
    first, problem, last = read(f"{LINES[0]}\n{'x' * 23_000}\n{LINES[1]}")
    assert (first, last) == (("stuck", 29), (7, 29))
    assert problem.startswith("line 2: larger than")


def test_json_output(guard):
    result = replay_file(guard, f"{LINES[0]}\noops\n{LINES[1]}\n", "--json")
    stuck, fine = map(json.loads, result.stdout.splitlines())
    assert (stuck["id"], stuck["stopped_at"], stuck["findings"][-1]["tool"]) == (
        "stuck",
        9,
        "status",
    )
    assert (fine["id"], fine["stopped_at"], fine["findings"]) == (7, None, [])
    assert result.exit_code == 122
    assert "line 2" in result.stderr


@pytest.mark.parametrize(
    ("content", "options", "exit_code"),
    [
        (LINES[1], [], 0),
        (f"{LINES[1]}\noops", [], 125),
        (LINES[0], ["--on-loop", "warn"], 0),
        (LINES[0], ["--allow-repeat", "status"], 0),
        (LINES[0], ["--on-loop", "sometimes"], 125),
    ],
    ids=["healthy", "bad line", "warn", "allowed", "bad option"],
)
def test_exit_codes(guard, content, options, exit_code):
    assert replay_file(guard, content, *options).exit_code == exit_code


def test_the_config_file_applies(guard):
    (guard.cwd / "agentguard.toml").write_text('on-loop = "strict"\nexact-repeats = 2\n')
    assert json.loads(replay_file(guard, LINES[0], "--json").stdout)["stopped_at"] == 1


def test_a_missing_file_is_named(guard):
    result = guard.cli("replay", "absent.jsonl")
    assert result.exit_code == 125
    assert "absent.jsonl: No such file" in result.stderr


def test_text_from_a_transcript_stays_text(guard):
    nasty = "\x1b[2J\n::error::[red]\ud800"
    transcript = {"id": nasty, "messages": polling([nasty] * 12, tool=nasty)}
    result = replay_file(guard, json.dumps(transcript))
    assert result.exit_code == 122
    assert "[red]" in result.stdout
    assert "\x1b" not in result.stdout
    assert not any(line.lstrip().startswith("::") for line in result.stdout.splitlines())


@pytest.mark.matrix
@pytest.mark.skipif(not RUNS.exists(), reason="the recorded agent runs are not on this machine")
def test_real_runs(guard):
    with gzip.open(RUNS) as lines:
        runs = [json.loads(line) for line in lines]
    printed = guard.cli("replay", RUNS, "--json").stdout.splitlines()
    stops = {row["id"] for row in map(json.loads, printed) if row["stopped_at"] is not None}
    healthy = [run["id"] in stops for run in runs if run["label"] == "healthy"]
    loops = [run["id"] in stops for run in runs if run.get("loop_steps", 0) >= 10]
    assert len(printed) == len(runs)
    assert sum(healthy) / len(healthy) <= 0.004
    assert sum(loops) / len(loops) >= 0.94
