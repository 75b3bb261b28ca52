"""A running run, as seen from another terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from agentguard.money import dollars
from agentguard.record import CallRecord, Outcome
from agentguard.report import words
from agentguard.report.screen import Screen, bar, caveat_grid, one_line
from agentguard.report.terminal import chart, heading
from agentguard.report.text import plain, write_stdout
from agentguard.store import StoredRun

RATE_SECONDS = 60
OUTCOMES = {Outcome.OPEN: "(awaiting reply)", Outcome.CUT: "(withheld)", Outcome.LOST: "(no usage)"}


@contextmanager
def following() -> Iterator[Callable[[StoredRun], None]]:
    """Gives a function that shows the run as it is now."""
    console = Screen().console
    if console.is_terminal and not console.is_dumb_terminal:
        with Live(console=console, screen=True, auto_refresh=False) as live:
            # A new Screen each time, since the window may have been resized.
            yield lambda run: live.update(Text.from_ansi(_view(run, Screen())), refresh=True)
        return
    printed: list[str] = []

    def print_news(run: StoredRun) -> None:
        lines = _log_lines(run)
        write_stdout(f"{plain(line)}\n" for line in lines if line not in printed)
        printed[:] = lines

    yield print_news


def _view(run: StoredRun, screen: Screen) -> str:
    """As many recent calls as the rest leaves room for."""
    top = screen.render([*heading(run), "", _gauges(run, screen.width), *chart(run, screen.width)])
    caveats = words.caveats(run, most=1)
    bottom = screen.render(["", caveat_grid(caveats)]) if caveats else ""
    room = screen.console.height - (top + bottom).count("\n") - 3
    calls = run.latest_calls(max(1, room))
    return top + (screen.render(["", _steps(calls)]) if calls else "") + bottom


def _log_lines(run: StoredRun) -> list[str]:
    warnings = [f"Pattern: {finding.message}" for finding in run.record.findings]
    warnings += (f"{note.kind.capitalize()}: {note.message}" for note in run.record.notes)
    return [f"Run {run.record.id}: {words.spent(run)}; {words.usage(run.spend)}.", *warnings]


def _gauges(run: StoredRun, width: int) -> Table:
    grid = Table.grid(padding=(0, 2))
    for label, shown, used, limit, shown_limit in _readings(run):
        cells: list[RenderableType] = [Text(label, "dim"), Text(shown, "bold")]
        if limit:
            cells[1] = Text.assemble((shown, "bold"), f" of {shown_limit}")
            cells += [bar(used, limit, max(5, width - 48)), f"{used / limit:4.0%}"]
        grid.add_row(*cells)
    if run.record.pool:
        grid.add_row(Text("Pool", "dim"), one_line(run.record.pool, "bold"))
    return grid


def _readings(run: StoredRun) -> Iterator[tuple[str, str, float, float | None, str]]:
    spend, limits, now = run.spend, run.record.limits, time.time()
    cap, rate_cap = limits.max_cost, limits.max_rate
    yield "Cost", words.cost(spend), spend.known_cost, cap, dollars(cap or 0)
    rate = run.ended_since(now - RATE_SECONDS).cost
    shown = "unknown" if spend.cost is None else dollars(rate)
    yield "Last minute", shown, rate, rate_cap, dollars(rate_cap or 0)
    tokens = spend.input_tokens + spend.output_tokens
    for label, used, most in (
        ("Calls", spend.calls, limits.max_calls),
        ("Tokens", tokens, limits.max_tokens),
    ):
        yield label, words.short_count(used), used, most, words.short_count(most or 0)
    if longest := limits.max_duration:
        yield "Time", words.duration(run.duration), run.duration, longest, words.duration(longest)
    if longest := limits.idle_timeout:
        idle = now - run.last_activity()
        yield "Idle", words.duration(idle), idle, longest, words.duration(longest)


def _steps(calls: list[CallRecord]) -> Table:
    steps = Table(box=None, pad_edge=False, header_style="dim")
    for header in ("Call", "At", "Model", "In", "Out", "Cost", "Tools"):
        is_name = header in ("Model", "Tools")
        steps.add_column(header, justify="left" if is_name else "right", no_wrap=not is_name)
    for call in calls:
        failure = call.outcome is Outcome.FAILED and f"(failed: {call.status or 'no connection'})"
        steps.add_row(
            f"{call.number:,}",
            time.strftime("%H:%M:%S", time.localtime(call.started)),
            one_line(call.model),
            words.short_count(call.input_tokens),
            words.short_count(call.output_tokens),
            words.call_cost(call),
            one_line(failure or OUTCOMES.get(call.outcome) or ", ".join(call.tools), "cyan"),
        )
    return steps
