"""`TokenBudget`: the hard cap of `agentguard run`, for the clients and tools that are given it."""

import threading
import time
from dataclasses import dataclass, field
from typing import Literal

from agentguard.engine import Engine
from agentguard.errors import ConfigError
from agentguard.library.arguments import amount_or_zero, one_of, optional
from agentguard.library.events import CostLedger
from agentguard.library.gate import Gate, log
from agentguard.library.prices import Overrides, Rates
from agentguard.money import Nanos, dollars, to_nanos, to_usd
from agentguard.record import Limits
from agentguard.units import MAX_USD, parse_count, parse_money

OnExceed = Literal["block", "warn", "log"]

_SETTING_NAMES = {
    "cost": "max_cost_per_session",
    "cost_per_call": "max_cost_per_call",
    "calls": "max_calls_per_session",
    "prices": "budget.config.model_pricing_overrides",
}
_creating = threading.Lock()


@dataclass(slots=True, kw_only=True)
class BudgetConfig:
    """Amounts are in USD. A change takes effect at the next call."""

    max_cost_per_call: float | None = None
    max_cost_per_session: float | None = None
    max_calls_per_session: int | None = None
    alert_threshold: float = 0.8
    on_exceed: OnExceed = "block"
    cost_per_call: float | None = None  # of a model with no price, and of a guarded tool
    cost_ledger: CostLedger | None = None
    model_pricing_overrides: dict[str, Rates] = field(default_factory=dict)
    _budget: "TokenBudget | None" = field(default=None, init=False, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class BudgetStats:
    session_spend: float
    session_calls: int
    max_cost_per_session: float | None
    max_cost_per_call: float | None
    max_calls_per_session: int | None
    budget_utilisation: float | None
    calls_remaining: int | None
    unpriced_calls: int  # which `session_spend` leaves out


class TokenBudget:
    """A cap that the bill does not pass. Threads, tasks and clients can share one."""

    def __init__(
        self,
        *,
        max_cost_per_call: float | None = None,
        max_cost_per_session: float | None = None,
        max_calls_per_session: int | None = None,
        alert_threshold: float = 0.8,
        on_exceed: OnExceed = "block",
        cost_per_call: float | None = None,
        cost_ledger: CostLedger | None = None,
        model_pricing_overrides: Overrides | None = None,
    ) -> None:
        self.gate = Gate(_SETTING_NAMES)
        self._applied: object = None
        self._warned: set[str] = set()
        self._unpriced_calls = 0
        self.config = BudgetConfig(
            max_cost_per_call=max_cost_per_call,
            max_cost_per_session=max_cost_per_session,
            max_calls_per_session=max_calls_per_session,
            alert_threshold=alert_threshold,
            on_exceed=on_exceed,
            cost_per_call=cost_per_call,
            cost_ledger=cost_ledger,
            model_pricing_overrides=dict(model_pricing_overrides or {}),
        )
        self.refresh()

    @property
    def session_spend(self) -> float:
        with self.gate as engine:
            return to_usd(engine.ledger.cost)

    @property
    def session_calls(self) -> int:
        with self.gate as engine:
            return engine.calls_sent

    def stats(self) -> BudgetStats:
        self.refresh()
        spend, calls = self.session_spend, self.session_calls
        max_cost, max_calls = self._max_cost and to_usd(self._max_cost), self._max_calls
        return BudgetStats(
            spend,
            calls,
            max_cost,
            self._max_call_cost and to_usd(self._max_call_cost),
            max_calls,
            budget_utilisation=max_cost and spend / max_cost,
            calls_remaining=max_calls and max(0, max_calls - calls),
            unpriced_calls=self._unpriced_calls,
        )

    def check(self, estimated_cost: float | None = None) -> None:
        """Raise BudgetExceededError unless there is room for one more call."""
        self.refresh()
        cost = amount_or_zero("estimated_cost", estimated_cost or 0)
        with self.gate as engine:
            self._check(engine, cost, None)

    def record_spend(self, cost: float, *, tool_name: str = "unknown") -> None:
        """Count a call that was paid for elsewhere, such as a search API."""
        self.refresh()
        amount = amount_or_zero(f"the cost of {tool_name}", cost)
        with self.gate as engine:
            _count(engine, amount)
        self.warn_if_high(amount)

    def reset(self) -> None:
        """Start a new session. Calls in flight count towards it."""
        with self.gate as engine:
            engine.ledger.cost = engine.ledger.tokens = self._unpriced_calls = 0
            engine.calls_sent = len(engine.queue.flying)
            self.gate.lift_stop()
            self._warned.clear()

    def admit_tool(self, name: str) -> None:
        """Check and count one call of a guarded tool, as a single step."""
        self.refresh()
        cost = self._cost_per_call or 0
        with self.gate as engine:
            self._check(engine, cost, name)
            _count(engine, cost)
        self.warn_if_high(cost)

    def refresh(self) -> None:
        """Take up any change to `config`. One to a limit or a price also lifts a stop."""
        config = self.config
        config._budget = self
        wanted = (
            (config.max_cost_per_session, config.max_cost_per_call, config.max_calls_per_session),
            (config.on_exceed, config.alert_threshold, config.cost_per_call),
            dict(config.model_pricing_overrides),
        )
        if wanted != self._applied:
            with self.gate as engine:
                self._apply(config, engine)
                self._applied = wanted

    def warn_if_high(self, last_cost: Nanos | None) -> None:
        with self.gate as engine:
            cost, calls = engine.ledger.cost, engine.calls_sent
            max_cost, max_calls, warnings = self._max_cost, self._max_calls, set()
            if max_cost and cost > max_cost:
                warnings.add(f"max_cost_per_session ({dollars(max_cost)}) is exceeded")
            elif max_cost and cost >= (share := self.config.alert_threshold) * max_cost:
                warnings.add(f"{share:.0%} of max_cost_per_session ({dollars(max_cost)}) is used")
            if max_calls and calls > max_calls:
                warnings.add(f"max_calls_per_session ({max_calls:,}) is exceeded")
            if last_cost is None:
                self._unpriced_calls += 1
                warnings.add("a model has no known price, so session_spend leaves it out")
            elif self._max_call_cost and last_cost > self._max_call_cost:
                warnings.add(f"max_cost_per_call ({dollars(self._max_call_cost)}) is exceeded")
            warnings -= self._warned
            self._warned |= warnings
        for warning in sorted(warnings):
            log.warning("%s", warning)

    def _apply(self, config: BudgetConfig, engine: Engine) -> None:
        one_of("on_exceed", config.on_exceed, "block", "warn", "log")
        if not 0 <= config.alert_threshold <= 1:
            raise ConfigError(f"alert_threshold must be from 0 to 1, not {config.alert_threshold}")
        self._max_cost = optional("max_cost_per_session", config.max_cost_per_session, parse_money)
        self._max_call_cost = optional("max_cost_per_call", config.max_cost_per_call, parse_money)
        self._max_calls = optional(
            "max_calls_per_session", config.max_calls_per_session, parse_count
        )
        fee = config.cost_per_call
        self._cost_per_call = None if fee is None else amount_or_zero("cost_per_call", fee)
        overrides = config.model_pricing_overrides
        self.gate.prices.use("model_pricing_overrides", overrides, self._cost_per_call)

        limits, engine.max_call_cost = Limits(), None
        if config.on_exceed == "block":
            # A limit for each call needs prices too, which the engine demands only under a cap.
            max_cost = self._max_cost or (self._max_call_cost and to_nanos(MAX_USD))
            limits = Limits(max_cost=max_cost, max_calls=self._max_calls)
            engine.max_call_cost = self._max_call_cost
        self.gate.lift_stop()
        engine.set_limits(limits, time.time())

    def _check(self, engine: Engine, cost: Nanos, name: str | None) -> None:
        self.gate.raise_if_stopped(name)
        ledger, limits = engine.ledger, engine.ledger.limits
        if engine.max_call_cost and cost > engine.max_call_cost:
            message = f"a call of {dollars(cost)} is over {dollars(engine.max_call_cost)}."
            raise self.gate.error("cost_per_call", message, name)
        if limits.max_calls and engine.calls_sent >= limits.max_calls:
            raise self.gate.error("calls", f"all {limits.max_calls:,} calls are used.", name)
        # Money that model calls have reserved cannot be spent twice, but a free tool needs none.
        needed = cost + ledger.reserved_cost if cost else 1
        if limits.max_cost and ledger.cost + needed > limits.max_cost:
            message = (
                f"the {dollars(limits.max_cost)} cap cannot cover the next call, "
                f"with {dollars(ledger.cost)} spent."
            )
            raise self.gate.error("cost", message, name)


def budget_of(given: TokenBudget | BudgetConfig | None) -> TokenBudget:
    """A config stands for its budget, so `budget` and `budget.config` share one total."""
    if isinstance(given, TokenBudget):
        return given
    if not isinstance(given, BudgetConfig):
        raise TypeError(f"budget must be a TokenBudget or a BudgetConfig, not {given!r}")
    with _creating:
        budget = given._budget
        if budget is None or budget.config is not given:
            budget = TokenBudget()
            budget.config = given
            budget.refresh()
    return budget


def _count(engine: Engine, cost: Nanos) -> None:
    engine.ledger.cost += cost
    engine.calls_sent += 1
