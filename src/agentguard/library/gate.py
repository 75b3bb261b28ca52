"""One engine, shared by the threads and tasks of this process. It stands in for the supervisor."""

import contextlib
import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

from agentguard.engine import Engine, Message
from agentguard.engine.call import Call
from agentguard.errors import BudgetExceededError, UnpricedModelError
from agentguard.library.prices import Prices
from agentguard.money import to_usd
from agentguard.record import CallRecord, Finding, Limits, Note, StopReason
from agentguard.settings import LoopSettings, Settings
from agentguard.shim.waiting import running_loop
from agentguard.wire.model import Kind, Reply, Request

TICK_SECONDS = 0.05

log = logging.getLogger("agentguard")


class Refusal(BaseException):
    """Carries an error up through an SDK, which would wrap and retry an ordinary exception."""

    before_sending = True  # tells a guard around this one that there is nothing to charge

    def __init__(self, verdict: Message) -> None:
        super().__init__(verdict["error"])
        self.listener: Listener = verdict["listener"]
        self.has_arrived = False
        self._error: Exception = verdict["error"]

    def unwrapped(self) -> Exception:
        self.has_arrived = True
        return self._error


class Listener(Protocol):
    """Hears of the calls that it sent through a gate. The gate's lock is not held."""

    def asking(self, call: Call) -> None:
        """May raise, and then the call is not sent."""

    def charged(self, call: Call, record: CallRecord, reply: Reply) -> None: ...


class Gate:
    """`with gate as engine:` holds its lock."""

    def __init__(self, setting_names: Mapping[str, str]) -> None:
        """`setting_names` says, by budget type, which setting an error should point to."""
        self.prices = Prices()
        self._setting_names = setting_names
        settings = Settings(limits=Limits(), loops=LoopSettings(on_loop="off"))
        self._engine = Engine(settings, self.prices, _NoRecord(), time.time())
        self._engine.on_charge = self._charged
        self._lock = threading.Lock()
        self._abandoned: deque[LocalLine] = deque()
        self._news: list[Callable[[], None]] = []
        self._ticked_at = 0.0

    def __enter__(self) -> Engine:
        self._lock.acquire()
        return self._engine

    def __exit__(self, *exception: object) -> None:
        try:
            while self._abandoned:
                self._engine.closed(self._abandoned.popleft(), time.time())
        finally:
            news, self._news = self._news, []
            self._lock.release()
        for tell in news:
            try:
                tell()
            except Exception:  # the reply is paid for, and must still reach the caller
                log.exception("A call was charged, but reporting it failed")
        if self._abandoned and self._lock.acquire(blocking=False):
            self.__exit__()

    def abandon(self, line: "LocalLine") -> None:
        """A finalizer may call this while its own thread holds the lock. The holder clears up."""
        self._abandoned.append(line)
        if self._lock.acquire(blocking=False):
            self.__exit__()

    def tick(self) -> None:
        if time.monotonic() - self._ticked_at >= TICK_SECONDS:
            self._ticked_at = time.monotonic()
            with self as engine:
                engine.tick(time.time())

    def lift_stop(self) -> None:
        """The lock must be held."""
        self._engine.verdict.stop = None

    def raise_if_stopped(self, name: str | None = None) -> None:
        if stop := self._engine.verdict.stop:
            raise self.error(stop.reason, stop.message, name)

    def error(self, reason: str, message: str, name: str | None) -> BudgetExceededError:
        engine = self._engine
        ledger, limits = engine.ledger, engine.ledger.limits
        limit, actual = to_usd(limits.max_cost or 0), to_usd(ledger.cost)
        kind = reason if reason in ("tokens", "calls", "cost_per_call") else "cost"
        if kind == "tokens":
            limit, actual = limits.max_tokens or 0, ledger.tokens
        elif kind == "calls":
            limit, actual = limits.max_calls or 0, engine.calls_sent
        elif kind == "cost_per_call":
            limit = to_usd(engine.max_call_cost or 0)

        advice = f"To allow more, raise {self._setting_names[kind]}."
        error = BudgetExceededError
        if reason == StopReason.UNPRICED:
            advice = (
                f"Set one in {self._setting_names['prices']}, "
                "as {model: (input, output)} in USD per million tokens."
            )
            error = UnpricedModelError
        elif reason == StopReason.UNMONITORED:
            advice = "It was not sent. Make it outside the guard."
        return error(f"Stopped: {message} {advice}", kind, limit, actual, name)

    def _charged(self, call: Call, record: CallRecord, reply: Reply) -> None:
        line = call.line
        assert isinstance(line, LocalLine)
        self._news.append(partial(line.listener.charged, call, record, reply))


class LocalLine:
    """Both ends of one call's line: the shim's, and the engine's."""

    def __init__(self, gate: Gate, listener: Listener, blocking: bool) -> None:
        self.blocking = blocking
        self.listener = listener
        self._gate = gate
        self._open = True
        self._request: Request | None = None
        self._verdicts: deque[tuple[Message, bytes]] = deque()
        self._wake: Callable[[], object] | None = None

    async def send(self, event: Message, body: bytes = b"") -> None:
        if not self._open:
            return
        if event["event"] == "ask":
            self._ask(event, body)
            return
        with self._gate as engine:
            engine.handle(self, event, body, time.time())

    async def receive(self) -> tuple[Message, bytes]:
        while self._open and not self._verdicts:
            await self._pause()
            self._gate.tick()
        if not self._open:
            return {"do": "deliver"}, b""
        verdict, body = self._verdicts.popleft()
        if verdict["do"] == "stop":
            if "error" not in verdict:
                model = self._request.model if self._request else None
                verdict["error"] = self._gate.error(verdict["reason"], verdict["message"], model)
            verdict["listener"] = self.listener
        return verdict, body

    def release(self) -> None:
        self._open = False

    def abandon(self) -> None:
        if self._open:
            self._open = False
            self._gate.abandon(self)

    def answer(self, verdict: Message, body: bytes = b"") -> None:
        if verdict.get("reason") == StopReason.UNMONITORED:
            self._gate.lift_stop()  # nothing was sent, so other calls can go on
        self._verdicts.append((verdict, body))
        if wake := self._wake:
            with contextlib.suppress(RuntimeError):  # its event loop has closed
                wake()

    def _ask(self, event: Message, body: bytes) -> None:
        with self._gate as engine:
            engine.handle(self, event | {"patient": False}, body, time.time())
            call = engine.call_on(self)
        if call is None or call.request.kind is not Kind.CALL:
            return
        self._request = call.request
        if call.by_server:  # not a step of the agent's, and it may be under way already
            return
        try:
            self.listener.asking(call)
        except Exception as error:
            with self._gate as engine:
                if call.attempt:
                    engine.handle(self, {"event": "fail", "sent": False}, b"", time.time())
                engine.closed(self, time.time())
                self._verdicts = deque([({"do": "stop", "error": error}, b"")])

    async def _pause(self) -> None:
        """Until the engine answers, or it is time for a tick."""
        if self.blocking:
            answered = threading.Event()
            self._wake = answered.set
            if not self._verdicts:
                answered.wait(TICK_SECONDS)
        elif loop := running_loop():
            woken = sys.modules["asyncio"].Event()
            self._wake = partial(loop.call_soon_threadsafe, woken.set)
            if not self._verdicts:
                timer = loop.call_later(TICK_SECONDS, woken.set)
                await woken.wait()
                timer.cancel()
        else:
            await sys.modules["trio"].sleep(TICK_SECONDS)
        self._wake = None


class _NoRecord:
    """The library keeps no run record: its listeners hear of each charge."""

    def call_sent(self, call: CallRecord) -> None: ...

    def call_ended(self, call: CallRecord) -> None: ...

    def found(self, finding: Finding) -> None: ...

    def noted(self, note: Note) -> None:
        if note.name == "unmetered-call":
            log.warning("%s", note.message)
