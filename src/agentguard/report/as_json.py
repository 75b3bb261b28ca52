"""The JSON report. Calls are streamed, so its memory does not grow with them."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import msgspec

from agentguard.money import Nanos, to_usd
from agentguard.record import CallRecord, Finding, Limits, Outcome, RunRecord
from agentguard.report.words import status
from agentguard.store import Spend, StoredRun

SCHEMA = 1


def run_json(run: StoredRun, *, previews: bool) -> Iterator[str]:
    record = run.record
    head = {
        "schema": SCHEMA,
        **run_fields(record, run.spend),
        "stop_message": record.stop and record.stop.message,
        "stop_advice": record.stop and record.stop.advice,
        "child_signal": record.child_signal,
        "recorded": run.recorded,
        "limits": _limits(record.limits),
        "pool": record.pool,
        "withheld_calls": run.with_outcome(Outcome.CUT).calls,
        "waited_seconds": round(run.waits()[1], 3),
        "models": [{"model": model, **spend_fields(spend)} for model, spend in run.models.items()],
        "findings": [_finding(finding, run, previews) for finding in record.findings],
        "notes": [asdict(note) | {"at": timestamp(note.at)} for note in record.notes],
    }
    yield dumps(head, indent=2).removesuffix("\n}")
    for key, failed in (("calls", False), ("failed_calls", True)):
        yield f',\n  "{key}": '
        yield from _array(map(_call, run.calls(failed=failed)), indent="  ")
    yield "\n}\n"


def runs_json(runs: Iterable[tuple[RunRecord, Spend]]) -> Iterator[str]:
    yield from _array(run_fields(record, spend) for record, spend in runs)
    yield "\n"


def dumps(value: object, indent: int = 0) -> str:
    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    if text.isascii() and "##" not in text and "\x7f" not in text:
        return text
    # A terminal acts on some characters that JSON allows, and a CI runner on "##[".
    escaped = re.sub(r"[^\0-~]+", lambda match: json.dumps(match[0])[1:-1], text)
    return escaped.replace("##", "#\\u0023")


def run_fields(record: RunRecord, spend: Spend) -> dict[str, Any]:
    return {
        "id": record.id,
        "name": record.name,
        "command": record.command,
        "status": status(record),
        "started": timestamp(record.started),
        "ended": timestamp(record.ended),
        "duration_seconds": record.ended and round(record.ended - record.started, 3),
        "stop_reason": record.stop and record.stop.reason,
        "exit_code": record.exit_code,
        "child_exit_code": record.child_exit_code,
        **spend_fields(spend),
    }


def spend_fields(spend: Spend) -> dict[str, Any]:
    return {
        "cost_usd": usd(spend.cost),
        "input_tokens": spend.input_tokens,
        "output_tokens": spend.output_tokens,
        "call_count": spend.calls,
        "failed_call_count": spend.failed,
        "unpriced_calls": spend.unpriced,
        "estimated_calls": spend.estimated,
    }


def usd(amount: Nanos | None) -> float | None:
    return None if amount is None else to_usd(amount)


def timestamp(moment: float | None) -> datetime | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC)


def _array(items: Iterable[object], indent: str = "") -> Iterator[str]:
    """One item to a line."""
    opening = "["
    for item in items:
        yield f"{opening}\n{indent}  {dumps(item)}"
        opening = ","
    yield "[]" if opening == "[" else f"\n{indent}]"


def _limits(limits: Limits) -> dict[str, Any]:
    return {
        "max_cost_usd": usd(limits.max_cost),
        "max_tokens": limits.max_tokens,
        "max_calls": limits.max_calls,
        "max_duration_seconds": limits.max_duration,
        "idle_timeout_seconds": limits.idle_timeout,
        "max_rate_usd_per_minute": usd(limits.max_rate),
    }


def _finding(finding: Finding, run: StoredRun, previews: bool) -> dict[str, Any]:
    fields = asdict(finding)
    cost = fields.pop("cost")
    fields["cost_usd"] = None if run.spend.unpriced and not cost else usd(cost)
    if not previews:
        fields["evidence"] = [{"tool": step.tool} for step in finding.evidence]
    return fields


def _call(call: CallRecord) -> dict[str, Any]:
    return {
        "number": call.number,
        "model": call.model,
        "api": call.api,
        "outcome": call.outcome,
        "status": call.status,
        "conversation": call.conversation,
        "started": timestamp(call.started),
        "duration_seconds": call.ended and round(call.ended - call.started, 3),
        "waited_seconds": round(call.waited, 3),
        "input_tokens": call.input_tokens,
        "output_tokens": call.output_tokens,
        "cache_read_tokens": call.cache_read_tokens,
        "cache_write_tokens": call.cache_write_tokens,
        "reasoning_tokens": call.reasoning_tokens,
        "cost_usd": usd(call.cost),
        "reserved_usd": usd(call.reserved),
        "estimated": call.estimated,
        "unbounded": call.unbounded,
        "price_source": call.price_source,
        "tools": call.tools,
    }
