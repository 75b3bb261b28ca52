"""What is known about a run. The engine writes it, the store keeps it, every report reads it.

Nothing here holds a prompt, a reply or a key. Times are epoch seconds.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from agentguard.money import Nanos


class StopReason(StrEnum):
    UNPRICED = "unpriced"
    UNMONITORED = "unmonitored"
    LOOP = "loop"
    ERRORS = "errors"
    COST = "cost"
    TOKENS = "tokens"
    CALLS = "calls"
    RATE = "rate"
    POOL = "pool"
    DURATION = "duration"
    IDLE = "idle"
    INTERRUPTED = "interrupted"


# An interrupted run has none of its own: it exits as its agent did.
EXIT_CODES = {
    StopReason.UNPRICED: 121,
    StopReason.UNMONITORED: 121,
    StopReason.LOOP: 122,
    StopReason.ERRORS: 122,
    StopReason.COST: 123,
    StopReason.TOKENS: 123,
    StopReason.CALLS: 123,
    StopReason.RATE: 123,
    StopReason.POOL: 123,
    StopReason.DURATION: 124,
    StopReason.IDLE: 124,
}


@dataclass(frozen=True, slots=True)
class Stop:
    reason: StopReason
    message: str  # what happened, to follow "Stopped: "; names and numbers only
    advice: str = ""  # what to do next, as a sentence


@dataclass(frozen=True, slots=True)
class Limits:
    """None means no limit."""

    max_cost: Nanos | None = None
    max_tokens: int | None = None
    max_calls: int | None = None
    max_duration: float | None = None
    idle_timeout: float | None = None
    max_rate: Nanos | None = None  # a minute


class Outcome(StrEnum):
    OPEN = "open"  # in flight; if the supervisor died, it counts at its reservation, as an estimate
    OK = "ok"
    CUT = "cut"  # hit an output cap that we set: paid for, and withheld from the agent
    LOST = "lost"  # its usage never arrived
    FAILED = "failed"  # an error reply or a refused connection: costs nothing
    RELAYED = "relayed"  # it went to a proxy whose own call is recorded, so it leaves the record


@dataclass(slots=True)
class CallRecord:
    """One request sent to a provider."""

    number: int  # from 1, in the order sent
    started: float
    api: str
    model: str
    reserved: Nanos | None  # None without a price
    conversation: int | None = None
    waited: float = 0.0  # seconds queued for budget
    outcome: Outcome = Outcome.OPEN
    ended: float | None = None
    status: int | None = None
    input_tokens: int = 0  # cache reads and writes included
    output_tokens: int = 0  # reasoning included
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: Nanos | None = None  # None if unknown
    estimated: bool = False
    unbounded: bool = False  # used provider-side tools or URLs, so it may pass its reservation
    price_source: str = "unknown"
    tools: tuple[str, ...] = ()  # names of the tools that the reply called


@dataclass(frozen=True, slots=True)
class Evidence:
    """One step of a repeating pattern. Previews are masked, short and for the local report only."""

    tool: str
    arguments_preview: str
    result_preview: str


@dataclass(frozen=True, slots=True)
class Finding:
    detector: str
    message: str  # names and numbers only
    stops: StopReason | None = None  # None for a warning
    advice: str = ""
    tool: str | None = None
    conversation: int | None = None
    first_step: int | None = None  # steps count from 0 within their conversation
    last_step: int | None = None
    first_call: int | None = None  # CallRecord.number
    last_call: int | None = None
    cost: Nanos = 0
    evidence: tuple[Evidence, ...] = ()


class NoteKind(StrEnum):
    GAP = "gap"  # something that may have spent unseen
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True, slots=True)
class Note:
    kind: NoteKind
    name: str  # stable, for scripts: "near-limit", "unmetered-call"
    message: str  # names and numbers only
    at: float


@dataclass(slots=True)
class RunRecord:
    id: str
    command: list[str]  # secrets masked
    started: float
    limits: Limits
    name: str | None = None
    pool: str | None = None  # as given: "team=50/day"
    ended: float | None = None
    stop: Stop | None = None
    exit_code: int | None = None
    child_exit_code: int | None = None  # 128+n after signal n
    child_signal: str | None = None  # "SIGSEGV"
    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


class Recorder(Protocol):
    """Where the engine puts what it learns. No method raises."""

    def call_sent(self, call: CallRecord) -> None:
        """Runs before the request leaves, so a call that was sent is never missing."""

    def call_ended(self, call: CallRecord) -> None:
        """May run again for one call, when its usage arrives late."""

    def found(self, finding: Finding) -> None: ...

    def noted(self, note: Note) -> None: ...
