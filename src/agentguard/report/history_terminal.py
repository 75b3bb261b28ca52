"""Many runs in a terminal: added up, or one to a line."""

from collections.abc import Iterator, Sequence
from functools import cache

from rich.cells import cell_len, set_cell_size
from rich.color import ColorSystem
from rich.console import RenderableType
from rich.style import Style
from rich.text import Text

from agentguard.record import RunRecord
from agentguard.report import words
from agentguard.report.history import History, stop_line
from agentguard.report.screen import STATUS_STYLES, Screen, caveat_grid, one_line, rule, spend_table
from agentguard.report.text import plain
from agentguard.store import Spend

LIST_HEADERS = ("Run", "Started", "Time", "Calls", "Cost", "Result", "Name or command")


def history_report(history: History, screen: Screen) -> str:
    return screen.render(_parts(history))


def run_list(runs: Sequence[tuple[RunRecord, Spend]], total: int, screen: Screen) -> Iterator[str]:
    """Padded here and not by a Rich table, which takes seconds for thousands of rows."""

    @cache
    def paint(text: str, style: str) -> str:
        system = ColorSystem.STANDARD if screen.colour else None
        return Style.parse(style).render(text, color_system=system)

    rows = [LIST_HEADERS, *(_list_row(record, spend) for record, spend in runs)]
    id_, start, time, calls, cost, result = [
        max(map(len, column)) for column in zip(*rows, strict=True)
    ][:6]
    room = max(12, screen.console.width - (id_ + start + time + calls + cost + result + 12))
    styles = ["none", *(STATUS_STYLES[words.status(record)] for record, _ in runs)]
    figures = f"%-{id_}s  %-{start}s  %{time}s  %{calls}s  %{cost}s"
    for row, style in zip(rows, styles, strict=True):
        label = row[6] if cell_len(row[6]) <= room else set_cell_size(row[6], room - 3) + "..."
        line = f"{figures % row[:5]}  {paint(row[5].ljust(result), style)}  {label}"
        yield (line if style != "none" else paint(line, "dim")) + "\n"
    notes = []
    if any(spend.unpriced and spend.cost is not None for _, spend in runs):
        notes.append("+ some calls have no price.")
    if any(spend.estimated and spend.cost for _, spend in runs):
        notes.append("~ partly estimated.")
    if total > len(runs):
        notes.append(f"{total - len(runs):,} older: add --all.")
    if notes:
        yield paint("  ".join(notes), "dim") + "\n"


def _list_row(record: RunRecord, spend: Spend) -> tuple[str, ...]:
    result = words.status(record)
    if record.stop:
        result = record.stop.reason
    elif result == "failed":
        result = record.child_signal or f"exit {record.exit_code}"
    return (
        record.id,
        words.local_time(record.started),
        words.duration(record.ended - record.started) if record.ended else "",
        f"{spend.calls:,}",
        words.cost(spend),
        result,
        plain(record.name or words.command_line(record)[:200]),
    )


def _parts(history: History) -> Iterator[RenderableType]:
    yield rule(history.title())
    yield Text(history.total(), "bold")
    for heading, rows in history.tables():
        yield ""
        yield spend_table(heading, rows)
    if caveats := list(history.caveats()):
        yield ""
        yield caveat_grid(caveats)
    if history.runs:
        yield ""
        yield Text.assemble(("Stops: ", "bold"), history.stop_counts())
    for record, _ in history.latest_stops:
        yield one_line(f"{record.id}  {stop_line(record)}")
