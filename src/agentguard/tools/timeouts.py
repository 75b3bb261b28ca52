"""Time limits for one attempt of a tool."""

import contextvars
import threading
from typing import Any

from agentguard.errors import ToolTimeoutError
from agentguard.tools.functions import Function
from agentguard.units import format_duration


def in_thread(function: Function, name: str, seconds: float) -> Function:
    """Python cannot stop a function from outside, so the caller stops waiting for it."""

    def timed(*args: Any, **kwargs: Any) -> Any:
        results: list[Any] = []
        errors: list[BaseException] = []

        def attempt() -> None:
            try:
                results.append(function(*args, **kwargs))
            except BaseException as error:
                errors.append(error)

        run = contextvars.copy_context().run
        thread = threading.Thread(target=run, args=[attempt], name=name, daemon=True)
        thread.start()
        thread.join(seconds)
        if results:
            return results[0]
        raise errors.pop() if errors else _too_slow(name, seconds, "It may still be running.")

    return timed


def cancelling(function: Function, name: str, seconds: float) -> Function:
    import asyncio

    async def timed(*args: Any, **kwargs: Any) -> Any:
        limit = asyncio.timeout(seconds)
        try:
            async with limit:
                return await function(*args, **kwargs)
        except TimeoutError:
            if not limit.expired():
                raise
        raise _too_slow(name, seconds, "It was cancelled, and may have done part of its work.")

    return timed


def _too_slow(name: str, seconds: float, consequence: str) -> ToolTimeoutError:
    message = f"{name} did not finish within {format_duration(seconds)}. {consequence}"
    return ToolTimeoutError(message, name, seconds)
