"""Reads the two ends of a request's history, and pairs calls with their results."""

import re
from collections.abc import Iterator, Sequence

from agentguard.detectors.step import Action
from agentguard.detectors.text import abridged, ordered
from agentguard.wire.model import History, Message, ToolCall

_HEAD = 4  # messages read in search of the task
_MOST_RESULTS = 512  # messages read backwards over tool results
_MOST_REMARKS = 12  # and over others
_MOST_ACTIONS = 16  # in one step; further calls are folded into the last
_GLANCE = 400
_COUNTER = re.compile(r"(?<!\w)\d+(?!\w)")


class Shape:
    """Digests by which a request is recognised later. It holds none of the text."""

    __slots__ = (
        "_recent",
        "asks_for_summary",
        "digest",
        "held_as",
        "last",
        "last_size",
        "length",
        "pad",
        "root",
        "system",
        "task",
    )

    def __init__(self, history: History) -> None:
        recent = Recent(history.messages)
        self._recent: Recent | None = recent
        self.length = recent.length
        self.system = self.root = history.preamble
        self.task = 0
        for index in range(min(_HEAD, self.length)):
            message = recent.at(index)
            self.task = hash(message.text)
            self.root = hash((self.root, self.task))
            if message.role != "system":
                break
            if index == 0:
                self.system = self.root
        last = recent.at(self.length - 1) if self.length else Message("user")
        self.last = _digest(last)
        self.last_size = len(last.text)
        self.pad = hash((self.system, self.length, last.text[:16]))
        self.asks_for_summary = "summar" in last.text[:_GLANCE].lower()
        self.digest = hash((self.root, self.length, self.last, recent.mark, history.continues))
        # A stored conversation keeps its id, where a stored reply is named by its successor.
        held = history.continues
        self.held_as = held if held and held.startswith("conv") else None

    def take_recent(self) -> "Recent":
        recent, self._recent = self._recent, None
        assert recent is not None
        return recent

    def opening(self, history: History) -> str:
        """The start of each of the first few messages, the system prompt apart."""
        first = [history.messages[index] for index in range(min(_HEAD, self.length))]
        skip = 1 if first and first[0].role == "system" else 0
        return "\n".join([message.text[:_GLANCE] for message in first[skip:]])


class Recent:
    """The end of a history: the model's last reply, and what has been said since."""

    __slots__ = ("_decoded", "_messages", "anchor", "called", "length", "mark", "start")

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        self._decoded: dict[int, Message] = {}
        self.length = self.start = len(messages)  # `start` is where that reply is
        self.mark: int | None = None
        self.anchor = 0  # a digest of the message before it
        self.called = False
        remarks = 0
        for index in range(self.length - 1, max(-1, self.length - _MOST_RESULTS), -1):
            message = self.at(index)
            if message.role == "assistant":
                self.start, self.mark = index, mark_of(message)
                self.called = bool(message.tool_calls)
                self.anchor = _digest(self.at(index - 1)) if index else 0
                return
            remarks += not message.tool_results
            if remarks > _MOST_REMARKS:
                return

    def at(self, index: int) -> Message:
        message = self._decoded.get(index)
        if message is None:
            message = self._decoded[index] = self._messages[index]
        return message

    def since(self, start: int) -> list[Message]:
        return [self.at(i) for i in range(max(start, self.length - _MOST_RESULTS), self.length)]

    def all_after_reply(self) -> list[Message]:
        return self.since(0 if self.mark is None else self.start + 1)

    def last_positions(self) -> Iterator[tuple[int, int]]:
        """Where an earlier request may have ended, with a digest of its last message."""
        for start in range(self.length - 1, max(0, self.length - 5), -1):
            yield start, _digest(self.at(start - 1))

    def added_to(self, earlier: Shape, reply: str) -> str | None:
        """What follows the reply, where the agent keeps its whole history in one prompt."""
        if not self.length or not (reply := reply.strip()):
            return None
        prompt, size = self.at(self.length - 1).text, earlier.last_size
        at = prompt.find(reply[:40], size, size + _GLANCE)
        if at < 0 or _digest(Message("user", prompt[:size])) != earlier.last:
            return None
        return prompt[at + len(reply) :]


def mark_of(reply: Message) -> int:
    """A digest that a reply keeps when the agent puts it into its history."""
    if reply.tool_calls:
        return hash((reply.tool_calls[-1].id, reply.tool_calls[-1].name))
    return hash(reply.text.strip())


def shortened(reply: Message) -> Message:
    """A reply of bounded size, to keep until its results arrive."""
    calls = reply.tool_calls
    if len(reply.text) + sum([len(call.arguments) for call in calls]) < 4096:
        return reply
    short = tuple(ToolCall(c.id, c.name, abridged(ordered(c.arguments))) for c in calls)
    return Message("assistant", "" if calls else abridged(reply.text), short)


def actions_of(exchange: Sequence[Message], allow_repeat: frozenset[str]) -> list[Action]:
    """The actions in a reply and the messages that answer it."""
    calls = [call for message in exchange for call in message.tool_calls]
    heard = "\n".join([m.text for m in exchange if m.text and m.role != "assistant"])
    results = [result for message in exchange for result in message.tool_results]
    if not calls:
        said = "\n".join([m.text for m in exchange if m.role == "assistant"])
        heard += "".join([result.text for result in results])
        return [Action("", _command_in(said), heard.strip().rstrip(".! "))]
    if results:
        # Words beside tool results may be news, such as a screenshot. A turn counter is not.
        heard = _COUNTER.sub("", abridged(heard)) if heard else ""
    by_id = {result.call_id: result for result in results}
    if len(by_id) == len(results) and all(call.id in by_id for call in calls):
        results = [by_id[call.id] for call in calls]
    rows = [
        [call.name, call.arguments, results[index].text if index < len(results) else ""]
        for index, call in enumerate(calls)
    ]
    if heard:
        rows[-1][2] = f"{rows[-1][2]}\n{heard}" if results else heard
    actions = [
        Action(
            *row,
            is_error=index < len(results) and results[index].is_error,
            exempt=row[0] in allow_repeat,
        )
        for index, row in enumerate(rows)
    ]
    while len(actions) > _MOST_ACTIONS:
        folded = actions.pop()
        actions[-1].call = hash((actions[-1].call, folded.call))
        actions[-1].outcome = hash((actions[-1].outcome, folded.outcome))
    return actions


def _command_in(reply: str) -> str:
    """Agents that use no tool API end their musings with a code block or an "Action:" line."""
    reply = reply.strip()
    if reply.endswith("```") and (start := reply.rfind("```", 0, -3)) >= 0:
        return reply[start:]
    if (start := reply.rfind("\nAction:")) >= 0:
        return reply[start + 1 :]
    return reply.rstrip(".! ")


def _digest(message: Message) -> int:
    if message.tool_results:
        return hash((message.tool_results[-1].call_id, message.tool_results[-1].text))
    return mark_of(message) if message.tool_calls else hash(message.text)
