"""The built-in detectors, with the `check(history)` that a user's own has too."""

from collections.abc import Iterable
from typing import cast

from agentguard import detectors
from agentguard.library.steps import DetectionResult, Entry, actions_of, as_text, result_of, seconds
from agentguard.money import to_nanos


class BuiltIn:
    def check(self, history: Iterable[Entry]) -> DetectionResult | None:
        """What holds at the last of these steps. A session feeds them one by one instead."""
        detector, pattern = cast(detectors.Detector, self).fresh(), None
        for number, entry in enumerate(history):
            actions = actions_of(entry, as_text(entry.get("tool_args")))
            at, cost = seconds(entry.get("timestamp")), to_nanos(entry.get("cost_usd") or 0)
            judged = actions or isinstance(self, detectors.CostVelocityDetector)
            step = detectors.Step(actions, number, at, cost)
            pattern = detector.observe(step) if judged else None
        return result_of(pattern) if pattern else None


class ExactRepeatDetector(BuiltIn, detectors.ExactRepeatDetector):
    """The same call with the same result, `n` times in a row."""


class SemanticSimilarityDetector(BuiltIn, detectors.SemanticSimilarityDetector):
    """`n` results in a row whose TF-IDF cosine is at least `threshold`."""


class CostVelocityDetector(BuiltIn, detectors.CostVelocityDetector):
    """More than `max_usd_per_min` spent within one minute."""


class OscillationDetector(BuiltIn, detectors.OscillationDetector):
    """A cycle of 2 to 5 steps, `min_cycles` times over."""


class NoProgressDetector(BuiltIn, detectors.NoProgressDetector):
    """Steps that keep bringing nothing new."""
