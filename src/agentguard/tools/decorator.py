"""`guard`: each option that is on adds one layer around the tool."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import CoroutineType
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast, overload

from agentguard.errors import AnomalousResponseError, ConfigError, ValidationError
from agentguard.tools import timeouts
from agentguard.tools.config import GuardConfig, GuardOptions, RetryConfig
from agentguard.tools.functions import Function, is_async, is_generator, name_of

if TYPE_CHECKING:
    from agentguard.tools.hints import Arguments, Hints

F = TypeVar("F", bound=Callable[..., Any])
Before = Callable[[tuple[Any, ...], dict[str, Any]], "Arguments"]

_CONFIG = "_agentguard_config"
_PLAIN = (int, float, bool, str, bytes)  # which pydantic would make from text


@overload
def guard(func: F, *, config: GuardConfig | None = None, **options: Unpack[GuardOptions]) -> F: ...
@overload
def guard(
    func: None = None, *, config: GuardConfig | None = None, **options: Unpack[GuardOptions]
) -> Callable[[F], F]: ...
def guard(
    func: F | None = None, *, config: GuardConfig | None = None, **options: Unpack[GuardOptions]
) -> F | Callable[[F], F]:
    """Guard a tool: check its arguments and result, limit its time, and retry its failures.

    Use it bare or with options. Options given here override those of `config`.
    """
    for name in options.keys() - GuardOptions.__annotations__.keys():
        known = ", ".join(GuardOptions.__annotations__)
        raise TypeError(f"guard() has no option {name!r}. It has config, {known}.")
    chosen = replace(config or GuardConfig(), **options)

    def decorate(function: F) -> F:
        if isinstance(function, staticmethod | classmethod):
            return cast(F, type(function)(decorate(cast(F, function.__func__))))
        if not callable(function):
            raise TypeError(f"guard() takes a function, then options by name; got {function!r}")
        guarded = functools.wraps(function)(_layered(function, chosen))
        guarded.__name__ = name_of(function)
        setattr(guarded, _CONFIG, chosen)
        return cast(F, guarded)

    return decorate if func is None else decorate(func)


def config_of(function: Function) -> GuardConfig | None:
    """None for a function that is not guarded."""
    return getattr(function, _CONFIG, None)


def _layered(function: Function, config: GuardConfig) -> Function:
    name = name_of(function)
    retry = config.retry or RetryConfig(max_retries=0)
    if config.max_retries is not None:
        retry = replace(retry, max_retries=config.max_retries)
    checks_result = config.validate_output or config.verify_response or config.custom_validators
    needs_result = config.timeout or retry.max_retries or checks_result
    if is_generator(function) and needs_result:
        raise TypeError(f"{name} is a generator, so only its arguments can be guarded")

    call = function
    if needs_result and not is_async(function):
        call = _around(call, after=functools.partial(_finished, name))
    if config.timeout:
        limit = timeouts.cancelling if is_async(function) else timeouts.in_thread
        call = limit(call, name, config.timeout)
    if config.budget is not None:
        call = _around(call, before=_counter(config, name))
    if checks_result:
        call = _around(call, after=_result_check(_hints(function), config))
    if retry.max_retries:
        from agentguard.tools.retries import retrying

        call = retrying(_around(call), retry, _hints(function).can_take)
    return _around(call, before=_hints(function).arguments if config.validate_input else None)


def _around(
    function: Function, before: Before | None = None, after: Callable[[Any], Any] | None = None
) -> Function:
    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        if before:
            args, kwargs = before(args, kwargs)
        result = await function(*args, **kwargs)
        return after(result) if after else result

    def blocking(*args: Any, **kwargs: Any) -> Any:
        if before:
            args, kwargs = before(args, kwargs)
        result = function(*args, **kwargs)
        return after(result) if after else result

    return awaiting if is_async(function) else blocking


def _finished(name: str, result: object) -> object:
    if isinstance(result, CoroutineType):
        result.close()
        raise ConfigError(
            f"{name} returned a coroutine, which would run unguarded. "
            "Put @guard directly on the async def, below other decorators."
        )
    return result


def _hints(function: Function) -> "Hints":
    from agentguard.tools.hints import Hints  # pydantic is slow to import

    return Hints(function)


def _counter(config: GuardConfig, name: str) -> Before:
    from agentguard.library.budget import budget_of

    budget = budget_of(config.budget)

    def count(args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Arguments":
        budget.admit_tool(name)
        return args, kwargs

    return count


def _result_check(hints: "Hints", config: GuardConfig) -> Callable[[Any], Any]:
    from agentguard.tools.verify import why_not_real

    def rejected(result: object, reason: object) -> AnomalousResponseError:
        message = f"The result of {hints.name} was rejected: {reason}"
        return AnomalousResponseError(message, hints.name, result)

    def check(result: Any) -> Any:
        if config.verify_response and (reason := why_not_real(result, hints.returns)):
            raise rejected(result, reason)
        if config.validate_output or config.verify_response:
            try:
                converted = hints.result(result)
            except ValidationError as error:
                if config.validate_output:
                    raise
                raise AnomalousResponseError(str(error), hints.name, result) from None
            is_misread = isinstance(result, str | bytes) and type(converted) in _PLAIN
            if (
                is_misread
                and not config.validate_output
                and not isinstance(result, type(converted))
            ):
                raise rejected(
                    result, f"it is {type(result).__name__}, not {type(converted).__name__}"
                )
            if config.validate_output or isinstance(result, Iterator):  # checking used it up
                result = converted
        for validator in config.custom_validators:
            try:
                verdict = validator(result)
            except (ValueError, AssertionError) as error:
                raise rejected(result, str(error) or f"it failed {name_of(validator)}") from error
            if verdict is not None and not verdict:
                raise rejected(result, f"it failed {name_of(validator)}")
        return result

    return check
