"""A call is sent ahead of the detectors only while they cannot stop it."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from agentguard.detectors import Action, NoProgressDetector, Step

RESULTS = ["ok", "", "Error: permission denied", "not found", "3 of 50", "4 of 50", "a red door"]
steps = st.tuples(st.integers(0, 2), st.integers(0, 3), st.sampled_from(RESULTS))


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(cycle=st.lists(steps, min_size=1, max_size=12), pause=st.sampled_from([0, 8, 30]))
@example(cycle=[(0, 0, "ok")], pause=0)
def test_no_alert_comes_unforeseen(cycle, pause):
    detector = NoProgressDetector()
    for number, (tool, argument, result) in enumerate(cycle * 20):
        foreseen = detector.could_alert_next()
        action = Action(f"tool{tool}", f'{{"item": {argument}}}', result)
        if detector.observe(Step([action], number, number * pause, 0, waited=pause)):
            assert foreseen
            return


def test_steady_work_is_never_on_the_brink():
    detector = NoProgressDetector()
    for number in range(50):
        detector.observe(Step([Action("count", "{}", f"{number} of 50 done")], number, 0, 0))
        assert not detector.could_alert_next()
