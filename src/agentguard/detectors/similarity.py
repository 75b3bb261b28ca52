"""Results that are nearly the same, step after step."""

import math
import re
from collections import Counter, deque
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import ClassVar, NamedTuple, Self

from agentguard.detectors.step import Pattern, Step, named, tools_of
from agentguard.detectors.text import words
from agentguard.detectors.verdicts import Verdict, verdict_of
from agentguard.errors import ConfigError

_NUMBER = re.compile(r"\d+")


class _Output(NamedTuple):
    step: Step
    calls: int
    said: str  # the model's own words, in a step without tools
    result: str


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
        """Rules out results that differ widely, polls that advance, and other work that went well."""
        if before.step.signature == after.step.signature:
            return True
        if before.result != after.result and not self._overlap(before.result, after.result):
            return False
        if before.calls == after.calls:
            if before.result == after.result:  # they differ further in than is read
                return False
            return _NUMBER.findall(before.result) == _NUMBER.findall(after.result)
        action = after.step.actions[0]
        if not action.tool or action.is_error:
            return True
        return verdict_of(after.result, action.tool) is not Verdict.ACKNOWLEDGED

    def _overlap(self, one: str, other: str) -> bool:
        """Far cheaper than the cosine, and true of any texts that are really alike."""
        ours, theirs = set(words(one)), set(words(other))
        return len(ours & theirs) >= 0.75 * self.threshold**2 * min(len(ours), len(theirs))


def least_cosine(texts: Sequence[str]) -> float:
    """The lowest TF-IDF cosine between neighbours, with these texts as the corpus."""
    if len(set(texts)) == 1:
        return 1.0
    counts = [Counter(words(text)) for text in texts]
    idf = [math.log((1 + len(texts)) / (1 + holding)) + 1 for holding in range(len(texts) + 1)]
    holding = Counter(chain.from_iterable(counts))
    weights = [idf[count] for count in holding.values()]
    vectors = [
        [count.get(word, 0) * weight for word, weight in zip(holding, weights, strict=True)]
        for count in counts
    ]
    return min(_cosine(one, other) for one, other in pairwise(vectors))


def _cosine(one: list[float], other: list[float]) -> float:
    a, b = math.hypot(*one), math.hypot(*other)
    if not a or not b:
        return 0.0
    return round((a * a + b * b - math.dist(one, other) ** 2) / (2 * a * b), 9)  # law of cosines


def _output_of(step: Step) -> _Output | None:
    calls, said, result = 0, "", ""
    for action in step.actions:
        if action.exempt or action.result is None:
            return None
        calls += action.call
        said += "" if action.tool else action.arguments
        result += f"{action.result}\n"
    return _Output(step, calls, said, result) if step.actions else None
