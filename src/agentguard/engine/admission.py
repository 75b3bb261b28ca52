"""Before a call is sent: whether it may go, when, and with what allowance."""

import itertools

from agentguard import wire
from agentguard.budget.ledger import Grant, Shortfall
from agentguard.engine import stops
from agentguard.engine.call import Attempt, Call, Line, Message, request_in
from agentguard.engine.state import Stage, State
from agentguard.record import EXIT_CODES, CallRecord, Stop, StopReason
from agentguard.wire.model import Kind, Request


class Admission(Stage):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._refused: list[Call] = []  # held until `refuse_held`
        self._holds_refusals = True
        self._numbers = itertools.count(1)
        self._holds = itertools.count(1)

    def ask(self, line: Line, event: Message, body: bytes, now: float) -> None:
        request = request_in(event, body)
        if request is None:
            line.answer({"do": "pass"})
            return
        self._state.calls_seen += 1
        who = (event["pid"], event["thread"], event["blocking"], event.get("patient", True))
        call = Call(self._state.calls_seen, line, request, *who, now, event.get("by_server"))
        is_relayed = request.host in self._state.relays
        if request.kind is Kind.UNMETERED and self._verdict.stop is None and not is_relayed:
            self._judge_unmetered(request, now)
        if self._verdict.stop is not None and call.by_server != "now":
            self._refuse(call)
        elif request.kind is Kind.UNMETERED or is_relayed:
            line.answer({"do": "pass"})
        elif request.kind is Kind.POLL:
            self._calls[line] = call
            marks = wire.stream_marks(request, capped=True, asked_usage=False)  # of a job of ours
            line.answer({"do": "send", "stream": request.stream, "hold": True, "marks": marks})
        else:
            self._calls[line] = call
            self._enter(call, now)

    def _enter(self, call: Call, now: float) -> None:
        # Unless they could stop this very call, the detectors work while the provider does.
        judged_first = self._loops.next_request_could_stop()
        if judged_first:
            self._judge_step(call, now)
        self._queue.add(call)
        if call.by_server == "now" and not self._try_to_send(call, now):
            self._overdraw(call, now)
        self.admit(now)
        if not judged_first and call.line in self._calls:
            self._judge_step(call, now)
        if call in self._queue.waiting:
            self.nudge(now)

    def _judge_step(self, call: Call, now: float) -> None:
        if call.by_server != "soon":
            call.conversation, findings = self._loops.asked(call.key, call.request.history, now)
            self._verdict.found(findings)
        if call.attempt:
            call.attempt.record.conversation = call.conversation

    def _judge_unmetered(self, request: Request, now: float) -> None:
        message = stops.unmetered(request)
        if self._account.cost_is_capped and not self._settings.allow_unmetered:
            advice = "It was not sent. To let it through, outside the cap, add --allow-unmetered."
            self._verdict.halt(Stop(StopReason.UNMONITORED, message, advice))
        else:
            self._verdict.gap("unmetered-call", message, now)

    def admit(self, now: float) -> None:
        verdict = self._verdict
        while self._queue.waiting and verdict.stop is None and verdict.question is None:
            ready = self._queue.ready()
            call = next((it for it in ready if not self._awaits_first_reply(it.request, now)), None)
            if call is None or not self._try_to_send(call, now):
                break
        while self._queue.waiting and verdict.stop is not None:
            call = next(iter(self._queue.waiting))
            self.withdraw(call)
            self._refuse(call)

    def _try_to_send(self, call: Call, now: float) -> bool:
        if call.request.host in self._state.relays:
            self._queue.remove(call)
            self._loops.dropped(call.key)
            call.line.answer({"do": "send", "stream": call.request.stream, "hold": False})
            return True
        max_calls = self._ledger.limits.max_calls
        if max_calls is not None and self._state.calls_sent >= max_calls:
            self._verdict.trip(stops.reached(StopReason.CALLS, max_calls))
            return False
        quote = self._meter.quote(call, self._account.cost_is_capped, now)
        asked = quote.most
        if self._state.max_call_cost and not quote.lower_to(self._state.max_call_cost):
            self.withdraw(call)
            call.line.answer(stops.too_dear(call.request, self._state.max_call_cost))
            return True
        company = self._queue.has_company(now)
        if quote.unpriced and company:
            return False
        hold = next(self._holds)
        offer = self._account.reserve(hold, quote, company, now)
        if isinstance(offer, Shortfall):
            self._fall_short(call, offer, now)
            return False
        if call.by_server == "soon":  # it could be paid for, which is all that was asked
            self._account.settle(hold, offer, 0, 0, now)
            self.withdraw(call)
            call.line.answer({"do": "pass"})
        else:
            capped = offer.output_cap < asked or self._meter.host_limit(call.request) is not None
            self._send(call, hold, offer, capped, now)
        return True

    def _awaits_first_reply(self, request: Request, now: float) -> bool:
        """A deployment may be named like a cheaper model than the one that it serves."""
        if not (request.is_deployment and self._account.cost_is_capped):
            return False
        habits = self._meter.habits(request)
        return not habits.has_answered and any(
            self._meter.habits(other.request) is habits for other in self._queue.company(now)
        )

    def _overdraw(self, call: Call, now: float) -> None:
        """It is under way whatever we say, so it must be on the record."""
        grant = self._ledger.overdraw(self._meter.quote(call, self._account.cost_is_capped, now))
        self._send(call, next(self._holds), grant, capped=False, now=now)

    def _fall_short(self, call: Call, shortfall: Shortfall, now: float) -> None:
        if error := self._account.pool_error:
            advice = "No call is sent without it: check the server and --pool-url."
            self._verdict.halt(Stop(StopReason.POOL, str(error), advice))
        elif shortfall.must_wait or self._queue.may_yet_free_budget(now):
            return
        elif call.price is None and shortfall.reason is not StopReason.TOKENS:
            self._verdict.halt(stops.unpriced(call.request.model))
        else:
            pool = self._account.pool.spec.name if self._account.pool else ""
            takes_cap = "cap" not in self._meter.habits(call.request).refuses
            self._verdict.trip(stops.cannot_pay(shortfall, call, self._ledger, pool, takes_cap))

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
            reserved=grant.cost if call.price or self._account.cost_is_capped else None,
            conversation=call.conversation,
            waited=now - call.heard_at,
            unbounded=request.unbounded,
        )
        call.attempt = Attempt(hold, grant, record, capped, ask_usage)
        call.heard_at = now
        self._queue.remove(call)
        self._queue.flying.add(call)
        self._state.calls_sent += 1
        self._recorder.call_sent(record)

        verdict: Message = {"do": "send", "stream": request.stream, "hold": capped or ask_usage}
        edited = b""
        if verdict["hold"]:
            cap = grant.output_cap if capped else None
            edited = wire.edit(request, output_cap=cap, ask_usage=ask_usage)
            if request.stream:
                verdict["marks"] = wire.stream_marks(request, capped=capped, asked_usage=ask_usage)
        call.line.answer(verdict, edited)

    def nudge(self, now: float) -> None:
        for call in self._queue.to_nudge(now):
            call.line.answer({"do": "wait"})

    def withdraw(self, call: Call) -> None:
        self._queue.remove(call)
        del self._calls[call.line]
        self._loops.dropped(call.key)

    def _refuse(self, call: Call) -> None:
        stop = self._verdict.stop
        assert stop is not None
        call.line.answer({"do": "wait", "ending": True})
        if call.patient and self._holds_refusals:
            self._refused.append(call)
        else:
            code = EXIT_CODES.get(stop.reason, 125)
            details = {"reason": stop.reason.value, "message": stop.message, "exit_code": code}
            call.line.answer({"do": "stop", **details})

    def refuse_held(self) -> None:
        """After a stop, calls hang rather than fail, so that the agent lives to collect the
        replies that are paid for. From now on they fail at once."""
        self._holds_refusals = False
        while self._refused:
            self._refuse(self._refused.pop())
