"""The state of one request, from its question to its charge."""

from dataclasses import dataclass
from typing import Any, Protocol

from agentguard.budget.ledger import Grant
from agentguard.pricing import Price
from agentguard.record import CallRecord
from agentguard.wire import ReplyReader
from agentguard.wire.model import Request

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
    withheld: bool = False  # its stream hit our cap, so the agent gets no more of it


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
    conversation: int | None = None
    price: Price | None = None
    input_bound: int = 0
    cut_at: int = 0  # the cap that an earlier attempt hit
    attempt: Attempt | None = None
    reader: ReplyReader | None = None
    paused: bool = False  # its agent is not reading the reply
