"""What every detector reads, and what it answers with."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

from agentguard.detectors import text
from agentguard.detectors.tools import Purpose, purpose_of
from agentguard.masking import mask
from agentguard.money import Nanos
from agentguard.record import Evidence

_PREVIEW = 100
_MASKED_BEFORE_CUT = 300  # so that a secret is not cut into something that no longer looks like one
_EVIDENCE_ROWS = 6
_LONGEST_NAME = 64


class Action:
    """One tool call and its result. With no tool, a message and the answer to it."""

    __slots__ = (
        "_shown",
        "arguments",
        "call",
        "exempt",
        "is_error",
        "outcome",
        "relayed",
        "result",
        "tool",
        "whole",
    )

    def __init__(
        self,
        tool: str,
        arguments: str,
        result: str | None = None,
        *,
        is_error: bool = False,
        exempt: bool = False,
    ) -> None:
        self.tool = tool[:_LONGEST_NAME]
        self.arguments = text.plain_arguments(arguments)
        if purpose_of(self.tool) is Purpose.LOOK:
            self.arguments = text.without_comments(self.arguments)
        self.call = hash((tool, self.arguments))
        self.result: str | None
        self.result, self.outcome = (None, 0) if result is None else text.plain_result(result)
        is_long = result and 2 * text.EDGE < len(result) <= text.LONGEST_REREAD
        self.whole = result if is_long else None  # of which `result` holds only the ends
        self.is_error = is_error
        self.exempt = exempt  # the user allows this tool to repeat
        self.relayed = False  # the answer is itself a model's reply, not news from outside
        self._shown = arguments[:_MASKED_BEFORE_CUT], (result or "")[:_MASKED_BEFORE_CUT]

    def evidence(self) -> Evidence:
        return Evidence(self.tool or "(message)", *map(_preview, self._shown))


class Step:
    """One reply of the model, and what came back for it."""

    __slots__ = ("actions", "at", "call_number", "cost", "number", "remark", "signature", "waited")

    def __init__(
        self,
        actions: Sequence[Action],
        number: int,
        at: float = 0.0,
        cost: Nanos = 0,
        *,
        waited: float = 0.0,
        call_number: int | None = None,
        remark: int = 0,
    ) -> None:
        self.actions = actions
        self.number = number  # from 0 within its conversation
        self.at = at  # seconds, on any clock
        self.cost = cost
        self.waited = waited  # seconds that the agent let pass before it went on
        self.call_number = call_number
        self.remark = remark  # a digest of what came beside the results, such as a screenshot
        # Equal for steps with the same calls and results, in any order. An exempt step equals none.
        self.signature = remark
        for action in actions:
            self.signature += hash((action.call, action.outcome, action.exempt and number + 1))

    def shed(self) -> None:
        """Let go of the texts once every detector has read them. Digests and previews stay."""
        for action in self.actions:
            action.arguments, action.result, action.whole = "", action.result and "", None


class Stretch:
    """Consecutive steps, in bounded memory: the first, the latest few and the totals."""

    __slots__ = ("cost", "first", "latest", "length")

    def __init__(self, first: Step, *rest: Step) -> None:
        self.first = first
        self.latest = [first]
        self.length = 1
        self.cost = first.cost
        for step in rest:
            self.add(step)

    def add(self, step: Step) -> None:
        self.latest.append(step)
        del self.latest[:-10]
        self.length += 1
        self.cost += step.cost


@dataclass(slots=True)
class Pattern:
    """What a detector saw."""

    detector: str
    message: str  # names and numbers only
    key: Hashable  # the same for as long as it is the same pattern
    first: Step
    last: Step
    cost: Nanos
    shown: Sequence[Step] = ()  # the steps that repeat
    confidence: float = 1.0

    @property
    def tools(self) -> list[str]:
        return tools_of(self.shown)

    def evidence(self) -> tuple[Evidence, ...]:
        distinct = {(a.call, a.outcome): a for step in self.shown for a in step.actions}
        return tuple(action.evidence() for action in list(distinct.values())[:_EVIDENCE_ROWS])


class Detector(Protocol):
    """Follows one conversation. Its work for a step, and its memory, are bounded."""

    name: ClassVar[str]

    def observe(self, step: Step) -> Pattern | None:
        """Answers at every step for which its pattern holds."""

    def fresh(self) -> Self:
        """A detector with the same settings and no memory, for another conversation."""


def tools_of(steps: Iterable[Step]) -> list[str]:
    """The tools that these steps called, the most used first."""
    called = [action.tool for step in steps for action in step.actions if action.tool]
    return sorted(dict.fromkeys(called), key=called.count, reverse=True)


def named(tools: Sequence[str]) -> str:
    if len(tools) > 5:
        return f"{', '.join(tools[:4])} and {len(tools) - 4} other tools"
    return " and ".join(filter(None, [", ".join(tools[:-1]), *tools[-1:]]))


def _preview(shown: str) -> str:
    line = " ".join(mask(shown).split())
    return line if len(line) <= _PREVIEW else f"{line[: _PREVIEW - 1]}…"
