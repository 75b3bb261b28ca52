"""`BudgetTracker`: totals against four limits."""

import time
from collections.abc import Callable
from typing import Any

from agentguard.engine import Engine, stops
from agentguard.errors import BudgetExceededError, DurationExceededError, UnpricedModelError
from agentguard.library.arguments import count_or_zero, optional
from agentguard.library.gate import Gate, log
from agentguard.library.prices import Overrides
from agentguard.money import Nanos, dollars, to_usd
from agentguard.record import CallRecord, Limits
from agentguard.units import format_duration, parse_count, parse_duration, parse_money
from agentguard.wire.model import Usage

WARN_AT = (0.5, 0.75, 0.9)
MOST_UNPRICED_NAMES = 100

_SETTING_NAMES = {"cost": "max_cost_usd", "tokens": "max_tokens", "prices": "prices="}


class BudgetTracker:
    """Counts what it is told, and raises once a total is past its limit. Thread-safe."""

    def __init__(
        self,
        max_cost_usd: float | None = None,
        max_tokens: int | None = None,
        max_iterations: int | None = None,
        max_duration_seconds: float | None = None,
        warning_callback: Callable[[str, float], object] | None = None,
        *,
        prices: Overrides | None = None,
    ) -> None:
        self._max_cost = optional("max_cost_usd", max_cost_usd, parse_money)
        self._max_tokens = optional("max_tokens", max_tokens, parse_count)
        self._max_iterations = optional("max_iterations", max_iterations, parse_count)
        self._max_seconds = optional("max_duration_seconds", max_duration_seconds, parse_duration)
        self._warning_callback = warning_callback
        self._warned: set[tuple[str, float]] = set()
        self._iterations = self._input_tokens = self._output_tokens = 0
        self._unpriced: set[str] = set()
        self._started = time.monotonic()
        # The totals live in an engine, so that calls under `watch` reserve against the same money.
        self.gate = Gate(_SETTING_NAMES)
        self.gate.prices.use("prices", prices or {})
        with self.gate as engine:
            engine.set_limits(Limits(self._max_cost, self._max_tokens), time.time())

    @property
    def total_tokens(self) -> int:
        return self._input_tokens + self._output_tokens

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._started

    def record(self, model: str, input_tokens: int, output_tokens: int) -> None:
        """Count one step, and then check the limits."""
        usage = usage_of(input_tokens, output_tokens)
        self.add(model, usage, self.cost_of(model, usage), iterations=1)

    def check(self) -> None:
        with self.gate as engine:
            self._check(engine, self._iterations)

    def summary(self) -> dict[str, Any]:
        """If `unpriced_models` is there, the cost leaves those models out."""
        with self.gate as engine:
            totals = {
                "total_cost_usd": to_usd(engine.ledger.cost),
                "total_tokens": self.total_tokens,
                "iterations": self._iterations,
                "input_tokens": self._input_tokens,
                "output_tokens": self._output_tokens,
                "elapsed_seconds": self.elapsed_seconds,
            }
            return totals | ({"unpriced_models": sorted(self._unpriced)} if self._unpriced else {})

    def cost_of(self, model: str, usage: Usage) -> Nanos | None:
        if not usage.input_tokens and not usage.output_tokens:
            return 0
        price = self.gate.prices.find(model, "", time.time())
        return price.cost(usage) if price else None

    def add(self, model: str, usage: Usage, cost: Nanos | None, iterations: int) -> None:
        """Count a step that has already happened."""
        if cost is None:
            self._note_unpriced(model)
        with self.gate as engine:
            engine.ledger.cost += cost or 0
            engine.ledger.tokens += usage.input_tokens + usage.output_tokens
            self._input_tokens += usage.input_tokens
            self._output_tokens += usage.output_tokens
            self._iterations += iterations
            if cost is None and self._max_cost and not model:
                message = 'Stopped: max_cost_usd cannot count tokens that name no "model".'
                limit, spent = to_usd(self._max_cost), to_usd(engine.ledger.cost)
                raise UnpricedModelError(message, "cost", limit, spent)
            if cost is None and self._max_cost:
                engine.verdict.halt(stops.unpriced(model))
            self._check(engine, self._iterations)
        self._warn()

    def begin(self, iterations: int) -> None:
        """Count steps that are about to happen, if there is room for them."""
        with self.gate as engine:
            self._check(engine, self._iterations + iterations)
            self._iterations += iterations
        self._warn()

    def metered(self, record: CallRecord) -> None:
        """Take note of a call that the engine has charged."""
        if record.cost is None:
            self._note_unpriced(record.model)
        with self.gate:
            self._input_tokens += record.input_tokens
            self._output_tokens += record.output_tokens
        self._warn()

    def _check(self, engine: Engine, iterations: int) -> None:
        cost, tokens = engine.ledger.cost, engine.ledger.tokens
        if self._max_cost and cost > self._max_cost:
            message = f"{dollars(cost)} is spent, and the limit is {dollars(self._max_cost)}."
            raise self.gate.error("cost", message, None)
        if self._max_tokens and tokens > self._max_tokens:
            message = f"{tokens:,} tokens are used, and the limit is {self._max_tokens:,}."
            raise self.gate.error("tokens", message, None)
        if (most := self._max_iterations) and iterations > most:
            message = f"Stopped at iteration {iterations:,}: max_iterations is {most:,}."
            raise BudgetExceededError(message, "iterations", most, iterations)
        if (seconds := self._max_seconds) and (elapsed := self.elapsed_seconds) > seconds:
            message = (
                f"Stopped after {format_duration(elapsed)}: max_duration_seconds is {seconds:g}."
            )
            raise DurationExceededError(message, "duration", seconds, elapsed)
        self.gate.raise_if_stopped()

    def _note_unpriced(self, model: str) -> None:
        name = model or "unknown"
        with self.gate:
            if name in self._unpriced or len(self._unpriced) >= MOST_UNPRICED_NAMES:
                return
            self._unpriced.add(name)
        log.warning("%r has no known price, so the cost leaves it out", name)

    def _warn(self) -> None:
        if self._warning_callback is None:
            return
        with self.gate as engine:
            totals = [
                ("max_cost_usd", engine.ledger.cost, self._max_cost),
                ("max_tokens", engine.ledger.tokens, self._max_tokens),
                ("max_iterations", self._iterations, self._max_iterations),
                ("max_duration_seconds", self.elapsed_seconds, self._max_seconds),
            ]
            crossed = {
                (name, share): used / limit
                for name, used, limit in totals
                for share in WARN_AT
                if limit and used >= share * limit and (name, share) not in self._warned
            }
            self._warned.update(crossed)
        for (name, share), ratio in crossed.items():
            self._warning_callback(f"{share:.0%} of {name} is used", ratio)


def usage_of(input_tokens: object, output_tokens: object) -> Usage:
    return Usage(
        count_or_zero("input_tokens", input_tokens or 0),
        count_or_zero("output_tokens", output_tokens or 0),
    )
