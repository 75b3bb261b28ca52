"""Whether the agent still learns anything new.

Each step gets a staleness, from 0 for work done to 1 for a plain repeat. The agent is stuck when

- the last ten steps brought no news or work and are mostly stale,
- stale steps have outweighed the others over more than ten steps, or
- one call keeps failing in the same way, whatever is done in between.
"""

from collections import Counter, deque
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar, Self

from agentguard.detectors.exact import repeated
from agentguard.detectors.novelty import REMEMBERED, Judged, Memory, Novelty
from agentguard.detectors.results import GLANCE, Setback, tells_of_failure
from agentguard.detectors.step import Action, Pattern, Step, named, tools_of
from agentguard.errors import ConfigError
from agentguard.money import Nanos

WINDOW = 10
_STALENESS = {Novelty.CHECK: 0.5, Novelty.MISS: 0.75, Novelty.BARRED: 1.0, Novelty.REPEAT: 1.0}
_ALL_BUT_SPENT = 9.5  # a window this stale stops even an agent that is trying something different
_TOLERATED = 0.5  # a stretch that is no staler than this may go on for ever
_SAME_FAILURES = 15
_MOST_FAILING = 8  # calls whose failures are counted at one time

# The pause, in seconds, at which a repeat counts half. Waiting seldom cures a failure.
_POLLING_PAUSE = 20.0
_FAILING_PAUSE = 60.0


@dataclass(slots=True)
class _Entry:
    step: Step
    novelty: Novelty
    staleness: float
    spent_before: Nanos


@dataclass(slots=True)
class _Tally:
    first: _Entry
    score: float = 0.0
    outcome: int = 0


class NoProgressDetector:
    """Alerts when the agent has stopped learning anything new.

    `patience` is the staleness that ten steps may not reach, and `endurance` the most that a
    longer stretch may gather above half a point a step.
    """

    name: ClassVar[str] = "no_progress"

    def __init__(self, patience: float = 6.0, endurance: float = 4.0) -> None:
        if not (patience > 0 and endurance > 0):
            raise ConfigError(f"both must be above 0, not {patience=} and {endurance=}")
        self.patience = patience
        self.endurance = endurance
        self._memory = Memory()
        self._recent: deque[_Entry] = deque(maxlen=2 * WINDOW)
        self._seen_again: set[int] = set()  # calls and results, since the last news
        self._stretch: _Tally | None = None
        self._failing: dict[int, _Tally] = {}
        self._spent = 0

    def fresh(self) -> Self:
        return type(self)(self.patience, self.endurance)

    def observe(self, step: Step) -> Pattern | None:
        if not step.actions:
            return None
        judged = self._memory.judge(step)
        deciding = judged[0] if len(judged) == 1 else _deciding(judged)
        novelty = deciding.novelty
        pace = self._pace(step, deciding) if novelty in _STALENESS else 1.0
        entry = _Entry(step, novelty, _STALENESS.get(novelty, 0.0) * pace, self._spent)
        self._spent += step.cost
        if novelty <= Novelty.NEWS:
            self._seen_again.clear()
        elif novelty is not Novelty.WORK and len(self._seen_again) < REMEMBERED:
            for action in step.actions:
                self._seen_again.update((action.call, action.outcome))
        self._recent.append(entry)
        self._follow_stretch(entry, pace)
        if failing := self._follow_failures(entry, pace):
            return self._pattern(failing.first, "kept failing in the same way for")
        if novelty not in _STALENESS:
            return None
        stretch = self._stretch
        is_repeat = novelty >= Novelty.BARRED
        # A burst of retries is for the window to judge: many a healthy run recovers from one.
        is_long = stretch and step.number - stretch.first.step.number >= WINDOW
        if is_repeat and stretch and is_long and stretch.score >= self.endurance:
            first = min(stretch.first, self._beginning(), key=lambda each: each.step.number)
            return self._pattern(first, "brought next to nothing new in")
        needed = self.patience if is_repeat else max(self.patience, _ALL_BUT_SPENT)
        if len(self._recent) >= WINDOW and self._staleness() >= needed:
            return self._pattern(self._beginning(), "brought nothing new in")
        return None

    def could_alert_next(self) -> bool:
        """False only if no step, however stale, can make it alert."""
        window = sum(entry.staleness for entry in islice(reversed(self._recent), WINDOW))
        return (
            window + 1 >= self.patience
            or (self._stretch.score if self._stretch else 0) + 1 >= self.endurance
            or any(2 * tally.score >= _SAME_FAILURES for tally in self._failing.values())
        )

    def _pace(self, step: Step, judged: Judged) -> float:
        """Near 1 for a hurried step, and near 0 after a long pause, in whichever step it fell."""
        pause = step.waited
        if judged.since is not None:
            for entry in islice(reversed(self._recent), max(0, step.number - judged.since - 1)):
                pause = max(pause, entry.step.waited)
        half = _POLLING_PAUSE if judged.setback in (None, Setback.ABSENT) else _FAILING_PAUSE
        return 1.0 if pause < half / 4 else 1 / (1 + (pause / half) ** 3)

    def _follow_stretch(self, entry: _Entry, pace: float) -> None:
        gain = (_STALENESS.get(entry.novelty, 0.0) - _TOLERATED) * pace
        if entry.novelty is Novelty.BARRED:  # a batch may go on while some of its items work
            gain = 0.0
        if self._stretch is None and gain > 0:
            self._stretch = _Tally(self._beginning())
        if self._stretch is not None:
            self._stretch.score += gain
            if entry.novelty is Novelty.CHANGE or self._stretch.score <= 0:
                self._stretch = None

    def _follow_failures(self, entry: _Entry, pace: float) -> _Tally | None:
        """The count of a call that has failed too often in the same way, if there is one."""
        if entry.novelty is Novelty.CHANGE:
            self._failing.clear()
        if entry.novelty not in _STALENESS:
            if self._failing and self._memory.has_new_target():  # a batch moves on; a stall stays
                for each in self._failing.values():
                    each.score -= 1
                self._failing = {call: t for call, t in self._failing.items() if t.score > 0}
            return None
        for action in entry.step.actions:
            tally = self._failing.pop(action.call, None)
            if tally is None or tally.outcome != action.outcome:
                if not _ends_badly(action):
                    continue
                tally = _Tally(entry, outcome=action.outcome)
            tally.score += pace
            self._failing[action.call] = tally
            if len(self._failing) > _MOST_FAILING:
                del self._failing[next(iter(self._failing))]
            if tally.score >= _SAME_FAILURES:
                return tally
        return None

    def _staleness(self) -> float:
        """Of the window, which is not stale at all if it holds news or work."""
        total = 0.0
        for entry in islice(reversed(self._recent), WINDOW):
            if entry.novelty <= Novelty.WORK and not self._went_stale(entry):
                return 0.0
            total += entry.staleness
        return total

    def _went_stale(self, entry: _Entry) -> bool:
        """The first round of a cycle looks like news, until it comes round again."""
        if entry.novelty is Novelty.NEWS:
            return any(action.outcome in self._seen_again for action in entry.step.actions)
        if entry.novelty is Novelty.WORK:
            return any(action.call in self._seen_again for action in entry.step.actions)
        return False

    def _beginning(self) -> _Entry:
        """Going back, the last step that is stale, or that a later one repeats."""
        first = self._recent[-1]
        later: set[int] = set()
        for entry in reversed(self._recent):
            if (
                entry.novelty in _STALENESS
                or self._went_stale(entry)
                or entry.step.signature in later
            ):
                first = entry
            elif entry.novelty is not Novelty.ALLOWED:
                break
            later.add(entry.step.signature)
        return first

    def _pattern(self, first: _Entry, what: str) -> Pattern:
        last = self._recent[-1].step
        length = last.number - first.step.number + 1
        steps = [each.step for each in self._recent if each.step.number >= first.step.number]
        counts = Counter(step.signature for step in steps)
        recurring = [step for step in steps if counts[step.signature] > 1]
        shown = recurring if 2 * len(recurring) >= len(steps) else steps
        tools = tools_of(shown)
        if len(counts) == 1:
            message = f"{repeated(last)} {length} times"
        else:
            message = f"{named(tools) or 'its messages'} {what} {length} steps"
        cost = self._spent - first.spent_before
        return Pattern(self.name, message, frozenset(tools), first.step, last, cost, shown)


def _deciding(judged: list[Judged]) -> Judged:
    """Of parallel calls, any that got somewhere; failing that, the stalest."""
    best = min(judged, key=lambda each: each.novelty)
    if best.novelty <= Novelty.WORK:
        return best
    return max(judged, key=lambda each: each.novelty)


def _ends_badly(action: Action) -> bool:
    result = action.result or ""
    return bool(action.tool and not action.exempt) and (
        action.is_error
        or tells_of_failure(result[-GLANCE:], action.tool)
        or (len(result) > GLANCE and tells_of_failure(result[:GLANCE], action.tool))
    )
