"""Results that are nearly the same, step after step."""

import math
import re
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise, repeat
from operator import mul
from typing import ClassVar, Self

from agentguard.detectors.results import only_acknowledges, setback_in
from agentguard.detectors.step import Pattern, Step, named, tools_of
from agentguard.detectors.text import words
from agentguard.errors import ConfigError

_MEASURE = re.compile(r"\d+|[#=█■]+")  # a number or a progress bar
_LONG = 1000
_PASSAGE = 16


@dataclass(slots=True)
class _Output:
    step: Step
    calls: int = 0
    said: str = ""  # the model's own words, in a step without tools
    result: str = ""


class SemanticSimilarityDetector:
    """Alerts when `n` results in a row each have a TF-IDF cosine of `threshold` with the next."""

    name: ClassVar[str] = "semantic_similarity"

    def __init__(self, threshold: float = 0.92, n: int = 3) -> None:
        if n < 2 or not 0 < threshold <= 1:
            raise ConfigError(
                "similarity needs n of 2 or more and a threshold above 0 and up to 1,"
                f" not {n=} and {threshold=}"
            )
        self.threshold = threshold
        self.n = n
        self._outputs: deque[_Output] = deque(maxlen=n)

    def fresh(self) -> Self:
        return type(self)(self.threshold, self.n)

    def observe(self, step: Step) -> Pattern | None:
        outputs = self._outputs
        output = _output_of(step)
        if output is None or (outputs and not self._may_repeat(outputs[-1], output)):
            outputs.clear()
        if output is not None:
            outputs.append(output)
        if len(outputs) < self.n:
            return None
        similarity = min(
            least_cosine([each.result for each in outputs]),
            least_cosine([each.said for each in outputs]),
        )
        if similarity < self.threshold:
            return None
        steps = [each.step for each in outputs]
        tools = tools_of(steps)
        subject = f"results of {named(tools)}" if tools else "messages"
        message = f"{self.n} {subject} in a row were {math.floor(similarity * 100)}% alike"
        cost = sum([each.cost for each in steps])
        key = frozenset(tools)
        return Pattern(self.name, message, key, steps[0], step, cost, steps, similarity)

    def _may_repeat(self, before: _Output, after: _Output) -> bool:
        """Rules out results that differ widely, a poll that advances, and other work done."""
        if before.step.signature == after.step.signature:
            return True
        if before.step.remark != after.step.remark:
            return False
        earlier, later = before.result, after.result
        if not (self._overlap(earlier, later) and self._overlap(before.said, after.said)):
            return False
        if before.calls == after.calls:
            # Texts that read the same here differ further in than is read.
            return earlier != later and _MEASURE.findall(earlier) == _MEASURE.findall(later)
        action = after.step.actions[0]
        if not action.tool:
            return _MEASURE.findall(earlier) == _MEASURE.findall(later) or action.relayed
        return (
            action.is_error or not only_acknowledges(later) or bool(setback_in(later, action.tool))
        )

    def _overlap(self, one: str, other: str) -> bool:
        """Far cheaper than the cosine, and true of any texts that are really alike."""
        if one == other:
            return True
        if len(one) > _LONG and self.threshold >= 0.8:
            starts = range(0, len(one) - _PASSAGE, len(one) // 8)
            return sum([one[at : at + _PASSAGE] in other for at in starts]) >= 3
        used = words(one)
        distinct = set(used)
        # The most that the squares of its word counts can add up to.
        weight = (len(used) - len(distinct) + 1) ** 2 + len(distinct) - 1
        return len(distinct.difference(words(other))) <= (1 - self.threshold**2) * weight


def least_cosine(texts: Sequence[str]) -> float:
    """The lowest TF-IDF cosine between neighbours, with these texts as the corpus."""
    if len(set(texts)) == 1:
        return 1.0
    counts = [_counted(text) for text in texts]
    idf = [math.log((1 + len(texts)) / (1 + holding)) + 1 for holding in range(len(texts) + 1)]
    holding = Counter(chain.from_iterable(counts))
    weights = list(map(idf.__getitem__, holding.values()))
    vectors = [list(map(mul, map(count.get, holding, repeat(0)), weights)) for count in counts]
    return min(_cosine(one, other) for one, other in pairwise(vectors))


@lru_cache(maxsize=8)  # each text is counted again at the next steps
def _counted(text: str) -> Counter[bytes]:
    return Counter(words(text))


def _cosine(one: list[float], other: list[float]) -> float:
    a, b = math.hypot(*one), math.hypot(*other)
    if not a or not b:
        return 0.0
    return round((a * a + b * b - math.dist(one, other) ** 2) / (2 * a * b), 9)  # law of cosines


def _output_of(step: Step) -> _Output | None:
    output = _Output(step)
    for action in step.actions:
        if action.exempt or action.result is None:
            return None
        output.calls += action.call
        output.result += f" {action.result}" if output.result else action.result
        if not action.tool:
            output.said += action.arguments
    return output if step.actions else None
