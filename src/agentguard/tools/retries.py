"""Another attempt, for the failures that one may cure."""

from collections.abc import Callable
from typing import Any

import tenacity

from agentguard.errors import AgentGuardError, AnomalousResponseError, stop_in
from agentguard.tools.config import RetryConfig
from agentguard.tools.functions import Function


def retrying(
    function: Function, config: RetryConfig, can_take: Callable[[Any, Any], bool]
) -> Function:
    def should_retry(state: tenacity.RetryCallState) -> bool:
        error = state.outcome.exception() if state.outcome else None
        if not isinstance(error, config.retryable_exceptions or Exception) or stop_in(error):
            return False
        if isinstance(error, AgentGuardError):
            # Bad input stays bad, and a timed-out attempt may yet have its effect.
            return isinstance(error, AnomalousResponseError)
        return can_take(state.args, state.kwargs)

    growth = {"max": config.max_delay / 2, "exp_base": config.backoff_factor}
    fixed_half = tenacity.wait_exponential(config.initial_delay / 2, **growth)
    other_half = tenacity.wait_random_exponential(config.initial_delay / 2, **growth)
    decorate = tenacity.retry(
        retry=should_retry,
        stop=tenacity.stop_after_attempt(1 + config.max_retries),
        wait=fixed_half + (other_half if config.jitter else fixed_half),
        reraise=True,
    )
    return decorate(function)
