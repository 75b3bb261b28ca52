"""`LoopGuard`: limits and loop detection for steps that the user reports, or a watched function."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast, overload

from agentguard.library.alerts import Alerts, HistoryDetector, OnAlert
from agentguard.library.prices import Overrides
from agentguard.library.session import GuardSession
from agentguard.library.steps import DetectionResult
from agentguard.library.tracker import BudgetTracker
from agentguard.library.watch import watched

F = TypeVar("F", bound=Callable[..., Any])


class LoopGuard:
    """The budget and its clock start here, and all sessions and watched functions share them.

    A limit always raises. `on_alert` says what a detector's alert does.
    """

    def __init__(
        self,
        max_iterations: int | None = None,
        max_cost_usd: float | None = None,
        max_tokens: int | None = None,
        max_duration_seconds: float | None = None,
        on_alert: OnAlert = "raise",
        alert_callback: Callable[[DetectionResult], object] | None = None,
        detectors: Iterable[HistoryDetector] | None = None,
        *,
        prices: Overrides | None = None,
    ) -> None:
        self._alerts = Alerts(on_alert, alert_callback, detectors)
        self.budget = BudgetTracker(
            max_cost_usd, max_tokens, max_iterations, max_duration_seconds, prices=prices
        )

    def session(self) -> GuardSession:
        return GuardSession(self.budget, self._alerts)

    @overload
    def watch(self, model: F) -> F: ...
    @overload
    def watch(self, model: str = "unknown") -> Callable[[F], F]: ...
    def watch(self, model: F | str = "unknown") -> F | Callable[[F], F]:
        """Make each call of a function a step, and meter the model calls made inside it.

        Use it bare or called. `model` labels the steps; each model call is priced as what it is.
        """
        if not isinstance(model, str):
            return self.watch()(model)
        return lambda function: cast(F, watched(function, self.budget, self._alerts, model))
