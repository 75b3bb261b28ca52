"""Whether the agent still learns anything new."""

from typing import ClassVar, Self

from agentguard.detectors.exact import repeated
from agentguard.detectors.step import Pattern, Step, Stretch, named, tools_of


class NoProgressDetector:
    name: ClassVar[str] = "no_progress"

    def __init__(self, patience: float = 7.5) -> None:
        self.patience = patience
        self._seen: dict[object, None] = {}
        self._score = 0.0
        self._stall: Stretch | None = None

    def fresh(self) -> Self:
        return type(self)(self.patience)

    def observe(self, step: Step) -> Pattern | None:
        known = True
        for action in step.actions:
            key = action.outcome if action.failed else (action.call, action.outcome)
            known &= key in self._seen
            self._seen[key] = None
            if len(self._seen) > 256:
                del self._seen[next(iter(self._seen))]
        if not known or self._stall is None:
            self._score, self._stall = 0.0, Stretch(step)
            return None
        stall = self._stall
        stall.add(step)
        if not all(action.exempt for action in step.actions):
            self._score += 1 / (1 + (step.waited / 15) ** 2)
        if self._score < self.patience:
            return None
        tools = tools_of(stall.latest)
        message = f"{named(tools) or 'the messages'} brought nothing new in {stall.length} steps"
        if stall.first.signature == step.signature:
            message = f"{repeated(step)} {stall.length} times"
        return Pattern(
            self.name, message, frozenset(tools), stall.first, step, stall.cost, stall.latest[:]
        )
