"""`--on-limit ask`: hold the next call, and ask at the terminal whether to carry on."""

import os
import termios
from contextlib import suppress
from dataclasses import replace

from agentguard.config.keys import parse_value
from agentguard.engine import Engine
from agentguard.engine.stops import LIMITS, amount
from agentguard.errors import ConfigError
from agentguard.record import NoteKind, Stop
from agentguard.report.text import plain
from agentguard.supervisor.loop import Loop
from agentguard.supervisor.signals import in_foreground
from agentguard.units import format_duration

ANSWER_SECONDS = 120.0
YES = {"y", "yes", "r", "raise", "c", "continue"}
NO = {"", "n", "no", "s", "stop", "q", "quit"}


class Question:
    def __init__(self, engine: Engine, loop: Loop) -> None:
        self._engine = engine
        self._verdict = engine.verdict
        self._loop = loop
        self._terminal: int | None = None
        self._asked_at = 0.0
        self._typed = b""

    def tick(self, now: float) -> None:
        stop = self._verdict.question
        if stop is None:
            self._close()
        elif not in_foreground():
            self.decline()
        elif self._terminal is None:
            self._ask(stop, now)
        elif now - self._asked_at >= ANSWER_SECONDS:
            self._write("\nNo answer.\n")
            self.decline()

    def decline(self) -> None:
        if self._verdict.question is not None:
            self._verdict.halt(self._verdict.question)
        self._close()

    def _ask(self, stop: Stop, now: float) -> None:
        # Without blocking, since an agent that reads the terminal too may take the line first.
        self._terminal = os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK)
        self._asked_at, self._typed = now, b""
        termios.tcflush(self._terminal, termios.TCIFLUSH)  # what was typed before is no answer
        self._loop.watch(self._terminal, self._read)
        wait = format_duration(ANSWER_SECONDS)
        self._write(f"\nagentguard: Paused: {plain(stop.message)}\n")
        self._write(f"With no answer, the run stops in {wait}.\n")
        self._prompt(stop)

    def _prompt(self, stop: Stop) -> None:
        if name := LIMITS.get(stop.reason):
            doubled = amount(stop.reason, 2 * getattr(self._engine.ledger.limits, name))
            self._write(f"Raise the limit to {doubled}? [y = yes, or type a new limit, N = stop] ")
        else:
            self._write("Carry on? [y = yes, N = stop] ")

    def _read(self) -> None:
        stop = self._verdict.question
        try:
            typed = os.read(self._terminal, 256) if self._terminal is not None and stop else b""
        except BlockingIOError:
            return
        except OSError:
            typed = b""
        self._typed += typed
        if not typed or stop is None:
            self.decline()
        elif self._typed.endswith((b"\n", b"\r")):
            answer, self._typed = self._typed.decode(errors="replace").strip().lower(), b""
            self._take(stop, answer)

    def _take(self, stop: Stop, answer: str) -> None:
        limits, name = self._engine.ledger.limits, LIMITS.get(stop.reason)
        if answer in NO:
            self.decline()
            return
        if name is None and answer not in YES:
            self._prompt(stop)
            return
        message = "The run was allowed to carry on."
        if name is not None:
            key, old = name.replace("_", "-"), getattr(limits, name)
            try:
                new = 2 * old if answer in YES else parse_value(key, answer, key)
                if new is not None and new <= old:
                    raise ConfigError(f"The new limit must be above {amount(stop.reason, old)}.")
            except ConfigError as error:
                self._write(f"{plain(str(error))}\n")
                self._prompt(stop)
                return
            limits = replace(limits, **{name: new})
            shown = "none" if new is None else amount(stop.reason, new)
            message = f"{key} was set to {shown} at the terminal."
        self._close()
        self._verdict.note(NoteKind.INFO, "carried-on", message, self._loop.now())
        self._engine.carry_on(limits, self._loop.now())

    def _write(self, text: str) -> None:
        if self._terminal is not None:
            with suppress(OSError):
                os.write(self._terminal, text.encode(errors="replace"))

    def _close(self) -> None:
        if self._terminal is not None:
            self._loop.forget(self._terminal)
            os.close(self._terminal)
            self._terminal = None
