"""Reads the two ends of a request's history. The middle of a long one is never decoded."""

from collections.abc import Iterator, Sequence

from agentguard.detectors.exchange import mark_of
from agentguard.wire.model import History, Message

_HEAD = 4  # messages read in search of the task
_MOST_RESULTS = 512  # messages read backwards over tool calls and their results
_MOST_REMARKS = 12  # and over others
_GLANCE = 400


class Recent:
    """The end of a history: the model's last reply, and what has been said since."""

    __slots__ = ("_decoded", "_messages", "called", "length", "mark", "start")

    def __init__(self, messages: Sequence[Message], length: int) -> None:
        self._messages = messages
        self._decoded: dict[int, Message] = {}
        self.length = length
        self.start = -1  # where that reply's last message is
        self.mark: int | None = None
        self.called = False
        remarks = 0
        for index in range(length - 1, max(-1, length - _MOST_RESULTS), -1):
            message = self._decoded[index] = messages[index]
            if message.role == "assistant":
                self.start, self.mark = index, mark_of(message)
                self.called = bool(message.tool_calls)
                return
            remarks += not message.tool_results
            if remarks > _MOST_REMARKS:
                return

    def at(self, index: int) -> Message:
        message = self._decoded.get(index)
        if message is None:
            message = self._decoded[index] = self._messages[index]
        return message

    def reply_starts(self) -> Iterator[tuple[int, int]]:
        """Where the reply, which can be several messages, may begin; and what comes before."""
        remarks = 0
        for start in range(self.start, max(0, self.start - _MOST_RESULTS), -1):
            before = self.at(start - 1)
            yield start, _digest(before)
            remarks += not before.tool_calls
            if before.role != "assistant" or remarks > _MOST_REMARKS:
                return

    def last_positions(self) -> Iterator[tuple[int, int]]:
        """Where an earlier request may have ended, and a digest of its last message."""
        for start in range(self.length - 1, max(0, self.length - 1 - _HEAD), -1):
            yield start, _digest(self.at(start - 1))

    def ends_with_prefill(self) -> bool:
        """Whether the last message may be the start of a reply, for the model to go on from."""
        is_last = 0 < self.start == self.length - 1
        return is_last and not self.called and self.at(self.start - 1).role != "assistant"

    def since(self, start: int) -> list[Message]:
        return [self.at(i) for i in range(max(start, self.length - _MOST_RESULTS), self.length)]

    def after_reply(self) -> list[Message]:
        return self.since(self.start + 1)

    def opening(self, *, with_system: bool) -> str:
        """The start of each of the first few messages, or the end of the system prompt."""
        parts = []
        for index in range(min(_HEAD, self.length)):
            message = self.at(index)
            if index or message.role != "system":
                parts.append(message.text[:_GLANCE])
            elif with_system:
                parts.append(message.text[-10 * _GLANCE :])
        return "\n".join(parts).lower()

    def added_to(self, earlier: "Shape", reply: str) -> str | None:
        """What follows the reply, where the agent keeps its whole history in one prompt."""
        if not self.length or not (reply := reply.strip()):
            return None
        prompt, size = self.at(self.length - 1).text, earlier.last_size
        at = prompt.find(reply[:40], size, size + _GLANCE)
        if at < 0 or hash(prompt[:size]) != earlier.last:
            return None
        return prompt[at + len(reply) :]


class Shape:
    """Digests by which a request is recognised later. It holds none of the text."""

    __slots__ = (
        "asks_for_summary",
        "continues",
        "digest",
        "last",
        "last_size",
        "length",
        "prompt",
        "root",
        "system",
        "task",
    )

    def __init__(self, history: History, recent: Recent) -> None:
        self.length = recent.length
        self.system = self.root = history.preamble  # `root` covers all up to the task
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
        self.prompt = hash((self.system, self.length, last.text[:16]))  # stays as a prompt grows
        self.asks_for_summary = "summar" in last.text[:_GLANCE].lower()
        self.digest = hash((self.root, self.length, self.last, recent.mark, history.continues))
        self.continues = history.continues


def _digest(message: Message) -> int:
    if message.tool_results:
        return hash((message.tool_results[-1].call_id, message.tool_results[-1].text))
    return mark_of(message) if message.tool_calls else hash(message.text)
