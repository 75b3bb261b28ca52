"""What every view says about a run. Each view escapes it in its own way."""

import os
import shlex
import time
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from agentguard.money import Nanos, dollars
from agentguard.record import CallRecord, Finding, Limits, NoteKind, Outcome, RunRecord, StopReason
from agentguard.store import Spend, StoredRun
from agentguard.units import format_duration

OVERRUNS_NAMED = 3
SHORTEST_WAIT = 0.05
REFUSALS = (StopReason.COST, StopReason.TOKENS, StopReason.RATE, StopReason.POOL)
SPEND_HEADERS = ("Calls", "Tokens in", "Tokens out", "Cost")


class Caveat(NamedTuple):
    label: str
    text: str
    serious: bool = False  # the true bill may be higher than the one shown


def status(record: RunRecord) -> str:
    if record.ended is None:
        return "running"
    if record.stop:
        return "interrupted" if record.stop.reason is StopReason.INTERRUPTED else "stopped"
    return "failed" if record.exit_code else "finished"


def verdict(record: RunRecord) -> tuple[str, str]:
    """How the run ended: a word, and the rest of the sentence."""
    if stop := record.stop:
        return "Interrupted:" if stop.reason is StopReason.INTERRUPTED else "Stopped:", stop.message
    if record.ended is None:
        return "Running:", f"started {duration(time.time() - record.started)} ago."
    if record.child_signal:
        return "Crashed:", f"the agent died of {record.child_signal} (exit {record.exit_code})."
    if record.exit_code and record.child_exit_code is None:
        return "Failed:", f"the command did not run (exit {record.exit_code})."
    if record.exit_code:
        return "Failed:", f"the agent exited with code {record.exit_code}."
    return "Finished:", "the agent ended by itself."


def title(record: RunRecord) -> str:
    """The run's name, or else its program: arguments may hold a prompt."""
    program = " ".join(record.command[:1]).split()
    return record.name or os.path.basename(program[0] if program else "") or "agent"


def command_line(record: RunRecord) -> str:
    """For local views only."""
    return shlex.join([*map(os.path.basename, record.command[:1]), *record.command[1:]])


def cost(spend: Spend) -> str:
    """For a table: `~` if part is estimated, `+` if some calls have no price."""
    if not spend.calls:
        return "-"
    if spend.cost is None:
        return "unknown"
    return "~" * bool(spend.estimated) + dollars(spend.cost) + "+" * bool(spend.unpriced)


def call_cost(call: CallRecord) -> str:
    return "unknown" if call.cost is None else "~" * call.estimated + dollars(call.cost)


def spend_cells(spend: Spend) -> tuple[str, ...]:
    return f"{spend.calls:,}", f"{spend.input_tokens:,}", f"{spend.output_tokens:,}", cost(spend)


def dearest(rows: Iterable[tuple[str, Spend]], most: int) -> list[tuple[str, Spend]]:
    """The first rows that were billed, and the rest as one."""
    billed = [(label or "(none)", spend) for label, spend in rows if spend.calls]
    if len(billed) <= most:
        return billed
    rest = [spend for _, spend in billed[most - 1 :]]
    return [*billed[: most - 1], (f"({len(rest):,} others)", Spend.total(rest))]


def amount(spend: Spend) -> str:
    if spend.cost is None:
        return "cost unknown"
    return ("at least " if spend.unpriced else "") + dollars(spend.cost)


def stopping_pool(record: RunRecord) -> str | None:
    """The pool, if that is what stopped the run. Its own cap is then beside the point."""
    return record.pool if record.stop and record.stop.reason is StopReason.POOL else None


def cap_shown(record: RunRecord) -> Nanos | None:
    return None if stopping_pool(record) else record.limits.max_cost


def spent(run: StoredRun) -> str:
    if pool := stopping_pool(run.record):
        return f"{amount(run.spend)} from the pool {pool}"
    if not (cap := run.record.limits.max_cost):
        return amount(run.spend)
    return amount(run.spend) + (" (cap {})" if run.spend.cost is None else " of {}").format(
        dollars(cap)
    )


def totals(run: StoredRun) -> str:
    stop = run.record.stop
    if stop and stop.reason in REFUSALS and not run.spend.calls and not run.spend.failed:
        return f"No model calls sent in {duration(run.duration)}."
    if not run.spend.calls:
        return sentence(f"{usage(run.spend)} in {duration(run.duration)}.")
    return sentence(f"{spent(run)} in {duration(run.duration)}; {usage(run.spend)}.")


def usage(spend: Spend) -> str:
    if not spend.calls:
        return "no model calls billed" if spend.failed else "no model calls seen"
    tokens = f"{short_count(spend.input_tokens)} tokens in, {short_count(spend.output_tokens)} out"
    return f"{plural(spend.calls, 'call')}, {tokens}"


def limits(limits: Limits) -> Iterator[str]:
    if limits.max_cost:
        yield dollars(limits.max_cost)
    if limits.max_tokens:
        yield f"{short_count(limits.max_tokens)} tokens"
    if limits.max_calls:
        yield plural(limits.max_calls, "call")
    if limits.max_duration:
        yield duration(limits.max_duration)
    if limits.idle_timeout:
        yield f"{duration(limits.idle_timeout)} idle"
    if limits.max_rate:
        yield f"{dollars(limits.max_rate)} a minute"


def loop_of(record: RunRecord) -> Finding | None:
    """The finding whose steps are worth showing: the one that stopped the run, or the latest."""
    shown = [finding for finding in record.findings if finding.evidence]
    return max(reversed(shown), key=lambda finding: bool(finding.stops), default=None)


def loop_label(finding: Finding) -> str:
    return "The loop" if finding.stops else "Repeated steps"


def cycle(finding: Finding) -> str:
    return ", then ".join(step.tool or "a reply" for step in finding.evidence)


def whereabouts(finding: Finding) -> str:
    parts = []
    if finding.first_step is not None:
        of = "" if finding.conversation is None else f" of conversation {finding.conversation}"
        parts.append(f"steps {finding.first_step}-{finding.last_step}{of} (its first is 0)")
    if finding.first_call is not None:
        parts.append(f"calls {finding.first_call}-{finding.last_call}")
    if finding.cost:
        parts.append(dollars(finding.cost))
    return ", ".join(parts)


def _foretold(warning: Finding, loop: Finding | None) -> bool:
    """Whether a warning is about steps of the loop that went on to stop the run."""
    if loop is None or not loop.stops or warning.conversation != loop.conversation:
        return False
    return warning.last_step is not None and warning.last_step >= (loop.first_step or 0)


def caveats(run: StoredRun, most: int, *, closing: bool = False) -> list[Caveat]:
    """All that qualifies the figures, the serious first. `most` bounds each kind of message."""
    record = run.record
    said = record.stop and record.stop.message
    # The totals say when there were no calls, and a run has just printed its 80% warnings.
    redundant = {"no-calls", "near-limit"} if closing else {"no-calls"}
    labels = {NoteKind.GAP: "Not seen", NoteKind.WARNING: "Warning", NoteKind.INFO: "Note"}
    groups = [
        [
            Caveat(label, note.message, kind is NoteKind.GAP)
            for note in record.notes
            if note.kind is kind and note.name not in redundant
        ]
        for kind, label in labels.items()
    ]
    loop = loop_of(record) if closing else None
    warnings = [each for each in record.findings if not each.stops and not _foretold(each, loop)]
    groups.insert(2, [Caveat("Pattern", finding.message) for finding in warnings])
    found = list(_about_calls(run))
    if record.child_signal and record.stop and record.stop.reason is StopReason.INTERRUPTED:
        found.append(Caveat("Signal", f"The agent ended on {record.child_signal}."))
    for group in groups:
        # The latest are kept: they are nearest to how the run ended.
        distinct = [caveat for caveat in dict.fromkeys(group) if caveat.text != said]
        if len(distinct) > most + 1:
            more = distinct[0]._replace(text=f"{len(distinct) - most:,} more came before these.")
            distinct = [*distinct[-most:], more]
        found += distinct
    return sorted(found, key=lambda caveat: not caveat.serious)


def _about_calls(run: StoredRun) -> Iterator[Caveat]:
    spend = run.spend
    if spend.unpriced:
        models = [model or "(none)" for model, part in run.models.items() if part.unpriced]
        named = ", ".join(models[:3]) + (f" and {len(models) - 3} more" if models[3:] else "")
        text = f"{plural(spend.unpriced, 'call')} of unknown cost, not in the total: {named}."
        yield Caveat("Unpriced", text, serious=True)
    overruns = run.overruns()
    for call in islice(overruns, OVERRUNS_NAMED):
        cause = " It used provider-side tools or URLs." if call.unbounded else ""
        amounts = f"{dollars(call.cost or 0)}, over the {dollars(call.reserved or 0)} reserved"
        yield Caveat("Overrun", f"Call {call.number} ({call.model}) cost {amounts}.{cause}", True)
    if more := sum(1 for _ in overruns):
        yield Caveat("Overrun", f"{more:,} more passed their reservations by less.", True)
    in_flight, estimates = run.with_outcome(Outcome.OPEN), run.estimates()
    if in_flight.calls:
        worst = f", counted at the {dollars(in_flight.cost)} reserved" if in_flight.cost else ""
        state = "awaiting a reply" if run.running else "still in flight at the end"
        label = "In flight" if run.running else "Estimated"
        yield Caveat(label, f"{plural(in_flight.calls, 'call')} {state}{worst}.")
    if lost := estimates.calls - in_flight.calls:
        charged = estimates.cost - in_flight.cost
        ceiling = f", charged a ceiling of {dollars(charged)}" if charged else ""
        yield Caveat("Estimated", f"{plural(lost, 'call')} without final usage{ceiling}.")
    if (cut := run.with_outcome(Outcome.CUT)).calls:
        replies = plural(cut.calls, "reply", "replies")
        paid = f"paid for ({dollars(cut.cost)})" if cut.cost else "billed"
        yield Caveat("Withheld", f"{replies} hit our output cap: {paid}, but not passed on.")
    calls, seconds = run.waits()
    if seconds >= SHORTEST_WAIT:
        yield Caveat(
            "Waited", f"{plural(calls, 'call')} waited for budget, {duration(seconds)} in all."
        )
    if spend.failed:
        yield Caveat("Errors", f"{plural(spend.failed, 'request')} failed, at no cost.")


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def plural(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def short_count(count: float) -> str:
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if count >= size * 0.99995:
            return f"{count / size:.1f}".removesuffix(".0") + unit
    return f"{count:,.0f}"


_whole_duration = lru_cache(maxsize=4096)(format_duration)  # a list has thousands


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{max(seconds, 0):.1f}".removesuffix(".0") + "s"
    return _whole_duration(round(seconds) if seconds < 3600 else round(seconds / 60) * 60)


def local_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
