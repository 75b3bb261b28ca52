"""One run, from the agent's start to the report."""

import signal
from collections.abc import Callable
from functools import partial
from typing import Any

from agentguard import paths
from agentguard.budget.pool import Pool
from agentguard.engine import Engine
from agentguard.pricing import PriceBook
from agentguard.record import EXIT_CODES, Finding, Note, NoteKind, RunRecord, Stop, StopReason
from agentguard.report import announce, publish
from agentguard.report.text import shorten
from agentguard.settings import Settings
from agentguard.store import RunWriter
from agentguard.supervisor.channel import Channel, Connection
from agentguard.supervisor.coverage import Coverage
from agentguard.supervisor.gateway import Gateway, will_ask_later
from agentguard.supervisor.listener import Listener
from agentguard.supervisor.live_limits import LiveLimits
from agentguard.supervisor.loop import Loop
from agentguard.supervisor.question import Question
from agentguard.supervisor.relays import Relays
from agentguard.supervisor.signals import ENDING, Signals
from agentguard.supervisor.tree import Tree

TICK_SECONDS = 0.05
SUSPENDED_SECONDS = 3.0
SCAN_SECONDS = 0.25  # where orphans are not adopted, descendants must be seen before they leave
# After its last paid reply or its refusal, the agent gets this long to act on it before TERM.
LINGER_SECONDS = 0.2
# Helpers such as multiprocessing's tracker end by themselves, just after their parent.
STRAGGLER_SECONDS = 1.0


class _AnnouncingWriter(RunWriter):
    """Warnings are worth hearing while there is still time to act on them."""

    is_live = True

    def found(self, finding: Finding) -> None:
        super().found(finding)
        if self.is_live and finding.stops is None:
            announce(finding.message, warning=True)

    def noted(self, note: Note) -> None:
        super().noted(note)
        if self.is_live:
            announce(note.message, warning=note.kind is not NoteKind.INFO)


class Session:
    def __init__(
        self,
        run: RunRecord,
        settings: Settings,
        tree: Tree,
        listener: Listener,
        signals: Signals,
        pool: Pool | None,
        gateway: Gateway | None,
    ) -> None:
        self._run = run
        self._settings = settings
        self._tree = tree
        self._loop = loop = Loop()
        self._writer = _AnnouncingWriter(paths.home(), run)
        self._writer.is_live = not settings.quiet
        self._prices = PriceBook(settings.prices, settings.cost_per_call)
        can_ask = settings.on_limit == "ask"
        self._engine = Engine(settings, self._prices, self._writer, run.started, pool, can_ask)
        self._verdict = self._engine.verdict
        self._relays = Relays(tree, self._engine, gateway.port if gateway else None)
        self._question = Question(self._engine, loop)
        self._live_limits = LiveLimits(settings, self._engine, loop)
        self._interruption: tuple[int, int] | None = None  # the signal, and the calls before it
        self._tick_began = self._ticked_at = self._scanned_at = run.started
        self._coverage = coverage = Coverage(tree, self._verdict, listener.path)
        self._gateway = gateway
        if gateway:
            # Its first client may be gone before two looks could agree.
            gateway.listen(loop, self._verdict, lambda: coverage.look(loop.now(), at_once=True))
        self._listener = listener
        Channel(listener.socket, loop, self._on_event, self._on_close)
        signals.listen(lambda *signal: loop.post(partial(self._on_signal, *signal)))

    def see_through(self) -> None:
        tree, verdict = self._tree, self._verdict
        self._serve_until(lambda: tree.status is not None or verdict.stop is not None)
        if verdict.stop is None:
            self._serve_until(tree.is_empty, STRAGGLER_SECONDS)
        self._question.decline()
        self._writer.is_live = False
        self._run.stop = verdict.stop
        self._writer.update()
        if not tree.is_empty():
            self._end_tree()
        if gateway := self._gateway:
            self._serve_until(lambda: not gateway.open_requests, STRAGGLER_SECONDS)
        while self._loop.turn(0) and tree.is_empty():
            pass  # the last replies may still be in the channel
        self._conclude()
        publish(self._writer, self._settings)
        self._writer.close()

    def _end_tree(self) -> None:
        tree, grace = self._tree, self._settings.kill_after
        stop = self._verdict.stop
        if stop is None:
            self._verdict.halt(_AGENT_ENDED)
        if stop is None or stop.reason not in (StopReason.DURATION, StopReason.IDLE):
            in_flight = self._engine.queue.has_company
            self._serve_until(lambda: not in_flight(self._loop.now()), grace)
            self._serve_until(tree.is_empty, min(grace, LINGER_SECONDS))

        ended = tree.signal_all(signal.SIGTERM, signal.SIGCONT)
        self._engine.refuse_held()
        self._serve_until(tree.is_empty, grace)
        tree.kill()

        now = self._loop.now()
        if stop is None and ended:
            names = shorten(", ".join(dict.fromkeys(ended)), 60)
            message = f"Ended {_processes(len(ended))} that the command left running: {names}."
            self._verdict.note(NoteKind.WARNING, "leftover-processes", message, now)
        if survivors := sorted(process.pid for process in tree.scan()):
            message = f"Could not end {_processes(len(survivors))}: PID {survivors}."
            self._verdict.note(NoteKind.GAP, "survivors", message, now)

    def _conclude(self) -> None:
        run, engine, now = self._run, self._engine, self._loop.now()
        self._question.decline()
        if self._verdict.stop is _AGENT_ENDED:
            self._verdict.stop = None
        engine.close(now)
        if not engine.calls_seen:
            self._verdict.gap("no-calls", "no model call was seen.", now)

        status = self._tree.status
        if status is not None and status < 0:
            run.child_signal = _signal_name(-status)
            status = 128 - status
        run.child_exit_code = status
        run.stop = self._verdict.stop or self._as_interrupted()
        run.exit_code = EXIT_CODES.get(run.stop.reason, status) if run.stop else status
        run.ended = now
        self._writer.update()

    def _as_interrupted(self) -> Stop | None:
        if self._interruption is None:
            return None
        number, calls = self._interruption
        if self._tree.status == 0 and self._engine.calls_seen > calls:
            return None  # the agent took the signal in its stride
        return Stop(StopReason.INTERRUPTED, f"agentguard received {_signal_name(number)}.")

    def _serve_until(self, is_done: Callable[[], bool], seconds: float = float("inf")) -> None:
        loop = self._loop
        deadline = loop.now() + seconds
        while not is_done() and (now := loop.now()) < deadline:
            if now - self._ticked_at >= TICK_SECONDS:
                self._tick(now)
            else:
                loop.turn(min(TICK_SECONDS, deadline - now))

    def _tick(self, now: float) -> None:
        if (gap := now - self._tick_began) > SUSPENDED_SECONDS:  # as by Ctrl-Z, with the agent
            self._verdict.active_at = min(now, self._verdict.active_at + gap)
        self._tick_began = now
        if self._listener.was_restored():
            Channel(self._listener.socket, self._loop, self._on_event, self._on_close)
        self._engine.tick(now)
        self._question.tick(now)
        self._live_limits.tick(now)
        self._coverage.tick(now)
        run, pool = self._run, self._engine.account.pool
        in_force = self._engine.ledger.limits, str(pool.spec) if pool else run.pool
        if (run.limits, run.pool) != in_force:
            run.limits, run.pool = in_force
            self._writer.update()
        if not self._tree.adopts_orphans and now - self._scanned_at >= SCAN_SECONDS:
            self._scanned_at = now
            self._tree.scan()
        self._ticked_at = self._loop.now()

    def _on_signal(self, number: int, was_to_group: bool) -> None:
        if number == signal.SIGCHLD:
            self._tree.reap()
            return
        if number in ENDING:
            self._interruption = (number, self._engine.calls_seen)
            self._question.decline()
        if not (was_to_group and self._tree.shares_our_group()):
            self._tree.signal_agent(number)

    def _on_event(self, line: Connection, event: dict[str, Any], body: bytes) -> None:
        match event["event"]:
            case "hello":
                line.pid = event["pid"]
                self._coverage.hello(event["pid"])
            case "ask" if will_ask_later(event["url"]):
                line.answer({"do": "pass"})
            case "ask":
                now = self._loop.now()
                self._relays.asking(event, body, now)
                self._engine.handle(line, event, body, now)
            case "fail" if not event["sent"]:
                self._relays.look_again()
                self._engine.handle(line, event, body, self._loop.now())
            case "hooked":
                self._prices.load()  # while the agent imports the rest of its SDK
            case "gap":
                message = f"calls through {event['library']} cannot be seen: {event['error']}."
                self._verdict.gap("hook-failed", message, self._loop.now())
            case _:
                self._engine.handle(line, event, body, self._loop.now())

    def _on_close(self, line: Connection) -> None:
        if line.pid is not None:
            self._coverage.shimmed.discard(line.pid)
        self._engine.closed(line, self._loop.now(), line.heard)


# Refuses the calls of what the command left behind. It is no stop of the run.
_AGENT_ENDED = Stop(StopReason.INTERRUPTED, "the command has ended.")


def _processes(count: int) -> str:
    return "1 process" if count == 1 else f"{count} processes"


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
