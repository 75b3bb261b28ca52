"""Rebuilds steps from requests and replies, and tells interleaved conversations apart.

A request continues the turn whose reply it carries. Each answered turn is filed under several
keys, from the strictest to the loosest, so that it is still found when the agent has trimmed its
history, rewritten the reply, or left the history with the provider.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from agentguard.detectors.step import Detector, Step
from agentguard.detectors.transcript import Shape, actions_of, mark_of, shortened
from agentguard.money import Nanos
from agentguard.wire.model import History, Message, Reply

MOST_TURNS = 1024  # that wait to be continued; the oldest is forgotten first
_DISTINCTIVE = 40  # a reply this long is not the same as another by chance
_SUMMARY = re.compile(r"summary|summari[sz]ed|compact|recap", re.IGNORECASE)
_CARRY_ON = re.compile(r"summar|so far|earlier|previous|already|continu|progress", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class Conversation:
    number: int
    opening_length: int
    opened_with_summary: bool = False
    detectors: Sequence[Detector] | None = None  # made at the first step
    steps: int = 0
    tools: frozenset[str] = frozenset()  # those of its latest step
    heir: "Conversation | None" = None  # seems to be this one, begun again from a summary


@dataclass(slots=True, eq=False)
class Turn:
    """One request, and later its reply."""

    conversation: Conversation
    depth: int  # the conversation's steps when it was asked
    shape: Shape
    asked_at: float
    reply: Message | None = None
    failed: bool = False
    call_number: int | None = None
    cost: Nanos = 0
    answered_at: float = 0.0
    keys: list[Hashable] = field(default_factory=list)


class Conversations:
    def __init__(self, allow_repeat: frozenset[str]) -> None:
        self._allow_repeat = allow_repeat
        self._numbers = count(1)
        self._waiting: dict[Turn, None] = {}
        self._filed: dict[Hashable, dict[Turn, None]] = {}

    def asked(self, history: History, now: float) -> tuple[Turn, Step | None]:
        """The turn that this request opens, and the step that it completes, if any."""
        shape = Shape(history)
        same = self._latest(("same", shape.digest))
        if same is not None and same.failed:
            self._forget(same)
            return Turn(same.conversation, same.depth, shape, now), None
        if found := self._continued(history, shape, same):
            before, exchange = found
            self._forget(before)
            conversation = self._claim(before)
            is_summary = before.shape.asks_for_summary and shape.length < before.shape.length
            step = None if is_summary else self._step(conversation, before, exchange, now)
            return Turn(conversation, conversation.steps, shape, now), step
        if same is not None and same.depth:  # another sample, which the agent may go on from
            return Turn(same.conversation, same.depth, shape, now), None
        conversation = self._opened(history, shape)
        return Turn(conversation, conversation.steps, shape, now), None

    def answered(self, turn: Turn, reply: Reply | None) -> None:
        shape = turn.shape
        keys: list[Hashable] = [("same", shape.digest), (shape.root, shape.length, shape.last)]
        if reply is not None and reply.id:
            keys.append(reply.id)
        if shape.held_as:
            keys.append(shape.held_as)
        if reply is not None and reply.message is not None:
            turn.reply = shortened(reply.message)
            mark = mark_of(reply.message)
            keys += [
                (shape.root, shape.length, shape.last, mark),
                ("after", shape.last, mark),
                ("at", shape.root, shape.length, mark),
            ]
            if reply.message.tool_calls or len(reply.message.text) >= _DISTINCTIVE:
                keys.append(("reply", mark))
            if not reply.message.tool_calls:
                keys += [("pad", shape.pad), ("said", mark)]
        if turn.depth:
            keys += [("task", shape.task), ("system", shape.system)]
        self._file(turn, keys)

    def failed(self, turn: Turn) -> None:
        turn.failed = True
        self._file(turn, [("same", turn.shape.digest)])

    def everyone(self) -> Iterator[Conversation]:
        return (turn.conversation for turn in self._waiting)

    def _continued(
        self, history: History, shape: Shape, same: Turn | None
    ) -> tuple[Turn, list[Message]] | None:
        """The turn that a request follows, with that turn's reply and all that answers it."""
        recent = shape.take_recent()
        if history.continues and (turn := self._latest(history.continues)):
            return turn, [*filter(None, [turn.reply]), *recent.all_after_reply()]
        if recent.mark is not None:
            turn = (
                self._latest((shape.root, recent.start, recent.anchor, recent.mark))
                or self._latest(("after", recent.anchor, recent.mark))
                or self._latest(("at", shape.root, recent.start, recent.mark))
                or self._latest((shape.root, recent.start, recent.anchor))
            )
            if turn is None and (same is None or (same.depth and recent.called)):
                turn = self._latest(("reply", recent.mark))
            if turn is not None:
                grown = turn.shape.root == shape.root and turn.shape.length < recent.start
                return turn, recent.since(turn.shape.length if grown else recent.start)
        # The reply was left out, or follows others of its kind, or was pasted into the prompt.
        for start, anchor in recent.last_positions():
            if turn := self._latest((shape.root, start, anchor)):
                exchange = recent.since(start)
                if turn.reply is not None and exchange[0].role != "assistant":
                    exchange.insert(0, turn.reply)
                return turn, exchange
        for turn, _ in zip(
            reversed(self._filed.get(("pad", shape.pad), {})), range(8), strict=False
        ):
            if turn.reply and (added := recent.added_to(turn.shape, turn.reply.text)) is not None:
                return turn, [turn.reply, Message("user", added)]
        return None

    def _claim(self, turn: Turn) -> Conversation:
        conversation = turn.conversation
        if conversation.steps != turn.depth:  # another sample was continued first: a branch
            return Conversation(next(self._numbers), conversation.opening_length)
        # It goes on, so whatever was taken for its restart is another conversation.
        mistaken, conversation.heir = conversation.heir, None
        while mistaken is not None:
            mistaken.number, mistaken.detectors = next(self._numbers), None
            mistaken.heir, mistaken = None, mistaken.heir
        return conversation

    def _step(
        self, conversation: Conversation, turn: Turn, exchange: list[Message], now: float
    ) -> Step:
        actions = actions_of(exchange, self._allow_repeat)
        if not actions[0].tool and exchange:
            actions[0].relayed = ("said", mark_of(exchange[-1])) in self._filed
        step = Step(
            actions,
            conversation.steps,
            now,
            turn.cost,
            waited=max(0.0, now - turn.answered_at),
            call_number=turn.call_number,
        )
        conversation.steps += 1
        conversation.tools = frozenset([action.tool for action in actions])
        return step

    def _opened(self, history: History, shape: Shape) -> Conversation:
        """A new conversation, or the heir of one whose history was replaced by a summary."""
        opening = shape.opening(history)
        is_summary = _SUMMARY.search(opening) is not None
        turn = self._latest(("task", shape.task)) or self._latest(("system", shape.system))
        if (
            turn is None
            or turn.conversation.heir
            or not _restarts(turn, shape, opening, is_summary)
        ):
            return Conversation(next(self._numbers), shape.length, is_summary)
        old = turn.conversation
        old.heir = Conversation(
            old.number,
            old.opening_length,
            old.opened_with_summary,
            old.detectors,
            old.steps,
            old.tools,
        )
        return old.heir

    def _latest(self, key: Hashable) -> Turn | None:
        turns = self._filed.get(key)
        return next(reversed(turns)) if turns else None

    def _file(self, turn: Turn, keys: list[Hashable]) -> None:
        turn.keys = keys
        self._waiting[turn] = None
        for key in keys:
            self._filed.setdefault(key, {})[turn] = None
        if len(self._waiting) > MOST_TURNS:
            self._forget(next(iter(self._waiting)))

    def _forget(self, turn: Turn) -> None:
        del self._waiting[turn]
        for key in turn.keys:
            turns = self._filed.get(key, {})
            turns.pop(turn, None)
            if not turns:
                self._filed.pop(key, None)


def _restarts(turn: Turn, shape: Shape, opening: str, is_summary: bool) -> bool:
    """Whether an opening carries on this turn's work. The next task of a batch does not."""
    conversation = turn.conversation
    if is_summary and not conversation.opened_with_summary:
        return True
    if turn.reply is None:
        return False
    if turn.shape.asks_for_summary:
        written = turn.reply.text.strip()[:_DISTINCTIVE]
        if written and written in opening:
            return True
    # A task ends with an answer, or with a tool of its own. A summary interrupts work.
    if not any(call.name in conversation.tools for call in turn.reply.tool_calls):
        return False
    adds_to_task = shape.task == turn.shape.task and shape.length > conversation.opening_length
    return adds_to_task or is_summary or _CARRY_ON.search(opening) is not None
