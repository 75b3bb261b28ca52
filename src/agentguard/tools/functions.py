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


def name_of(function: Function) -> str:
    if isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def is_async(function: Function) -> bool:
    return inspect.iscoroutinefunction(underlying(function))


def is_generator(function: Function) -> bool:
    inner = underlying(function)
    return inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
