"""One body of code serves blocking and async agents.

It is written as coroutines. For a blocking agent they never suspend, so `finish` can run them.
"""

from __future__ import annotations

import select
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("a blocking call tried to suspend")


def running_loop() -> Any:
    """The asyncio loop of this thread, or None."""
    asyncio = sys.modules.get("asyncio")
    return asyncio and asyncio._get_running_loop()


def block_until_ready(fd: int, writing: bool) -> None:
    # Looked up on each use: gevent swaps in a cooperative poll, and eventlet removes it.
    if not hasattr(select, "poll"):
        select.select([] if writing else [fd], [fd] if writing else [], [])
        return
    poller = select.poll()
    poller.register(fd, select.POLLOUT if writing else select.POLLIN)
    poller.poll()


async def until_ready(fd: int, writing: bool) -> None:
    loop = running_loop()
    if loop is None:
        trio = sys.modules["trio"].lowlevel
        await (trio.wait_writable if writing else trio.wait_readable)(fd)
        return
    ready = loop.create_future()
    (loop.add_writer if writing else loop.add_reader)(
        fd, lambda: ready.done() or ready.set_result(None)
    )
    try:
        await ready
    finally:
        (loop.remove_writer if writing else loop.remove_reader)(fd)
