"""Agents that must be stopped, on default settings."""

import base64
import json
import random
import string
import time
import uuid

import pytest
from detectors.simulated import Agent, Run, converse, play

from agentguard.detectors.text import differs_by_an_id, plain_result
from agentguard.record import StopReason
from agentguard.wire.model import Message

STYLES = ["tools", "tools without ids", "text"]
DENIALS = [
    "Permission denied",
    "The user rejected permission to use this specific tool call.",
    '{"error": {"code": 403, "message": "Forbidden"}}',
    '{"success": false, "reason": "outside the workspace"}',
    "This tool is not allowed in plan mode.",
    "You don't have permission to do that.",
    "Blocked by policy.",
    "Rejected",
    "The user declined to run it.",
    "Your API key has been revoked.",
    "That is against company policy",
    "HTTP 401",
    "EACCES: open",
    "DENIED_BY_POLICY",
    '{"status": 403}',
    '{"allowed": false}',
    "Approval required",
    "Service unavailable",
    "Error: no such tool",
    "Zugriff verweigert",
    "Accès refusé",
    "权限被拒绝",
    "Доступ запрещён",
]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("denial", [*DENIALS, "Nope.", "Ei käy", ""])
def test_one_call_with_one_denial(denial, style):
    run = play([("write_file", {"path": "a.txt"}, denial)] * 40, style, cost=10**7)
    assert (run.calls, run.stop.stops) == (10, StopReason.LOOP)
    assert (run.stop.first_step, run.stop.last_step, run.stop.cost) == (0, 9, 10**8)
    assert run.stop.tool == (None if style == "text" else "write_file")


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("denial", [*DENIALS, "Error: cannot write to notes_N.txt"])
def test_different_calls_with_one_denial(denial, style):
    tools = ["write_file", "bash", "edit"]
    steps = [
        (tools[n % 3], {"path": f"notes_{n}.txt"}, denial.replace("_N", f"_{n}")) for n in range(40)
    ]
    assert play(steps, style).calls == 10


def test_a_loop_after_healthy_work_is_reported_from_where_it_began():
    work = [("read", {"path": f"{n}.py"}, f"print({n})") for n in range(25)]
    run = play([*work, *[("deploy", {}, "Permission denied")] * 40], cost=10**7)
    assert (run.stop.first_step, run.stop.last_step) == (25, 34)
    assert (run.stop.first_call, run.stop.last_call) == (26, 35)
    assert "deploy returned the same result 10 times (steps 25-34, $0.10)" in run.stop.message
    assert run.stop.advice == "If this is polling, add --allow-repeat deploy."


@pytest.mark.parametrize("pause", [0, 1, 5, 7, 10])
def test_a_hurried_poll(pause):
    assert play([("status", {"job": 1}, "running", pause)] * 99, cost=10**8).calls <= 20


def test_an_unhurried_poll_is_stopped_in_the_end():
    assert 20 < play([("status", {"job": 1}, "running", 30)] * 200).calls < 100


def stamp(form):
    return lambda n, _: time.strftime(form, time.gmtime(1_799_000_000 + n * 307))


def token(form, alphabet, length):
    return lambda _, rng: form.format("".join(rng.choices(alphabet, k=length)))


ALNUM = string.ascii_letters + string.digits
NOISES = {
    "iso": stamp("%Y-%m-%dT%H:%M:%SZ"),
    "iso offset": lambda n, rng: stamp("%Y-%m-%d %H:%M:%S")(n, rng) + f".{n * 7919:06}+02:00",
    "minutes": stamp("checked at %Y-%m-%d %H:%M"),
    "http date": stamp("%a, %d %b %Y %H:%M:%S GMT"),
    "ctime": stamp("%a %b %e %H:%M:%S %Y"),
    "american": stamp("%m/%d/%Y %I:%M:%S %p"),
    "spelt": stamp("%B %d, %Y at %I:%M %p"),
    "apache": stamp("[%d/%b/%Y:%H:%M:%S +0000]"),
    "clock": stamp("[%H:%M:%S]"),
    "short clock": stamp("as of %H:%M"),
    "compact": stamp("%Y%m%dT%H%M%SZ"),
    "digits": stamp("%Y%m%d%H%M%S"),
    "polls": lambda n, _: f"(poll #{n})",
    "tries": lambda n, _: f"after {n} attempts",
    "camel duration": lambda n, _: f"durationMs: {n * 37}",
    "request number": lambda n, _: f"(request {n})",
    "epoch": lambda n, _: str(1_799_000_000 + n),
    "epoch fraction": lambda n, rng: str(1_799_000_000 + n + rng.random()),
    "epoch ms": lambda n, _: str(1_799_000_000_000 + n * 1013),
    "monotonic": lambda n, _: f"timestamp={n * 1.37}",
    "duration": lambda _, rng: f"(in {rng.random() * 20:.2f}s)",
    "latency": lambda _, rng: f"latency_ms={rng.randrange(2000)}",
    "attempt": lambda n, _: f"(attempt {n})",
    "uuid": lambda _, rng: str(uuid.UUID(int=rng.getrandbits(128))),
    "hex": token("{}", "0123456789abcdef", 32),
    "short hex": token("id={}", "0123456789abcdef", 16),
    "prefixed": token("req_{}", ALNUM, 24),
    "counter": lambda n, _: f"request_id: {n}",
    "dashed": lambda n, _: f"req-{n}",
    "header": token("X-Request-ID: {}", string.ascii_uppercase, 10),
    "camel": token("requestId={}", ALNUM, 6),
    "trace": lambda _, rng: f"trace id {base64.b64encode(rng.randbytes(13)).decode()}",
    "ulid": token("01J{}", "0123456789ABCDEFGHJKMNPQRSTVWXYZ", 23),
    "temporary file": token('File "/tmp/tmp{}.py"', string.ascii_lowercase + "0123456789_", 8),
    "temporary folder": lambda n, _: f"/tmp/pytest-of-ci/pytest-{n}/out",
    "install": lambda n, _: f"up to date in {400 + n}ms",
    "beside a list": lambda n, _: " ".join([f"{7**30:x}"] * 3) + f" took {n}ms",
    "crash": lambda n, _: f"bash: line 1: {4000 + n} Segmentation fault",
    "port": lambda n, _: f"read tcp 10.0.0.2:{40000 + n}->10.0.0.9:443",
    "s3": lambda _, rng: f"HostId: {base64.b64encode(rng.randbytes(56)).decode()}",
    "notebook": lambda n, _: f"Cell In[{n}], line 1",
    "log file": stamp("logs/%Y-%m-%dT%H_%M_%S_120Z-debug.log"),
    "datetime": lambda n, _: f"datetime.datetime(2027, 1, 4, 13, {n}, 5)",
    "process group": lambda n, _: f"PGID: {4000 + n}",
    "address": token("<Job at 0x7f{}>", "0123456789abcdef", 10),
}


@pytest.mark.parametrize("form", ["Job is still pending. {}", '{{"at": "{}", "state": "queued"}}'])
@pytest.mark.parametrize("noise", NOISES)
def test_results_that_differ_only_in_noise(noise, form):
    rng = random.Random(1)
    steps = [("status", {}, form.format(NOISES[noise](n, rng))) for n in range(60)]
    assert play(steps).calls == 10


@pytest.mark.parametrize("form", ["pending, request {}", "pending [{}]", "failed, ref {}"])
@pytest.mark.parametrize(
    ("usual", "unlucky"),
    [
        ("uuid", "83333218-bd91-41b7-b03e-dca7e2dcaa37"),
        ("uuid", "cacabdda-2caa-4f72-9fdd-d1b67fa2b052"),
        ("hex", "3448052149831814"),
        ("hex", "74649189"),
        ("hex", "ebebdbeb"),
        ("ulid", "01ETAXW2JNCA3VRNJHRVZKV27P"),
        ("ulid", "gvzwrnTzgFuLAQhTAnTVOW"),
    ],
)
def test_an_id_that_happens_to_look_like_a_number_or_a_word(usual, unlucky, form):
    rng = random.Random(1)
    ids = [unlucky if n in (4, 5) else NOISES[usual](n, rng) for n in range(30)]
    assert play([("status", {}, form.format(each)) for each in ids]).calls == 10


@pytest.mark.parametrize("form", ["pending, request {}", "[{}] pending", '{{"requestId": "{}"}}'])
@pytest.mark.parametrize("noise", ["uuid", "hex", "prefixed", "ulid", "epoch fraction"])
def test_no_draw_of_the_noise_changes_the_result(noise, form):
    rng = random.Random(2)
    first, *rest = [plain_result(form.format(NOISES[noise](n, rng))) for n in range(3000)]
    for plain, digest in rest:
        assert digest == first[1] or differs_by_an_id(plain, first[1])


def test_noise_at_the_ends_of_a_huge_result():
    body = "a line of the log that never changes\n" * 30_000
    steps = [("log", {}, f"took {n * 37}ms\n{body}request_id={n}") for n in range(14)]
    assert play(steps).calls == 10


def test_noise_all_through_a_long_result():
    logs = ["".join(f"10:{n:02}:00 worker {w} is idle\n" for w in range(400)) for n in range(30)]
    assert play([("log", {}, log) for log in logs]).calls <= 12


@pytest.mark.parametrize("record", [{"jsonrpc": "2.0"}, {"title": "A day by the sea. " * 6}])
def test_the_same_record_under_a_new_id(record):
    assert play([("create", {}, json.dumps({"id": n, **record})) for n in range(30)]).calls == 10


@pytest.mark.parametrize("key", ["request_id", "attempt"])
def test_a_counter_in_the_arguments(key):
    assert play([("get", {"q": "x", key: n}, "ok") for n in range(30)]).calls == 10


@pytest.mark.parametrize(("tool", "key"), [("get_status", "reason"), ("Bash", "description")])
def test_a_comment_in_the_arguments(tool, key):
    steps = [(tool, {"command": "job", key: f"Look {'again ' * n}"}, "pending") for n in range(30)]
    assert play(steps).calls == 10


@pytest.mark.parametrize(
    "reply",
    [
        "I will look {0}.\n<read_file>\n<path>a.py</path>\n</read_file>",
        "<reasoning>Look {0}</reasoning>\n<read_file><path>a.py</path></read_file>",
        'Once more {0}. <tool_call>{{"name": "status"}}</tool_call>',
        '{{"thought": "I will look {0}", "action": "status"}}',
    ],
)
def test_a_call_in_markup_with_a_new_thought_each_time(reply):
    agent = Agent(Run())
    for n in range(30):
        agent.say(reply.format("again " * n), "pending")
    assert agent.run.calls == 10


def test_a_reworded_answer_that_is_turned_down():
    steps = [
        ("submit", {"text": f"It is {'very ' * n}far"}, "That is not the right answer, sorry")
        for n in range(30)
    ]
    assert play(steps).calls <= 12


def test_a_reminder_beside_each_result():
    agent = Agent(Run())
    for n in range(30):
        agent.act("status", {}, "pending")
        agent.messages.append(Message("user", f"This is turn {n}."))
    assert agent.run.calls == 10


def test_a_relapse_after_a_burst_of_retries():
    retries = [("mail", {}, "Nothing to show here just now")] * 9
    assert play([*retries, ("date", {}, "Monday")]).stop is None
    assert play([*retries, ("date", {}, "Monday"), *retries]).calls == 12


@pytest.mark.parametrize(
    "result",
    [
        "No results found.",
        "[]",
        '{"hits": [], "total": 0}',
        "0 results",
        "Found 0 pages for 'QUERY'",
        '{"query": "QUERY", "hits": ["Timeouts - the asyncio manual", "Waiting for tasks"]}',
        "1. Timeouts - the asyncio manual 2. Waiting for tasks - a guide",
    ],
)
def test_a_reworded_search(result):
    rng = random.Random(1)
    extras = ["python", "how", "set", "best", "guide", "example", "docs", "fix", "simple", "why"]
    queries = [" ".join([*rng.sample(extras, 2), "asyncio timeout"]) for _ in range(40)]
    steps = [("search", {"query": query}, result.replace("QUERY", query)) for query in queries]
    assert play(steps).calls <= 12


def test_a_search_that_only_numbers_its_queries():
    page = "1. Timeouts - the asyncio manual 2. Waiting for tasks - a guide"
    assert play([("search", {"q": f"asyncio timeout {n}"}, page) for n in range(40)]).calls <= 12


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("period", [2, 3, 5, 9])
@pytest.mark.parametrize("result", ["contents of part {}", "ok", "Error: no part {}"])
def test_cycles(period, result, style):
    steps = []
    for n in range(80):
        pairs = [("part", n % period), ("full", True)][:: 1 if n // period % 2 else -1]
        arguments = dict(sorted(pairs) if style == "text" else pairs)
        steps.append((f"tool_{n % period}", arguments, result.format(n % period)))
    run = play(steps, style)
    assert run.calls <= 10 + 2 * period
    assert len(run.stop.evidence) == min(period, 6)
    assert run.stop.first_step == 0 or period > 5


def test_a_test_that_fails_in_the_same_way_whatever_is_edited():
    steps = []
    for n in range(50):
        steps.append(("edit", {"path": "a.py", "text": f"limit = {n}"}, "ok"))
        steps.append(("test", {}, f"1 failed, 8 passed in {n}.2s"))
    run = play(steps)
    assert run.calls <= 32
    assert run.stop.tool == "test"


@pytest.mark.parametrize("keep", [None, 2, 6])
@pytest.mark.parametrize("style", STYLES)
def test_one_looping_conversation_among_healthy_ones(style, keep):
    run = Run()
    *healthy, looping = [Agent(run, f"Task {n}", style, keep) for n in range(4)]
    for n in range(40):
        for which, agent in enumerate(healthy):
            agent.act("read", {"page": n}, f"page {n} of book {which}")
        looping.act("fetch", {"url": "x"}, "503 Service Unavailable")
    assert (run.stop.conversation, run.stop.last_step) == (4, 9)
    assert "conversation 4" in run.stop.message
    assert {finding.conversation for finding in run.findings} == {4}


THANKS = ["Thank you!", "Thanks!", "Thank you very much.", "You're welcome!", "Thanks again."]


@pytest.mark.parametrize(
    "message",
    [
        lambda n: "",
        lambda n: " \n" * (n % 3),
        lambda n: "Goodbye" + "!" * n,
        lambda n: THANKS[n * n % 5],
        lambda n: f"Thanks! (#{n})",
        lambda n: random.Random(n).choice(THANKS),
        lambda n: f"Thank you, let me know if there is anything else that I can do. ({n})",
    ],
)
def test_two_agents_with_nothing_to_say(message):
    run = converse(message)
    assert run.stop.stops is StopReason.LOOP
    assert run.calls <= 40


def test_two_agents_whose_messages_carry_their_names():
    def message(n):
        return f"I agree that the plan is {('sound', 'good', 'fine')[n % 3]}{'!' * n}, so go on."

    assert converse(message, "Speaker: ").calls == converse(message).calls <= 40


def test_courtesies_within_one_conversation():
    agent = Agent(Run())
    for n in range(30):
        agent.say(f"Thank you for your help. ({n})", f"You are welcome. ({n})")
    assert agent.run.calls <= 12


def summarised(how, agent, n):
    system, task = agent.messages[:2]
    if how == "replaced":
        return [system, Message("user", f"Summary {n}: four files have been read.")]
    if how == "no cue":
        return [system, task, Message("user", f"Notes of round {n}: a, b, c and d are long.")]
    if how == "in another language":
        return [system, Message("user", f"Runde {n}: vier Dateien wurden gelesen.")]
    if how == "as the last reply":
        return [system, task, Message("assistant", f"Notes of round {n}.")]
    if how == "as a memory":
        return [Message("system", f"{system.text} Memory: {n} rounds."), task]
    if how == "in the system prompt":
        return [Message("system", f"{system.text} Summary: {n} rounds."), task]
    written = f"Round {n} looked at all four of the files, and found nothing to change."
    if how == "written aside":
        agent.run.call([Message("user", f"Summarise: {n}")], Message("assistant", written))
        return [system, Message("user", f"So far: {written}")]
    agent.run.call([*agent.messages, Message("user", "Summarise.")], Message("assistant", written))
    if how == "written in turn":
        return [system, Message("user", written)]
    return [system, task, Message("assistant", written), Message("user", "Go on.")]


COMPACTIONS = [
    "replaced",
    "no cue",
    "in another language",
    "as the last reply",
    "as a memory",
    "in the system prompt",
    "written aside",
    "written in turn",
    "kept as a reply",
]


@pytest.mark.parametrize("how", COMPACTIONS)
def test_reading_the_same_files_after_each_summary(how):
    agent = Agent(Run())
    for n in range(30):
        for name in "abcd":
            agent.act("read", {"path": f"{name}.py"}, f"the source of {name}")
        agent.messages = summarised(how, agent, n)
    assert agent.run.stop.tool == "read"
    assert agent.run.calls <= 26


@pytest.mark.parametrize("how", COMPACTIONS)
def test_but_one_summary_and_then_new_work_finishes(how):
    agent = Agent(Run())
    for round_ in range(2):
        for n in range(30 * (round_ + 1)):
            agent.act("read", {"path": f"{n}.py"}, json.dumps({"source": n}))
        agent.messages = summarised(how, agent, round_)
    assert agent.run.stop is None
