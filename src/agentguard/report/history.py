"""Many runs added up: spend by day, model and name, and the stops."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from agentguard.record import RunRecord
from agentguard.report import as_json, markdown, words
from agentguard.store import RunFilter, Spend, Store

GROUPS: tuple[Literal["day", "model", "name"], ...] = ("day", "model", "name")
MOST_NAMES = 15
STOPS_NAMED = 5


class History:
    def __init__(self, store: Store, which: RunFilter) -> None:
        self.which = which
        endings = store.endings(which)
        self.runs = sum(endings.values())
        self.stops = {reason: count for reason, count in endings.items() if reason}
        self.groups = {group: store.spend_by(group, which) for group in GROUPS}
        self.spend = Spend.total(spend for _, _, spend in self.groups["model"])
        self.latest_stops = list(store.runs(replace(which, only_stopped=True), STOPS_NAMED))

    def title(self) -> str:
        which = self.which
        parts = [
            "runs",
            which.name and f"named {which.name}",
            which.since and f"since {words.local_time(which.since)}",
            which.until and f"until {words.local_time(which.until)}",
        ]
        return " ".join(part for part in parts if part)

    def total(self) -> str:
        if not self.runs:
            return "No runs."
        runs = words.plural(self.runs, "run")
        return f"{words.sentence(words.amount(self.spend))} in {runs}; {words.usage(self.spend)}."

    def tables(self) -> Iterator[tuple[str, list[tuple[str, Spend]]]]:
        for group, rows in self.groups.items():
            most = len(rows) if group == "day" else MOST_NAMES
            if shown := words.dearest(((label or "", spend) for label, _, spend in rows), most):
                yield group.capitalize(), shown

    def caveats(self) -> Iterator[words.Caveat]:
        if unpriced := self.spend.unpriced:
            text = f"{words.plural(unpriced, 'call')} of unknown cost, not in the total."
            yield words.Caveat("Unpriced", text, serious=True)
        if estimated := self.spend.estimated:
            text = f"{words.plural(estimated, 'call')} without final usage, charged a ceiling."
            yield words.Caveat("Estimated", text)

    def stop_counts(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.stops.items()) or "none"

    def as_json(self) -> str:
        report = {
            "schema": as_json.SCHEMA,
            "since": as_json.timestamp(self.which.since),
            "until": as_json.timestamp(self.which.until),
            "name": self.which.parameters()["name"],
            "runs": self.runs,
            **as_json.spend_fields(self.spend),
            "stops": self.stops,
        } | {
            f"by_{group}": [
                {group: label, "runs": runs, **as_json.spend_fields(spend)}
                for label, runs, spend in rows
            ]
            for group, rows in self.groups.items()
        }
        return as_json.dumps(report, indent=2) + "\n"

    def as_markdown(self) -> str:
        blocks = [f"### agentguard: {markdown.escape(self.title())}", markdown.escape(self.total())]
        blocks += (markdown.spend_table(heading, rows) for heading, rows in self.tables())
        blocks += filter(None, [markdown.caveat_list(self.caveats())])
        if self.runs:
            blocks.append(f"**Stops:** {self.stop_counts()}.")
        if self.latest_stops:
            lines = (
                f"- `{run.id}` {markdown.escape(stop_line(run))}" for run, _ in self.latest_stops
            )
            blocks.append("\n".join(lines))
        return "\n\n".join(blocks) + "\n"


def stop_line(record: RunRecord) -> str:
    return f"{words.title(record)}: {words.verdict(record)[1]}"
