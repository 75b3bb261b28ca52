"""Plays one transcript to the detectors as the requests and replies that made it."""

from dataclasses import dataclass

from agentguard.detectors import LoopWatch
from agentguard.record import Finding
from agentguard.replay.reading import Transcript
from agentguard.wire.model import History, Message, Reply


@dataclass(frozen=True, slots=True)
class Replayed:
    id: str | int
    steps: int
    stopped_at: int | None  # the last step that would have run, from 0
    findings: list[Finding]


def replay(transcript: Transcript, watch: LoopWatch) -> Replayed:
    """`watch` must be new. Each assistant message is a step."""
    findings: list[Finding] = []
    added: list[Message] = []
    steps = sum(message.role == "assistant" for message in transcript.messages)
    step = 0
    now = next((time for time in transcript.times if time is not None), 0.0)

    def is_stopped() -> bool:
        # Each request names the reply that it follows, so a transcript is one conversation.
        history = History(added, continues=str(step - 1) if step else None)
        _, found = watch.asked(step, history, now)
        findings.extend(found)
        return any(each.stops for each in found)

    for message, time in zip(transcript.messages, transcript.times, strict=True):
        now = now if time is None else time
        if message.role != "assistant":
            added.append(message)
        elif is_stopped():
            return Replayed(transcript.id, steps, step - 1, findings)
        else:
            watch.answered(step, step + 1, Reply(id=str(step), message=message), 0, now)
            step, added = step + 1, []
    return Replayed(transcript.id, steps, step - 1 if added and is_stopped() else None, findings)
