"""The detectors by themselves, at their documented thresholds."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentguard.detectors import (
    Action,
    CostVelocityDetector,
    ExactRepeatDetector,
    NoProgressDetector,
    OscillationDetector,
    SemanticSimilarityDetector,
    Step,
)
from agentguard.detectors.similarity import least_cosine
from agentguard.errors import ConfigError

PROSE = (
    "I looked through every folder of the project and the settings file that you mention does not"
    " seem to be in any of them, so I will look through the folders of the project once more"
)


def alerts(detector, actions):
    """The steps at which it alerts."""
    steps = (Step([Action(*action)], n) for n, action in enumerate(actions))
    return [step.number for step in steps if detector.observe(step)]


@pytest.mark.parametrize("result", ["same", None])
@pytest.mark.parametrize("n", [2, 3, 5])
def test_exact_repeat(n, result):
    calls = [("f", '{"a": 1, "b": 2}', result), ("f", '{"b":2,"a":1}', result)] * 3
    assert alerts(ExactRepeatDetector(n=n), calls) == list(range(n - 1, 6))


def test_exact_repeat_looks_at_the_tool_the_arguments_and_the_result():
    for part in range(3):
        actions = [[str(n) if at == part else "x" for at in range(3)] for n in range(9)]
        assert alerts(ExactRepeatDetector(), actions) == []


@pytest.mark.parametrize(
    ("period", "first"), [(1, None), (2, 5), (3, 8), (4, 11), (5, 14), (6, None)]
)
def test_oscillation(period, first):
    found = alerts(OscillationDetector(), [("f", str(n % period), "ok") for n in range(30)])
    assert found == (list(range(first, 30)) if first else [])


def test_oscillation_spares_a_cycle_whose_results_move():
    assert alerts(OscillationDetector(), [("f", str(n % 2), str(n)) for n in range(30)]) == []


def test_the_cosine_weighs_words_by_their_rarity():
    rare = math.log(3 / 2) + 1
    assert least_cosine(["a a b", "a c"]) == pytest.approx(
        2 / math.hypot(2, rare) / math.hypot(1, rare)
    )


@pytest.mark.parametrize("copies", [1, 12])
def test_similarity(copies):
    endings = ["now", "again", "today"]
    actions = [("think", word, f"{PROSE * copies} {word}") for word in endings]
    assert alerts(SemanticSimilarityDetector(), actions) == [2]
    assert alerts(SemanticSimilarityDetector(n=2), actions) == [1, 2]
    assert alerts(SemanticSimilarityDetector(threshold=1.0), actions) == []


@pytest.mark.parametrize(
    "action",
    [
        lambda n: ("status", "", f"{PROSE} {n}%"),
        lambda n: ("edit", f"{n}.py", "ok"),
        lambda n: ("edit", f"{n}.py", None),
        lambda n: ("read", str(n), " ".join(PROSE.split()[n * 6 : n * 6 + 8])),
    ],
)
def test_similarity_spares_progress(action):
    assert alerts(SemanticSimilarityDetector(), map(action, range(6))) == []


def test_cost_velocity():
    detector = CostVelocityDetector(max_usd_per_min=2.0)
    found = [bool(detector.observe(Step([], 0, at, 10**9))) for at in (0, 1, 2, 61.5, 200)]
    assert found == [False, False, True, False, False]


def test_no_progress_without_results():
    assert alerts(NoProgressDetector(), [("f", "x")] * 10) == [9]
    assert alerts(NoProgressDetector(), [("f", str(n)) for n in range(99)]) == []


def test_a_fresh_detector_keeps_the_settings_and_not_the_memory():
    used = ExactRepeatDetector(n=2)
    alerts(used, [("f", "x")] * 5)
    assert alerts(used.fresh(), [("f", "x")] * 2) == [1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: ExactRepeatDetector(n=1),
        lambda: OscillationDetector(min_cycles=0),
        lambda: SemanticSimilarityDetector(threshold=92),
        lambda: CostVelocityDetector(max_usd_per_min=math.nan),
        lambda: NoProgressDetector(patience=-1),
    ],
)
def test_a_threshold_that_makes_no_sense_is_refused(make):
    with pytest.raises(ConfigError):
        make()


TEXTS = st.sampled_from(["", "ok", "Error", "[]", "\ud800", "[" * 5000, "1" * 9000]) | st.text()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(TEXTS, TEXTS, TEXTS | st.none()), max_size=15), TEXTS)
def test_any_step_made_a_dozen_times_is_found_whatever_came_before(before, text):
    actions = [*before, *[("tool", text, text)] * 12]
    for detector in (NoProgressDetector(), ExactRepeatDetector(), SemanticSimilarityDetector()):
        assert len(actions) - 1 in alerts(detector, actions)
