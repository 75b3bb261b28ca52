"""Runs the tool calls of a model's reply. Each provider's subclass knows its message shapes."""

import asyncio
import inspect
import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple, Self

from pydantic_core import to_jsonable_python

from agentguard.errors import AgentGuardError, ConfigError, ValidationError, stop_in
from agentguard.masking import mask
from agentguard.tools.config import GuardConfig
from agentguard.tools.decorator import config_of, guard
from agentguard.tools.functions import Function, bound_keywords, is_async, is_generator
from agentguard.tools.schema import Description, describe

LONGEST_ERROR = 2000

Running = Coroutine[Any, Any, Any]

_log = logging.getLogger("agentguard")


class Outcome(NamedTuple):
    content: str
    failed: bool = False


class ToolExecutor(ABC):
    def __init__(self, config: GuardConfig | None = None) -> None:
        """`config` guards each registered function that has no guard of its own."""
        self._config = config
        self._registered: dict[str, Function] = {}
        self._guarded: dict[str, Function] = {}
        self._descriptions: dict[str, Description] = {}

    def register(self, fn: Function, config: GuardConfig | None = None) -> Self:
        description = describe(fn)
        name = description.name
        if is_generator(fn):
            raise ConfigError(f"{name} is a generator; a tool must return its whole result")
        if self._registered.setdefault(name, fn) != fn:
            raise ConfigError(f"another tool is already registered as {name}")
        if config or not config_of(fn):
            fn = guard(fn, config=config or self._config)
        own = config_of(fn)
        # A model sends JSON, so enums, dates and models must always be built from it.
        self._guarded[name] = fn if own and own.validate_input else guard(fn, validate_input=True)
        self._descriptions[name] = description
        return self

    def execute(self, tool_call: Any) -> str:
        """Run one call, and return its result or its failure as JSON."""
        return self._run(tool_call).content

    def execute_all(self, tool_calls: Iterable[Any] | None) -> list[Any]:
        """Run the calls in order, and return the results in the shape that the API wants."""
        return [self._answer(call, self._run(call)) for call in self._calls_in(tool_calls or ())]

    async def aexecute(self, tool_call: Any) -> str:
        """`execute` for async code. A blocking tool runs in a thread."""
        return (await self._arun(tool_call)).content

    async def aexecute_all(self, tool_calls: Iterable[Any] | None) -> list[Any]:
        calls = self._calls_in(tool_calls or ())
        return [self._answer(call, await self._arun(call)) for call in calls]

    @abstractmethod
    def _calls_in(self, items: Iterable[Any]) -> list[Any]: ...

    @abstractmethod
    def _read(self, call: Any) -> tuple[str, object]:
        """The tool's name, and its arguments as JSON text or an object."""

    @abstractmethod
    def _answer(self, call: Any, outcome: Outcome) -> dict[str, Any]: ...

    def _described(self) -> list[Description]:
        return deepcopy(list(self._descriptions.values()))

    def _run(self, call: Any) -> Outcome:
        started = self._start(call)
        if isinstance(started, Outcome):
            return started
        if asyncio._get_running_loop():
            started.close()
            name, _ = self._read(call)
            raise TypeError(f"{name} is async: inside an event loop, use aexecute_all")
        return asyncio.run(self._finish(call, started))

    async def _arun(self, call: Any) -> Outcome:
        tool = self._guarded.get(self._read(call)[0])
        blocks = tool is not None and not is_async(tool)
        started = await asyncio.to_thread(self._start, call) if blocks else self._start(call)
        return started if isinstance(started, Outcome) else await self._finish(call, started)

    def _start(self, call: Any) -> Outcome | Running:
        """A plain decorator on an async def hides that it is one, so the result decides."""
        name, arguments = self._read(call)
        tool = self._guarded.get(name)
        if tool is None:
            return _unknown(name)
        try:
            result = tool(**_keywords(name, arguments, bound_keywords(tool)))
        except Exception as error:
            return _failure(name, error)
        return result if inspect.iscoroutine(result) else _success(result)

    async def _finish(self, call: Any, running: Running) -> Outcome:
        try:
            result = await running
        except Exception as error:
            return _failure(self._read(call)[0], error)
        return _success(result)


def part(item: Any, name: str) -> Any:
    """A field of an SDK object, or of the same thing as a dict."""
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def _keywords(name: str, arguments: object, bound: set[str]) -> dict[str, Any]:
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments.strip() or "{}")
        except (ValueError, RecursionError) as error:
            raise ValidationError(f"The arguments of {name} are not valid JSON: {error}") from None
    if not isinstance(arguments, dict | None):
        raise ValidationError(f"The arguments of {name} must be a JSON object")
    if fixed := bound.intersection(arguments or ()):
        raise ValidationError(f"{name} takes no argument {min(fixed)}")
    return deepcopy(arguments or {})  # they are also part of the conversation


def _success(result: object) -> Outcome:
    try:
        return Outcome(json.dumps(result, default=lambda it: to_jsonable_python(it, fallback=str)))
    except (TypeError, ValueError):  # the tool did its work, so this must not read as a failure
        return Outcome(json.dumps(str(result)))


def _failure(name: str, error: Exception) -> Outcome:
    if stop := stop_in(error):
        raise stop
    if isinstance(error, ConfigError):  # the programmer's to fix, not the model's
        raise error
    _log.info("The tool %s failed", name, exc_info=error)
    text = str(error) if isinstance(error, AgentGuardError) else f"{type(error).__name__}: {error}"
    # An HTTP error may quote its URL, key and all.
    text = mask(text[: 2 * LONGEST_ERROR])[:LONGEST_ERROR]
    return Outcome(json.dumps({"error": text, "tool": name}), failed=True)


def _unknown(name: str) -> Outcome:
    return Outcome(json.dumps({"error": f"Unknown tool: {name!r}"}), failed=True)
