"""One run on one screen."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from agentguard.money import dollars
from agentguard.record import Finding
from agentguard.report import words
from agentguard.report.screen import (
    STATUS_STYLES,
    Screen,
    bar,
    caveat_grid,
    one_line,
    rule,
    spend_table,
    text,
)
from agentguard.report.text import plain
from agentguard.store import StoredRun

CHART_ROWS = 3
BLOCKS = " ▁▂▃▄▅▆▇█"
STEPS_SHOWN = 5  # the longest cycle that the detectors name


def run_report(run: StoredRun, screen: Screen, *, full: bool, previews: bool = True) -> str:
    """`full` is for `agentguard report`; the end of a run leaves out what would not fit."""
    return screen.render(_parts(run, screen.width, full, previews)).rstrip("\n") + "\n"


def heading(run: StoredRun) -> Iterator[RenderableType]:
    record = run.record
    yield rule(f"run {record.id}", record.name)
    word, rest = words.verdict(record)
    yield Text.assemble((word, f"bold {STATUS_STYLES[words.status(record)]}"), " ", text(rest))


def chart(run: StoredRun, width: int) -> Iterator[Text]:
    """Cumulative cost over time."""
    top = run.spend.known_cost
    if not top or run.spend.calls < 2:
        return
    top_label = dollars(top)
    margin = len(top_label)
    columns = max(10, width - margin - 2)
    eighths = [-(-cost * CHART_ROWS * 8 // top) for cost in run.cumulative_cost(columns)]
    for row in reversed(range(CHART_ROWS)):
        label = {0: "$0", CHART_ROWS - 1: top_label}.get(row, "")
        blocks = "".join(BLOCKS[int(max(0, min(8, level - row * 8)))] for level in eighths)
        yield Text.assemble((f"{label:>{margin}} {'┤' if label else '│'}", "dim"), (blocks, "cyan"))
    yield Text(f"{'':{margin + 2}}0s{words.duration(run.duration):>{columns - 2}}", "dim")


def _parts(run: StoredRun, width: int, full: bool, previews: bool) -> Iterator[RenderableType]:
    record = run.record
    yield from heading(run)
    if full:
        yield one_line(f"{words.local_time(record.started)}  {words.command_line(record)}", "dim")
    yield ""
    yield _spend_line(run, width)
    yield from chart(run, width)
    if models := words.dearest(run.models.items(), 20 if full else 3):
        yield ""
        yield spend_table("Model", models)
    if loop := words.loop_of(record):
        yield ""
        yield from _evidence(loop, full, previews)
    if caveats := words.caveats(run, 20 if full else 1, closing=not full):
        yield ""
        yield caveat_grid(caveats)
    yield ""
    if record.stop and record.stop.advice:
        yield text(record.stop.advice, "bold")
    if run.running:
        yield _command("Follow it", f"watch {record.id}")
    elif full and run.spend.calls:
        yield _command("Every call", f"report {record.id} --html run.html")
    elif run.recorded and not full:
        yield _command("Details", f"report {record.id}")


def _spend_line(run: StoredRun, width: int) -> Text:
    if not run.spend.calls:
        return Text(words.totals(run), "bold")
    spent, cap = words.spent(run), words.cap_shown(run.record)
    line = text(words.sentence(spent), "bold")
    facts = f"{words.plural(run.spend.calls, 'call')} in {words.duration(run.duration)}"
    if cap and run.spend.cost is not None:
        facts = f"{run.spend.cost * 100 // cap:.0f}%  {facts}"
        room = width - len(spent) - len(facts) - 3
        line = Text.assemble(line, "  ", bar(run.spend.cost, cap, max(room, 5)))
        return Text.assemble(line, " ", facts)
    return Text.assemble(line, "  ", facts)


def _evidence(finding: Finding, full: bool, previews: bool) -> Iterator[RenderableType]:
    yield Text.assemble((f"{words.loop_label(finding)}: ", "bold"), words.whereabouts(finding))
    if not previews:
        yield one_line(f"  {words.cycle(finding)}", "cyan")
        return
    steps = Table.grid(padding=(0, 1))
    for width in (1, None, 1, None):
        steps.add_column(width=width, overflow="fold")
    cell = text if full else one_line
    for step in finding.evidence[:STEPS_SHOWN]:
        call = cell(f"{step.tool or 'reply'} {step.arguments_preview}")
        call.stylize("cyan", end=len(plain(step.tool or "reply")))
        steps.add_row("", call, Text("→", "dim"), cell(step.result_preview or "(nothing)"))
    yield steps


def _command(label: str, arguments: str) -> Text:
    return Text.assemble((f"{label}: ", "dim"), f"agentguard {arguments}")
