"""Remembers what a conversation has tried and been told, and says how new each action is."""

import re
from collections import deque
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple, TypeVar

from agentguard.detectors.step import Action, Step
from agentguard.detectors.text import words
from agentguard.detectors.verdicts import GLANCE, Verdict, verdict_of

REMEMBERED = 128  # calls and results; a longer cycle is not seen
_COMPARED = 8  # recent calls that a call may be a rewording of
_ALIKE = 0.5  # the share of their words that two wordings of one call have in common
_LONG_FAILURE = 600  # a failure this long, such as a traceback, has something to teach
_FEW_NEW_WORDS = 0.15

# What a call is aimed at: a one-word value, a path, a file or a number.
_NAME = re.compile(r'(?<=")[^"\s]++(?=")|(?<![\w-])[\w-]++(?:/[\w/.-]++|\.\w{1,4}\b)|\d++')
_JSON_KEY = re.compile(r'"\w+":')

_Value = TypeVar("_Value")


class Novelty(Enum):
    """From the most that an action can bring to the least."""

    CHANGE = auto()  # a call made before has a new result: the world has moved
    NEWS = auto()  # a new call with a new result
    WORK = auto()  # a new call that is only acknowledged
    ALLOWED = auto()  # the user lets this tool repeat
    CHECK = auto()  # another look after progress, or a look at something else that shows the same
    MISS = auto()  # a different attempt that came to nothing
    REPEAT = auto()  # what was tried before, in these words or others, or a known failure again


class Judged(NamedTuple):
    novelty: Novelty
    verdict: Verdict
    since: int | None  # the step at which this call last had this result


class _Terms(NamedTuple):
    words: frozenset[bytes]
    names: frozenset[str]


class Memory:
    def __init__(self) -> None:
        self._pairs: dict[
            int, tuple[int, Verdict]
        ] = {}  # by call and result: when it was last seen
        self._outcomes: dict[int, None] = {}  # results, and failures less the words of their call
        self._latest: dict[int, int] = {}  # by call, its latest result
        self._calls: deque[tuple[str, str]] = deque(maxlen=_COMPARED)
        self._progress_at = -1

    def judge(self, step: Step) -> list[Judged]:
        judged = [self._judge(action, step.number) for action in step.actions]
        for each in judged:
            if each.novelty in (Novelty.CHANGE, Novelty.NEWS, Novelty.WORK):
                self._progress_at = step.number
        return judged

    def _judge(self, action: Action, number: int) -> Judged:
        pair = hash((action.call, action.outcome))
        since, verdict = self._pairs.get(pair) or (None, verdict_of(action.result, action.tool))
        changed = self._latest.get(action.call, action.outcome) != action.outcome
        wording = _ends(action.arguments)
        if action.relayed:
            wording = f"{wording} {_ends(action.result or '')}"
        if since is not None:
            is_check = changed or since < self._progress_at
            novelty = Novelty.CHECK if is_check and not verdict.is_bad else Novelty.REPEAT
        elif action.relayed and self._has_few_new_words(wording):
            novelty = Novelty.REPEAT
        elif changed and not (verdict.is_bad and action.outcome in self._outcomes):
            novelty = Novelty.CHANGE
        elif verdict.is_bad or action.is_error:
            verdict = Verdict.FAILED if action.is_error else verdict
            novelty = self._of_setback(action, verdict, wording)
        elif action.outcome not in self._outcomes:
            novelty = Novelty.NEWS
        elif verdict is Verdict.ACKNOWLEDGED:
            novelty = Novelty.WORK
        else:
            novelty = self._of_known_answer(action.tool, wording)
        if action.exempt and novelty.value > Novelty.ALLOWED.value:
            novelty = Novelty.ALLOWED
        _remember(self._pairs, pair, (number, Verdict.FAILED if action.is_error else verdict))
        _remember(self._outcomes, action.outcome, None)
        _remember(self._latest, action.call, action.outcome)
        self._calls.append((action.tool, wording))
        return Judged(novelty, verdict, since)

    def _of_setback(self, action: Action, verdict: Verdict, wording: str) -> Novelty:
        result = action.result or ""
        is_known = action.outcome in self._outcomes
        if len(result) >= _LONG_FAILURE and not is_known:
            return Novelty.CHECK
        if not is_known:
            # "No table a" and "No table b" are one failure, if a and b are what was asked for.
            template = hash(frozenset(words(result)) - _terms(wording).words)
            is_known = template in self._outcomes
            _remember(self._outcomes, template, None)
        if not is_known:
            return Novelty.MISS
        if verdict is Verdict.FAILED:
            return Novelty.REPEAT
        return self._of_known_answer(action.tool, wording)

    def _of_known_answer(self, tool: str, wording: str) -> Novelty:
        terms = _terms(wording)
        earlier = [(name, _terms(text)) for name, text in self._calls]
        if terms.names.difference(*[each.names for _, each in earlier]):
            return Novelty.CHECK
        for name, each in earlier:
            shared = len(terms.words & each.words)
            if name == tool and shared >= _ALIKE * (len(terms.words) + len(each.words) - shared):
                return Novelty.REPEAT
        return Novelty.MISS

    def _has_few_new_words(self, wording: str) -> bool:
        used = _terms(wording).words
        new = used.difference(*[_terms(text).words for _, text in self._calls])
        return len(new) <= _FEW_NEW_WORDS * len(used)


def _ends(text: str) -> str:
    return text if len(text) <= 2 * GLANCE else f"{text[:GLANCE]} {text[-GLANCE:]}"


@lru_cache(maxsize=4 * _COMPARED)
def _terms(wording: str) -> _Terms:
    values = _JSON_KEY.sub(" ", wording)
    return _Terms(frozenset(words(values)), frozenset(_NAME.findall(values)))


def _remember(memory: dict[int, _Value], key: int, value: _Value) -> None:
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > REMEMBERED:
        del memory[next(iter(memory))]
