"""Remembers what a conversation has tried and been told, and says how new each action is."""

import re
from collections import deque
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple, TypeVar

from agentguard.detectors.results import GLANCE, Setback, only_acknowledges, setback_in
from agentguard.detectors.step import Action, Step
from agentguard.detectors.text import words

REMEMBERED = 128  # calls and results; a longer cycle is not seen
_COMPARED = 8  # recent calls that a call may be a rewording of
_LONG_FAILURE = 600  # a failure this long, such as a traceback, has something to teach
_FEW_NEW_WORDS = 0.15

# What a call is aimed at: an argument that is one word or number, or a path or file in any text.
_TARGET = re.compile(
    r"""(?<=")[^"\s]++(?="[],}])|(?<=[:,[])-?[\d.]++(?=[],}])"""
    r"|(?<![\w-])[\w-]++(?:/[\w/.-]++|\.\w{1,4}\b)"
)
_LITERAL = re.compile(r"\d++|'[\w-]++'")
_JSON_KEY = re.compile(r'"\w+"(?=:)')

_Value = TypeVar("_Value")


class Novelty(IntEnum):
    """From the most that an action can bring to the least."""

    CHANGE = auto()  # a call made before has a new result: the world has moved
    NEWS = auto()  # a new call with a new result
    WORK = auto()  # a new call that is only acknowledged
    ALLOWED = auto()  # the user lets this tool repeat
    CHECK = auto()  # another look after progress, or a look at something else that shows nothing
    MISS = auto()  # a different attempt that came to nothing
    REPEAT = auto()  # what was tried before, in these words or others, or a known failure again


@dataclass(slots=True)
class Judged:
    novelty: Novelty
    setback: Setback | None
    since: int | None  # the step at which this call last had this result


class _Terms(NamedTuple):
    words: frozenset[bytes]
    targets: frozenset[str]
    literals: frozenset[str]


class Memory:
    def __init__(self) -> None:
        self._pairs: dict[int, Judged] = {}  # by call and result, as of their last step
        self._outcomes: dict[int, None] = {}  # results, and failures less the words of their call
        self._latest: dict[int, int] = {}  # by call, its latest result
        self._wordings: deque[str] = deque(maxlen=_COMPARED + 1)  # the last is the one being judged
        self._progress_at = -1

    def judge(self, step: Step) -> list[Judged]:
        judged = [self._judge(action, step.number) for action in step.actions]
        for each in judged:
            if each.novelty <= Novelty.WORK and each.since is None:
                self._progress_at = step.number
        return judged

    def has_new_target(self) -> bool:
        """Whether the latest call is aimed at something that the calls before it were not."""
        *earlier, latest = map(_terms, self._wordings)
        return bool(latest.targets.difference(*[each.targets for each in earlier]))

    def _judge(self, action: Action, number: int) -> Judged:
        wording = _ends(action.arguments)
        if action.relayed:
            wording += f" {_ends(action.result or '')}"
        self._wordings.append(wording)
        pair = hash((action.call, action.outcome))
        if (before := self._pairs.get(pair)) is not None:
            since, setback = before.since, before.setback
            if setback or (since or 0) >= self._progress_at:
                novelty = Novelty.REPEAT
            elif self._latest.get(action.call, action.outcome) == action.outcome:
                novelty = Novelty.CHECK
            else:  # such as the status of the next job, which goes the way of the last
                novelty = Novelty.CHANGE
        else:
            since, setback = None, _setback_of(action)
            novelty = self._of_new_pair(action, setback)
        if action.exempt:
            novelty = min(novelty, Novelty.ALLOWED)
        _remember(self._pairs, pair, Judged(novelty, setback, number))
        _remember(self._outcomes, action.outcome, None)
        _remember(self._latest, action.call, action.outcome)
        return Judged(novelty, setback, since)

    def _of_new_pair(self, action: Action, setback: Setback | None) -> Novelty:
        result = action.result or ""
        is_known = action.outcome in self._outcomes
        if action.relayed and self._has_few_new_words():
            return Novelty.REPEAT
        if action.call in self._latest and not (setback and is_known):
            return Novelty.CHANGE
        if not setback:
            if not is_known:
                return Novelty.NEWS
            if only_acknowledges(result):
                return Novelty.WORK
            if self.has_new_target() or self._has_new_literal():
                return Novelty.CHECK
        elif not is_known and len(result) >= _LONG_FAILURE:
            return Novelty.CHECK
        elif not is_known and not self._is_known_but_for_echo(result):
            return Novelty.CHECK if self.has_new_target() else Novelty.MISS
        elif setback is Setback.FAILED:
            return Novelty.REPEAT
        elif self.has_new_target():
            return Novelty.CHECK
        return Novelty.REPEAT if self._is_reworded() else Novelty.MISS

    def _is_known_but_for_echo(self, failure: str) -> bool:
        """`No table a` and `No table b` are one failure, if a and b are what was asked for."""
        template = hash(frozenset(words(failure)) - _terms(self._wordings[-1]).words)
        is_known = template in self._outcomes
        _remember(self._outcomes, template, None)
        return is_known

    def _is_reworded(self) -> bool:
        """Whether it shares half its words with a recent call, or half of that call's."""
        *earlier, latest = (_terms(wording).words for wording in self._wordings)
        return any(2 * len(latest & each) >= min(len(latest), len(each)) > 0 for each in earlier)

    def _has_new_literal(self) -> bool:
        *earlier, latest = (_terms(wording).literals for wording in self._wordings)
        return bool(latest.difference(*earlier))

    def _has_few_new_words(self) -> bool:
        *earlier, latest = (_terms(wording).words for wording in self._wordings)
        return len(latest.difference(*earlier)) <= _FEW_NEW_WORDS * len(latest)


def _setback_of(action: Action) -> Setback | None:
    return Setback.FAILED if action.is_error else setback_in(action.result or "", action.tool)


def _ends(text: str) -> str:
    return text if len(text) <= 2 * GLANCE else f"{text[:GLANCE]} {text[-GLANCE:]}"


@lru_cache(maxsize=8 * _COMPARED)
def _terms(wording: str) -> _Terms:
    values = _JSON_KEY.sub("", wording)
    targets, literals = _TARGET.findall(values), _LITERAL.findall(values)
    return _Terms(frozenset(words(values)), frozenset(targets), frozenset(literals))


def _remember(memory: dict[int, _Value], key: int, value: _Value) -> None:
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > REMEMBERED:
        del memory[next(iter(memory))]
