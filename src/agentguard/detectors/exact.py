"""The same call with the same result, several times in a row."""

from typing import ClassVar, Self

from agentguard.detectors.step import Pattern, Step, Stretch, named, tools_of
from agentguard.errors import ConfigError


class ExactRepeatDetector:
    """Alerts when `n` steps in a row make the same call and get the same result."""

    name: ClassVar[str] = "exact_repeat"

    def __init__(self, n: int = 3) -> None:
        if n < 2:
            raise ConfigError(f"a repeat takes at least 2 steps, not n={n}")
        self.n = n
        self._run: Stretch | None = None

    def fresh(self) -> Self:
        return type(self)(self.n)

    def observe(self, step: Step) -> Pattern | None:
        run = self._run
        if run is None or run.first.signature != step.signature:
            self._run = Stretch(step)
            return None
        run.add(step)
        if run.length < self.n:
            return None
        message = f"{repeated(step)} {run.length} times in a row"
        return Pattern(self.name, message, step.signature, run.first, step, run.cost, [step])


def repeated(step: Step) -> str:
    """What a step that repeats did, to be followed by how often."""
    tools = named(tools_of([step]))
    if not tools:
        return "the same messages were exchanged"
    if all(action.result is None for action in step.actions):
        return f"{tools} got the same arguments"
    return f"{tools} returned the same result"
