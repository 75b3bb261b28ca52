"""The rules of a pool, whatever holds it.

A run never sends "add this much". It publishes its whole position, and gets everyone's back in
the same atomic step. So a repeated message changes nothing, and what a server lost in a restart
comes back with the next one.
"""

import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from agentguard.budget.pool import PoolState
from agentguard.errors import PoolError
from agentguard.money import Nanos
from agentguard.settings import PoolSpec

DAY = 86400
KEPT_DAYS = 40  # longer than the longest period
SILENCE_SECONDS = 10.0  # after this, a run's reservations count as spent
_SETTLED_REMEMBERED = 10_000


class Position(NamedTuple):
    """Where one run stands."""

    sequence: int  # a message that arrives after a later one is ignored
    settled: Nanos  # since it started. Its growth is added to the day on which it is published
    reserved: Nanos
    holds: int


class Holder(NamedTuple):
    """A run with reservations."""

    reserved: Nanos
    holds: int
    seen: float


class Snapshot(NamedTuple):
    now: float  # by the backend's clock
    spent_by_day: Mapping[int, Nanos]  # days since the epoch
    holders: Sequence[Holder]


class Backend(Protocol):
    def exchange(self, position: Position) -> Snapshot:
        """Store this run's position, then read the pool, atomically. Raises PoolError."""

    def close(self) -> None: ...


class SharedPool:
    """A budget.pool.Pool."""

    def __init__(self, spec: PoolSpec, backend: Backend) -> None:
        self.spec = spec
        self._backend = backend
        self._sequence = 0
        self._reserved: dict[int, Nanos] = {}
        self._costs: OrderedDict[int, Nanos] = OrderedDict()
        self._settled: Nanos = 0
        self._unpublished = False
        self._failure = ""
        self._resting_until = 0.0

    def state(self) -> PoolState:
        return _state(self.spec, self._publish())

    def reserve(self, hold: int, amount: Nanos) -> bool:
        # Claim first, then look: of two runs that claim at once, the later sees both claims.
        self._reserved[hold] = amount
        self._unpublished = True
        try:
            state = self.state()
        except PoolError:
            del self._reserved[hold]
            raise
        if state.spent + state.reserved <= state.cap:
            return True
        del self._reserved[hold]
        self._unpublished = True
        self._publish()
        return False

    def settle(self, hold: int, cost: Nanos) -> None:
        """Settling a hold again replaces its cost. After an error, any later call publishes it."""
        self._note_cost(hold, cost)
        self._publish()

    def keep_alive(self) -> None:
        self._publish()

    def close(self) -> None:
        """Charge what is still reserved. If the pool is out of reach, its silence does the same."""
        for hold, amount in list(self._reserved.items()):
            self._note_cost(hold, amount)
        if self._unpublished:
            self._resting_until = 0.0
            with suppress(PoolError):
                self._publish()
        self._backend.close()

    def _note_cost(self, hold: int, cost: Nanos) -> None:
        self._reserved.pop(hold, None)
        self._settled += cost - self._costs.get(hold, 0)
        self._costs[hold] = cost
        if len(self._costs) > _SETTLED_REMEMBERED:
            self._costs.popitem(last=False)
        self._unpublished = True

    def _publish(self) -> Snapshot:
        started = time.monotonic()
        if started < self._resting_until:
            raise PoolError(self._failure)
        self._sequence += 1
        held = self._reserved.values()
        position = Position(self._sequence, self._settled, sum(held), len(held))
        try:
            snapshot = self._backend.exchange(position)
        except PoolError as error:
            # The supervisor blocks on us, so give it as long again as the failure took.
            failed = time.monotonic()
            self._failure, self._resting_until = str(error), failed + (failed - started)
            raise
        self._unpublished = False
        return snapshot


def _state(spec: PoolSpec, snapshot: Snapshot) -> PoolState:
    first_day = _first_day(spec.period, snapshot.now)
    spent = sum(max(0, cost) for day, cost in snapshot.spent_by_day.items() if day >= first_day)
    reserved = holds = 0
    for holder in snapshot.holders:
        # Either way round, since the clock may have been set back.
        if abs(snapshot.now - holder.seen) < SILENCE_SECONDS:
            reserved += holder.reserved
            holds += holder.holds
        elif (holder.seen + SILENCE_SECONDS) // DAY >= first_day:
            spent += holder.reserved
    return PoolState(spec.cap, spent, reserved, holds)


def _first_day(period: str, now: float) -> int:
    today = datetime.fromtimestamp(now, UTC)
    days_in = {"day": 0, "week": today.weekday(), "month": today.day - 1}[period]
    return int(now // DAY) - days_in
