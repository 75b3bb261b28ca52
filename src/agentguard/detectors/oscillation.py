"""A short cycle of steps whose results never change."""

from collections import deque
from typing import ClassVar, Self

from agentguard.detectors.step import Pattern, Step, named, tools_of
from agentguard.errors import ConfigError

PERIODS = range(2, 6)


class OscillationDetector:
    """Alerts when a cycle of 2 to 5 steps comes round `min_cycles` times, results and all."""

    name: ClassVar[str] = "oscillation"

    def __init__(self, min_cycles: int = 3) -> None:
        if min_cycles < 2:
            raise ConfigError(f"a cycle must come round at least twice, not {min_cycles=}")
        self.min_cycles = min_cycles
        self._steps: deque[Step] = deque(maxlen=PERIODS[-1] * min_cycles)
        self._signatures: list[int] = []

    def fresh(self) -> Self:
        return type(self)(self.min_cycles)

    def observe(self, step: Step) -> Pattern | None:
        signatures = self._signatures
        self._steps.append(step)
        signatures.append(step.signature)
        del signatures[: -len(self._steps)]
        if not self.min_cycles <= signatures.count(step.signature) < len(signatures):
            return None
        for period in PERIODS:
            cycle = signatures[-period:]
            length = period * self.min_cycles
            if signatures[-length:] == cycle * self.min_cycles and len(set(cycle)) > 1:
                steps = list(self._steps)[-length:]
                tools = named(tools_of(steps)) or "the conversation"
                message = f"{tools} went round a cycle of {period} steps {self.min_cycles} times"
                cost = sum(each.cost for each in steps)
                key = frozenset(cycle)
                return Pattern(self.name, message, key, steps[0], step, cost, steps[:period])
        return None
