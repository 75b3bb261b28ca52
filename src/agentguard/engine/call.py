"""The state of one request, from its question to its charge."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

from agentguard.budget.ledger import Grant
from agentguard.pricing import Price
from agentguard.record import CallRecord, Outcome
from agentguard.wire import ReplyReader, read_request
from agentguard.wire.model import Kind, Request

Message = dict[str, Any]


class Line(Protocol):
    """Where one call's events come from. docs/internals.md lists the messages."""

    def answer(self, verdict: Message, body: bytes = b"") -> None:
        """Must not call back into the engine."""


@dataclass(slots=True)
class Attempt:
    """One sending of a request."""

    hold: int
    grant: Grant
    record: CallRecord
    capped: bool  # we lowered its output cap
    asked_usage: bool  # we asked its stream for usage

    @property
    def is_relayed(self) -> bool:
        """If so, it is settled already. Only our edits still need seeing through."""
        return self.record.outcome is Outcome.RELAYED


@dataclass(slots=True, eq=False)
class Call:
    key: int
    line: Line
    request: Request
    pid: int
    thread: int
    blocking: bool  # waiting holds up its thread, and any event loop on it
    patient: bool  # a refusal can wait until the agent is told to end
    heard_at: float
    # A WebSocket's server starts some responses itself: it may do so "soon", or has done "now".
    by_server: Literal["soon", "now"] | None = None
    conversation: int | None = None
    price: Price | None = None
    input_bound: int = 0
    cut_at: int = 0  # the cap that an earlier attempt hit
    withheld: bool = False  # its stream hit our cap, so the agent gets no more of it
    was_too_high: bool = False  # the cap of an earlier attempt, for its host
    blamed: frozenset[str] = frozenset()  # the edits that an earlier attempt's error named
    attempt: Attempt | None = None
    reader: ReplyReader | None = None
    # Whether the agent is at its reply, has put it aside, or may have done so without a word.
    state: Literal["read", "paused", "unknown"] = "read"


def request_in(ask: Message, body: bytes) -> Request | None:
    if route := ask.get("unmetered"):
        return Request(route, ask["host"], "", body, Kind.UNMETERED)
    request = read_request(
        ask["method"], ask["url"], body, content_type=ask["type"], signed=ask["signed"]
    )
    if request is not None:
        request.repeatable &= not ask.get("once")
        request.editable &= not ask.get("by_server")
    return request
