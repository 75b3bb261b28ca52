"""The pieces that the terminal views share. Everything goes in as Text, never as markup."""

import io
import re
from collections.abc import Iterable, Sequence

from rich.console import Console, Group, RenderableType
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from agentguard.report import words
from agentguard.report.text import plain
from agentguard.store import Spend

WIDEST = 100
STATUS_STYLES = {
    "stopped": "red",
    "failed": "red",
    "interrupted": "yellow",
    "running": "cyan",
    "finished": "green",
}
# Stands for a space that a line must not break at. `plain` lets none through from outside.
GLUE = "\ue000"


class Screen:
    """Lays out text for stdout or stderr, in what that stream can show."""

    def __init__(self, *, stderr: bool = False) -> None:
        self.console = Console(stderr=stderr)
        self.width = min(self.console.width, WIDEST)
        self.ascii = self.console.options.ascii_only
        self.colour = bool(self.console.color_system) and not self.console.no_color

    def render(self, parts: Iterable[RenderableType]) -> str:
        output = io.StringIO()
        console = Console(
            file=output, width=self.width, color_system="standard" if self.colour else None
        )
        console.print(Group(*parts))
        text = re.sub(r"(?m) +$", "", output.getvalue()).replace(GLUE, " ")
        # Wrapping can bring "::", which starts a GitHub command, to the front of a line.
        text = re.sub(r"(?m)^(\s*):(?=:)", r"\1\\:", text)
        return text.translate(_TO_ASCII) if self.ascii else text


_TO_ASCII = str.maketrans("─━·…→┤│▁▂▃▄▅▆▇█", "-=-~>||____####")


def text(content: str, style: str = "") -> Text:
    """Safe text, in which a flag or "(steps" stays on one line with its value."""
    return Text(re.sub(r"(--[a-z-]+|\(steps) ", rf"\1{GLUE}", plain(content)), style)


def one_line(content: str, style: str = "") -> Text:
    return Text(plain(content), style, no_wrap=True, overflow="ellipsis")


def bar(used: float, limit: float, width: int) -> Text:
    share = min(1.0, used / limit)
    style = "red" if share >= 0.95 else "yellow" if share >= 0.8 else "green"
    filled = max(round(share * width), 1 if used else 0)
    return Text.assemble(("━" * filled, style), ("─" * (width - filled), "dim"))


def rule(*labels: str | None) -> Rule:
    label = " · ".join(filter(None, ["agentguard", *labels]))
    return Rule(one_line(label, "bold"), align="left", style="dim")


def spend_table(heading: str, rows: Sequence[tuple[str, Spend]]) -> Table:
    result = Table(box=None, pad_edge=False, header_style="dim", expand=True)
    result.add_column(heading, ratio=1)
    for header in words.SPEND_HEADERS:
        result.add_column(header, justify="right", no_wrap=True, min_width=9)
    for label, spend in rows:
        result.add_row(one_line(label), *words.spend_cells(spend))
    return result


def caveat_grid(caveats: Iterable[words.Caveat]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for caveat in caveats:
        grid.add_row(Text(caveat.label, "yellow" if caveat.serious else "dim"), text(caveat.text))
    return grid
