"""One call of a watched function, and the model calls that are made inside it."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakKeyDictionary

from agentguard.detectors import Step
from agentguard.detectors.conversations import MOST_TURNS, Conversations, Turn
from agentguard.engine.call import Call
from agentguard.library.alerts import Alerts, Judge
from agentguard.library.gate import Refusal
from agentguard.library.steps import DetectionResult
from agentguard.library.tracker import BudgetTracker
from agentguard.money import Nanos
from agentguard.record import CallRecord, Outcome
from agentguard.wire.model import Reply, Usage

_scopes: ContextVar[tuple["Scope", ...]] = ContextVar("agentguard_scopes", default=())


def active_scopes() -> tuple["Scope", ...]:
    """Outermost first. What a watched call starts stays inside it, or a stop would set it free."""
    return _scopes.get()


@contextmanager
def inside(scopes: Iterable["Scope"]) -> Iterator[None]:
    token = _scopes.set(tuple(scopes))
    try:
        yield
    except Refusal as refusal:
        raise refusal.unwrapped() from None
    except BaseExceptionGroup as group:
        found: BaseException | None = group.subgroup(Refusal)
        while isinstance(found, BaseExceptionGroup):
            found = found.exceptions[0]
        if isinstance(found, Refusal):
            raise found.unwrapped() from group
        raise
    finally:
        _scopes.reset(token)


class Pace:
    """The cost velocity of one watched function, over all its calls."""

    def __init__(self, alerts: Alerts) -> None:
        self._judge = Judge(alerts)
        self._lock = threading.Lock()

    def spent(self, cost: Nanos) -> DetectionResult | None:
        with self._lock:
            return self._judge.observe(Step([], 0, time.time(), cost))


class Scope:
    """Counts as one iteration, or as many as it has model calls or recorded steps."""

    def __init__(self, budget: BudgetTracker, alerts: Alerts, pace: Pace) -> None:
        self.budget = budget
        self.has_ended = False
        self.refusal: Refusal | None = None  # the latest
        self._alerts = alerts
        self._pace = pace
        self._lock = threading.Lock()
        self._counted, self._calls, self._records = 1, 0, 0
        self._conversations = Conversations(frozenset())
        self._judges: dict[int, Judge] = {}
        self._turns: WeakKeyDictionary[object, Turn] = WeakKeyDictionary()
        # A finalizer may report a charge while the lock is held, so these are only queues.
        self._charges: deque[tuple[Turn | None, Nanos, Reply | None]] = deque()
        self._unreported: deque[tuple[int, int]] = deque(maxlen=MOST_TURNS)

    def asking(self, call: Call) -> None:
        with self._lock:
            self._calls += 1
            iterations = self._new_iterations()
        self.budget.begin(iterations)
        self._check_pace()
        with self._lock:
            turn, step = self._conversations.asked(call.request.history, time.time())
            self._turns[call.line] = turn
            # Asking the same again is how people sample. Only steps with tools can be a loop.
            if step is None or not any(action.tool for action in step.actions):
                return
            found = self._judge_of(turn).observe(step)
        self._alerts.act(found, step.number + 1)

    def charged(self, call: Call, record: CallRecord, reply: Reply) -> None:
        delivered = None if record.outcome is Outcome.CUT else reply
        self._charges.append((self._turns.get(call.line), record.cost or 0, delivered))
        if delivered:
            self._unreported.append((record.input_tokens, record.output_tokens))
        self.budget.metered(record)

    def check_ending(self) -> None:
        """A stop may have been left in a task, or among the results of `gather`."""
        if self.refusal and not self.refusal.has_arrived:
            raise self.refusal.unwrapped()
        self._check_pace()

    def _check_pace(self) -> None:
        spent = 0
        with self._lock:
            while self._charges:
                turn, cost, reply = self._charges.popleft()
                spent += cost
                if turn and reply:
                    turn.answered_at = time.time()
                    self._conversations.answered(turn, reply)
        self._alerts.act(self._pace.spent(spent), self._counted)

    def reported(self, usage: Usage) -> tuple[int, bool]:
        """For a step that the user records: its iterations, and whether it is metered already."""
        with self._lock:
            self._records += 1
            # Anthropic's input_tokens leave the cache out, so the user may report fewer.
            for metered in list(self._unreported):
                if 0 < usage.input_tokens <= metered[0] and usage.output_tokens == metered[1]:
                    self._unreported.remove(metered)
                    return self._new_iterations(), True
            return self._new_iterations(), False

    def _new_iterations(self) -> int:
        before = self._counted
        self._counted = max(before, self._calls, self._records)
        return self._counted - before

    def _judge_of(self, turn: Turn) -> Judge:
        number = turn.conversation.number
        known = self._judges.pop(number, None)
        judge = self._judges[number] = known or Judge(self._alerts)
        if len(self._judges) > MOST_TURNS:
            del self._judges[next(iter(self._judges))]
        return judge
