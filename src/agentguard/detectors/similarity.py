"""Results that are nearly the same, step after step."""

import math
import re
from collections import Counter, deque
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import ClassVar, Self

from agentguard.detectors.step import Pattern, Step, named, tools_of
from agentguard.detectors.text import words
from agentguard.errors import ConfigError

_NUMBER = re.compile(r"\d+")
_DONE = re.compile(
    r"\b(?:ok|done|success\w*|(?:updat|edit|creat|delet|sav|mov|add|appli)ed|written|wrote|sent)\b"
)


class SemanticSimilarityDetector:
    """Alerts when `n` results in a row each have a TF-IDF cosine of `threshold` with the next."""

    name: ClassVar[str] = "semantic_similarity"

    def __init__(self, threshold: float = 0.92, n: int = 3) -> None:
        if n < 2 or not 0 < threshold <= 1:
            raise ConfigError(
                f"similarity needs n of 2 or more and a threshold above 0 and up to 1,"
                f" not {n=} and {threshold=}"
            )
        self.threshold = threshold
        self.n = n
        self._steps: deque[Step] = deque(maxlen=n)

    def fresh(self) -> Self:
        return type(self)(self.threshold, self.n)

    def observe(self, step: Step) -> Pattern | None:
        steps = self._steps
        if steps and not self._may_repeat(steps[-1], step):
            steps.clear()
        for action in step.actions:
            if action.exempt or action.result is None:
                steps.clear()
                return None
        steps.append(step)
        if len(steps) < self.n:
            return None
        similarity = least_cosine([_results(each) for each in steps])
        if similarity >= self.threshold and _says_little(step):
            similarity = min(similarity, _sameness_of_calls(steps))
        if similarity < self.threshold:
            return None
        tools = tools_of(steps)
        subject = f"results of {named(tools)}" if tools else "messages"
        message = f"{self.n} {subject} in a row were {math.floor(similarity * 100)}% alike"
        cost = sum(each.cost for each in steps)
        key = frozenset(tools)
        return Pattern(self.name, message, key, steps[0], step, cost, list(steps), similarity)

    def _may_repeat(self, before: Step, step: Step) -> bool:
        """Rules out, cheaply, results that differ widely and polls that advance."""
        if before.signature == step.signature:
            return True
        earlier, later = _results(before), _results(step)
        if _calls(before) == _calls(step) and (
            earlier == later  # they differ in a part that is too far in to be read
            or _NUMBER.findall(earlier) != _NUMBER.findall(later)
        ):
            return False
        one, other = set(words(earlier)), set(words(later))
        return len(one & other) >= self.threshold**2 * 0.75 * min(len(one), len(other))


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
    lengths = math.hypot(*one), math.hypot(*other)
    if not all(lengths):
        return 0.0
    squares = lengths[0] ** 2 + lengths[1] ** 2 - math.dist(one, other) ** 2
    return round(squares / (2 * lengths[0] * lengths[1]), 9)


def _says_little(step: Step) -> bool:
    """An acknowledgement, or a user's message, is the same whatever work it answers."""
    result = _results(step)
    if any(action.tool and action.failed for action in step.actions):
        return False
    if not any(action.tool or action.arguments for action in step.actions):
        return False
    if not any(action.tool for action in step.actions):
        return True
    return len(result.split(None, 4)) < 5 or _DONE.search(result, 0, 200) is not None


def _sameness_of_calls(steps: Sequence[Step]) -> float:
    if len({_calls(step) for step in steps}) == 1:
        return 1.0
    if any(action.tool for action in steps[-1].actions):
        return 0.0  # one other file name makes it other work, however long the arguments
    return least_cosine([step.actions[0].arguments for step in steps])


def _results(step: Step) -> str:
    return "\n".join([action.result or "" for action in step.actions])


def _calls(step: Step) -> int:
    return sum([action.call for action in step.actions])
