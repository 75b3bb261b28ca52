"""Whether the run may go on: its totals against its limits, and what has been found."""

from collections.abc import Iterable

from agentguard.budget.ledger import Ledger
from agentguard.engine import stops
from agentguard.record import Finding, Note, NoteKind, Recorder, Stop, StopReason

WARN_AT = 0.8
MAX_NOTES = 200
# What a person can answer by raising a limit, or by letting a loop carry on.
NEGOTIABLE = {
    StopReason.COST,
    StopReason.TOKENS,
    StopReason.CALLS,
    StopReason.DURATION,
    StopReason.RATE,
    StopReason.LOOP,
    StopReason.ERRORS,
}


class Verdict:
    def __init__(self, recorder: Recorder, strict: bool, can_ask: bool, now: float) -> None:
        self.stop: Stop | None = None  # final
        self.question: Stop | None = None  # a stop that a person may yet lift
        self.started = self.active_at = now
        self._recorder = recorder
        self._strict = strict
        self._can_ask = can_ask
        self._warned: set[tuple[StopReason, float]] = set()
        self._noted: set[str] = set()

    def trip(self, stop: Stop) -> None:
        if self._can_ask and stop.reason in NEGOTIABLE and self.stop is None:
            self.question = self.question or stop
        else:
            self.halt(stop)

    def halt(self, stop: Stop) -> None:
        self.stop = self.stop or stop
        self.question = None

    def found(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self._recorder.found(finding)
            if finding.stops is not None:
                self.trip(Stop(finding.stops, f"{finding.message}.", finding.advice))

    def note(self, kind: NoteKind, name: str, message: str, now: float) -> None:
        if message not in self._noted and len(self._noted) < MAX_NOTES:
            self._noted.add(message)
            self._recorder.noted(Note(kind, name, message, now))

    def gap(self, name: str, message: str, now: float) -> None:
        """Something may be spending where we cannot see."""
        self.note(NoteKind.GAP, name, message[0].upper() + message[1:], now)
        if self._strict:
            self.halt(Stop(StopReason.UNMONITORED, message, "Without --strict this is a warning."))

    def check_totals(self, ledger: Ledger, calls: int, now: float) -> None:
        limits = ledger.limits
        self._check(StopReason.COST, ledger.cost, limits.max_cost, now)
        self._check(StopReason.TOKENS, ledger.tokens, limits.max_tokens, now)
        self._check(StopReason.CALLS, calls, limits.max_calls, now)

    def check_clock(self, ledger: Ledger, now: float) -> None:
        if self.question is None:
            limits = ledger.limits
            self._check(StopReason.DURATION, now - self.started, limits.max_duration, now)
            self._check(StopReason.IDLE, now - self.active_at, limits.idle_timeout, now)

    def _check(self, reason: StopReason, used: float, limit: float | None, now: float) -> None:
        if limit is None or used < WARN_AT * limit or self.stop is not None:
            return
        if used > limit:
            self.trip(stops.reached(reason, limit))
        elif (reason, limit) not in self._warned:
            self._warned.add((reason, limit))
            message = f"80% of {stops.FLAGS[reason]} ({stops.amount(reason, limit)}) is used."
            self.note(NoteKind.WARNING, "near-limit", message, now)
