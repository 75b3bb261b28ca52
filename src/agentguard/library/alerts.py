"""Runs the chosen detectors over one sequence of steps, and acts on what they find."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Literal, Protocol

from agentguard.detectors import Detector, Step
from agentguard.errors import ConfigError, LoopDetectedError
from agentguard.library.arguments import one_of
from agentguard.library.detectors import (
    BuiltIn,
    CostVelocityDetector,
    ExactRepeatDetector,
    OscillationDetector,
    SemanticSimilarityDetector,
)
from agentguard.library.gate import log
from agentguard.library.steps import DetectionResult, Entry, result_of
from agentguard.tools.functions import is_async

OnAlert = Literal["raise", "log", "callback"]


class HistoryDetector(Protocol):
    def check(self, history: list[Entry], /) -> DetectionResult | None: ...


class Alerts:
    """Which detectors a LoopGuard runs, and what it does when one alerts."""

    def __init__(
        self,
        on_alert: OnAlert,
        callback: Callable[[DetectionResult], object] | None,
        detectors: Iterable[HistoryDetector] | None,
    ) -> None:
        one_of("on_alert", on_alert, "raise", "log", "callback")
        if (on_alert == "callback" or callback is not None) and not callable(callback):
            raise ConfigError(f"alert_callback must be a function, not {callback!r}")
        if callback is not None and is_async(callback):
            raise ConfigError("alert_callback is never awaited, so it cannot be an async def")
        self.on_alert = on_alert
        self._callback = callback
        self.detectors: list[Any] = _the_four() if detectors is None else list(detectors)
        for each in self.detectors:
            if isinstance(each, type) or not hasattr(each, "check"):
                raise ConfigError(
                    "detectors takes instances, such as ExactRepeatDetector(n=3) or an object "
                    f"with a check(history) method, not {each!r}"
                )

    def act(self, found: DetectionResult | None, iteration: int) -> None:
        if found is None:
            return
        if self._callback is not None:
            self._callback(found)
        if self.on_alert == "log":
            log.warning("Loop detected (%s): %s", found.detector_name, found.description)
        elif self.on_alert == "raise":
            message = f"Loop detected ({found.detector_name}): {found.description}"
            raise LoopDetectedError(message, found.detector_name, iteration, found.description)


class Judge:
    """The detectors' memory of one sequence. Not thread-safe."""

    def __init__(self, alerts: Alerts) -> None:
        ours = [each.fresh() for each in alerts.detectors if _is_built_in(each)]
        self._detectors: list[Detector] = ours
        self._of_spend = [each for each in ours if isinstance(each, CostVelocityDetector)]
        self._own = [each for each in alerts.detectors if not _is_built_in(each)]
        self._repeats_itself = alerts.on_alert == "raise"
        self._holding: set[Hashable] = set()

    def observe(self, step: Step, history: Sequence[Entry] = ()) -> DetectionResult | None:
        """One alert at most. Unless it raises, a pattern alerts once for as long as it lasts."""
        holding: dict[Hashable, DetectionResult] = {}
        for detector in self._detectors if step.actions else self._of_spend:
            if pattern := detector.observe(step):
                holding[pattern.detector, pattern.key] = result_of(pattern)
        for own in self._own if history else ():
            if found := own.check(list(history)):
                holding[id(own), found.detector_name] = found
        known = () if self._repeats_itself else self._holding
        self._holding = set(holding)
        return next((found for key, found in holding.items() if key not in known), None)


def _the_four() -> list[Detector]:
    return [
        ExactRepeatDetector(),
        SemanticSimilarityDetector(),
        CostVelocityDetector(),
        OscillationDetector(),
    ]


def _is_built_in(detector: object) -> bool:
    """A subclass with a `check` of its own is a user's detector."""
    return getattr(type(detector), "check", None) is BuiltIn.check
