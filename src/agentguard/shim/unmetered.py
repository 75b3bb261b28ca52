"""A model call by a route that we can see it take, but cannot read."""

from __future__ import annotations

from .body import ask
from .call import Exchange
from .link import Link


async def permit(link: Link, route: str, host: str, blocking: bool) -> None:
    """Returns if the call may go ahead."""
    question = Exchange("", "", "", {}, b"", blocking).question
    line = link.open_line(blocking)
    try:
        await ask(link, line, {**question, "unmetered": route, "host": host}, b"")
        line.release()
    finally:
        line.abandon()
