"""The shim's hooks, put into this process when a watched function first runs.

Outside a watched call they let everything pass.
"""

import functools
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from types import ModuleType
from typing import Any

from agentguard.engine import Message
from agentguard.library.gate import LocalLine, Refusal, log
from agentguard.library.scopes import Scope, active_scopes, inside
from agentguard.shim import imports
from agentguard.shim.link import Line
from agentguard.shim.start import HOOKS
from agentguard.shim.waiting import running_loop

_layers: list["_Layer"] = []
_hooked: set[tuple[ModuleType, "_Layer"]] = set()
_installing = threading.Lock()


def install(depth: int) -> None:
    """Make room for this many LoopGuards inside one another."""
    with _installing:
        if len(_layers) >= depth:
            return
        if not _layers:
            _follow_into_threads()
        _layers.extend(_Layer(each) for each in range(len(_layers), depth))
        for library in HOOKS:
            imports.after_import(library, _hook)


def _hook(module: ModuleType) -> None:
    for layer in _layers:
        if (module, layer) not in _hooked:
            _hooked.add((module, layer))
            try:
                hook = import_module(f"agentguard.shim.hooks.{HOOKS[module.__name__]}")
                hook.install(module, layer)
            except Exception:
                log.exception("Model calls made with %s cannot be metered", module.__name__)


class _Layer:
    """The link to whichever scope is at one depth."""

    def __init__(self, depth: int) -> None:
        self._depth = depth

    def open_line(self, blocking: bool) -> Line:
        for scope in active_scopes()[self._depth :]:
            return LocalLine(scope.budget.gate, scope, blocking)
        return _Unwatched(blocking)

    def refusal(self, verdict: Message) -> BaseException:
        refusal = Refusal(verdict)
        for scope in active_scopes():
            if scope is refusal.listener:
                scope.refusal = refusal
                return refusal
        return refusal.unwrapped()


class _Unwatched:
    def __init__(self, blocking: bool) -> None:
        self.blocking = blocking

    async def send(self, event: Message, body: bytes = b"") -> None: ...

    async def receive(self) -> tuple[Message, bytes]:
        return {"do": "pass"}, b""

    def release(self) -> None: ...

    def abandon(self) -> None: ...


def _follow_into_threads() -> None:
    """Tasks inherit a context, but threads do not, and their calls would go unmetered."""
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def watched_start(thread: threading.Thread) -> None:
        if active_scopes():
            thread.run = _carried(thread.run)  # type: ignore[method-assign]
        start(thread)

    @functools.wraps(submit)
    def watched_submit(pool: ThreadPoolExecutor, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not active_scopes():
            return submit(pool, fn, *args, **kwargs)
        job = _carried(fn)
        with inside([]):  # a worker that starts now goes on to serve others
            return submit(pool, job, *args, **kwargs)

    threading.Thread.start = watched_start  # type: ignore[assignment, method-assign]
    ThreadPoolExecutor.submit = watched_submit  # type: ignore[assignment, method-assign]


def _carried(function: Callable[..., Any]) -> Callable[..., Any]:
    scopes = active_scopes()

    def carried(*args: Any, **kwargs: Any) -> Any:
        with inside(scopes):
            return function(*args, **kwargs)

    return carried


def follow_into_tasks() -> None:
    """A task that outlives its watched function has to unwrap a stop for itself."""
    loop = running_loop()
    # Wrapping another factory would hide it from anyio, which treats the eager one apart.
    if loop and loop.get_task_factory() is None:
        loop.set_task_factory(_new_task)


def _new_task(loop: Any, coroutine: Any, **options: Any) -> Any:
    asyncio = sys.modules["asyncio"]
    if not (active_scopes() and asyncio.iscoroutine(coroutine)):
        return asyncio.Task(coroutine, loop=loop, **options)
    task = asyncio.Task(_outliving(coroutine), loop=loop, **options)
    task.add_done_callback(lambda _: coroutine.close())  # it may be cancelled before it starts
    return task


async def _outliving(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await coroutine
    except Refusal as refusal:
        if isinstance(refusal.listener, Scope) and refusal.listener.has_ended:
            raise refusal.unwrapped() from None
        raise
