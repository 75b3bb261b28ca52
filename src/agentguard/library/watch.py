"""`LoopGuard.watch`, for functions, coroutines and generators."""

import functools
import inspect
import time
from collections.abc import AsyncGenerator, Awaitable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from agentguard.library import hooks
from agentguard.library.alerts import Alerts
from agentguard.library.scopes import Pace, Scope, active_scopes, inside
from agentguard.library.session import GuardSession
from agentguard.library.steps import as_text
from agentguard.library.tracker import BudgetTracker
from agentguard.tools.functions import Function, is_async, name_of, underlying


@dataclass(slots=True)
class _Visit:
    scope: Scope
    output: object = None

    def running(self) -> AbstractContextManager[None]:
        """A generator leaves this at each yield, so its consumer's calls are not counted."""
        others = [each for each in active_scopes() if each.budget is not self.scope.budget]
        hooks.install(depth=len(others) + 1)
        hooks.follow_into_tasks()
        return inside([*others, self.scope])

    async def finishing(self, rest: Awaitable[object], ending: ExitStack) -> object:
        with ending, self.running():
            self.output = await rest
        return self.output


def watched(function: Function, budget: BudgetTracker, alerts: Alerts, model: str) -> Function:
    session, pace, name = GuardSession(budget, alerts), Pace(alerts), name_of(function)

    @contextmanager
    def visiting(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[_Visit]:
        given = {"args": args, "kwargs": kwargs}
        arguments = as_text(given)  # now, as the function may change them
        budget.begin(iterations=1)
        visit = _Visit(Scope(budget, alerts, pace))
        try:
            yield visit
        finally:
            visit.scope.has_ended = True
        visit.scope.check_ending()
        step = {"tool_name": name, "tool_args": given, "output": visit.output, "model": model}
        session.observe(step | {"timestamp": time.time()}, arguments, cost=0)

    def blocking(*args: Any, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            visit = stack.enter_context(visiting(args, kwargs))
            with visit.running():
                visit.output = function(*args, **kwargs)
            if inspect.iscoroutine(visit.output):  # as from a plain decorator on an async def
                return visit.finishing(visit.output, stack.pop_all())
        return visit.output

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        with visiting(args, kwargs) as visit, visit.running():
            visit.output = await function(*args, **kwargs)
        return visit.output

    def generating(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with visiting(args, kwargs) as visit:
            inner = function(*args, **kwargs)
            resume, value = inner.send, None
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

    async def streaming(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with visiting(args, kwargs) as visit:
            inner = function(*args, **kwargs)
            resume, value = inner.asend, None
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

    wrapper: Function = awaiting if is_async(function) else blocking
    if inspect.isgeneratorfunction(underlying(function)):
        wrapper = generating
    elif inspect.isasyncgenfunction(underlying(function)):
        wrapper = streaming
    return functools.wraps(function)(wrapper)
