"""What a callable is, whether a function, a method, a partial or an object."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def underlying(function: Function) -> Function:
    """The function whose source describes this callable."""
    while isinstance(function, functools.partial):
        function = function.func
    if inspect.isroutine(function) or inspect.isclass(function):
        return function
    return type(function).__call__


def bound_keywords(function: Function) -> set[str]:
    """Those that a partial fixes. They may hold a key, so a model neither sees nor sets them."""
    function = inspect.unwrap(function, stop=lambda each: isinstance(each, functools.partial))
    if not isinstance(function, functools.partial):
        return set()
    return {*function.keywords, *bound_keywords(function.func)}


def name_of(function: Function) -> str:
    if isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def is_async(function: Function) -> bool:
    return inspect.iscoroutinefunction(underlying(function))


def is_generator(function: Function) -> bool:
    inner = underlying(function)
    return inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
