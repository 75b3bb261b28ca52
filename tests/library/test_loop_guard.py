import datetime
import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import wait_until

from agentguard import (
    BudgetExceededError,
    BudgetTracker,
    ConfigError,
    DetectionResult,
    DurationExceededError,
    ExactRepeatDetector,
    LoopDetectedError,
    LoopGuard,
    NoProgressDetector,
    UnpricedModelError,
)

SAME = {"tool_name": "search", "tool_args": {"query": "tea"}, "output": "nothing found"}
TOKENS = {"model": "gpt-4o", "input_tokens": 100, "output_tokens": 50}
REPORT = (
    "The search service found no matching product in the catalogue for this query so try another "
    "spelling or a broader category or remove the filters on price brand colour size and delivery "
    "and then run the search again from the start page of the shop"
)


def distinct(number):
    return {"tool_name": "read", "tool_args": {"page": number}, "output": f"page {number}"}


def first_alert(steps, **options):
    session = LoopGuard(**options).session()
    with pytest.raises(LoopDetectedError) as caught:
        for step in steps:
            session.record(step)
    return caught.value.loop_type, caught.value.iteration_count


def test_exact_repeat_alerts_at_the_third_whatever_the_order_of_keys():
    orders = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, '{"b": 2, "a": 1}']
    assert first_alert(SAME | {"tool_args": each} for each in orders) == ("exact_repeat", 3)


def test_similar_outputs_alert_at_the_third():
    steps = [
        {"tool_name": "search", "tool_args": {"query": word}, "output": f"{REPORT} {word}"}
        for word in ("tea", "teas", "chai")
    ]
    assert first_alert(steps) == ("semantic_similarity", 3)


def test_oscillation_alerts_at_the_third_cycle():
    assert first_alert(distinct(step % 2) for step in range(20)) == ("oscillation", 6)


def test_velocity_alerts_past_two_dollars_in_a_minute():
    def steps(seconds_apart):
        dear = {"model": "gpt-4o", "input_tokens": 100_000}  # $0.25
        start = datetime.datetime(2027, 1, 4)
        apart = datetime.timedelta(seconds=seconds_apart)
        return [dear | {"timestamp": start + step * apart} for step in range(30)]

    assert first_alert(steps(1)) == ("cost_velocity", 9)
    session = LoopGuard().session()
    for step in steps(10):
        session.record(step)


def test_a_poll_that_advances_is_not_a_loop():
    session = LoopGuard().session()
    for done in range(100):
        session.record({"tool_name": "status", "tool_args": {}, "output": f"{done}% done"})
    assert session.summary()["history_length"] == 100


def test_detectors_can_be_chosen():
    assert first_alert([SAME] * 9, detectors=[ExactRepeatDetector(n=5)]) == ("exact_repeat", 5)
    assert first_alert([SAME] * 30, detectors=[NoProgressDetector()])[0] == "no_progress"
    session = LoopGuard(detectors=[]).session()
    for _ in range(30):
        session.record(SAME)


def test_a_users_own_detector_reads_the_history():
    class TooManyPages:
        def check(self, history):
            if sum(step["tool_name"] == "read" for step in history[-10:]) > 4:
                return DetectionResult("pages", 1.0, "read too many pages", {})
            return None

    assert first_alert(map(distinct, range(9)), detectors=[TooManyPages()]) == ("pages", 5)


@pytest.mark.parametrize("on_alert", ["log", "callback"])
def test_an_alert_that_does_not_raise_comes_once_for_each_loop(on_alert, caplog):
    heard = []
    session = LoopGuard(on_alert=on_alert, alert_callback=heard.append).session()
    for step in [SAME] * 10 + [distinct(1)] + [SAME] * 3:
        session.record(step)
    assert [it.detector_name for it in heard] == ["exact_repeat"] * 2
    assert caplog.text.count("search returned the same result") == (2 if on_alert == "log" else 0)


def test_the_callback_also_runs_before_an_alert_is_raised():
    heard = []
    first_alert([SAME] * 3, alert_callback=heard.append)
    assert heard[0].pattern_details["tools"] == ["search"]


@pytest.mark.parametrize(
    ("limit", "kind", "passes"),
    [
        ({"max_iterations": 4}, "iterations", 4),
        ({"max_tokens": 450}, "tokens", 3),
        ({"max_cost_usd": 0.0015}, "cost", 2),
    ],
)
def test_a_limit_raises_once_it_is_passed_in_any_session_and_mode(limit, kind, passes):
    guard = LoopGuard(on_alert="log", **limit)
    for _ in range(passes):
        guard.session().record(TOKENS)
    with pytest.raises(BudgetExceededError, match=next(iter(limit))) as caught:
        guard.session().record(TOKENS)
    error = caught.value
    assert (error.budget_type, [error.limit]) == (kind, list(limit.values()))
    assert error.actual > error.limit


def test_the_duration_limit():
    guard = LoopGuard(max_duration_seconds=0.01)
    wait_until(lambda: guard.budget.elapsed_seconds > 0.01, "the limit to pass")
    with pytest.raises(DurationExceededError):
        guard.session().record(SAME)


def test_sessions_do_not_see_each_others_steps():
    guard = LoopGuard()
    for _ in range(5):
        guard.session().record(SAME)
    assert guard.budget.summary()["iterations"] == 5


def test_the_callers_dict_is_not_changed():
    step = SAME | TOKENS
    session = LoopGuard().session()
    session.record(step)
    assert step == SAME | TOKENS
    assert session.call_history[0]["cost_usd"] == 0.00075


class Query:
    def __init__(self, text):
        self.text = text


class Unprintable:
    def __repr__(self):
        raise RuntimeError


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "arguments",
    [
        {"when": datetime.date.today(), "raw": b"\xff", "tags": {1, "a"}},
        {(1, 2): float("nan"), 3: None},
        {"query": Query("tea")},
        {"text": "\ud800"},
        Unprintable(),
        cycle(),
    ],
    ids=range(6),
)
def test_arguments_and_outputs_need_not_be_json(arguments):
    step = {"tool_name": "search", "tool_args": arguments, "output": arguments}
    assert first_alert([step] * 3) == ("exact_repeat", 3)


def test_objects_that_differ_are_not_taken_for_the_same():
    session = LoopGuard().session()
    query = Query("")
    for query.text in "abcdef":
        session.record({"tool_name": "search", "tool_args": [query], "output": "ok"})


@pytest.mark.parametrize(
    ("model", "usd"),
    [
        ("gpt-4o", 0.25),
        ("gpt-4o-mini", 0.015),
        ("gpt-4-turbo", 1),
        ("gpt-3.5-turbo", 0.05),
        ("gpt-5", 0.125),
        ("claude-3.5-sonnet", 0.3),
        ("claude-3-5-sonnet-20241022", 0.3),
        ("claude-sonnet-4-20250514", 0.3),
        ("claude-3-haiku", 0.025),
        ("claude-3-opus", 1.5),
        ("gemini-1.5-pro", 0.125),
        ("gemini-1.5-flash", 0.0075),
        ("gemini-2.0-flash", 0.01),
    ],
)
def test_each_model_has_its_own_price(model, usd):
    tracker = BudgetTracker()
    tracker.record(model, 100_000, 0)
    assert tracker.summary()["total_cost_usd"] == usd


@pytest.mark.parametrize(("model", "advice"), [("acme-1", "prices="), (None, 'no "model"')])
def test_a_cost_limit_does_not_count_an_unpriced_model_as_free(model, advice):
    with pytest.raises(UnpricedModelError, match=advice):
        LoopGuard(max_cost_usd=5).session().record(TOKENS | {"model": model})


def test_an_unpriced_model_can_be_given_a_price_or_a_cost():
    guard = LoopGuard(max_cost_usd=5, prices={"acme-1": (1, 2)})
    guard.session().record(TOKENS | {"model": "acme-1"})
    guard.session().record(TOKENS | {"model": "acme-2", "cost_usd": 0.5})
    assert guard.budget.summary()["total_cost_usd"] == 0.5002


def test_without_a_cost_limit_the_summary_names_what_it_leaves_out():
    tracker = BudgetTracker()
    tracker.record("acme-1", 10, 5)
    assert (tracker.summary()["unpriced_models"], tracker.total_tokens) == (["acme-1"], 15)


def test_warnings_come_once_at_each_share():
    ratios = []
    tracker = BudgetTracker(max_iterations=20, warning_callback=lambda _, at: ratios.append(at))
    for _ in range(20):
        tracker.record("gpt-4o", 1, 1)
    assert ratios == [0.5, 0.75, 0.9]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_cost_usd": 0}, "max_cost_usd"),
        ({"max_iterations": 1.5}, "max_iterations"),
        ({"on_alert": "warn"}, "on_alert"),
        ({"on_alert": "callback"}, "alert_callback"),
        ({"detectors": [ExactRepeatDetector]}, "instances"),
        ({"detectors": ["exact_repeat"]}, "instances"),
    ],
)
def test_an_unusable_setting_is_named(options, cause):
    with pytest.raises(ConfigError, match=cause):
        LoopGuard(**options)


def test_negative_tokens_cannot_refund_the_budget():
    with pytest.raises(ConfigError, match="input_tokens"):
        BudgetTracker().record("gpt-4o", -5, 0)


def test_threads_on_one_session_get_exactly_the_limit():
    session = LoopGuard(max_iterations=1500).session()
    with ThreadPoolExecutor(16) as pool:
        steps = [pool.submit(session.record, distinct(each) | TOKENS) for each in range(2000)]
    assert sum(step.exception() is None for step in steps) == 1500
    assert session.summary()["budget"]["total_cost_usd"] == 1.5


def test_memory_stops_growing():
    session = LoopGuard().session()

    def in_use_after(steps):
        for step in steps:
            session.record(distinct(step))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert in_use_after(range(1500)) * 1.1 > in_use_after(range(1500, 5000))
    finally:
        tracemalloc.stop()


def test_whole_numbers_of_any_type_are_token_counts():
    tracker = BudgetTracker()
    tracker.record("gpt-4o", 500.0, 200.0)
    assert tracker.summary()["total_cost_usd"] == 0.00325
    for bad in (1.5, float("nan"), float("inf"), -1):
        with pytest.raises(ConfigError, match="input_tokens"):
            tracker.record("gpt-4o", bad, 0)


def test_a_built_in_detector_checks_a_history():
    detector = ExactRepeatDetector(n=3)
    assert detector.check([SAME] * 3).detector_name == "exact_repeat"
    for history in ([], [SAME] * 2, [SAME] * 3 + [distinct(1)]):
        assert detector.check(history) is None


def test_a_subclass_is_asked_through_its_own_check():
    class ExceptPolls(ExactRepeatDetector):
        def check(self, history):
            return None if history[-1]["tool_name"] == "poll" else super().check(history)

    steps = [SAME | {"tool_name": "poll"}] * 5 + [SAME] * 5
    assert first_alert(steps, detectors=[ExceptPolls()]) == ("exact_repeat", 8)
