"""Agents that talk to a LoopWatch directly, on a clock of their own."""

import itertools
import json

from agentguard.detectors import LoopWatch
from agentguard.settings import LoopSettings
from agentguard.wire.model import History, Message, Reply, ToolCall, ToolResult


class Run:
    def __init__(self, max_rate=None, cost=0, **settings):
        self.watch = LoopWatch(LoopSettings(**settings), max_rate)
        self.cost = cost
        self.now = 1000.0
        self.calls = 0
        self.findings = []
        self.conversation = None  # that of the latest request
        self._keys = itertools.count()

    @property
    def stop(self):
        return next((finding for finding in self.findings if finding.stops), None)

    def ask(self, messages, continues=None):
        key = next(self._keys)
        history = History(tuple(messages), continues=continues)
        self.conversation, found = self.watch.asked(key, history, self.now)
        self.findings += found
        return key

    def call(self, messages, reply, continues=None):
        """One model call, unless the run has been stopped."""
        if self.stop:
            return
        key = self.ask(messages, continues)
        if self.stop:
            return
        self.calls += 1
        answer = Reply(id=f"reply_{self.calls}", message=reply)
        self.findings += self.watch.answered(key, self.calls, answer, self.cost, self.now)

    def fail(self, messages, status):
        self.findings += self.watch.failed(self.ask(messages), status, self.now)


class Agent:
    """`style` is how results come back: "tools", "tools without ids", or "text"."""

    _ids = itertools.count()

    def __init__(self, run, task="Do the task.", style="tools", keep=None):
        self.run, self.style, self.keep = run, style, keep
        self.messages = [Message("system", "You are a careful agent."), Message("user", task)]

    def act(self, tool, arguments, result, wait=0.0):
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        if self.style == "text":
            thought = f"Thought: this is try {next(self._ids)}."
            self.say(f"{thought}\nAction: {tool} {arguments}", f"Observation: {result}")
        else:
            call_id = f"call_{next(self._ids)}" if self.style == "tools" else tool
            self._exchange(
                Message("assistant", tool_calls=(ToolCall(call_id, tool, arguments),)),
                Message("tool", tool_results=(ToolResult(call_id, result),)),
            )
        self.run.now += wait

    def say(self, text, answer):
        self._exchange(Message("assistant", text), Message("user", answer))

    def finish(self, text="All done."):
        self.run.call(self.messages, Message("assistant", text))

    def _exchange(self, reply, answer):
        self.run.call(self.messages, reply)
        self.messages += [reply, answer]
        if self.keep:
            self.messages = [self.messages[0], *self.messages[1:][-self.keep :]]


def play(steps, style="tools", **settings):
    """A run of one agent that takes these (tool, arguments, result[, wait]) steps."""
    run = Run(**settings)
    agent = Agent(run, style=style)
    for step in steps:
        agent.act(*step)
    agent.finish()
    return run


def converse(message, prefix="", turns=100):
    """A run of two agents that say `message(n)` to each other in turn."""
    run = Run()
    one = [Message("system", "You are the writer."), Message("user", "Begin.")]
    other = [Message("system", "You are the critic.")]
    for n in range(turns):
        speaker, listener = (other, one) if n % 2 else (one, other)
        run.call(speaker, Message("assistant", message(n)))
        speaker.append(Message("assistant", message(n)))
        listener.append(Message("user", prefix + message(n)))
    return run
