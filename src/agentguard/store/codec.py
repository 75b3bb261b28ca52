"""Records as journal lines and table rows, and back."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields, replace
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, TypeVar

import msgspec

from agentguard.masking import mask
from agentguard.record import CallRecord, Finding, Note, Outcome, RunRecord

Record = TypeVar("Record", RunRecord, Finding, Note)

CALL_FIELDS = tuple(field.name for field in fields(CallRecord))
# Past this a count is nonsense from a provider, and SQLite's sums of it would overflow.
LARGEST_COUNT = 10**16
LONGEST_NAME = 200

_call_values = attrgetter(*CALL_FIELDS)
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def call_line(call: CallRecord) -> bytes:
    """A call is a JSON array, for speed. Every other line is an object with one key."""
    cost, estimated = call.cost, call.estimated
    if call.outcome is Outcome.OPEN:  # if nothing more is heard, it counts at its worst
        cost, estimated = call.reserved, True
    elif call.outcome is Outcome.FAILED:
        cost, estimated = 0, False
    values = list(_call_values(call))
    values[_COST], values[_ESTIMATED] = cost, estimated
    values[_MODEL] = stored_name(call.model)
    values[_TOOLS] = _stored_tools(call.tools)
    return msgspec.json.encode(values) + b"\n"


def run_line(run: RunRecord) -> bytes:
    return _line("run", run_fields(run))


def run_fields(run: RunRecord) -> dict[str, Any]:
    record = asdict(replace(run, findings=[], notes=[]))
    del record["findings"], record["notes"]
    return record | {
        "name": run.name and stored_name(run.name),
        "command": [encodable(argument) for argument in run.command],
        "pool": _cleaned(run.pool),
        "stop": _cleaned(record["stop"]),
    }


def remark_line(remark: Finding | Note) -> bytes:
    return _line("finding" if isinstance(remark, Finding) else "note", _cleaned(asdict(remark)))


def call_row(values: list[Any]) -> list[Any]:
    for index in _COUNTS:
        if values[index] and values[index] > LARGEST_COUNT:
            values[index] = float(min(values[index], 10**300))
    return values


def is_relayed(values: list[Any]) -> bool:
    return bool(values[_OUTCOME] == Outcome.RELAYED)


def to_call(row: Sequence[Any]) -> CallRecord:
    call = CallRecord(*row)
    call.outcome = Outcome(call.outcome)
    call.estimated, call.unbounded = bool(call.estimated), bool(call.unbounded)
    call.tools = _read_tools(row[_TOOLS])
    return call


@cache
def decoder(kind: type[Record]) -> Callable[[str], Record]:
    return msgspec.json.Decoder(kind, strict=False).decode


@lru_cache(maxsize=256)
def stored_name(name: str) -> str:
    """A key can land in a name by a slip, such as two arguments that were swapped."""
    return encodable(mask(name[:LONGEST_NAME]))


def encodable(text: str) -> str:
    """Neither SQLite nor a strict JSON reader takes a lone surrogate."""
    return text.encode(errors="backslashreplace").decode()


def _cleaned(value: Any) -> Any:
    if type(value) is str:
        return encodable(mask(value))
    if isinstance(value, dict):
        return {key: _cleaned(item) for key, item in value.items()}
    return [_cleaned(item) for item in value] if isinstance(value, tuple) else value


@lru_cache(maxsize=256)
def _stored_tools(tools: tuple[str, ...]) -> str:
    return _encode([stored_name(tool) for tool in tools])


@lru_cache(maxsize=256)
def _read_tools(text: str) -> tuple[str, ...]:
    return tuple(json.loads(text))


def _line(kind: str, record: dict[str, Any]) -> bytes:
    return (_encode({kind: record}) + "\n").encode()


_MODEL, _COST, _ESTIMATED, _TOOLS = map(CALL_FIELDS.index, ("model", "cost", "estimated", "tools"))
_OUTCOME = CALL_FIELDS.index("outcome")
_COUNTS = [
    index
    for index, name in enumerate(CALL_FIELDS)
    if name.endswith("_tokens") or name in ("cost", "reserved")
]
