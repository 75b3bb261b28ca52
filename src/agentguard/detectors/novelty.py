"""Remembers what a conversation has tried and been told, and says how new each action is."""

import re
from collections import deque
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple, TypeVar

from agentguard.detectors.exchange import COMMANDS
from agentguard.detectors.results import (
    GLANCE,
    Setback,
    is_about_item,
    may_be_receipt,
    only_acknowledges,
    setback_in,
)
from agentguard.detectors.step import Action, Step
from agentguard.detectors.text import differs_by_an_id, thorough_digest, words
from agentguard.detectors.tools import Purpose, purpose_of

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
_PHRASE = re.compile(r'(?<=:")[^"\s]++ [^"]++')
_JSON_KEY = re.compile(r'"\w+"(?=:)')
_COURTESY = re.compile("thank|welcome|bye|pleasure|let me know|(?:great|nice|good) day")

_Value = TypeVar("_Value")


class Novelty(IntEnum):
    """From the most that an action can bring to the least."""

    CHANGE = auto()  # a call made before has a new result: the world has moved
    NEWS = auto()  # a new call with a new result
    WORK = auto()  # a new call that is only acknowledged
    ALLOWED = auto()  # the user lets this tool repeat
    CHECK = auto()  # another look after progress, or a look at something else that shows nothing
    MISS = auto()  # a different attempt that came to nothing
    BARRED = auto()  # a call on something else that meets a known failure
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
        self._outcomes: dict[int, None] = {}  # results, remarks, and failures less their echo
        self._latest: dict[int, int] = {}  # by call, its latest result
        self._aliases: dict[int, int] = {}  # by thorough digest, the first outcome that had it
        # Tools and arguments. The last is the call being judged.
        self._calls: deque[tuple[str, str]] = deque(maxlen=_COMPARED + 1)
        self._progress_at = -1

    def judge(self, step: Step) -> list[Judged]:
        judged = [self._judge(action, step.number) for action in step.actions]
        if step.remark and not self._recalls(step.remark) and step.number:
            judged.append(Judged(Novelty.CHANGE, None, None))
        for each in judged:
            if each.novelty <= Novelty.WORK and each.since is None:
                self._progress_at = step.number
        return judged

    def has_new_target(self) -> bool:
        """Whether the latest call is aimed at something that the calls before it were not."""
        latest, earlier = self._compared()
        return bool(latest.targets.difference(*[each.targets for each in earlier]))

    def _judge(self, action: Action, number: int) -> Judged:
        wording = _ends(action.arguments)
        if is_chatter := _is_chatter(action):
            wording += f" {_ends(action.result or '')}"
        self._calls.append((action.tool, wording))
        if (latest := self._latest.get(action.call, action.outcome)) != action.outcome:
            action.outcome = self._on_second_look(action, latest)
        pair = hash((action.call, action.outcome))
        is_known = self._recalls(action.outcome)
        if (before := self._pairs.get(pair)) is not None:
            since, setback = before.since, before.setback
            if setback or (since or 0) >= self._progress_at:
                novelty = Novelty.REPEAT
            elif self._latest.get(action.call, action.outcome) == action.outcome:
                novelty = Novelty.CHECK
            else:  # such as the status of the next job, which goes the way of the last
                novelty = Novelty.CHANGE
        else:
            call = f"{action.tool} {wording}" if action.tool else ""
            since, setback = None, setback_in(action.result or "", call, is_error=action.is_error)
            if is_chatter and self._says_nothing_new():
                novelty = Novelty.REPEAT
            elif action.call in self._latest and not (setback and is_known):
                novelty = Novelty.CHANGE
            elif setback and (is_known or action.tool or action.arguments.startswith(COMMANDS)):
                novelty = self._of_setback(action.result or "", setback, is_known)
            elif is_known or self._is_known_hit(action):
                novelty = self._of_known_answer(action)
            else:
                novelty = Novelty.NEWS
        if action.exempt:
            novelty = min(novelty, Novelty.ALLOWED)
        _remember(self._pairs, pair, Judged(novelty, setback, number))
        _remember(self._latest, action.call, action.outcome)
        return Judged(novelty, setback, since)

    def _on_second_look(self, action: Action, latest: int) -> int:
        """The outcome of a call whose result seems to have changed."""
        if not action.whole:
            return latest if differs_by_an_id(action.result or "", latest) else action.outcome
        digest = thorough_digest(action.whole)
        outcome = self._aliases.get(digest, action.outcome)
        _remember(self._aliases, digest, outcome)
        return outcome

    def _of_known_answer(self, action: Action) -> Novelty:
        """A new call has met no setback, and got an answer that another got before."""
        purpose, result = purpose_of(action.tool), action.result or ""
        if only_acknowledges(result) or (purpose is Purpose.STORE and may_be_receipt(result)):
            return Novelty.WORK
        # A number in a query is one more word.
        if self.has_new_target() or (purpose is not Purpose.SEARCH and self._has_new_literal()):
            return Novelty.CHECK
        return Novelty.REPEAT if self._is_reworded() else Novelty.MISS

    def _of_setback(self, result: str, setback: Setback, is_known: bool) -> Novelty:
        """A new call has come to nothing."""
        if not is_known:
            if len(result) >= _LONG_FAILURE:
                return Novelty.CHECK
            # `No table a` and `No table b` are one failure, if a and b are what was asked for.
            if not self._recalls(hash(frozenset(words(result)) - _terms(self._calls[-1][1]).words)):
                return Novelty.CHECK if self.has_new_target() else Novelty.MISS
        if not is_about_item(result, setback, names_it=not is_known):
            return Novelty.BARRED if self.has_new_target() else Novelty.REPEAT
        if self.has_new_target():
            return Novelty.CHECK
        return Novelty.REPEAT if self._is_reworded() else Novelty.MISS

    def _is_known_hit(self, action: Action) -> bool:
        """Whether a search found what an earlier one did, and differs only in quoting its query."""
        if purpose_of(action.tool) is not Purpose.SEARCH or action.whole:
            return False
        result = action.result or ""
        quoted = [each for each in _PHRASE.findall(action.arguments.lower()) if each in result]
        return bool(quoted) and self._recalls(hash(result.replace(quoted[0], "", 1)))

    def _recalls(self, outcome: int) -> bool:
        """Whether this was known. From now on it is."""
        is_known = outcome in self._outcomes
        _remember(self._outcomes, outcome, None)
        return is_known

    def _compared(self) -> tuple[_Terms, list[_Terms]]:
        """The latest call, and the recent ones to the same tool or, failing those, to any."""
        calls = [call for call in self._calls if call[0] == self._calls[-1][0]]
        *earlier, latest = [_terms(each) for _, each in (calls if calls[1:] else self._calls)]
        return latest, earlier

    def _is_reworded(self) -> bool:
        """Whether it shares half its words with a recent call, or half of that call's."""
        latest, earlier = self._compared()
        return any(
            2 * len(latest.words & each.words) >= min(len(latest.words), len(each.words)) > 0
            for each in earlier
        )

    def _has_new_literal(self) -> bool:
        latest, earlier = self._compared()
        return bool(latest.literals.difference(*[each.literals for each in earlier]))

    def _says_nothing_new(self) -> bool:
        """Hardly a new word, and no new number but a count of the turns."""
        latest, earlier = self._compared()
        known = frozenset().union(*[each.words for each in earlier])
        new = latest.words - known
        numbers = [int(word) for word in new if word.isdigit()]
        if not all(b"%d" % (n - 1) in known or b"%d" % (n - 2) in known for n in numbers):
            return False
        excused = len(numbers) if _COURTESY.search(self._calls[-1][1].lower()) else 0
        return len(new) - excused <= _FEW_NEW_WORDS * len(latest.words)


def _is_chatter(action: Action) -> bool:
    """Talk that brings nothing in from outside: between two models, or courtesies on both sides."""
    if action.tool or action.relayed:
        return action.relayed
    sides = action.arguments[:GLANCE].lower(), (action.result or "")[:GLANCE]
    return all(map(_COURTESY.search, sides))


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
