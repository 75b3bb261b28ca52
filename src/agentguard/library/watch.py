"""`LoopGuard.watch`, for functions, coroutines and generators."""

import functools
import inspect
import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from agentguard.detectors.provider_errors import is_lasting
from agentguard.errors import stop_in
from agentguard.library import hooks
from agentguard.library.alerts import Alerts
from agentguard.library.scopes import Pace, Scope, active_scopes, inside
from agentguard.library.session import GuardSession
from agentguard.library.steps import as_text
from agentguard.library.tracker import BudgetTracker
from agentguard.tools.functions import Function, is_async, name_of, underlying

_SEND_WHEN_ENTERED = ("StreamManager", "ResponseContextManager", "GeneratorContextManager")


@dataclass(slots=True)
class _Visit:
    """One call of the function. It lasts until whatever that returned has done its work."""

    scope: Scope
    output: Any = None
    ending: ExitStack = field(default_factory=ExitStack)

    def running(self) -> AbstractContextManager[None]:
        """A generator leaves this at each yield, so its consumer's calls are not counted."""
        others = [each for each in active_scopes() if each.budget is not self.scope.budget]
        hooks.install(depth=len(others) + 1)
        hooks.follow_into_tasks()
        return inside([*others, self.scope])

    def result(self) -> Any:
        if inspect.iscoroutine(self.output):
            return self.awaited(self.output)
        if inspect.isgenerator(self.output):
            return _generating(lambda: self)()
        if inspect.isasyncgen(self.output):
            return _streaming(lambda: self)()
        self.ending.close()
        is_unsent = type(self.output).__name__.endswith(_SEND_WHEN_ENTERED)
        return _StreamManager(self.output, self) if is_unsent else self.output

    async def awaited(self, rest: Awaitable[object]) -> Any:
        with self.ending:
            with self.running():
                self.output = await rest
            self.ending = self.ending.pop_all()
        return self.result()


class _StreamManager:
    """Stands for what an SDK's `stream()` returns, which sends its request when it is entered."""

    def __init__(self, manager: Any, visit: _Visit) -> None:
        self._manager, self._visit = manager, visit

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def __call__(self, function: Function) -> Any:
        """contextlib's are decorators too."""
        decorated = self._manager(function)

        def blocking(*args: Any, **kwargs: Any) -> Any:
            with self._visit.running():
                return decorated(*args, **kwargs)

        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            with self._visit.running():
                return await decorated(*args, **kwargs)

        return functools.wraps(function)(awaiting if is_async(decorated) else blocking)

    def __enter__(self) -> Any:
        with self._visit.running():
            return self._manager.__enter__()

    def __exit__(self, *exception: object) -> Any:
        return self._manager.__exit__(*exception)

    async def __aenter__(self) -> Any:
        with self._visit.running():
            return await self._manager.__aenter__()

    async def __aexit__(self, *exception: object) -> Any:
        return await self._manager.__aexit__(*exception)


def watched(function: Function, budget: BudgetTracker, alerts: Alerts, model: str) -> Function:
    session, pace, name = GuardSession(budget, alerts), Pace(alerts), name_of(function)

    @contextmanager
    def visiting(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[_Visit]:
        def observe(output: object) -> None:
            step = {"tool_name": name, "tool_args": given, "output": output, "model": model}
            session.observe(step | {"timestamp": time.time()}, arguments, cost=0)

        given = {"args": args, "kwargs": kwargs}
        arguments = as_text(given)  # now, as the function may change them
        budget.begin(iterations=1)
        visit = _Visit(Scope(budget, alerts, pace))
        try:
            yield visit
        except Exception as error:
            if not (stop_in(error) or _may_pass(error)):
                observe(f"{type(error).__name__}: {error}")
            raise
        finally:
            visit.scope.has_ended = True
        visit.scope.check_ending()
        observe(visit.output)

    def begin(*args: Any, **kwargs: Any) -> _Visit:
        with ExitStack() as stack:
            visit = stack.enter_context(visiting(args, kwargs))
            with visit.running():
                visit.output = function(*args, **kwargs)
            visit.ending = stack.pop_all()
        return visit

    def blocking(*args: Any, **kwargs: Any) -> Any:
        return begin(*args, **kwargs).result()

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        visit = begin(*args, **kwargs)
        return await visit.awaited(visit.output)

    wrapper: Function = awaiting if is_async(function) else blocking
    if inspect.isgeneratorfunction(underlying(function)):
        wrapper = _generating(begin)
    elif inspect.isasyncgenfunction(underlying(function)):
        wrapper = _streaming(begin)
    return functools.wraps(function)(wrapper)


def _may_pass(error: Exception) -> bool:
    """Whether trying again is the right answer to it, and so no loop."""
    response = getattr(error, "response", None)
    for status in getattr(response, "status_code", None), getattr(error, "status", None):
        if isinstance(status, int):
            return not is_lasting(status)
    return any(re.search("Timeout|Connect", kind.__name__) for kind in type(error).__mro__)


def _generating(begin: Callable[..., _Visit]) -> Function:
    def generating(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        visit = begin(*args, **kwargs)
        inner, visit.output = visit.output, None
        resume, value = inner.send, None
        with visit.ending:
            while True:
                with visit.running():
                    try:
                        item = resume(value)
                    except StopIteration as done:
                        return done.value
                visit.output = hash((visit.output, as_text(item)))
                try:
                    resume, value = inner.send, (yield item)
                except BaseException as error:
                    resume, value = inner.throw, error

    return generating


def _streaming(begin: Callable[..., _Visit]) -> Function:
    async def streaming(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        visit = begin(*args, **kwargs)
        inner, visit.output = visit.output, None
        resume, value = inner.asend, None
        with visit.ending:
            while True:
                with visit.running():
                    try:
                        item = await resume(value)
                    except StopAsyncIteration:
                        return
                visit.output = hash((visit.output, as_text(item)))
                try:
                    resume, value = inner.asend, (yield item)
                except BaseException as error:
                    resume, value = inner.athrow, error

    return streaming
