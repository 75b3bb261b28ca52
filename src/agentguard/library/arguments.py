"""Limits as the library's users pass them, read by the parsers of the command line."""

from collections.abc import Callable
from numbers import Real
from typing import Any, TypeVar

from agentguard.errors import ConfigError
from agentguard.money import Nanos, to_nanos
from agentguard.units import parse_usd

T = TypeVar("T")


def optional(name: str, value: object, parse: Callable[[object], T]) -> T | None:
    """None means no limit. Anything else must be a usable one."""
    return None if value is None else required(name, value, parse)


def required(name: str, value: object, parse: Callable[[object], T]) -> T:
    try:
        return parse(value)
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None


def one_of(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise ConfigError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def count_or_zero(name: str, value: object) -> int:
    number: Any = value  # 120.0 and NumPy's integers are counts too
    if not isinstance(value, Real) or isinstance(value, bool) or number < 0 or number % 1:
        raise ConfigError(f"{name} must be a whole number, 0 or more, not {value!r}")
    return int(number)


def amount_or_zero(name: str, value: object) -> Nanos:
    return to_nanos(required(name, value, lambda usd: parse_usd(usd, allow_zero=True)))
