"""One sequence of steps that the user reports."""

import threading
import time
from collections import deque
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

import msgspec

from agentguard.detectors import Action, Step
from agentguard.errors import ConfigError
from agentguard.library.alerts import Alerts, Entry, Judge
from agentguard.library.arguments import amount_or_zero
from agentguard.library.scopes import active_scopes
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
        at = _seconds(step.get("timestamp"))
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
        tool, output, at = entry.get("tool_name"), entry.get("output"), entry["timestamp"]
        actions = []
        if tool or arguments or output is not None:
            actions = [
                Action(str(tool or ""), arguments, None if output is None else as_text(output))
            ]
        with self._lock:
            waited = max(0.0, at - (self._last_at or at))
            step = Step(actions, self._steps, at, cost, waited=waited)
            self._steps, self._last_at = self._steps + 1, at
            self._history.append(entry)
            found = self._judge.observe(step, self._history)
        self._alerts.act(found, step.number + 1)


def as_text(value: object) -> str:
    """Any value, as text that is equal for equal values."""
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return _encoder.encode(value).decode()
    except Exception:  # a cycle, keys that are not text, or an object that misbehaves
        try:
            return repr(value)
        except Exception:
            return object.__repr__(value)


def _state_of(value: object) -> object:
    """The default repr is only an address, which the next object may be given too."""
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__repr__ is not object.__repr__ or not hasattr(value, "__dict__"):
        return repr(value)
    return [type(value).__name__, {name: repr(it) for name, it in vars(value).items()}]


_encoder = msgspec.json.Encoder(enc_hook=_state_of, order="deterministic")


def _seconds(timestamp: object) -> float:
    if timestamp is None:
        return time.time()
    if isinstance(timestamp, int | float):
        return timestamp
    try:
        moment = datetime.fromisoformat(str(timestamp))
    except ValueError:
        raise ConfigError(
            f"timestamp must be epoch seconds, a datetime or ISO 8601 text, not {timestamp!r}"
        ) from None
    return moment.timestamp()
