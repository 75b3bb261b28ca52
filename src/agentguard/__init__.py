"""A hard cost cap, loop detection and guarded tools for AI agents.

Each name is imported when it is first used, because the command line imports this package too.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentguard.errors import (
        AgentGuardError,
        AnomalousResponseError,
        BudgetExceededError,
        ConfigError,
        DurationExceededError,
        LoopDetectedError,
        ToolTimeoutError,
        UnpricedModelError,
        ValidationError,
    )
    from agentguard.library.budget import BudgetConfig, TokenBudget
    from agentguard.library.detectors import (
        CostVelocityDetector,
        ExactRepeatDetector,
        NoProgressDetector,
        OscillationDetector,
        SemanticSimilarityDetector,
    )
    from agentguard.library.events import InMemoryCostLedger, LLMSpendEvent
    from agentguard.library.loop_guard import LoopGuard
    from agentguard.library.steps import DetectionResult
    from agentguard.library.tracker import BudgetTracker
    from agentguard.tools.config import GuardConfig, RetryConfig
    from agentguard.tools.decorator import guard
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'agentguard' has no attribute {name!r}")
        home = _HOMES.get(name) or ("errors" if name.endswith("Error") else "library.detectors")
        value = globals()[name] = getattr(__import__(f"agentguard.{home}", fromlist=[name]), name)
        return value

    def __dir__():
        return sorted({*globals(), *__all__})


_HOMES = {
    "BudgetConfig": "library.budget",
    "BudgetTracker": "library.tracker",
    "DetectionResult": "library.steps",
    "GuardConfig": "tools.config",
    "InMemoryCostLedger": "library.events",
    "LLMSpendEvent": "library.events",
    "LoopGuard": "library.loop_guard",
    "RetryConfig": "tools.config",
    "TokenBudget": "library.budget",
    "guard": "tools.decorator",
}

__all__ = [
    "AgentGuardError",
    "AnomalousResponseError",
    "BudgetConfig",
    "BudgetExceededError",
    "BudgetTracker",
    "ConfigError",
    "CostVelocityDetector",
    "DetectionResult",
    "DurationExceededError",
    "ExactRepeatDetector",
    "GuardConfig",
    "InMemoryCostLedger",
    "LLMSpendEvent",
    "LoopDetectedError",
    "LoopGuard",
    "NoProgressDetector",
    "OscillationDetector",
    "RetryConfig",
    "SemanticSimilarityDetector",
    "TokenBudget",
    "ToolTimeoutError",
    "UnpricedModelError",
    "ValidationError",
    "guard",
]
