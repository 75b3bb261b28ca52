"""The three charts of the HTML page. They share one time axis, and their size is bounded.

Labels and marks are HTML placed by percentages, so that they stay legible at any width.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from html import escape
from itertools import chain, islice
from math import ceil, floor, inf, log10

from agentguard.money import Nanos, dollars
from agentguard.record import CallRecord, Finding, Outcome
from agentguard.report import words
from agentguard.report.text import plain, shorten
from agentguard.store import StoredRun

LANES = 8  # the other conversations share one more
SEPARATE_CALLS = 600  # with more, calls that start close together share a mark
COLUMNS = 160
COST_POINTS = 600
TIME_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200)
# The later in this order, the more a mark needs to be seen.
KINDS = {
    "call": "call",
    "failed": "failed",
    "estimated": "estimated or withheld",
    "repeat": "repeating",
    "loop": "the loop",
}


@dataclass(slots=True)
class Mark:
    first: CallRecord
    end: float
    kind: str
    calls: int = 0
    cost: Nanos = 0
    context: int = 0

    def describe(self) -> str:
        call = self.first
        if self.calls > 1:
            cost = f": {dollars(self.cost)}" if self.cost else ""
            return f"{self.calls:,} calls from call {call.number}{cost}"
        tokens = f"{call.input_tokens:,} in, {call.output_tokens:,} out"
        facts = [call.model, tokens, words.call_cost(call), *call.tools[:5]]
        if call.outcome is Outcome.FAILED:
            facts = [call.model, f"failed ({call.status or 'no connection'})"]
        return f"Call {call.number}: " + " · ".join(shorten(fact, 60) for fact in facts)


class Stretches:
    """The calls that some findings are about."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        # For each conversation, in order: where a stretch starts, and the furthest end so far.
        self._spans: dict[int | None, list[tuple[int, int]]] = defaultdict(lambda: [(0, 0)])
        for finding in sorted(findings, key=lambda finding: finding.first_call or 0):
            spans = self._spans[finding.conversation]
            spans.append((finding.first_call or 0, max(spans[-1][1], finding.last_call or 0)))

    def __contains__(self, call: CallRecord) -> bool:
        spans = self._spans.get(call.conversation, [(0, 0)])
        return call.number <= spans[bisect(spans, (call.number, inf)) - 1][1]


class Plots:
    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self._length = run.duration or 1.0
        loop = words.loop_of(run.record)
        looping = loop and loop.conversation
        ranked = [conversation for conversation, _ in run.conversations()]
        self._conversations = len(ranked)
        first = dict.fromkeys(chain([looping] if looping in ranked else [], ranked))
        self._lanes: dict[int | None, dict[int, Mark]] = {
            lane: {} for lane in [*sorted(c for c in islice(first, LANES) if c is not None), None]
        }
        patterns = [finding for finding in run.record.findings if finding.evidence]
        self._loop = Stretches(finding for finding in patterns if finding.stops)
        self._repeats = Stretches(patterns)
        for call in chain(run.calls(), run.calls(failed=True)):
            self._place(call)
        self._lanes = {lane: marks for lane, marks in self._lanes.items() if marks}

    def cost(self) -> str:
        total, cap = self._run.spend.known_cost, words.cap_shown(self._run.record)
        # Against a far higher cap the line would lie flat on the axis.
        shows_cap = cap is not None and total * 10 >= cap
        top, grid = _value_axis(max(total, cap if cap and shows_cap else 0), _round_dollars)
        path, level = "M0 100", 0
        for index, cost in enumerate(self._run.cumulative_cost(COST_POINTS)):
            if cost != level:
                path += f"H{100 * index / COST_POINTS:.2f}V{100 - 100 * cost / top:.2f}"
                level = cost
        drawing = f'<path class="area" d="{path}H100V100Z"/><path class="line" d="{path}H100"/>'
        if cap and shows_cap:
            place = f"bottom:{100 * cap / top:.2f}%"
            grid += f'<div class="cap" style="{place}"><span>cap {dollars(cap)}</span></div>'
        return self._frame(self._loop_band() + grid + _svg(drawing))

    def timeline(self) -> str:
        rows = []
        for lane, marks in self._lanes.items():
            label = f'<b class="{self._colour(lane)}">{"other" if lane is None else f"#{lane}"}</b>'
            rows.append(f'<div class="lane">{label}{"".join(map(self._bar, marks.values()))}</div>')
        seen = {mark.kind for marks in self._lanes.values() for mark in marks.values()}
        legend = [
            f'<span><i class="{k}"></i>{name}</span>' for k, name in KINDS.items() if k in seen
        ]
        if self._conversations > LANES:
            legend.append(f"<span>other: {self._conversations - LANES:,} more conversations</span>")
        frame = self._frame("".join(rows), "lanes")
        return f'{frame}<p class="legend">{"".join(legend)}</p>'

    def context(self) -> str:
        largest = max(mark.context for marks in self._lanes.values() for mark in marks.values())
        top, grid = _value_axis(max(largest, 4), words.short_count)
        drawing = ""
        for lane, marks in reversed(self._lanes.items()):
            points = [
                f"{self._x(mark.first.started):.2f} {100 - 100 * mark.context / top:.2f}"
                for mark in sorted(marks.values(), key=lambda mark: mark.first.number)
                if mark.context
            ]
            if points and lane is not None:
                drawing += f'<path class="line {self._colour(lane)}" d="M{"L".join(points)}"/>'
            if points and (lane is None or len(points) <= 60):
                drawing += f'<path class="dots {self._colour(lane)}" d="M{"h0M".join(points)}h0"/>'
        return self._frame(self._loop_band() + grid + _svg(drawing))

    def _place(self, call: CallRecord) -> None:
        spend = self._run.spend
        separate = spend.calls + spend.failed <= SEPARATE_CALLS
        slot = call.number if separate else int(self._x(call.started) * COLUMNS / 100)
        end = call.ended or self._run.record.started + self._length
        kind = self._kind(call)
        marks = self._lanes.get(call.conversation, self._lanes[None])
        mark = marks.get(slot) or marks.setdefault(slot, Mark(call, end, kind))
        if kind != mark.kind:
            mark.kind = max(kind, mark.kind, key=list(KINDS).index)
        mark.end = max(mark.end, end)
        mark.calls += 1
        mark.cost += call.cost or 0
        mark.context = max(mark.context, call.input_tokens)

    def _kind(self, call: CallRecord) -> str:
        if call in self._loop:
            return "loop"
        if call.outcome is Outcome.FAILED:
            return "failed"
        if call.estimated or call.outcome is Outcome.CUT:
            return "estimated"
        return "repeat" if call in self._repeats else "call"

    def _x(self, moment: float) -> float:
        return max(0.0, min(100.0, 100 * (moment - self._run.record.started) / self._length))

    def _colour(self, lane: int | None) -> str:
        return "other" if lane is None else f"c{list(self._lanes).index(lane)}"

    def _span(self, start: float, end: float) -> str:
        return f"left:{self._x(start):.2f}%;width:{self._x(end) - self._x(start):.2f}%"

    def _bar(self, mark: Mark) -> str:
        span, title = self._span(mark.first.started, mark.end), escape(plain(mark.describe()))
        return f'<i class="{mark.kind}" style="{span}" title="{title}"></i>'

    def _loop_band(self) -> str:
        loop = [m for marks in self._lanes.values() for m in marks.values() if m.kind == "loop"]
        if not loop:
            return ""
        span = self._span(min(m.first.started for m in loop), max(m.end for m in loop))
        return f'<div class="band" style="{span}"><span>loop</span></div>'

    def _frame(self, content: str, kind: str = "values") -> str:
        whole_days = ceil(self._length / 6 / 86400) * 86400
        step = next((step for step in TIME_STEPS if self._length / step <= 8), whole_days)
        ticks = "".join(
            f'<span style="left:{100 * at / self._length:.2f}%">'
            f"{f'{at:.2g}s' if at < 10 else words.duration(at)}</span>"
            for at in _multiples(step, self._length)
        )
        return f'<div class="plot {kind}">{content}</div><div class="time">{ticks}</div>'


def _value_axis(largest: int, label: Callable[[int], str]) -> tuple[float, str]:
    """The top of the axis, and its grid lines at round values."""
    size = 10 ** max(0, floor(log10(largest / 4)))
    step = next(size * factor for factor in (1, 2, 5, 10) if largest / (size * factor) <= 5)
    top = largest * 1.12
    lines = (
        f'<div class="grid" style="bottom:{at / top:.2%}"><span>{label(int(at))}</span></div>'
        for at in _multiples(step, top)
    )
    return top, "".join(lines)


def _multiples(step: float, end: float) -> Iterator[float]:
    return (step * index for index in range(int(end / step) + 1))


def _round_dollars(amount: Nanos) -> str:
    return (
        dollars(amount).rstrip("0").rstrip(".") if amount % 10**7 or not amount else dollars(amount)
    )


def _svg(drawing: str) -> str:
    return (
        f'<svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">{drawing}</svg>'
    )
