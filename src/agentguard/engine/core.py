"""Follows each call from its question to its charge."""

import itertools
from collections.abc import Callable
from contextlib import suppress

from agentguard import wire
from agentguard.budget.ledger import Grant, Shortfall
from agentguard.budget.pool import Pool
from agentguard.detectors import LoopWatch
from agentguard.engine import stops
from agentguard.engine.account import Account
from agentguard.engine.call import Attempt, Call, Line, Message, request_in
from agentguard.engine.meter import Meter
from agentguard.engine.queue import Queue
from agentguard.engine.verdict import Verdict
from agentguard.money import Nanos
from agentguard.pricing import PriceBook
from agentguard.record import EXIT_CODES, CallRecord, Limits, Outcome, Recorder, Stop, StopReason
from agentguard.settings import Settings
from agentguard.wire.model import Kind, Reply, Request


class Engine:
    def __init__(
        self,
        settings: Settings,
        prices: PriceBook,
        recorder: Recorder,
        now: float,
        pool: Pool | None = None,
        can_ask: bool = False,
    ) -> None:
        self.verdict = Verdict(recorder, settings.strict, can_ask, now)
        self.account = Account(settings.limits, pool)
        self.ledger = self.account.ledger
        self.queue = Queue()
        self.calls_sent = 0  # those that reached a provider, errors included
        self.calls_seen = 0
        # Set by the library. `on_charge` must not call back into the engine.
        self.max_call_cost: Nanos | None = None
        self.on_charge: Callable[[Call, CallRecord, Reply], None] | None = None
        self._settings = settings
        self._recorder = recorder
        self._meter = Meter(prices)
        self._loops = LoopWatch(settings.loops, settings.limits.max_rate)
        self._calls: dict[Line, Call] = {}
        self._background: dict[str, Call] = {}  # by response id, until a poll brings the usage
        self._refused: list[Call] = []  # held until `refuse_held`
        self._holds_refusals = True
        self._numbers = itertools.count(1)
        self._holds = itertools.count(1)

    def handle(self, line: Line, event: Message, body: bytes, now: float) -> None:
        self.verdict.active_at = now
        kind = event["event"]
        if kind == "ask":
            self._ask(line, event, body, now)
        elif call := self._calls.get(line):
            call.heard_at = now
            if kind == "reply":
                self._reply(call, event, body, now)
            elif kind == "fail":
                self._fail(call, event["sent"], event.get("status"), now)
            else:
                self._stream(call, event, body, now)
        self._admit(now)

    def closed(self, line: Line, now: float) -> None:
        """The line is gone: its process died, or its call was cancelled or dropped."""
        if call := self._calls.get(line):
            if call in self.queue.waiting:
                self._withdraw(call)
            else:
                self._finish(call, now)
            self._admit(now)

    def call_on(self, line: Line) -> Call | None:
        return self._calls.get(line)

    def tick(self, now: float) -> None:
        """Call several times a second, and more often while calls wait for a pool."""
        self.verdict.check_clock(self.ledger, now)
        self.account.sync(now)
        self._admit(now)
        self._nudge(now)

    def set_limits(self, limits: Limits, now: float) -> None:
        self.ledger.limits = limits
        self._loops.max_rate = limits.max_rate
        self.verdict.check_totals(self.ledger, self.calls_sent, now)
        self.tick(now)

    def carry_on(self, limits: Limits, now: float) -> None:
        """A person has answered the open question, by raising a limit or forgiving a loop."""
        self._loops.forgive()
        self.verdict.question = None
        self.verdict.active_at = now
        self.set_limits(limits, now)

    def refuse_held(self) -> None:
        """After a stop, calls hang rather than fail, so that the agent lives to collect the
        replies that are paid for. From now on they fail at once."""
        self._holds_refusals = False
        while self._refused:
            self._refuse(self._refused.pop())

    def close(self, now: float) -> None:
        """Charge whatever is still open."""
        while self.queue.waiting:
            self._withdraw(next(iter(self.queue.waiting)))
        for call in list(self.queue.flying):
            self._settle(call, call.reader.reply() if call.reader else Reply(), now)
        self._calls.clear()
        self.account.sync(now)

    # Before a call is sent

    def _ask(self, line: Line, event: Message, body: bytes, now: float) -> None:
        request = request_in(event, body)
        if request is None:
            line.answer({"do": "pass"})
            return
        self.calls_seen += 1
        who = (event["pid"], event["thread"], event["blocking"], event.get("patient", True))
        call = Call(self.calls_seen, line, request, *who, now, event.get("by_server"))
        if request.kind is Kind.UNMETERED and self.verdict.stop is None:
            self._judge_unmetered(request, now)
        if self.verdict.stop is not None and call.by_server != "now":
            self._refuse(call)
        elif request.kind is Kind.UNMETERED:
            line.answer({"do": "pass"})
        elif request.kind is Kind.POLL:
            self._calls[line] = call
            line.answer({"do": "send", "stream": request.stream, "hold": False})
        else:
            self._calls[line] = call
            if call.by_server != "soon":
                call.conversation, findings = self._loops.asked(call.key, request.history, now)
                self.verdict.found(findings)
            self.queue.add(call)
            if call.by_server == "now" and not self._try_to_send(call, now):
                self._overdraw(call, now)
            self._admit(now)
            if call in self.queue.waiting:
                self._nudge(now)

    def _judge_unmetered(self, request: Request, now: float) -> None:
        message = stops.unmetered(request)
        if self.account.cost_is_capped and not self._settings.allow_unmetered:
            advice = "It was not sent. To let it through, outside the cap, add --allow-unmetered."
            self.verdict.halt(Stop(StopReason.UNMONITORED, message, advice))
        else:
            self.verdict.gap("unmetered-call", message, now)

    def _admit(self, now: float) -> None:
        verdict = self.verdict
        while self.queue.waiting and verdict.stop is None and verdict.question is None:
            call = self.queue.head()
            if call is None or not self._try_to_send(call, now):
                break
        while self.queue.waiting and verdict.stop is not None:
            call = next(iter(self.queue.waiting))
            self._withdraw(call)
            self._refuse(call)

    def _try_to_send(self, call: Call, now: float) -> bool:
        max_calls = self.ledger.limits.max_calls
        if max_calls is not None and self.calls_sent >= max_calls:
            self.verdict.trip(stops.reached(StopReason.CALLS, max_calls))
            return False
        quote = self._meter.quote(call, self.account.cost_is_capped, now)
        asked = quote.most
        if self.max_call_cost and not quote.lower_to(self.max_call_cost):
            self._withdraw(call)
            call.line.answer(stops.too_dear(call.request, self.max_call_cost))
            return True
        company = self.queue.has_company(now)
        if quote.unpriced and company:
            return False
        hold = next(self._holds)
        offer = self.account.reserve(hold, quote, company, now)
        if isinstance(offer, Shortfall):
            self._fall_short(call, offer, now)
            return False
        if call.by_server == "soon":  # it could be paid for, which is all that was asked
            self.account.settle(hold, offer, 0, 0, now)
            self._withdraw(call)
            call.line.answer({"do": "pass"})
        else:
            self._send(call, hold, offer, capped=offer.output_cap < asked, now=now)
        return True

    def _overdraw(self, call: Call, now: float) -> None:
        """It is under way whatever we say, so it must be on the record."""
        grant = self.ledger.overdraw(self._meter.quote(call, self.account.cost_is_capped, now))
        self._send(call, next(self._holds), grant, capped=False, now=now)

    def _fall_short(self, call: Call, shortfall: Shortfall, now: float) -> None:
        if error := self.account.pool_error:
            advice = "No call is sent without it: check the server and --pool-url."
            self.verdict.halt(Stop(StopReason.POOL, str(error), advice))
        elif shortfall.must_wait or self.queue.may_yet_free_budget(now):
            return
        elif call.price is None and shortfall.reason is not StopReason.TOKENS:
            self.verdict.halt(stops.unpriced(call.request.model))
        else:
            pool = self.account.pool.name if self.account.pool else ""
            cut = call.cut_at > 0
            self.verdict.trip(stops.cannot_pay(shortfall, call.request, self.ledger, pool, cut))

    def _send(self, call: Call, hold: int, grant: Grant, capped: bool, now: float) -> None:
        request = call.request
        ask_usage = (
            request.lacks_usage
            and request.editable
            and "usage" not in self._meter.habits(request).refuses
        )
        record = CallRecord(
            number=next(self._numbers),
            started=now,
            api=request.api,
            model=request.model,
            reserved=grant.cost if call.price or self.account.cost_is_capped else None,
            conversation=call.conversation,
            waited=now - call.heard_at,
            unbounded=request.unbounded,
        )
        call.attempt = Attempt(hold, grant, record, capped, ask_usage)
        call.heard_at = now
        self.queue.remove(call)
        self.queue.flying.add(call)
        self.calls_sent += 1
        self._recorder.call_sent(record)

        verdict: Message = {"do": "send", "stream": request.stream, "hold": capped or ask_usage}
        edited = b""
        if verdict["hold"]:
            cap = grant.output_cap if capped else None
            edited = wire.edit(request, output_cap=cap, ask_usage=ask_usage)
            if request.stream:
                verdict["marks"] = wire.stream_marks(request, capped=capped, asked_usage=ask_usage)
        call.line.answer(verdict, edited)

    def _nudge(self, now: float) -> None:
        for call in self.queue.to_nudge(now):
            call.line.answer({"do": "wait"})

    def _withdraw(self, call: Call) -> None:
        self.queue.remove(call)
        del self._calls[call.line]
        self._loops.dropped(call.key)

    def _refuse(self, call: Call) -> None:
        stop = self.verdict.stop
        assert stop is not None
        call.line.answer({"do": "wait", "ending": True})
        if call.patient and self._holds_refusals:
            self._refused.append(call)
        else:
            code = EXIT_CODES.get(stop.reason, 125)
            details = {"reason": stop.reason.value, "message": stop.message, "exit_code": code}
            call.line.answer({"do": "stop", **details})

    # After it is sent

    def _reply(self, call: Call, event: Message, body: bytes, now: float) -> None:
        """A whole reply. If we edited the request, the shim holds the reply until we answer."""
        attempt, status = call.attempt, event["status"]
        held = attempt is not None and (attempt.capped or attempt.asked_usage)
        if status >= 300:
            if attempt and held and self._blames_our_edit(call, attempt, status, body):
                self._release(call, attempt, status, now)
                self.queue.add(call, first=True)
                return
            if held:
                call.line.answer({"do": "deliver"})
            self._fail(call, True, status, now)
            return

        self._open(call, event).feed(body)
        reply = call.reader.reply() if call.reader else Reply()
        if attempt and attempt.capped and reply.hit_cap:
            self._cut(call, attempt, reply, now)
            return
        if held:
            call.line.answer({"do": "deliver"})
        self._finish(call, now, reply)

    def _stream(self, call: Call, event: Message, body: bytes, now: float) -> None:
        kind, attempt = event["event"], call.attempt
        reader = call.reader or self._open(call, event)
        reader.feed(body)
        call.paused = kind == "head" or event.get("paused", False)
        if kind == "check" and attempt:
            if attempt.capped and reader.reply().hit_cap:
                attempt.withheld = True
                call.line.answer({"do": "withhold"})
            else:
                ours = attempt.asked_usage and wire.is_usage_only(body)
                call.line.answer({"do": "drop" if ours else "deliver"})
        elif kind == "end" and attempt and attempt.withheld:
            self._cut(call, attempt, reader.reply(), now)
        elif kind == "end":
            self._finish(call, now)

    def _open(self, call: Call, event: Message) -> wire.ReplyReader:
        call.reader = wire.ReplyReader(call.request, event["type"], event.get("headers"))
        if call.attempt:
            call.attempt.record.status = event["status"]
        return call.reader

    def _blames_our_edit(self, call: Call, attempt: Attempt, status: int, body: bytes) -> bool:
        made = {"cap" if attempt.capped else "", "usage" if attempt.asked_usage else ""}
        blamed = wire.rejected_edits(call.request, status, body) & made
        self._meter.habits(call.request).refuses |= blamed
        return bool(blamed)

    def _cut(self, call: Call, attempt: Attempt, reply: Reply, now: float) -> None:
        """The reply hit our cap. It is paid for, but the agent must not take it as complete."""
        call.cut_at = attempt.grant.output_cap
        self._settle(call, reply, now, Outcome.CUT)
        self.verdict.found(self._loops.spent(attempt.record.cost or 0, now))
        if not call.request.repeatable and not attempt.grant.is_call_limit:
            self.verdict.halt(stops.reply_cut(attempt.grant.limited_by, call.cut_at))
        self.queue.add(call, first=True)

    def _fail(self, call: Call, sent: bool, status: int | None, now: float) -> None:
        attempt = call.attempt
        if sent and status is None:
            self._finish(call, now)
            return
        del self._calls[call.line]
        if attempt:
            self.calls_sent -= not sent
            self._release(call, attempt, status, now)
            if status is not None and status < 400:
                self._loops.dropped(call.key)
            else:
                self.verdict.found(self._loops.failed(call.key, status, now))

    def _finish(self, call: Call, now: float, reply: Reply | None = None) -> None:
        reply = reply or (call.reader.reply() if call.reader else Reply())
        attempt = call.attempt
        if attempt and reply.failed and reply.usage is None:
            self._fail(call, True, 500, now)
            return
        del self._calls[call.line]
        if attempt is None:
            self._polled(reply, now)
        elif reply.pending and reply.id:
            call.paused = True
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
        self._settle(call, reply, now)
        if record.status is None:  # timed out, or cancelled before any reply
            findings = self._loops.failed(call.key, None, now)
            findings += self._loops.spent(record.cost or 0, now)
        else:
            findings = self._loops.answered(call.key, record.number, reply, record.cost or 0, now)
        self.verdict.found(findings)

    def _settle(self, call: Call, reply: Reply, now: float, outcome: Outcome = Outcome.OK) -> None:
        attempt = call.attempt
        assert attempt is not None
        record = attempt.record
        self._meter.charge(call, attempt, reply, now)
        record.outcome = Outcome.LOST if record.estimated and outcome is Outcome.OK else outcome
        self._end(call, attempt, now)
        if self.on_charge:
            self.on_charge(call, record, reply)
        if record.cost is None and (
            self.account.cost_is_capped or self.ledger.limits.max_rate or self._settings.strict
        ):
            self.verdict.halt(stops.unpriced(call.request.model or record.model))

    def _release(self, call: Call, attempt: Attempt, status: int | None, now: float) -> None:
        record = attempt.record
        record.outcome, record.status, record.cost = Outcome.FAILED, status, 0
        self._end(call, attempt, now)

    def _end(self, call: Call, attempt: Attempt, now: float) -> None:
        record = attempt.record
        record.ended = now
        call.attempt = call.reader = None
        call.paused = False
        self.queue.flying.remove(call)
        self._recorder.call_ended(record)
        tokens = record.input_tokens + record.output_tokens
        self.account.settle(attempt.hold, attempt.grant, record.cost, tokens, now)
        self.verdict.check_totals(self.ledger, self.calls_sent, now)
