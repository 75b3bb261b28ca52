"""Runs the detectors over a run's traffic, and decides which of their findings stop it."""

import shlex
from collections.abc import Hashable, Sequence
from weakref import WeakSet

from agentguard.detectors import provider_errors
from agentguard.detectors.conversations import Conversation, Conversations, Turn
from agentguard.detectors.exact import ExactRepeatDetector
from agentguard.detectors.oscillation import OscillationDetector
from agentguard.detectors.progress import NoProgressDetector
from agentguard.detectors.similarity import SemanticSimilarityDetector
from agentguard.detectors.step import Detector, Pattern, Step
from agentguard.detectors.velocity import CostVelocityDetector, LastMinute, too_fast
from agentguard.money import Nanos, dollars
from agentguard.record import Finding, StopReason
from agentguard.settings import LoopSettings
from agentguard.wire.model import History, Reply

MOST_WARNINGS = 100  # in one run; a stop is never held back


class LoopWatch:
    """Told of each request and of how it ended; answers with findings. No I/O and no clock."""

    def __init__(
        self,
        settings: LoopSettings,
        max_rate: Nanos | None = None,
        no_progress: NoProgressDetector | None = None,
    ) -> None:
        self.max_rate = max_rate
        self._settings = settings
        self._detectors: Sequence[Detector] = (
            no_progress or NoProgressDetector(),
            ExactRepeatDetector(settings.exact_repeats),
            OscillationDetector(settings.oscillation_cycles),
            SemanticSimilarityDetector(settings.similarity_threshold, settings.similarity_steps),
        )
        self._conversations = Conversations(settings.allow_repeat)
        self._open: dict[int, Turn] = {}
        self._errors = provider_errors.ErrorStreak()
        self._last_minute = LastMinute()
        self._warned: set[Hashable] = set()
        self._on_the_brink: WeakSet[NoProgressDetector] = WeakSet()

    def next_request_could_stop(self) -> bool:
        """If not, a call need not wait for `asked`."""
        return self._settings.on_loop == "strict" or bool(self._on_the_brink)

    def asked(self, key: int, history: History, now: float) -> tuple[int | None, list[Finding]]:
        """Before a call is admitted: its conversation's number, and what its results show."""
        if self._settings.on_loop == "off":
            return None, []
        turn, step = self._conversations.asked(history, now)
        self._open[key] = turn
        number = turn.conversation.number if history.messages or history.continues else None
        return number, [] if step is None else self._judge(turn.conversation, step)

    def answered(
        self, key: int, call_number: int, reply: Reply | None, cost: Nanos, now: float
    ) -> list[Finding]:
        if reply is not None and reply.failed:
            return self.failed(key, None, now) + self.spent(cost, now)
        if (turn := self._open.pop(key, None)) is not None:
            turn.call_number, turn.cost, turn.answered_at = call_number, cost, now
            self._conversations.answered(turn, reply)
            if reply is not None:
                self._errors.succeeded()
        return self.spent(cost, now)

    def failed(self, key: int, status: int | None, now: float) -> list[Finding]:
        """An error reply, or with no status a failed connection."""
        in_flight = len(self._open)
        if (turn := self._open.pop(key, None)) is None:
            return []
        self._conversations.failed(turn)
        if not self._errors.failed(turn.shape.digest, status, turn.asked_at, now, in_flight):
            return []
        stops = None if self._settings.on_loop == "warn" else StopReason.ERRORS
        if not stops and not self._is_new("errors"):
            return []
        how = f"with status {status}" if status else "without an answer"
        message = f"{self._errors.count} calls in a row failed, the last {how}"
        return [Finding("errors", message, stops, provider_errors.advice(status))]

    def dropped(self, key: int) -> None:
        """The request was never sent. If it is asked again, it goes on where it was."""
        if (turn := self._open.pop(key, None)) is not None:
            self._conversations.failed(turn)

    def spent(self, cost: Nanos, now: float) -> list[Finding]:
        spent = self._last_minute.add(cost, now)
        limit = self.max_rate or self._settings.velocity_warning
        if spent <= limit:
            return []
        name = CostVelocityDetector.name
        if self.max_rate:
            advice = "If this pace is expected, raise --max-rate."
            return [Finding(name, too_fast(spent, limit), StopReason.RATE, advice, cost=spent)]
        if self._settings.on_loop == "off" or not self._is_new(name):
            return []
        advice = "To make this a limit, set --max-rate."
        return [Finding(name, too_fast(spent, limit), None, advice, cost=spent)]

    def forgive(self) -> None:
        """The user chose to carry on: every detector starts afresh."""
        self._errors.succeeded()
        for turn in self._open.values():
            turn.conversation.detectors = None
        for conversation in self._conversations.everyone():
            conversation.detectors = None

    def _judge(self, conversation: Conversation, step: Step) -> list[Finding]:
        if conversation.detectors is None:
            conversation.detectors = [detector.fresh() for detector in self._detectors]
        on_loop = self._settings.on_loop
        findings: list[Finding] = []
        patterns = [detector.observe(step) for detector in conversation.detectors]
        step.shed()
        if isinstance(progress := conversation.detectors[0], NoProgressDetector):
            brink = self._on_the_brink
            (brink.add if progress.could_alert_next() else brink.discard)(progress)
        for pattern in filter(None, patterns):
            stalled = pattern.detector == NoProgressDetector.name
            if on_loop == "strict" or (on_loop == "stop" and stalled):
                return [_finding(pattern, conversation, StopReason.LOOP)]
            # One warning a step: results that are the same are also alike.
            if self._is_new((pattern.detector, pattern.key)) and not findings:
                findings.append(_finding(pattern, conversation, None))
        return findings

    def _is_new(self, warning: Hashable) -> bool:
        if warning in self._warned or len(self._warned) >= MOST_WARNINGS:
            return False
        self._warned.add(warning)
        return True


def _finding(pattern: Pattern, conversation: Conversation, stops: StopReason | None) -> Finding:
    first, last, tools = pattern.first, pattern.last, pattern.tools
    where = f"steps {first.number}-{last.number}"
    if conversation.number > 1:
        where = f"conversation {conversation.number}, {where}"
    if pattern.cost:
        where += f", {dollars(pattern.cost)}"
    message = f"{pattern.message} ({where})"
    if 0 < len(tools) <= 3:
        flags = " ".join(f"--allow-repeat {shlex.quote(tool)}" for tool in tools)
        advice = f"If this is polling, add {flags}."
    else:
        advice = "If this is intended, add --on-loop warn."
    return Finding(
        detector=pattern.detector,
        message=f"the agent is looping. {message}" if stops else message,
        stops=stops,
        advice=advice,
        tool=tools[0] if tools else None,
        conversation=conversation.number,
        first_step=first.number,
        last_step=last.number,
        first_call=first.call_number,
        last_call=last.call_number,
        cost=pattern.cost,
        evidence=pattern.evidence(),
    )
