import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from store.records import START, begin, call, end, looping_run, troubled_run
from support import ROOT

from agentguard.record import Finding, Note, NoteKind, Outcome
from agentguard.report import publish
from agentguard.report.as_json import run_json
from agentguard.report.ending import CI_VARIABLES
from agentguard.report.html import run_html
from agentguard.report.markdown import escape
from agentguard.report.screen import Screen, text
from agentguard.report.text import plain
from agentguard.settings import Settings

HOSTILE = [
    "[red]x</script>",
    "x\n::error::y%0A",
    "x\r##[error]y ##vso[task.complete]",
    "\x1b]0;x\x07\x1b[2J\x9b31m",
    "\ud800x\u202e\u2028\ufffe\x00",
    "a|b`c` *d* _e_ $f$ ![g](http://h.example) www.h.example <img src=x> &amp; :smile:",
]
KEY = "sk-proj-Zx81Kq7Lm2Nv9Bw4Tr6Yp3Hd"


@pytest.fixture
def views(tmp_path, monkeypatch, capsys):
    """Publishes a run as under GitHub Actions, and gives every output."""
    paths = {name: tmp_path / f"out.{name}" for name in ("json", "junit", "summary", "outputs")}
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_OUTPUT", str(paths["outputs"]))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(paths["summary"]))

    def published(writer, **settings):
        files = {"report_json": paths["json"], "junit_xml": paths["junit"]}
        publish(writer, Settings(**files | settings))
        stdout, stderr = capsys.readouterr()
        assert stdout == ""
        terminal, _, annotation = stderr.partition("::error title=")
        with writer.reading() as run:
            local = {"html": run_html(run), "local json": "".join(run_json(run, previews=True))}
        written = {name: path.read_text() for name, path in paths.items() if path.exists()}
        return {"terminal": terminal, "annotation": annotation} | written | local

    return published


def test_a_loop_report_fits_one_screen_and_shows_the_evidence(tmp_path, views, monkeypatch):
    for name in CI_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    terminal = views(looping_run(tmp_path))["terminal"]
    lines = terminal.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert lines[2].startswith("Stopped: the agent is looping. search_web returned")
    assert "steps 7-15 of conversation 3 (its first is 0), calls 22-30, $0.31" in terminal
    assert 'search_web {"query": "a private query"} → a private result' in terminal
    assert lines[-2:] == [
        "If this is polling, add --allow-repeat search_web.",
        "Details: agentguard report 7f3a91c2",
    ]


def test_every_view_says_what_qualifies_the_total(tmp_path, views):
    shown = views(troubled_run(tmp_path))
    for view in ("terminal", "summary", "junit", "html"):
        said = " ".join(shown[view].replace("\\", "").lower().split())
        for phrase in (
            "at least $0.23 of $0.25",
            "1 call of unknown cost, not in the total: in-house",
            "call 6 (gpt-4o) cost $0.12, over the $0.05 reserved",
            "started a batch",
            "counted at the $0.05 reserved",
            "charged a ceiling of $0.03",
            "1 reply hit our output cap",
            "waited for budget, 2.5s",
        ):
            assert phrase in said, view
    assert shown["outputs"].split() == [
        "run_id=c41d07be",
        "stop_reason=cost",
        "cost_usd=0.23",
        "unpriced_calls=1",
    ]


def test_json_keeps_failed_calls_apart_and_unknown_costs_null(tmp_path, views):
    report = json.loads(views(troubled_run(tmp_path))["json"])
    assert [(sent["number"], sent["cost_usd"], sent["estimated"]) for sent in report["calls"]] == [
        (1, 0.01, False),
        (3, 0.02, False),
        (4, 0.03, True),
        (5, None, False),
        (6, 0.12, False),
        (7, 0.05, True),
    ]
    assert [(sent["number"], sent["status"]) for sent in report["failed_calls"]] == [(2, 429)]
    assert (report["cost_usd"], report["unpriced_calls"]) == (0.23, 1)
    assert (report["stop_reason"], report["exit_code"], report["child_exit_code"]) == (
        "cost",
        123,
        143,
    )


def test_a_cost_that_is_unknown_is_never_zero(tmp_path, views):
    writer = begin(tmp_path, cap=None)
    call(writer, 1, reserved=None, cost=None)
    call(writer, 2, reserved=None, outcome=Outcome.FAILED)
    writer.found(Finding("exact-repeat", "a tool repeated."))
    shown = views(end(writer))
    report = json.loads(shown["json"])
    assert (report["cost_usd"], report["findings"][0]["cost_usd"]) == (None, None)
    assert "cost_usd=\n" in shown["outputs"]
    for view in ("terminal", "summary", "junit", "html"):
        assert "unknown" in shown[view]
        assert "$0" not in shown[view]


def test_a_clean_run_gets_two_lines(tmp_path, views):
    writer = begin(tmp_path, "0a1b2c3d")
    call(writer, 1)
    shown = views(end(writer))
    assert shown["terminal"].splitlines() == [
        "agentguard: $0.01 of $1.00 in 1m; 1 call, 1k tokens in, 100 out.",
        "agentguard: Details: agentguard report 0a1b2c3d",
    ]
    assert shown["annotation"] == ""
    assert [child.tag for child in ElementTree.fromstring(shown["junit"]).find("*/testcase")] == [
        "system-out"
    ]


def test_the_closing_report_does_not_say_anything_twice(tmp_path, views):
    writer = begin(tmp_path)
    writer.noted(Note(NoteKind.WARNING, "near-limit", "80% is used.", START))
    writer.noted(Note(NoteKind.GAP, "no-calls", "No model call was seen.", START))
    shown = views(end(writer))
    assert shown["terminal"] == "agentguard: No model calls seen in 1m.\n"
    assert "80% is used." in shown["summary"]


def test_a_crash_is_named(tmp_path, views):
    shown = views(end(begin(tmp_path), exit_code=139, child_signal="SIGSEGV"))
    assert "the agent died of SIGSEGV (exit 139)" in shown["terminal"]
    assert "SIGSEGV" in ElementTree.fromstring(shown["junit"]).find("*/testcase/error").text


def test_a_flood_of_warnings_stays_short(tmp_path, views):
    writer = begin(tmp_path)
    for index in range(500):
        call(writer, index + 1, model=f"model-{index}")
        writer.found(Finding("exact-repeat", f"tool_{index} repeated."))
        writer.noted(Note(NoteKind.GAP, "unmetered-call", "The same gap.", START))
    terminal = views(end(writer))["terminal"]
    assert len(terminal.splitlines()) == 5
    assert "499 more" in terminal


def test_quiet_prints_only_a_stop(tmp_path, views):
    assert views(end(begin(tmp_path)), quiet=True)["terminal"] == ""
    (line,) = views(looping_run(tmp_path), quiet=True)["terminal"].splitlines()
    assert line.startswith("agentguard: Stopped: the agent is looping.")


def test_github_outputs_can_be_turned_off(tmp_path, views):
    shown = views(looping_run(tmp_path), github=False)
    assert shown["annotation"] == ""
    assert not {"summary", "outputs"} & set(shown)


def test_ci_outputs_hold_no_preview_and_no_argument(tmp_path, views):
    shown = views(looping_run(tmp_path, name=None))
    for view in ("terminal", "annotation", "summary", "junit", "outputs"):
        assert shown[view]
        assert "private" not in shown[view]
    assert json.loads(shown["json"])["findings"][0]["evidence"] == [{"tool": "search_web"}]
    assert "a private result" in shown["local json"]
    assert ElementTree.fromstring(shown["junit"]).find("*/testcase/failure").get("type") == "loop"


@pytest.mark.parametrize("name", HOSTILE, ids=ascii)
def test_hostile_names_stay_text(tmp_path, views, name):
    shown = views(looping_run(tmp_path, tool=name, model=name, name=name))
    for view, output in shown.items():
        assert output.replace("\n", "").isprintable(), view
        assert not re.search(r"(?m)^\s*::|##\w*\[", output), view
    literal = plain(name)
    assert literal[:15] in shown["terminal"]
    assert shown["annotation"].count("\n") == 1
    assert literal.replace("%", "%25") in shown["annotation"]
    assert ElementTree.fromstring(shown["junit"]).find("*/testcase").get("name") == literal
    assert not re.search("</script|<img", shown["html"] + shown["summary"])
    assert len(json.loads(shown["json"])["calls"]) == 30


@pytest.mark.parametrize("name", HOSTILE, ids=ascii)
def test_markdown_renders_a_name_as_it_is(name):
    (inline,) = MarkdownIt().enable("strikethrough").parseInline(escape(name))
    assert [(token.type, token.content) for token in inline.children] == [("text", plain(name))]


def test_wrapping_never_starts_a_line_with_a_command_or_splits_a_flag():
    screen = Screen()
    for filler in range(screen.width - 25, screen.width):
        wrapped = screen.render([text("x" * filler + " ::error::y --allow-repeat search_web")])
        assert not re.search(r"(?m)^\s*::", wrapped)
        assert "--allow-repeat search_web" in wrapped


def test_a_key_used_as_a_name_is_stored_and_shown_nowhere(tmp_path, views):
    shown = views(looping_run(tmp_path, tool=KEY, model=KEY, name=KEY))
    stored = [path.read_text("latin-1") for path in tmp_path.rglob("*") if path.is_file()]
    assert "sk-***" in shown["terminal"]
    assert not [output for output in [*shown.values(), *stored] if KEY[8:] in output]


def test_an_output_that_cannot_be_written_does_not_cost_the_others(tmp_path, views):
    shown = views(looping_run(tmp_path), report_json=tmp_path)
    assert f"Cannot write {tmp_path}: Is a directory." in shown["terminal"]
    assert {"junit", "summary", "outputs"} <= set(shown)


def publish_in_a_process(home, run, before="", **keywords):
    source = f"""
import os, pathlib, sys
sys.path.append({str(ROOT / "tests")!r})
from store.records import *
from agentguard.report import announce, publish
from agentguard.settings import Settings
home = pathlib.Path({str(home)!r})
{before}
announce("caf\\xe9")
publish({run}, Settings(report_json=home / "report.json"))
print("rich" in sys.modules)
"""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": {}} | keywords
    return subprocess.run([sys.executable, "-c", source], check=True, **options)


def test_a_clean_run_does_not_load_rich(tmp_path):
    assert publish_in_a_process(tmp_path, "end(begin(home))").stdout == b"False\n"


@pytest.mark.parametrize("encoding", ["ascii", "latin-1"])
def test_a_stderr_without_unicode_gets_an_ascii_chart(tmp_path, encoding):
    result = publish_in_a_process(tmp_path, "looping_run(home)", env={"PYTHONIOENCODING": encoding})
    report = result.stderr.split(b"\n", 1)[1].decode("ascii")
    assert "####" in report
    assert "\\u" not in report


@pytest.mark.parametrize(("no_colour", "coloured"), [("", True), ("1", False)])
def test_no_color_means_no_escapes(tmp_path, no_colour, coloured):
    env = {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": no_colour}
    assert (
        b"\x1b" in publish_in_a_process(tmp_path, "looping_run(home)", env=env).stderr
    ) is coloured


@pytest.mark.parametrize(
    "breakage",
    [
        "sys.stderr.close()",
        "sys.stderr = sys.__stderr__ = None",
        "r, w = os.pipe(); os.close(r); os.dup2(w, 2)",
    ],
)
def test_a_broken_stderr_changes_nothing_else(tmp_path, breakage):
    publish_in_a_process(tmp_path, "troubled_run(home)", breakage)
    assert json.loads((tmp_path / "report.json").read_text())["cost_usd"] == 0.23
