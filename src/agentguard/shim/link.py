"""What the shim needs from whoever holds the engine. docs/internals.md lists the messages."""

from __future__ import annotations

from typing import Any, Protocol

Message = dict[str, Any]


class Stopped(SystemExit):
    """SDKs neither retry nor wrap this, and it ends a thread or a program without a traceback."""

    before_sending = True  # tells a guard around this one that there is nothing to charge


class Line(Protocol):
    """Carries one call at a time, so a line that closes is a call that was abandoned."""

    blocking: bool  # whether its coroutines block, or suspend

    async def send(self, event: Message, body: bytes = b"") -> None: ...

    async def receive(self) -> tuple[Message, bytes]: ...

    def release(self) -> None:
        """The call is over, and the line can carry another."""

    def abandon(self) -> None:
        """Give the call up, whatever its state. Safe to repeat, and in a finalizer."""


class Link(Protocol):
    def open_line(self, blocking: bool) -> Line: ...

    def refusal(self, verdict: Message) -> BaseException:
        """What to raise in the agent for a `stop` verdict."""
