"""One run as a single page, with no script and no outside request."""

import html
from collections.abc import Iterator
from pathlib import Path

from agentguard.money import dollars
from agentguard.record import Finding
from agentguard.report import words
from agentguard.report.html_plots import Plots
from agentguard.report.text import plain, shorten
from agentguard.store import StoredRun

MOST_ROWS = 20
PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<main class="{status}">
{body}
</main>
</body>
</html>
"""


def run_html(run: StoredRun) -> str:
    return PAGE.format(
        title=_escape(f"{words.title(run.record)} · agentguard run {run.record.id}"),
        style=Path(__file__).with_name("page.css").read_text(encoding="utf-8"),
        status=words.status(run.record),
        body="\n".join(_body(run)),
    )


def _body(run: StoredRun) -> Iterator[str]:
    record = run.record
    started = words.local_time(record.started)
    yield (
        f'<header><p class="brand"><b>agentguard</b> run {record.id} · {started}</p>'
        f"<h1>{_escape(record.name or f'Run {record.id}')}</h1>"
        f"<code>{_escape(shorten(words.command_line(record), 400))}</code></header>"
    )
    word, rest = words.verdict(record)
    advice = f"<p>{_escape(record.stop.advice)}</p>" if record.stop and record.stop.advice else ""
    yield f'<div class="verdict"><p><b>{word}</b> {_escape(rest)}</p>{advice}</div>'
    tiles = (
        f"<div><dt>{label}</dt><dd><b>{_escape(value)}</b>{_escape(detail)}</dd></div>"
        for label, value, detail in _figures(run)
    )
    yield f'<dl class="figures">{"".join(tiles)}</dl>'
    if loop := words.loop_of(record):
        yield _section(words.loop_label(loop), words.whereabouts(loop), _evidence(loop))
    if caveats := words.caveats(run, MOST_ROWS):
        items = (
            f'<dt class="{"serious" * caveat.serious}">{caveat.label}</dt>'
            f"<dd>{_escape(caveat.text)}</dd>"
            for caveat in caveats
        )
        yield _section("Worth knowing", "", f'<dl class="caveats">{"".join(items)}</dl>')
    if run.spend.calls or run.spend.failed:
        plots = Plots(run)
        if run.spend.known_cost:
            yield _section("Cumulative cost", words.spent(run), plots.cost())
        yield _section("Calls by conversation", "point at a call for its figures", plots.timeline())
        if run.spend.input_tokens:
            yield _section("Context growth", "input tokens of each call", plots.context())
    if run.spend.calls:
        yield _section("Cost by model", "", _models(run))
    limits = ", ".join(words.limits(record.limits)) or "none"
    pool = f" Pool: {record.pool}." if record.pool else ""
    yield f"<footer>{_escape(f'Limits: {limits}.{pool}')}</footer>"


def _figures(run: StoredRun) -> Iterator[tuple[str, str, str]]:
    spend, record = run.spend, run.record
    cap = record.limits.max_cost
    source = f"of a {dollars(cap)} cap" if cap else "no cap"
    if record.pool and not words.cap_shown(record):
        source = f"from the pool {record.pool}"
    yield "Cost", words.cost(spend), source
    conversations = words.plural(sum(1 for _ in run.conversations()), "conversation")
    yield "Calls", f"{spend.calls:,}", f"in {conversations}" if spend.calls else words.usage(spend)
    tokens_in, tokens_out = map(words.short_count, (spend.input_tokens, spend.output_tokens))
    tokens = words.short_count(spend.input_tokens + spend.output_tokens)
    yield "Tokens", tokens, f"{tokens_in} in, {tokens_out} out"
    ending = words.status(record) if record.exit_code is None else f"exit code {record.exit_code}"
    yield "Time", words.duration(run.duration), ending


def _evidence(finding: Finding) -> str:
    steps = (
        f"<li><code><b>{_escape(step.tool or 'reply')}</b> {_escape(step.arguments_preview)}</code>"
        f"<samp>{_escape(step.result_preview or '(nothing)')}</samp></li>"
        for step in finding.evidence[:MOST_ROWS]
    )
    return f'<ol class="steps">{"".join(steps)}</ol>'


def _models(run: StoredRun) -> str:
    head = "".join(f"<th>{header}</th>" for header in ("Model", *words.SPEND_HEADERS))
    rows = (
        "".join(f"<td>{_escape(cell)}</td>" for cell in (model, *words.spend_cells(spend)))
        for model, spend in words.dearest(run.models.items(), MOST_ROWS)
    )
    return f"<table><tr>{head}</tr>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _section(heading: str, aside: str, content: str) -> str:
    return f"<section><h2>{heading} <small>{_escape(aside)}</small></h2>{content}</section>"


def _escape(text: str) -> str:
    return html.escape(plain(text))
