"""Rebuilds steps from requests and replies, and tells interleaved conversations apart.

A request continues the turn whose reply it carries. Each answered turn is filed under several
keys, from the strictest to the loosest, so that it is still found when the agent has trimmed its
history, rewritten the reply, or left the history with the provider.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice

from agentguard.detectors.exchange import actions_of, mark_of, shortened
from agentguard.detectors.history import Recent, Shape
from agentguard.detectors.step import Detector, Step
from agentguard.detectors.text import holds_half, words
from agentguard.money import Nanos
from agentguard.wire.model import History, Message, Reply

MOST_TURNS = 1024  # that wait to be continued; the oldest is forgotten first
LONGEST_ABSENCE = 4096  # calls by others, after which a conversation is taken to be over
_DISTINCTIVE = 40  # a reply this long is not the same as another by chance
_PROMPTS_TRIED = 16
_SUMMARY = re.compile(r"summary|summari[sz]ed|compact|recap")
_SPEAKER = re.compile(r"\A\[?\w[\w -]{0,30}\]?:\s?")  # as a group chat puts before each message
_CARRY_ON = re.compile(r"summar|so far|earlier|previous|already|continu|progress")


@dataclass(slots=True, eq=False)
class Conversation:
    number: int
    opening_length: int
    opening: str = ""  # the start of its first messages
    opened_with_summary: bool = False
    summary: str | None = None  # the opening with which it last began again
    detectors: Sequence[Detector] | None = None  # made at the first step
    steps: int = 0
    tools: Sequence[str] = ()  # those of its latest step
    heir: "Conversation | None" = None  # seems to be this one, begun again from a summary


@dataclass(slots=True, eq=False)
class Turn:
    """One request, and later its reply."""

    conversation: Conversation
    depth: int  # the conversation's steps when it was asked
    shape: Shape
    asked_at: float
    reply: Message | None = None
    reply_id: str | None = None
    mark: int | None = None
    failed: bool = False
    call_number: int | None = None
    cost: Nanos = 0
    answered_at: float = 0.0
    keys: list[Hashable] = field(default_factory=list)


class Conversations:
    def __init__(self, allow_repeat: frozenset[str]) -> None:
        self._allow_repeat = allow_repeat
        self._numbers = count(1)
        self._waiting: dict[Turn, int] = {}  # and how many had ended before each
        self._ended = count()
        self._filed: dict[Hashable, dict[Turn, None]] = {}
        self._filed_strictly: dict[Turn, None] = {}  # most are never sought by their other keys

    def asked(self, history: History, now: float) -> tuple[Turn, Step | None]:
        """The turn that this request opens, and the step that it completes, if any."""
        recent = Recent(history.messages, len(history.messages))
        shape = Shape(history, recent)
        for start, anchor in recent.reply_starts():
            if before := self._latest((shape.root, start, anchor, recent.mark)):
                return self._next_turn(before, recent.since(start), shape, now)
        whole = recent
        if recent.ends_with_prefill():
            recent = Recent(history.messages, recent.length - 1)
            shape = Shape(history, recent)
        self._file_loosely()
        same = self._latest(("same", shape.digest))
        if same is not None and same.failed:
            self._forget(same)
            return Turn(same.conversation, same.depth, shape, now), None
        if found := self._continued(recent, shape, same):
            return self._next_turn(*found, shape, now)
        if same is not None and same.depth:  # another sample, which the agent may go on from
            return Turn(same.conversation, same.depth, shape, now), None
        conversation = self._opened(whole, shape)
        return Turn(conversation, conversation.steps, shape, now), None

    def answered(self, turn: Turn, reply: Reply | None) -> None:
        self._wait(turn)
        self._filed_strictly[turn] = None
        if reply is not None:
            turn.reply_id = reply.id
            if reply.message is not None:
                turn.reply, turn.mark = shortened(reply.message), mark_of(reply.message)
                self._file(turn, (turn.shape.root, turn.shape.length, turn.shape.last, turn.mark))

    def failed(self, turn: Turn) -> None:
        turn.failed = True
        self._wait(turn)
        self._file(turn, ("same", turn.shape.digest))

    def everyone(self) -> Iterator[Conversation]:
        return (turn.conversation for turn in self._waiting)

    def _continued(
        self, recent: Recent, shape: Shape, same: Turn | None
    ) -> tuple[Turn, list[Message]] | None:
        """The turn that a request follows, and the messages that it has added since."""
        held = shape.continues
        if held and (turn := self._latest(("held", held)) or self._latest(("stored", held))):
            return turn, recent.after_reply()
        for start, anchor in recent.reply_starts():
            turn = (
                self._latest(("after", anchor, recent.mark))
                or self._latest(("at", shape.root, start, recent.mark))
                or self._latest((shape.root, start, anchor))
            )
            if turn is not None:
                return turn, recent.since(start)
        may_be_sample = same is not None and not (same.depth and recent.called)
        if not may_be_sample and (turn := self._latest(("reply", recent.mark))):
            has_grown = turn.shape.root == shape.root and turn.shape.length < recent.start
            return turn, recent.since(turn.shape.length) if has_grown else recent.after_reply()
        # The reply was left out of the history, or pasted into the prompt.
        for start, anchor in recent.last_positions():
            if turn := self._latest((shape.root, start, anchor)):
                return turn, recent.since(start)
        for turn in islice(reversed(self._filed.get(("prompt", shape.prompt), {})), _PROMPTS_TRIED):
            if turn.reply and (added := recent.added_to(turn.shape, turn.reply.text)) is not None:
                return turn, [Message("user", added)]
        return None

    def _next_turn(
        self, before: Turn, added: list[Message], shape: Shape, now: float
    ) -> tuple[Turn, Step | None]:
        self._forget(before)
        conversation = self._claim(before)
        has_shrunk = shape.length < before.shape.length and not shape.continues
        is_summary = has_shrunk and before.shape.asks_for_summary
        step = None if is_summary else self._step(conversation, before, added, now)
        return Turn(conversation, conversation.steps, shape, now), step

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
        self, conversation: Conversation, turn: Turn, added: list[Message], now: float
    ) -> Step:
        actions, remark = actions_of(turn.reply, added, self._allow_repeat)
        if not actions[0].tool and added:
            self._file_loosely()
            heard = added[-1], Message("user", _SPEAKER.sub("", added[-1].text, count=1))
            actions[0].relayed = any(("said", mark_of(each)) in self._filed for each in heard)
        waited = max(0.0, now - turn.answered_at)
        number = conversation.steps
        conversation.steps += 1
        conversation.tools = [action.tool for action in actions]
        return Step(
            actions,
            number,
            now,
            turn.cost,
            waited=waited,
            call_number=turn.call_number,
            remark=remark,
        )

    def _opened(self, recent: Recent, shape: Shape) -> Conversation:
        """A new conversation, or the heir of one whose history was replaced by a summary."""
        turn = self._latest(("task", shape.task)) or self._latest(("system", shape.system))
        opening = recent.opening(with_system=turn is not None and turn.shape.system != shape.system)
        if turn and not turn.conversation.heir and _restarts(turn, shape, recent.length, opening):
            heir = turn.conversation.heir = replace(turn.conversation, summary=opening)
            return heir
        is_summary = _SUMMARY.search(recent.opening(with_system=True)) is not None
        return Conversation(next(self._numbers), recent.length, opening, is_summary)

    def _latest(self, key: Hashable) -> Turn | None:
        turns = self._filed.get(key)
        return next(reversed(turns)) if turns else None

    def _wait(self, turn: Turn) -> None:
        latest = self._waiting[turn] = next(self._ended)
        oldest, number = next(iter(self._waiting.items()))
        if len(self._waiting) > MOST_TURNS or latest - number > LONGEST_ABSENCE:
            self._forget(oldest)

    def _file(self, turn: Turn, key: Hashable) -> None:
        turn.keys.append(key)
        self._filed.setdefault(key, {})[turn] = None

    def _file_loosely(self) -> None:
        for turn in self._filed_strictly:
            for key in _loose_keys(turn):
                self._file(turn, key)
        self._filed_strictly.clear()

    def _forget(self, turn: Turn) -> None:
        del self._waiting[turn]
        self._filed_strictly.pop(turn, None)
        for key in turn.keys:
            turns = self._filed[key]
            del turns[turn]
            if not turns:
                del self._filed[key]


def _loose_keys(turn: Turn) -> Iterator[Hashable]:
    shape = turn.shape
    yield "same", shape.digest
    yield shape.root, shape.length, shape.last
    if turn.reply_id:
        yield "held", turn.reply_id
    # A stored conversation keeps its id from one request to the next.
    if shape.continues and shape.continues.startswith("conv"):
        yield "stored", shape.continues
    if turn.reply is not None:
        yield "after", shape.last, turn.mark
        yield "at", shape.root, shape.length, turn.mark
        if turn.reply.tool_calls or len(turn.reply.text) >= _DISTINCTIVE:
            yield "reply", turn.mark
        if not turn.reply.tool_calls:
            yield "prompt", shape.prompt
            yield "said", turn.mark
    if turn.depth:
        yield "task", shape.task
        yield "system", shape.system


def _restarts(turn: Turn, shape: Shape, length: int, opening: str) -> bool:
    """Whether an opening carries on this turn's work. The next task of a batch does not."""
    conversation = turn.conversation
    is_summary = _SUMMARY.search(opening) is not None
    if is_summary and not conversation.opened_with_summary:
        return True
    if turn.reply is None:
        return False
    written = turn.reply.text.strip()[:_DISTINCTIVE].lower()
    is_telling = turn.shape.asks_for_summary or len(written) == _DISTINCTIVE
    if is_telling and written and written in opening:
        return True
    # A task ends with an answer, or with a tool of its own. A summary interrupts work.
    if not any(call.name in conversation.tools for call in turn.reply.tool_calls):
        return False
    if is_summary or _CARRY_ON.search(opening):
        return True
    if conversation.summary is not None:  # it was no summary if the next one is quite unlike it
        return _reads_like(opening, conversation.summary)
    if shape.task == turn.shape.task:
        return length > conversation.opening_length or shape.system != turn.shape.system
    # In any language, the tasks of a batch read alike, and a summary reads unlike its task.
    return not _reads_like(opening, conversation.opening)


def _reads_like(text: str, other: str) -> bool:
    return holds_half(other, of={word for word in words(text) if not word.isdigit()})
