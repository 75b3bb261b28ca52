"""One sequence of steps that the user reports."""

import threading
from collections import deque
from collections.abc import Mapping
from typing import Any, Self

from agentguard.detectors import Step
from agentguard.library.alerts import Alerts, Judge
from agentguard.library.arguments import amount_or_zero
from agentguard.library.scopes import active_scopes
from agentguard.library.steps import Entry, actions_of, as_text, seconds
from agentguard.library.tracker import BudgetTracker, usage_of
from agentguard.money import Nanos, to_usd
from agentguard.wire.model import Usage

HISTORY_LENGTH = 1000


class GuardSession:
    """Its detectors have their own memory. Its budget is the LoopGuard's. Thread-safe."""

    def __init__(self, budget: BudgetTracker, alerts: Alerts) -> None:
        self._budget = budget
        self._alerts = alerts
        self._judge = Judge(alerts)
        self._history: deque[Entry] = deque(maxlen=HISTORY_LENGTH)
        self._steps = 0
        self._last_at: float | None = None
        self._lock = threading.RLock()  # a user's detector may read the session

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None: ...

    @property
    def call_history(self) -> list[Entry]:
        """The latest steps, each with its `timestamp` and `cost_usd`."""
        with self._lock:
            return list(self._history)

    def summary(self) -> dict[str, Any]:
        return {"history_length": self._steps, "budget": self._budget.summary()}

    def record(self, step: Mapping[str, Any]) -> None:
        """Count a step, check the limits and run the detectors.

        Every key is optional: tool_name, tool_args, output, model, input_tokens, output_tokens,
        cost_usd, timestamp.
        """
        model = str(step.get("model") or "")
        usage = usage_of(step.get("input_tokens"), step.get("output_tokens"))
        stated = step.get("cost_usd")
        if stated is None:
            cost = self._budget.cost_of(model, usage)
        else:
            cost = amount_or_zero("cost_usd", stated)
        at = seconds(step.get("timestamp"))
        entry = {**step, "timestamp": at, "cost_usd": None if cost is None else to_usd(cost)}

        iterations = 1
        for scope in active_scopes():
            if scope.budget is self._budget:
                iterations, is_metered = scope.reported(usage)
                if is_metered:
                    usage, cost = Usage(), 0
        self._budget.add(model, usage, cost, iterations)
        self.observe(entry, as_text(step.get("tool_args")), cost or 0)

    def observe(self, entry: Entry, arguments: str, cost: Nanos) -> None:
        """Run the detectors on a step that is already counted."""
        actions, at = actions_of(entry, arguments), entry["timestamp"]
        with self._lock:
            waited = max(0.0, at - (self._last_at or at))
            step = Step(actions, self._steps, at, cost, waited=waited)
            self._steps, self._last_at = self._steps + 1, at
            self._history.append(entry)
            found = self._judge.observe(step, self._history)
        self._alerts.act(found, step.number + 1)
