"""The Markdown that the benchmark prints, and the statistics in it."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from rig.guards import Failed, Kind

UNITS = {"s": 1, "ms": 1e3, "µs": 1e6, "times": 1, "%": 100}


def figure(value: float) -> str:
    return f"{value:,.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"


def spread(values: Sequence[float], unit: str) -> str:
    """The median and the quartiles of values that are in seconds, or are ratios."""
    low, middle, high = (
        figure(value * UNITS[unit]) for value in statistics.quantiles(values, method="inclusive")
    )
    return f"{middle} {unit} ({low} to {high})"


def added(guarded: Sequence[float], unguarded: Sequence[float]) -> list[float]:
    return [one - other for one, other in zip(guarded, unguarded, strict=True)]


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    return [one / other for one, other in zip(ours, theirs, strict=True)]


@dataclass
class Page:
    scale: float
    left_out: set[str]
    has_failures: bool = False
    targets: list[list[str]] = field(default_factory=list)

    def rounds(self, usual: int) -> int:
        return max(2, round(usual * self.scale))

    def chosen(self, *kinds: Kind) -> list[Kind]:
        return [kind for kind in kinds if kind.peer not in self.left_out]

    def say(self, text: str) -> None:
        print(text, end="\n\n", flush=True)

    def table(self, head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        lines = [
            head,
            ["---"] * len(head),
            *([*row, *[""] * (len(head) - len(row))] for row in rows),
        ]
        cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
        self.say("\n".join(f"| {' | '.join(line)} |" for line in cells))

    def failure(self, error: Exception) -> str:
        self.has_failures = True
        return f"not measured: {error if isinstance(error, Failed) else repr(error)}"[:200]

    def target(
        self,
        what: str,
        measure: Callable[[], float],
        unit: str,
        *,
        at_most: float | None = None,
        at_least: float | None = None,
    ) -> None:
        """`measure` raises KeyError if a contender that it needs has no figures."""
        goal = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
        try:
            value = measure()
        except KeyError:
            shown, verdict = "", "not measured"
        else:
            is_met = value >= at_least if at_most is None else value <= at_most
            shown, verdict = f"{figure(value)} {unit}", "met" if is_met else "**missed**"
        self.targets.append([what, f"{goal} {unit}", shown, verdict])

    def print_targets(self) -> None:
        if self.targets:
            self.say("## Targets")
            self.table(["What", "Target", "Measured", "Result"], self.targets)
