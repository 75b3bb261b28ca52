"""The options of `guard`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict

from agentguard.errors import ConfigError
from agentguard.library.arguments import count_or_zero, optional, required
from agentguard.units import parse_duration

if TYPE_CHECKING:
    from agentguard.library.budget import BudgetConfig, TokenBudget


@dataclass(frozen=True, slots=True, kw_only=True)
class RetryConfig:
    """Delays are in seconds. With no `retryable_exceptions`, any of the tool's own is retried."""

    max_retries: int = 3
    initial_delay: float = 1.0
    max_delay: float = 60.0
    backoff_factor: float = 2.0
    jitter: bool = True
    retryable_exceptions: tuple[type[Exception], ...] = ()

    def __post_init__(self) -> None:
        count_or_zero("max_retries", self.max_retries)
        for name in ("initial_delay", "max_delay"):
            seconds = required(name, getattr(self, name), partial(parse_duration, allow_zero=True))
            object.__setattr__(self, name, seconds)
        if not self.backoff_factor >= 1:
            raise ConfigError(f"backoff_factor must be 1 or more, not {self.backoff_factor}")
        kinds = self.retryable_exceptions
        kinds = (kinds,) if isinstance(kinds, type) else tuple(kinds)
        object.__setattr__(self, "retryable_exceptions", kinds)


@dataclass(frozen=True, slots=True, kw_only=True)
class GuardConfig:
    """Options for `guard` that several tools share."""

    validate_input: bool = False
    validate_output: bool = False
    verify_response: bool = False
    custom_validators: Sequence[Callable[[Any], object]] = ()
    max_retries: int | None = None  # by default that of `retry`, or else none
    retry: RetryConfig | None = None
    timeout: float | None = None
    budget: "TokenBudget | BudgetConfig | None" = None
    session_id: str | None = None  # labels the ledger events of a guarded client

    def __post_init__(self) -> None:
        if self.max_retries is not None:
            count_or_zero("max_retries", self.max_retries)
        object.__setattr__(self, "timeout", optional("timeout", self.timeout, parse_duration))
        checks = self.custom_validators
        if not isinstance(checks, Sequence) or not all(map(callable, checks)):
            raise ConfigError("custom_validators must be a list of functions")


class GuardOptions(TypedDict, total=False):
    validate_input: bool
    validate_output: bool
    verify_response: bool
    custom_validators: Sequence[Callable[[Any], object]]
    max_retries: int | None
    retry: RetryConfig | None
    timeout: float | None
    budget: "TokenBudget | BudgetConfig | None"
