"""The ledger of this run, kept in step with a pool that other runs share."""

from agentguard.budget.ledger import Grant, Ledger, Quote, Shortfall
from agentguard.budget.pool import Pool
from agentguard.errors import PoolError
from agentguard.money import Nanos
from agentguard.record import Limits, StopReason

POOL_PATIENCE_SECONDS = 10.0
KEEP_ALIVE_SECONDS = 1.0
POOL_RACES = 3  # other runs may take the room between our look and our reservation


class Account:
    def __init__(self, limits: Limits, pool: Pool | None) -> None:
        self.ledger = Ledger(limits)
        self.pool = pool
        self.pool_error: PoolError | None = None  # set once it has lasted too long
        self._unsettled: dict[int, Nanos] = {}
        self._failing_since: float | None = None
        self._alive_at = 0.0

    @property
    def cost_is_capped(self) -> bool:
        return self.ledger.limits.max_cost is not None or self.pool is not None

    def reserve(self, hold: int, quote: Quote, company: bool, now: float) -> Grant | Shortfall:
        if self.pool is None:
            offer = self.ledger.offer(quote, company)
        else:
            offer = self._reserve_in(self.pool, hold, quote, company, now)
        if isinstance(offer, Grant):
            self.ledger.reserve(offer)
        return offer

    def settle(self, hold: int, grant: Grant, cost: Nanos | None, tokens: int, now: float) -> None:
        self.ledger.settle(grant, cost or 0, tokens)
        if self.pool is not None:
            self._unsettled[hold] = cost or 0
            if self._failing_since is None:
                self.sync(now)

    def sync(self, now: float) -> None:
        if self.pool is None:
            return
        try:
            self._flush(self.pool)
            if self.ledger.holds and now - self._alive_at >= KEEP_ALIVE_SECONDS:
                self._alive_at = now
                self.pool.keep_alive()
        except PoolError as error:
            self._failed(error, now)

    def _reserve_in(
        self, pool: Pool, hold: int, quote: Quote, company: bool, now: float
    ) -> Grant | Shortfall:
        try:
            self._flush(pool)
            for _ in range(POOL_RACES):
                offer = self.ledger.offer(quote, company, pool.state())
                self._failing_since = self.pool_error = None
                if isinstance(offer, Shortfall):
                    return offer
                # If the answer is lost, the reservation may stand: take it back when we can.
                self._unsettled[hold] = 0
                taken = pool.reserve(hold, offer.cost)
                del self._unsettled[hold]
                if taken:
                    return offer
        except PoolError as error:
            self._failed(error, now)
        return Shortfall(StopReason.POOL, 0, 0, must_wait=True)

    def _flush(self, pool: Pool) -> None:
        for hold, cost in list(self._unsettled.items()):
            pool.settle(hold, cost)
            del self._unsettled[hold]
            self._failing_since = self.pool_error = None

    def _failed(self, error: PoolError, now: float) -> None:
        if self._failing_since is None:
            self._failing_since = now
        elif now - self._failing_since >= POOL_PATIENCE_SECONDS:
            self.pool_error = error
