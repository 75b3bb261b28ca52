"""The hard cap. Every call reserves its worst case before it is sent, and settles afterwards."""

import sys
from dataclasses import dataclass

from agentguard.budget.pool import PoolState
from agentguard.money import Nanos
from agentguard.record import Limits, StopReason

# A call that can be asked again takes a share of what is free: 1/3 alone, then 1/10, 1/12, ...
SHARE_ALONE = 3
SHARE_AMONG_OTHERS = 8
# A worst case under this part of what is free is not worth an edit.
NEGLIGIBLE = 32
# Among others, nor is a cap that would shrink less than this many times. Its agent may well use
# all of it, and a reply that hits ours is paid for twice.
LEAST_SHRINK = 3
# This part of the remaining budget is kept for a call that cannot wait for the others to end:
# one that is made while its agent holds an unread stream, or blocks an event loop.
HEADROOM = 10


@dataclass(slots=True)
class Quote:
    """What a call can cost, as a function of its output cap."""

    input_tokens: int
    fixed_cost: Nanos
    token_cost: Nanos  # of one output token
    choices: int
    most: int  # the cap that it has as it stands
    least: int  # the lowest cap worth sending; `most` if it cannot be edited
    modest: int  # the lowest cap that we choose freely; `most` if it cannot be asked again
    stream: bool = False
    unpriced: bool = False  # the costs are a guess, so it goes alone and reserves all that is free
    lowered: bool = False

    def lower_to(self, cost: Nanos) -> bool:
        """Lower `most` to what `cost` pays for. False if that is less than is worth sending."""
        per_token = self.token_cost * self.choices
        fits = _Purse(StopReason.COST, cost, cost, self.fixed_cost, per_token).buys(cost)
        if fits < self.most:
            self.most = self.modest = fits
            self.lowered = True
        return fits >= self.least


@dataclass(slots=True)
class Grant:
    output_cap: int
    cost: Nanos
    tokens: int
    limited_by: StopReason  # if its cap was lowered to what is left
    is_call_limit: bool = False  # its cap comes from a limit on one call, so a cut stops no other


@dataclass(frozen=True, slots=True)
class Shortfall:
    reason: StopReason
    needed: int  # nanos or tokens
    left: int
    must_wait: bool  # other calls hold budget that may come back


@dataclass(slots=True)
class _Purse:
    """One limit, as one call sees it."""

    reason: StopReason
    remaining: int
    free: int  # remaining, less what calls in flight reserve
    fixed: int
    per_token: int

    def buys(self, amount: int) -> int:
        """The highest output cap that `amount` pays for; negative if not even the input."""
        if amount < self.fixed:
            return -1
        return (amount - self.fixed) // self.per_token if self.per_token else sys.maxsize


class Ledger:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.cost: Nanos = 0
        self.tokens = 0
        self.reserved_cost: Nanos = 0
        self.reserved_tokens = 0
        self.holds = 0

    def offer(
        self, quote: Quote, company: bool, pool: PoolState | None = None
    ) -> Grant | Shortfall:
        """Decide a call's allowance. `company`: calls are in flight that are worth waiting for."""
        purses = self._purses(quote, pool)
        holds = max(self.holds, pool.holds if pool else 0)
        cap = quote.most
        if quote.modest < cap:
            parts = SHARE_AMONG_OTHERS + 2 * holds if holds else SHARE_ALONE
            if any(purse.buys(purse.free // min(parts, NEGLIGIBLE)) < cap for purse in purses):
                share = max(quote.modest, min(purse.buys(purse.free // parts) for purse in purses))
                if share * LEAST_SHRINK <= cap or not holds:
                    cap = share

        others = company or (pool is not None and pool.holds > self.holds)
        limited_by = StopReason.COST
        for purse in purses:
            fits = purse.buys(purse.free)
            with_headroom = purse.buys(purse.free - purse.remaining // HEADROOM)
            waits = others if purse.reason is StopReason.POOL else company
            if waits and with_headroom < cap:
                return self._shortfall(quote, purse, must_wait=True)
            if fits < quote.least:
                return self._shortfall(quote, purse, must_wait=False)
            if fits < cap:
                cap = with_headroom if quote.stream and with_headroom >= quote.least else fits
                limited_by = purse.reason

        cost = quote.fixed_cost + cap * quote.choices * quote.token_cost
        if quote.unpriced:
            cost = min(purse.free for purse in purses if purse.reason is not StopReason.TOKENS)
        tokens = quote.input_tokens + cap * quote.choices
        return Grant(cap, cost, tokens, limited_by, quote.lowered and cap == quote.most)

    def reserve(self, grant: Grant) -> None:
        self.reserved_cost += grant.cost
        self.reserved_tokens += grant.tokens
        self.holds += 1

    def overdraw(self, quote: Quote) -> Grant:
        """Reserve the worst case of a call that cannot be held back, though it does not fit."""
        output = quote.most * quote.choices
        cost = quote.fixed_cost + output * quote.token_cost
        grant = Grant(quote.most, cost, quote.input_tokens + output, StopReason.COST)
        self.reserve(grant)
        return grant

    def settle(self, grant: Grant, cost: Nanos, tokens: int) -> None:
        self.reserved_cost -= grant.cost
        self.reserved_tokens -= grant.tokens
        self.holds -= 1
        self.cost += cost
        self.tokens += tokens

    def _purses(self, quote: Quote, pool: PoolState | None) -> list[_Purse]:
        purses = []
        money = (quote.fixed_cost, quote.token_cost * quote.choices)
        if self.limits.max_cost is not None:
            left = self.limits.max_cost - self.cost
            purses.append(_Purse(StopReason.COST, left, left - self.reserved_cost, *money))
        if self.limits.max_tokens is not None:
            left = self.limits.max_tokens - self.tokens
            tokens = (quote.input_tokens, quote.choices)
            purses.append(_Purse(StopReason.TOKENS, left, left - self.reserved_tokens, *tokens))
        if pool is not None:
            left = pool.cap - pool.spent
            purses.append(_Purse(StopReason.POOL, left, left - pool.reserved, *money))
        return purses

    @staticmethod
    def _shortfall(quote: Quote, purse: _Purse, must_wait: bool) -> Shortfall:
        needed = purse.fixed + quote.least * purse.per_token
        return Shortfall(purse.reason, needed, max(purse.free, 0), must_wait)
