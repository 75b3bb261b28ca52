"""Hands each event to admission or to settlement."""

from agentguard.budget.pool import Pool
from agentguard.engine.admission import Admission
from agentguard.engine.call import Call, Line, Message
from agentguard.engine.settlement import Settlement
from agentguard.engine.state import State
from agentguard.pricing import PriceBook
from agentguard.record import Limits, NoteKind, Recorder
from agentguard.settings import Settings
from agentguard.wire.model import Reply


class Engine(State):
    def __init__(
        self,
        settings: Settings,
        prices: PriceBook,
        recorder: Recorder,
        now: float,
        pool: Pool | None = None,
        can_ask: bool = False,
    ) -> None:
        super().__init__(settings, prices, recorder, now, pool, can_ask)
        self._admission = Admission(self)
        self._settlement = Settlement(self)

    def handle(self, line: Line, event: Message, body: bytes, now: float) -> None:
        self.verdict.active_at = now
        kind = event["event"]
        if kind == "ask":
            self._admission.ask(line, event, body, now)
        elif call := self.calls.get(line):
            call.heard_at = now
            if kind == "reply":
                self._settlement.reply(call, event, body, now)
            elif kind == "fail":
                self._settlement.fail(call, event["sent"], event.get("status"), now)
            else:
                self._settlement.stream(call, event, body, now)
        self._admission.admit(now)

    def closed(self, line: Line, now: float, heard: bool = True) -> None:
        """The line is gone: its process died, or its call was cancelled or dropped.

        Unless it `heard` our last verdict, it cannot have sent what that allowed.
        """
        if call := self.calls.get(line):
            if call in self.queue.waiting:
                self._admission.withdraw(call)
            else:
                self._settlement.closed(call, heard, now)
            self._admission.admit(now)

    def leave_to_relay(self, host: str, now: float) -> None:
        """From now on this host's own calls are counted, in place of those to it."""
        self.relays.add(host)
        for call in [call for call in self.queue.flying if call.request.host == host]:
            self._settlement.disown(call, now)
        message = f"{host} is a proxy inside this run, so the calls that it makes are counted."
        self.verdict.note(NoteKind.INFO, "inner-proxy", message, now)

    def call_on(self, line: Line) -> Call | None:
        return self.calls.get(line)

    def tick(self, now: float) -> None:
        """Call several times a second, and more often while calls wait for a pool."""
        self.verdict.check_clock(self.ledger, now)
        self.account.sync(now)
        self._admission.admit(now)
        self._admission.nudge(now)

    def set_limits(self, limits: Limits, now: float) -> None:
        self.ledger.limits = limits
        self.loops.max_rate = limits.max_rate
        self.verdict.check_totals(self.ledger, self.calls_sent, now)
        self.tick(now)

    def carry_on(self, limits: Limits, now: float) -> None:
        """A person has answered the open question, by raising a limit or forgiving a loop."""
        self.loops.forgive()
        self.verdict.question = None
        self.verdict.active_at = now
        self.set_limits(limits, now)

    def refuse_held(self) -> None:
        self._admission.refuse_held()

    def close(self, now: float) -> None:
        """Charge whatever is still open."""
        while self.queue.waiting:
            self._admission.withdraw(next(iter(self.queue.waiting)))
        for call in list(self.queue.flying):
            self._settlement.settle(call, call.reader.reply() if call.reader else Reply(), now)
        self.calls.clear()
        self.account.sync(now)
