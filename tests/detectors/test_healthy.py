"""Agents that must be left alone, on default settings."""

import itertools
import json
import uuid

import pytest
from detectors.simulated import Agent, Run, converse, play

from agentguard.wire.model import Message, ToolCall

STYLES = ["tools", "tools without ids", "text"]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("answer", ["running", "404 Not Found", "Error: not ready"])
@pytest.mark.parametrize("polls", [12, 100])
def test_a_slow_poll(polls, answer, style):
    run = play([*[("status", {}, answer, 300)] * polls, ("status", {}, "done")], style)
    assert run.stop is None


def test_a_slow_poll_that_waits_in_a_tool():
    assert play([("status", {}, "running"), ("sleep", {"s": 300}, "ok", 300)] * 50).stop is None


def test_a_poll_that_backs_off():
    assert play([("status", {}, "running", min(2**n, 120)) for n in range(30)]).stop is None


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "answer",
    [
        lambda n: f"{2 * n}%",
        lambda n: f"{n / 50:.2f}",
        lambda n: f"[{'#' * n}{' ' * (50 - n)}]",
        lambda n: f"2027-01-04T10:00:{n:02}Z processed {n * 1000} rows in {n}s",
        lambda n: json.dumps({"request_id": f"r{n}", "errors": 0, "progress": 2 * n}),
        lambda n: f"{50 - n} failed, {n} passed",
        lambda n: f"Error: {50 - n} rows are still invalid",
        lambda n: f"{100 - n}s remaining",
        lambda n: f"ETA: {100 - n}s",
        lambda n: f"ETA 00:{55 - n:02}",
        lambda n: f"ready in {100 - n} seconds",
        lambda n: f"time to completion: {600 - n}s",
        lambda n: f"about {60 - n} minutes to go",
        lambda n: f"Estimated completion in {600 - 10 * n} seconds",
        lambda n: f"The replica's lag: {600 - 10 * n}s",
        lambda n: json.dumps({"synced_up_to": f"2027-01-04T10:{n:02}:00"}),
        lambda n: json.dumps({"next": [str(uuid.UUID(int=7**40 * (n + k))) for k in (1, 99, 999)]}),
        lambda n: json.dumps({"remaining_time": 100 - n}),
        lambda n: json.dumps({"time_left": f"{100 - n}s"}),
        lambda n: f"encoded {n}s of 60s",
        lambda n: f"rendered 00:00:{n:02} / 00:01:00",
        lambda n: f"reference {n} checked",
        lambda n: json.dumps({"id": n}),
        lambda n: json.dumps({"chunk_id": n, "host_id": n}),
        lambda n: json.dumps([{"id": 20 * n + each} for each in range(20)]),
        lambda n: "x " * 3000 + f"{n} rows " + "y " * 3000,
        lambda n: f"step {n} of 50",
        lambda n: f"poll: {2 * n}% complete",
        lambda n: "The rows are being copied to the new table. " * 3 + f"Last id: {n}",
        lambda n: f"{1_700_000_000 + n * 4096} bytes written",
        lambda n: f"synced up to 2026-{1 + n // 25:02}-{1 + n % 25:02}",
        lambda n: f"<<attachment {n * 0x9E3779B97F4A % 2**48:x}>>",
        lambda n: "The export is under way, so please wait a little longer. " * 9 + f"{n} done",
        lambda n: "x" * 50_000 + f" {n} rows " + "y" * 50_000,
    ],
)
def test_a_poll_that_advances(answer, style):
    run = play([("status", {}, answer(n)) for n in range(50)], style, on_loop="strict")
    assert run.findings == []


def test_a_result_that_is_nothing_but_a_new_id():
    assert play([("parent", {}, f"{0xA1B2C3D4E5 + 0x1F3 * n:x}") for n in range(50)]).stop is None


@pytest.mark.parametrize("lag", [2, 4, 8])
def test_a_poll_that_advances_now_and_then(lag):
    assert play([("status", {}, f"{n // lag}%") for n in range(200)]).stop is None


ACKNOWLEDGEMENTS = [
    "ok",
    "",
    "True",
    "None",
    "Nothing to do",
    "Command exited with code 0 and printed nothing at all",
    "Die Datei wurde erfolgreich bearbeitet und gespeichert.",
    "已完成",
    '{"ok": true, "error": null, "failed": 0}',
    '{"stdout": "", "stderr": "", "exit_code": 0}',
    "<returncode>0</returncode>\n<output>\n</output>",
    "The file has been updated successfully. There is no need to read it again.",
    "Finished with no errors and 0 failures.",
]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("ok", ACKNOWLEDGEMENTS)
@pytest.mark.parametrize("by_file", [True, False])
def test_different_work_with_the_same_answer(by_file, ok, style):
    jobs = sorted(
        itertools.product(range(50), ["search", "move", "edit"]), key=lambda job: job[not by_file]
    )
    steps = [(tool, {"path": f"src/module_{n}.py", "old": "a " * 200}, ok) for n, tool in jobs]
    assert play(steps, style).stop is None
    assert style == "text" or play(steps, style, on_loop="strict").findings == []


@pytest.mark.parametrize(
    ("tool", "answer"),
    [
        ("grep", "No matches found"),
        ("find_user", "[]"),
        ("find_user", "Error: no such user"),
        ("fetch", '{{"error": "not_found"}}'),
        ("fetch", "Error: {}.py does not exist"),
        ("validate", "invalid"),
        ("validate", "{}.py: invalid header"),
        ("licence", "This file is under the same licence as the rest of the project."),
        ("block_user", "The user is now blocked."),
        ("offboard", "Access revoked for {}."),
        ("offboard", "This user was successfully disabled."),
        ("offboard", '{{"success": true, "request": "declined"}}'),
        ("moderate", "Comment rejected and hidden."),
        ("close_order", "Order {} cancelled by the merchant"),
        ("edit", "Edited error_handling/{}.py"),
        ("lint", "{0}.py:{0}7: error: expected {0}3 arguments"),
    ],
)
def test_a_sweep_over_many_things(tool, answer):
    assert play([(tool, {"name": f"{n}.py"}, answer.format(n)) for n in range(200)]).stop is None


@pytest.mark.parametrize("answer", ["ok", "the new text of file {}"])
def test_the_same_checks_after_each_piece_of_work(answer):
    steps = []
    for n in range(50):
        steps.append(("edit", {"path": f"{n}.py"}, answer.format(n)))
        steps.append(("test", {}, "12 passed, 0 failed"))
        steps.append(("lint", {}, "All checks passed"))
        steps.append(("read", {"path": "STYLE.md"}, "Always handle errors and log them."))
    assert play(steps).stop is None


@pytest.mark.parametrize("answer", ["found", "1 match", "True\n"])
def test_many_searches_with_one_short_answer(answer):
    assert play([("search", {"q": f"TODO in part {n}"}, answer) for n in range(50)]).stop is None


@pytest.mark.parametrize("tool", ["remember", "addNote", "memory.append", "submit_answer"])
def test_storing_texts_that_read_alike(tool):
    answer = "I won't forget that, so there is no need to say it again"
    texts = (f"The customer likes {a}{b} very much" for a in "bcdfg" for b in "aeiouy")
    assert play([(tool, {"text": text}, answer) for text in texts]).stop is None


@pytest.mark.parametrize("tool", ["open_ticket", "check_ticket", "list_for_sale"])
def test_tickets_that_differ_only_in_their_description(tool):
    tickets = [{"project": "shop", "description": f"Fix page {n}"} for n in range(30)]
    assert play([(tool, each, "ok") for each in tickets]).stop is None


def test_several_calls_in_markup_of_which_the_last_never_changes():
    agent = Agent(Run())
    for n in range(30):
        agent.say(f"<edit><path>{n}.py</path></edit>\n<lint><path>.</path></lint>", "ok")
    assert agent.run.stop is None


def test_a_batch_of_unlike_tasks_that_end_in_their_usual_tool():
    run = Run()
    for n in range(40):
        agent = Agent(run, " ".join(f"{word}{n}" for word in ("mend", "module", "check")))
        for command in ("ls", "git status", "echo submit"):
            agent.act("bash", {"command": command}, f"the output of {command}")
    assert run.stop is None


def test_a_batch_in_which_most_items_fail():
    results = ["Error: timed out" if n % 5 else f"page {n}" for n in range(200)]
    assert play([("get", {"url": f"a/{n}"}, each) for n, each in enumerate(results)]).stop is None


def test_several_tools_on_each_file_with_an_answer_that_is_not_known_as_success():
    answer = "Everything went as it should have gone, and it is live"
    steps = [(tool, {"path": f"{n}.py"}, answer) for n in range(50) for tool in "abc"]
    assert play(steps).stop is None


def test_a_word_of_refusal_that_the_call_itself_brought():
    steps = [("label", {"issue": n, "as": "blocked"}, "It is now blocked") for n in range(50)]
    assert play(steps).stop is None


@pytest.mark.parametrize(
    ("remark", "answer"),
    [("Reminder: you cannot skip a file.", "ok"), ("<<attachment {:012x}>>", "clicked")],
)
def test_words_beside_tool_results(remark, answer):
    agent = Agent(Run(on_loop="strict"))
    for n in range(50):
        agent.act("do", {} if "{" in remark else {"path": f"{n}.py"}, answer)
        agent.messages.append(Message("user", remark.format(n * 0x9E3779B97F)))
    assert agent.run.findings == []


def test_a_chat_about_one_error_after_another():
    agent = Agent(Run())
    for n in [*range(30), 29]:
        agent.say("Look into it and try that again.", f"Now I get error {n}.")
    agent.finish()
    assert agent.run.stop is None


def test_two_agents_that_haggle():
    offer = "I can offer you a price of {} dollars for the car, and that is a fair deal."
    run = converse(lambda n: offer.format(1000 - 7 * n if n % 2 else 100 + 7 * n), turns=60)
    assert run.stop is None


def test_a_batch_of_tasks_that_are_each_cut_short():
    run = Run()
    for n in range(40):
        agent = Agent(run, f"Answer the customer who wrote ticket {n}.")
        for page in range(3):
            agent.act("policy", {"page": page}, f"The text of page {page}")
    assert run.findings == []


def test_one_job_after_another():
    job = [*[("status", {}, "running")] * 5, ("status", {}, "done")]
    steps = [step for n in range(40) for step in [("submit", {"job": n}, "ok"), *job]]
    assert play(steps).stop is None


def test_a_call_that_works_at_the_ninth_try():
    assert play([*[("get", {}, "Error: timed out")] * 9, ("get", {}, "42")]).stop is None


@pytest.mark.parametrize("examples", [0, 3])
@pytest.mark.parametrize("distinct", [500, 10, 1])
@pytest.mark.parametrize("as_tool", [False, True])
def test_independent_calls_with_the_same_answer(as_tool, distinct, examples):
    run = Run(on_loop="strict")
    shots = [Message("user", "A fine film."), Message("assistant", "positive")] * examples
    for n in range(500):
        prompt = [Message("system", "Classify."), *shots, Message("user", f"Text {n % distinct}")]
        label = Message("assistant", tool_calls=(ToolCall("label", "label", '{"is": "good"}'),))
        run.call(prompt, label if as_tool else Message("assistant", "positive"))
    assert (run.calls, run.findings) == (500, [])


def test_classifications_within_one_conversation():
    agent = Agent(Run(on_loop="strict"))
    for n in range(500):
        agent.say("positive", f"Please classify the sentiment of this review, which is number {n}.")
    assert agent.run.findings == []


def test_a_long_text_written_in_parts():
    agent = Agent(Run(on_loop="strict"))
    for n in range(50):
        agent.say(f"Chapter {n}. In which ship {n * 7} sails.", "Continue.")
    assert agent.run.findings == []


@pytest.mark.parametrize("style", STYLES)
def test_samples_of_a_prompt_that_holds_a_step(style):
    agent = Agent(Run(on_loop="strict"), style=style)
    agent.act("read", {}, "the text")
    for _ in range(100):
        agent.finish("The same answer every time, and long enough to be told from others.")
    assert agent.run.findings == []


@pytest.mark.parametrize("task", ["The same task", "Task {}", "Write a summary of ticket {}"])
@pytest.mark.parametrize("ending", ["answer", "tool"])
@pytest.mark.parametrize("style", STYLES)
def test_a_batch_of_tasks_that_each_look_up_the_same_things(style, ending, task):
    run = Run()
    for n in range(60):
        agent = Agent(run, task.format(n), style)
        agent.act("policy", {}, "Refunds need a receipt.")
        agent.act("prices", {}, "Tea is 3.")
        agent.finish() if ending == "answer" else agent.act("submit", {"ok": True}, "never sent")
    assert run.findings == []


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("stagger", [0, 1, 14])
def test_parallel_rollouts_of_one_task(stagger, style):
    run = Run(on_loop="strict")
    agents = [Agent(run, "Continue the work.", style) for _ in range(12)]
    for tick in range(200):
        for which, agent in enumerate(agents):
            if 0 <= (n := tick - which * stagger) < 20:
                agent.act("read", {"page": n}, f"page {n}")
    assert run.findings == []


@pytest.mark.parametrize("row", ["| item {0} | 1.00 | yes |\n", "def get_{0}():\n    return 0\n"])
def test_one_reply_full_of_similar_lines(row):
    agent = Agent(Run(on_loop="strict"))
    agent.say("".join(row.format(n) for n in range(200)), "Thanks.")
    agent.finish()
    assert agent.run.findings == []
