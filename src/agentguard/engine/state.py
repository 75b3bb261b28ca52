"""What admission and settlement both work on."""

from collections.abc import Callable

from agentguard.budget.pool import Pool
from agentguard.detectors import LoopWatch
from agentguard.engine.account import Account
from agentguard.engine.call import Call, Line
from agentguard.engine.meter import Meter
from agentguard.engine.queue import Queue
from agentguard.engine.verdict import Verdict
from agentguard.money import Nanos
from agentguard.pricing import PriceBook
from agentguard.record import CallRecord, Recorder
from agentguard.settings import Settings
from agentguard.wire.model import Reply


class State:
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
        self.settings = settings
        self.recorder = recorder
        self.meter = Meter(prices)
        self.loops = LoopWatch(settings.loops, settings.limits.max_rate)
        self.calls: dict[Line, Call] = {}
        self.relays: set[str] = set()  # hosts whose own calls are counted, and not those to them


class Stage:
    """One half of a call's life, with the state's parts at hand."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._account = state.account
        self._calls = state.calls
        self._ledger = state.ledger
        self._loops = state.loops
        self._meter = state.meter
        self._queue = state.queue
        self._recorder = state.recorder
        self._settings = state.settings
        self._verdict = state.verdict
