"""Money spent too fast."""

from collections import deque
from typing import ClassVar, Self

from agentguard.detectors.step import Pattern, Step
from agentguard.errors import ConfigError
from agentguard.money import Nanos, dollars, to_nanos

WINDOW = 60.0
_GRAIN = 0.05  # spend this close together shares an entry, which bounds the memory


class LastMinute:
    """What was really spent in the last 60 seconds. Nothing is extrapolated."""

    def __init__(self) -> None:
        self._entries: deque[tuple[float, Nanos]] = deque()
        self._total = 0

    def add(self, cost: Nanos, now: float) -> Nanos:
        """Count a cost, and return the window's total."""
        entries = self._entries
        while entries and entries[0][0] <= now - WINDOW:
            self._total -= entries.popleft()[1]
        self._total += cost
        if entries and now - entries[-1][0] < _GRAIN:
            entries[-1] = entries[-1][0], entries[-1][1] + cost
        else:
            entries.append((now, cost))
        return self._total


class CostVelocityDetector:
    """Alerts when more than `max_usd_per_min` was spent within the last minute."""

    name: ClassVar[str] = "cost_velocity"

    def __init__(self, max_usd_per_min: float = 2.0) -> None:
        if not 0 < max_usd_per_min < float("inf"):
            raise ConfigError(f"max_usd_per_min must be an amount above 0, not {max_usd_per_min}")
        self.max_usd_per_min = max_usd_per_min
        self._limit = to_nanos(max_usd_per_min)
        self._window = LastMinute()

    def fresh(self) -> Self:
        return type(self)(self.max_usd_per_min)

    def observe(self, step: Step) -> Pattern | None:
        spent = self._window.add(step.cost, step.at)
        if spent <= self._limit:
            return None
        return Pattern(self.name, too_fast(spent, self._limit), None, step, step, spent)


def too_fast(spent: Nanos, limit: Nanos) -> str:
    return f"spend passed {dollars(limit)} a minute, with {dollars(spent)} in the last 60 seconds"
