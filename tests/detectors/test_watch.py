"""How steps are rebuilt from traffic, and what the settings make of the findings."""

import gc
import tracemalloc
from collections.abc import Sequence

import pytest
from detectors.simulated import Agent, Run, play

from agentguard.detectors import conversations
from agentguard.money import to_nanos
from agentguard.record import StopReason
from agentguard.wire.model import History, Message, Reply, ToolCall, ToolResult

LOOP = [("poll", {}, "waiting")] * 30
TASK = Message("user", "Do the task.")


def calling(*ids):
    return Message("assistant", tool_calls=tuple(ToolCall(i, "get", f'"{i[0]}"') for i in ids))


def result(call_id, text="same"):
    return Message("tool", tool_results=(ToolResult(call_id, text),))


@pytest.mark.parametrize(
    ("on_loop", "calls", "found"),
    [
        ("stop", 10, [("exact_repeat", None), ("no_progress", StopReason.LOOP)]),
        ("strict", 3, [("exact_repeat", StopReason.LOOP)]),
        ("warn", 31, [("exact_repeat", None), ("no_progress", None)]),
        ("off", 31, []),
    ],
)
def test_modes(on_loop, calls, found):
    run = play(LOOP, on_loop=on_loop)
    assert (run.calls, [(each.detector, each.stops) for each in run.findings]) == (calls, found)


@pytest.mark.parametrize("on_loop", ["stop", "strict"])
def test_an_allowed_tool_may_repeat_and_others_may_not(on_loop):
    settings = {"on_loop": on_loop, "allow_repeat": frozenset({"poll"})}
    assert play(LOOP, **settings).findings == []
    assert play([LOOP[0], ("sleep", {}, "ok")] * 40, **settings).findings == []
    assert play([*LOOP, *[("other", {}, "x")] * 30], **settings).stop.tool == "other"


def test_a_forgiven_loop_has_its_full_length_again():
    agent = Agent(Run())
    for step in LOOP[:10]:
        agent.act(*step)
    key = agent.run.ask(agent.messages)
    assert agent.run.stop.last_step == 9
    agent.run.watch.dropped(key)
    agent.run.watch.forgive()
    agent.run.findings.clear()
    for step in LOOP:
        agent.act(*step)
    assert (agent.run.stop.first_step, agent.run.stop.last_step) == (10, 19)


def test_evidence_is_short_and_masked_and_the_message_holds_none_of_it():
    secret = "sk-" + "a1B2" * 10
    run = play([("login", {"password": "hunter2"}, "x" * 85 + f" {secret} " + "y" * 900)] * 30)
    (row,) = run.stop.evidence
    assert row.arguments_preview == '{"password": "***"}'
    assert "a1B2" not in row.result_preview
    assert len(row.result_preview) <= 100
    assert "xxx" not in run.stop.message


@pytest.mark.parametrize("stored", ["reply", "conversation"])
@pytest.mark.parametrize("advances", [False, True])
def test_history_that_the_provider_holds(advances, stored):
    run = Run()
    run.call([TASK], calling("a0"), continues="conv_1" if stored == "conversation" else None)
    for n in range(30):
        held = "conv_1" if stored == "conversation" else f"reply_{run.calls}"
        run.call([result(f"a{n}", str(n * advances))], calling(f"a{n + 1}"), continues=held)
    assert run.calls == (31 if advances else 10)


def test_samples_from_one_stored_reply_are_not_steps():
    run = Run(on_loop="strict")
    run.call([TASK], calling("a0"))
    for _ in range(50):
        run.call([result("a0")], Message("assistant", "Done."), continues="reply_1")
    assert run.findings == []


@pytest.mark.parametrize("layout", ["together", "one message each", "each with its result"])
@pytest.mark.parametrize("advances", [False, True])
def test_parallel_calls_of_which_the_first_may_advance(advances, layout):
    run, messages = Run(), [TASK]
    for n in range(30):
        a, b = f"a{n}", f"b{n}"
        run.call(messages, calling(a, b))
        first, second = result(a, str(n * advances)), result(b)
        messages += {
            "together": [calling(a, b), *[first, second][:: 1 if n % 2 else -1]],
            "one message each": [Message("assistant"), calling(a), calling(b), first, second],
            "each with its result": [calling(a), first, calling(b), second],
        }[layout]
    assert run.calls == (30 if advances else 10)


@pytest.mark.parametrize(
    "habit",
    ["retries", "best of three", "prefill", "clock", "reminder", "hides results", "rewrites"],
)
@pytest.mark.parametrize("advances", [False, True])
def test_habits_of_agents(advances, habit):
    run, messages = Run(), [Message("system", "Work."), TASK]
    for n in range(30):
        sent = list(messages)
        if habit == "retries":
            for status in (429, 500, None):
                run.fail(sent, status)
        elif habit == "best of three":
            run.call(sent, calling(f"x{n}"))
            run.call(sent, calling(f"y{n}"))
        elif habit == "prefill":
            sent.append(Message("assistant", "I will"))
        elif habit == "clock":
            sent[0] = Message("system", f"Work. It is second {n}.")
        elif habit == "reminder":
            sent.append(Message("user", f"This is turn {n} of 99."))
        elif habit == "hides results":
            sent[:-1] = [result("", "(hidden)") if m.tool_results else m for m in sent[:-1]]
        run.call(sent, calling(f"a{n}"))
        if habit == "rewrites":
            messages += [Message("assistant", f"Call {n}"), Message("user", f"{n * advances}")]
        else:
            messages += [calling(f"a{n}"), result(f"a{n}", str(n * advances))]
    assert (run.stop and run.stop.last_step) == (None if advances else 9)


@pytest.mark.parametrize("advances", [False, True])
def test_a_history_kept_in_one_prompt(advances):
    run, prompt = Run(), "Answer the question with the tools.\nThought:"
    for n in range(30):
        reply = f" Try {n}.\nAction: search[tea]"
        run.call([Message("user", prompt)], Message("assistant", reply))
        prompt += f"{reply}\nObservation: page {n * advances}\nThought:"
    assert run.calls == (30 if advances else 10)


@pytest.mark.parametrize("nudge", [[], [Message("user", "Go on.")]])
def test_a_model_that_only_repeats_itself(nudge):
    run, messages = Run(), [TASK]
    for _ in range(30):
        run.call(messages, Message("assistant", "I will now do it."))
        messages += [Message("assistant", "I will now do it."), *nudge]
    assert run.calls == 10


def test_a_picture_beside_a_result_is_news():
    run, messages = Run(), [TASK]
    for n in range(30):
        run.call(messages, calling(f"a{n}"))
        messages += [calling(f"a{n}"), result(f"a{n}"), Message("user", f"<<attachment {n}>>")]
    assert run.findings == []


def test_only_the_ends_of_a_long_history_are_decoded():
    class Counted(Sequence):
        reads = 0

        def __len__(self):
            return 100_000

        def __getitem__(self, index):
            Counted.reads += 1
            return calling("a") if index % 2 == 0 and index else result("a")

    Run().watch.asked(0, History(Counted()), 0.0)
    assert Counted.reads < 12


@pytest.mark.parametrize("steps_each", [1, 5, 10**6])
def test_memory_is_bounded(steps_each, monkeypatch):
    monkeypatch.setattr(conversations, "MOST_TURNS", 50)
    run, held = Run(on_loop="warn"), []
    tracemalloc.start()
    try:
        for n in range(2001):
            if n % steps_each == 0:
                agent = Agent(run, f"Task {n}", keep=8)
            agent.act("read", {"page": n}, f"page {n}")
            if n in (500, 2000):
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[1] < 1.3 * held[0]


class TestErrors:
    def test_retries_of_one_request_are_no_finding(self):
        run = Run(on_loop="strict")
        for status in (429, 500, 529):
            run.fail([TASK], status)
        run.call([TASK], Message("assistant", "Done."))
        assert (run.findings, run.conversation) == ([], 1)

    @pytest.mark.parametrize(
        ("status", "pause", "most"),
        [(401, 0, 20), (401, 60, 20), (400, 1, 20), (429, 0, 51), (500, 0.5, 64), (None, 0, 51)],
    )
    def test_endless_errors_stop(self, status, pause, most):
        run = Run()
        for _ in range(most):
            run.fail([TASK], status)
            run.now += pause
        assert run.stop.stops is StopReason.ERRORS
        assert str(status or "without an answer") in run.stop.message

    @pytest.mark.parametrize(("on_loop", "found"), [("warn", [None]), ("off", [])])
    def test_unless_the_mode_says_otherwise(self, on_loop, found):
        run = Run(on_loop=on_loop)
        for _ in range(100):
            run.fail([TASK], 401)
        assert [finding.stops for finding in run.findings] == found

    def test_an_outage_waited_out_is_healthy(self):
        run = Run()
        for n in range(500):
            run.fail([TASK], 503)
            run.now += min(0.1 * 2 ** min(n, 10), 30)
        assert run.findings == []

    @pytest.mark.parametrize("prompts", [1, 200])
    def test_a_burst_across_many_workers_is_healthy(self, prompts):
        run = Run()
        for _ in range(6):
            keys = [run.ask([Message("user", str(n % prompts))]) for n in range(200)]
            assert not any(run.watch.failed(key, 429, run.now) for key in keys)
            run.now += 0.5

    def test_errors_between_successes_are_healthy(self):
        run = Run()
        for n in range(500):
            run.fail([Message("user", f"bad {n}")], 400)
            run.call([Message("user", f"good {n}")], Message("assistant", "ok"))
        assert run.findings == []

    def test_an_error_inside_a_reply_counts(self):
        run = Run()
        for n in range(60):
            run.findings += run.watch.answered(run.ask([TASK]), n, Reply(failed=True), 0, run.now)
        assert run.stop.stops is StopReason.ERRORS


class TestRate:
    def spend(self, amounts, every, **settings):
        watch = Run(**settings).watch
        return [watch.spent(to_nanos(usd), n * every) for n, usd in enumerate(amounts)]

    def test_two_quick_calls_are_not_extrapolated(self):
        assert self.spend([0.5, 0.5], 0.001) == [[], []]

    def test_spend_leaves_the_window(self):
        assert not any(self.spend([0.1] * 500, 3, max_rate=to_nanos(2)))

    def test_the_default_warns_once(self):
        (finding,) = [each for found in self.spend([0.1] * 500, 1) for each in found]
        assert (finding.detector, finding.stops) == ("cost_velocity", None)

    def test_strict_does_not_make_it_a_limit(self):
        assert not self.spend([5], 1, on_loop="strict")[0][0].stops

    @pytest.mark.parametrize("on_loop", ["stop", "warn", "off"])
    def test_max_rate_stops_as_soon_as_it_is_passed(self, on_loop):
        *before, (finding,) = self.spend([0.25] * 5, 1, max_rate=to_nanos(1), on_loop=on_loop)
        assert (any(before), finding.stops) == (False, StopReason.RATE)
        assert "$1.25" in finding.message
