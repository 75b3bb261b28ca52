"""No order of reserve, settle, fail and abandon passes the cap or deadlocks."""

import json
from dataclasses import dataclass, field

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from agentguard.engine import Engine
from agentguard.pricing import PriceBook
from agentguard.record import Limits
from agentguard.settings import LoopSettings, Settings

INPUT_RATE, OUTPUT_RATE = 2_000, 10_000  # nanos a token
MODEL_MAX = 128_000
TOKENS_PER_SECOND = 300
PRICES = PriceBook({"m": "2/10"})


class Records:
    def __init__(self):
        self.calls = {}

    def call_sent(self, call):
        self.calls[call.number] = call

    call_ended = call_sent

    def found(self, finding):
        pass

    noted = found


@dataclass(eq=False)
class Caller:
    """An agent's call, and the provider's view of it."""

    body: dict
    wants: int
    clock: list
    state: str = "waiting"
    cap: int = 0
    sent_at: float = 0.0
    held: bool = False
    verdicts: list = field(default_factory=list)

    def answer(self, verdict, body=b""):
        self.verdicts.append(verdict["do"])
        if verdict["do"] == "send":
            sent = json.loads(body) if body else self.body
            self.cap = sent.get("max_tokens") or sent.get("max_completion_tokens") or MODEL_MAX
            self.state, self.held, self.sent_at = "sent", verdict["hold"], self.clock[0]
        elif verdict["do"] == "stop":
            self.state = "refused"

    @property
    def input_tokens(self):
        return len(self.body["messages"][0]["content"]) // 4 + 5


class Budget(RuleBasedStateMachine):
    @initialize(
        cents=st.sampled_from([5, 30, 100, 500]),
        tokens=st.sampled_from([None, None, 30_000, 400_000]),
        calls=st.sampled_from([None, None, 12]),
    )
    def start(self, cents, tokens, calls):
        self.limits = Limits(max_cost=cents * 10**7, max_tokens=tokens, max_calls=calls)
        self.clock = [1_800_000_000.0]
        self.records = Records()
        config = Settings(limits=self.limits, loops=LoopSettings(on_loop="off"))
        self.engine = Engine(config, PRICES, self.records, self.clock[0])
        self.callers = []
        self.bill = self.tokens = self.seen = 0

    def pick(self, index, *states):
        matching = [caller for caller in self.callers if caller.state in states]
        return matching[index % len(matching)]

    def has(self, *states):
        return any(caller.state in states for caller in self.callers)

    def tell(self, caller, event, body=b""):
        self.engine.handle(caller, event, body, self.clock[0])

    def charge(self, caller, output):
        self.bill += caller.input_tokens * INPUT_RATE + output * OUTPUT_RATE
        self.tokens += caller.input_tokens + output
        self.seen += 1

    @rule(
        size=st.sampled_from([10, 2_000, 40_000]),
        cap=st.sampled_from([None, 100, 3_000, 20_000, MODEL_MAX]),
        wants=st.sampled_from([5, 900, 3_000, 30_000, MODEL_MAX]),
        stream=st.booleans(),
        blocking=st.booleans(),
        thread=st.integers(0, 3),
    )
    def ask(self, size, cap, wants, stream, blocking, thread):
        body = {"model": "m", "messages": [{"role": "user", "content": "x" * size}]}
        body |= {"max_tokens": cap} if cap else {}
        body |= {"stream": True} if stream else {}
        self.callers.append(caller := Caller(body, wants, self.clock))
        event = {"event": "ask", "method": "POST", "url": "http://host/v1/chat/completions"}
        event |= {"type": "application/json", "signed": False, "patient": False}
        event |= {"pid": 1, "thread": thread, "blocking": blocking}
        self.tell(caller, event, json.dumps(body).encode())

    @precondition(lambda self: self.has("sent", "unread"))
    @rule(index=st.integers(0, 50))
    def settle(self, index):
        caller = self.pick(index, "sent", "unread")
        output = min(caller.wants, caller.cap)
        self.charge(caller, output)
        by_us = output < min(caller.wants, caller.body.get("max_tokens", MODEL_MAX))
        finish = "length" if output < caller.wants else "stop"
        usage = {"prompt_tokens": caller.input_tokens, "completion_tokens": output}
        was_open, caller.state = caller.state == "unread", "waiting" if by_us else "done"
        caller.verdicts.clear()
        if caller.body.get("stream"):
            if not was_open:
                self.tell(caller, {"event": "head", "status": 200, "type": "text/event-stream"})
            last = {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
            kind = "check" if caller.held else "data"
            self.tell(caller, {"event": kind}, f"data: {json.dumps(last)}\n\n".encode())
            rest = f"data: {json.dumps({'choices': [], 'usage': usage})}\n\ndata: [DONE]\n\n"
            self.tell(caller, {"event": "end"}, rest.encode())
        else:
            choice = {"index": 0, "message": {"content": "a"}, "finish_reason": finish}
            reply = json.dumps({"model": "m", "choices": [choice], "usage": usage}).encode()
            self.tell(caller, {"event": "reply", "status": 200, "type": "application/json"}, reply)
        assert not (by_us and "deliver" in caller.verdicts), "a cut reply reached the agent"
        if (
            not by_us
            and "deliver" not in caller.verdicts
            and caller.held
            and caller.state == "done"
        ):
            caller.state = "waiting"  # it ended exactly at our cap, which looks the same as a cut

    @precondition(lambda self: self.has("sent"))
    @rule(index=st.integers(0, 50))
    def leave_unread(self, index):
        caller = self.pick(index, "sent")
        if caller.body.get("stream"):
            caller.state = "unread"
            self.tell(caller, {"event": "head", "status": 200, "type": "text/event-stream"})

    @precondition(lambda self: self.has("sent"))
    @rule(index=st.integers(0, 50), status=st.sampled_from([None, 429, 500]))
    def fail(self, index, status):
        caller = self.pick(index, "sent")
        caller.state = "done"
        if status is None:
            self.tell(caller, {"event": "fail", "sent": False})
        else:
            self.seen += 1
            self.tell(caller, {"event": "reply", "status": status, "type": ""}, b"{}")

    @precondition(lambda self: self.has("waiting", "sent", "unread"))
    @rule(index=st.integers(0, 50))
    def abandon(self, index):
        caller = self.pick(index, "waiting", "sent", "unread")
        if caller.state != "waiting":
            written = int((self.clock[0] - caller.sent_at) * TOKENS_PER_SECOND)
            self.charge(caller, min(caller.wants, caller.cap, written))
        caller.state = "done"
        self.engine.closed(caller, self.clock[0])

    @rule(seconds=st.sampled_from([0.1, 2, 30]))
    def time_passes(self, seconds):
        self.clock[0] += seconds
        self.engine.tick(self.clock[0])

    @invariant()
    def the_worst_that_can_happen_is_within_the_limits(self):
        flying = [caller for caller in self.callers if caller.state in ("sent", "unread")]
        at_risk = sum(c.input_tokens * INPUT_RATE + c.cap * OUTPUT_RATE for c in flying)
        assert self.bill + at_risk <= self.limits.max_cost
        assert self.bill <= self.engine.ledger.cost
        if self.limits.max_tokens:
            tokens = self.tokens + sum(c.input_tokens + c.cap for c in flying)
            assert tokens <= self.limits.max_tokens
        if self.limits.max_calls:
            assert self.seen + len(flying) <= self.limits.max_calls

    def teardown(self):
        """Every waiter gets an answer, even if no stream is ever read and no reply ever comes."""
        if not hasattr(self, "engine"):
            return
        for _ in range(len(self.callers) + 1):
            self.time_passes(1_000)
            self.the_worst_that_can_happen_is_within_the_limits()
        assert not self.has("waiting")
        self.engine.close(self.clock[0])
        ledger = self.engine.ledger
        assert (ledger.holds, ledger.reserved_cost, ledger.reserved_tokens) == (0, 0, 0)
        assert sum(call.cost for call in self.records.calls.values()) == ledger.cost
        assert ledger.cost <= self.limits.max_cost


TestBudget = Budget.TestCase
TestBudget.settings = settings(
    max_examples=200,
    stateful_step_count=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
