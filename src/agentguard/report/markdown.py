"""Markdown for CI summaries and pull requests: names and numbers only."""

import re
from collections.abc import Iterable, Iterator

from agentguard.report import words
from agentguard.report.text import plain
from agentguard.store import Spend, StoredRun

MOST_ROWS = 20
# Punctuation that is markup, maths or the start of a bare link. Inside a word, `_` is none.
_SPECIAL = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;"})


def run_markdown(run: StoredRun) -> str:
    return "\n\n".join(_blocks(run)) + "\n"


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", plain(text)).translate(_ENTITIES)


def spend_table(heading: str, rows: Iterable[tuple[str, Spend]]) -> str:
    lines = [[heading, *words.SPEND_HEADERS], [":--", *["--:"] * len(words.SPEND_HEADERS)]]
    lines += ([*map(escape, (label, *words.spend_cells(spend)))] for label, spend in rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def caveat_list(caveats: Iterable[words.Caveat]) -> str:
    return "\n".join(f"- **{caveat.label}:** {escape(caveat.text)}" for caveat in caveats)


def _blocks(run: StoredRun) -> Iterator[str]:
    record = run.record
    word, rest = words.verdict(record)
    yield f"### agentguard: {escape(words.title(record))}"
    yield f"**{word}** {escape(rest)}"
    if record.stop and record.stop.advice:
        yield f"**Next:** {escape(record.stop.advice)}"
    yield escape(words.totals(run))
    if models := words.dearest(run.models.items(), MOST_ROWS):
        yield spend_table("Model", models)
    if (loop := words.loop_of(record)) and loop.stops:
        yield "**The loop:** " + escape(f"{words.cycle(loop)} ({words.whereabouts(loop)}).")
    if caveats := words.caveats(run, MOST_ROWS):
        yield caveat_list(caveats)
    exit_code = "" if record.exit_code is None else f", exit code {record.exit_code}"
    yield f"Run `{record.id}`{exit_code}."
