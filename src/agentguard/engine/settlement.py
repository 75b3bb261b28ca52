"""After a call is sent: what its agent may see of the reply, and what it is charged."""

from contextlib import suppress

from agentguard import wire
from agentguard.engine import stops
from agentguard.engine.call import Attempt, Call, Message
from agentguard.engine.state import Stage, State
from agentguard.record import Outcome
from agentguard.wire.model import Kind, Reply


class Settlement(Stage):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._background: dict[str, Call] = {}  # by response id, until a poll brings the usage
        self._cut_jobs: set[str] = set()

    def reply(self, call: Call, event: Message, body: bytes, now: float) -> None:
        """A whole reply. If we edited the request, the shim holds the reply until we answer."""
        attempt, status = call.attempt, event["status"]
        held = attempt.capped or attempt.asked_usage if attempt else call.request.kind is Kind.POLL
        if status >= 300:
            if attempt and self._blames_our_edit(call, attempt, status, body):
                self._release(call, attempt, status, now)
                self._queue.add(call, first=True)
                return
            if held:
                call.line.answer({"do": "deliver"})
            self.fail(call, True, status, now)
            return

        self._open(call, event).feed(body)
        reply = call.reader.reply() if call.reader else Reply()
        if self._hit_our_cap(call, reply):
            self._cut(call, reply, now)
            return
        if held:
            call.line.answer({"do": "deliver"})
        self.finish(call, now, reply)

    def stream(self, call: Call, event: Message, body: bytes, now: float) -> None:
        kind, attempt = event["event"], call.attempt
        reader = call.reader or self._open(call, event)
        reader.feed(body)
        call.state = "paused" if kind == "head" else event.get("state", "read")
        if kind == "check":
            if self._hit_our_cap(call, reader.reply()):
                call.withheld = True
                call.line.answer({"do": "withhold"})
            else:
                ours = attempt and attempt.asked_usage and wire.is_usage_only(body)
                call.line.answer({"do": "drop" if ours else "deliver"})
        elif kind == "end" and call.withheld:
            call.withheld = False
            self._cut(call, reader.reply(), now)
        elif kind == "end":
            self.finish(call, now)

    def _open(self, call: Call, event: Message) -> wire.ReplyReader:
        call.reader = wire.ReplyReader(call.request, event["type"], dict(event.get("headers", ())))
        if call.attempt:
            call.attempt.record.status = event["status"]
        return call.reader

    def _blames_our_edit(self, call: Call, attempt: Attempt, status: int, body: bytes) -> bool:
        request, habits = call.request, self._meter.habits(call.request)
        named = wire.rejected_edits(request, status, body)
        habits.refuses -= named & call.blamed  # it fails without the edit too
        made = {"cap" if attempt.capped else "", "usage" if attempt.asked_usage else ""}
        blamed = named & made
        highest = wire.stated_maximum(body) if blamed == {"cap"} and not call.was_too_high else 0
        if request.output_cap is None and 0 < highest < attempt.grant.output_cap:
            habits.highest_caps[request.stream], call.was_too_high = highest, True
        else:
            call.blamed = frozenset(blamed)
            habits.refuses |= blamed
        return bool(blamed)

    def _hit_our_cap(self, call: Call, reply: Reply) -> bool:
        """A poll brings the reply of a background job."""
        if not reply.hit_cap:
            return False
        job = call if call.attempt else self._background.get(reply.id or "", call)
        if job.attempt is None:
            return reply.id in self._cut_jobs
        cap = job.attempt.grant.output_cap
        return job.attempt.capped and cap != self._meter.host_limit(job.request)

    def _cut(self, call: Call, reply: Reply, now: float) -> None:
        """The reply hit our cap. It is paid for, but the agent must not take it as complete."""
        job = call if call.attempt else self._background.pop(reply.id or "", call)
        if attempt := job.attempt:  # or another poll has brought it meanwhile
            call.cut_at = attempt.grant.output_cap
            self.settle(job, reply, now, Outcome.CUT)
            self._verdict.found(self._loops.spent(attempt.record.cost or 0, now))
            if not (job.request.repeatable or attempt.grant.is_call_limit):
                self._verdict.halt(stops.reply_cut(attempt.grant.limited_by, call.cut_at))
        if call.request.kind is Kind.POLL:
            self._cut_jobs.add(reply.id or "")
            if self._verdict.stop is None:  # it met the library's limit for one call
                del self._calls[call.line]
                call.line.answer(stops.too_dear(job.request, self._state.max_call_cost or 0))
                return
        self._queue.add(call, first=True)  # to be sent again, or refused

    def fail(self, call: Call, sent: bool, status: int | None, now: float) -> None:
        attempt = call.attempt
        if sent and status is None:
            self.finish(call, now)
            return
        del self._calls[call.line]
        if attempt:
            self._state.calls_sent -= not (sent or attempt.is_relayed)
            self._release(call, attempt, status, now)
            if status is not None and status < 400:
                self._loops.dropped(call.key)
            else:
                self._verdict.found(self._loops.failed(call.key, status, now))

    def closed(self, call: Call, heard: bool, now: float) -> None:
        attempt = call.attempt
        if heard or attempt is None or call.reader or call.by_server:
            self.finish(call, now)
            return
        del self._calls[call.line]
        self._state.calls_sent -= not attempt.is_relayed
        self._release(call, attempt, None, now)
        self._loops.dropped(call.key)

    def finish(self, call: Call, now: float, reply: Reply | None = None) -> None:
        reply = reply or (call.reader.reply() if call.reader else Reply())
        attempt = call.attempt
        if attempt and reply.failed and not (reply.usage or reply.message or reply.has_output):
            self.fail(call, True, 500, now)
            return
        del self._calls[call.line]
        if attempt is None:
            self._meter.stored(call.request, reply)
            self._polled(reply, now)
        elif reply.pending and reply.id and not attempt.is_relayed:
            call.state = "paused"
            self._background[reply.id] = call
        else:
            self._conclude(call, attempt, reply, now)

    def _polled(self, reply: Reply, now: float) -> None:
        with suppress(KeyError):
            call = self._background[reply.id or ""]
            call.heard_at = now
            if call.attempt and not reply.pending:
                del self._background[reply.id or ""]
                self._conclude(call, call.attempt, reply, now)

    def _conclude(self, call: Call, attempt: Attempt, reply: Reply, now: float) -> None:
        record = attempt.record
        self.settle(call, reply, now)
        if record.status is None:  # timed out, or cancelled before any reply
            findings = self._loops.failed(call.key, None, now)
            findings += self._loops.spent(record.cost or 0, now)
        else:
            findings = self._loops.answered(call.key, record.number, reply, record.cost or 0, now)
        self._verdict.found(findings)

    def settle(self, call: Call, reply: Reply, now: float, outcome: Outcome = Outcome.OK) -> None:
        attempt = call.attempt
        assert attempt is not None
        if attempt.is_relayed:
            call.attempt = call.reader = None
            return
        record = attempt.record
        self._meter.charge(call, attempt, reply, now)
        record.outcome = Outcome.LOST if record.estimated and outcome is Outcome.OK else outcome
        self._end(call, attempt, now)
        if self._state.on_charge:
            self._state.on_charge(call, record, reply)
        if record.cost is None and (
            self._account.cost_is_capped or self._ledger.limits.max_rate or self._settings.strict
        ):
            self._verdict.halt(stops.unpriced(call.request.model or record.model))

    def disown(self, call: Call, now: float) -> None:
        """Take a call in flight off the books."""
        attempt, reader = call.attempt, call.reader
        assert attempt is not None
        attempt.record.outcome = Outcome.RELAYED
        self._state.calls_sent -= 1
        self._loops.dropped(call.key)
        self._end(call, attempt, now)
        call.attempt, call.reader = attempt, reader

    def _release(self, call: Call, attempt: Attempt, status: int | None, now: float) -> None:
        if attempt.is_relayed:
            call.attempt = call.reader = None
            return
        record = attempt.record
        record.outcome, record.status, record.cost = Outcome.FAILED, status, 0
        self._end(call, attempt, now)

    def _end(self, call: Call, attempt: Attempt, now: float) -> None:
        record = attempt.record
        record.ended = now
        call.attempt = call.reader = None
        call.state = "read"
        self._queue.flying.remove(call)
        self._recorder.call_ended(record)
        tokens = record.input_tokens + record.output_tokens
        self._account.settle(attempt.hold, attempt.grant, record.cost, tokens, now)
        self._verdict.check_totals(self._ledger, self._state.calls_sent, now)
