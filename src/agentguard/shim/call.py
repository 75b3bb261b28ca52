"""One model call, from asking to the reply. Every HTTP library goes through `guard`."""

from __future__ import annotations

import _thread
import contextlib
import os
import sys
import threading
from contextvars import ContextVar
from typing import Any

from .body import Body, Reply, ask
from .link import Line, Link, Message

# Nothing else of a query crosses the channel: it may hold a key.
SAFE_PARAMETERS = ("alt=", "stream=", "model=")

# The links that already guard the request that is being sent.
# Kept on `sys`, since the library loads a second copy of this module under `agentguard run`.
_guards: ContextVar[tuple[Link, ...]] = vars(sys).setdefault(
    "_agentguard_guards", ContextVar("agentguard_guards", default=())
)

# By process id, what reads the reply of a call that this thread has sent and not yet asked for.
# Otherwise the thread's next call could wait for budget that it holds itself.
unread = threading.local()


class Retried(Exception):
    """An attempt is over, and the library is about to make another."""

    def __init__(self, sent: bool, status: int | None) -> None:
        self.sent = sent
        self.status = status


class Exchange:
    """One request in some HTTP library. Each hook fills in the three methods."""

    def __init__(
        self, method: str, origin: str, target: str, headers: Any, body: bytes, blocking: bool
    ) -> None:
        path, _, query = target.partition("?")
        if query:
            query = "&".join(p for p in query.split("&") if p.startswith(SAFE_PARAMETERS))
        self.body = body
        self.blocking = blocking
        self.question: Message = {
            "event": "ask",
            "method": method,
            "url": f"{origin}{path}?{query}" if query else origin + path,
            "type": headers.get("content-type", ""),
            "signed": headers.get("authorization", "").startswith("AWS4-"),
            "blocking": blocking,
            "pid": os.getpid(),
            "thread": _thread.get_ident(),
        }

    async def send(self, edited: bytes | None) -> Any:
        """Send it, with another body if one is given, and return the library's response."""
        raise NotImplementedError

    def read(self, response: Any) -> Reply:
        raise NotImplementedError

    def never_left(self, error: BaseException) -> bool:
        """Whether the provider cannot have seen the request."""
        raise NotImplementedError


def is_guarded(link: Link) -> bool:
    """True under a library that sends through another, as httpx can through aiohttp."""
    return link in _guards.get()


async def guard(link: Link, exchange: Exchange) -> Any:
    if vars(unread) and (read := vars(unread).pop(str(os.getpid()), None)):
        read()
    above = _guards.get()
    if above:
        # The guard above would not see a second attempt, so could not count it.
        exchange.question["once"] = True
    line = link.open_line(exchange.blocking)
    reply = None
    try:
        verdict, edited = await ask(link, line, exchange.question, exchange.body)
        if verdict["do"] == "pass":
            line.release()
            return await exchange.send(None)
        while True:
            token = _guards.set((*above, link))
            try:
                response = await _send(line, exchange, edited or None)
            finally:
                # A task that is collected with its call open unwinds in another context.
                with contextlib.suppress(ValueError):
                    _guards.reset(token)
            reply = exchange.read(response)
            head: Message = {"status": reply.status, "type": reply.content_type}
            if exchange.question["url"].endswith("/invoke"):
                head["headers"] = _token_counts(reply.headers)
            body = Body(link, line, reply, verdict.get("marks"))
            if _is_streamed(reply, verdict):
                await line.send({"event": "head", **head})
                return reply.deliver(body.streamed())
            content = await body.read_ahead()
            event = {"event": "reply", **head}
            if verdict["hold"]:
                verdict, edited = await ask(link, line, event, content)
                if verdict["do"] == "send":
                    continue
            else:
                await line.send(event, content)
            line.release()
            return reply.deliver(body)
    except BaseException as error:
        if reply is not None and reply.status < 300 and hasattr(error, "before_sending"):
            error.before_sending = False  # a withheld reply is paid for
        line.abandon()
        raise


async def _send(line: Line, exchange: Exchange, edited: bytes | None) -> Any:
    try:
        return await exchange.send(edited)
    except GeneratorExit:
        raise  # in a finalizer, where only abandoning the line is safe
    except BaseException as error:
        if isinstance(error, Retried):
            await line.send({"event": "fail", "sent": error.sent, "status": error.status})
        else:
            sent = not (getattr(error, "before_sending", False) or exchange.never_left(error))
            await line.send({"event": "fail", "sent": sent})
        line.release()
        raise


def _token_counts(headers: Any) -> tuple[tuple[str, str], ...]:
    """Some models on Bedrock report their usage nowhere else."""
    named = {name.lower(): value for name, value in headers.items()}
    return tuple(pair for pair in named.items() if pair[0].endswith("-token-count"))


def _is_streamed(reply: Reply, verdict: Message) -> bool:
    if reply.status >= 300:
        return False
    if verdict["stream"]:
        return True
    # Speech, for one, is played as it arrives, though the request does not say "stream".
    return not verdict["hold"] and not reply.content_type.startswith("application/json")
