"""Pairs the calls of a reply with the results that came back for them."""

import re
from collections.abc import Sequence

from agentguard.detectors.step import Action
from agentguard.detectors.text import EDGE, abridged, ordered, plain_result, without_comments
from agentguard.wire.model import Message, ToolCall, ToolResult

COMMANDS = ("```", "<code>", "Action:")  # how the call of an agent with no tool API begins
_MOST_ACTIONS = 16  # in one step; further calls are folded into the last
_COUNTER = re.compile(r"(?<!\w)\d++(?!\w|>>)")
_CLOSES_A_CALL = re.compile(r"(?:\}|</\w++>)\s*+</\w++>$")  # an element that holds arguments
_OPENS_A_CALL = re.compile(r"<\w[^<>]*+>\s*+[<{]")
_LONGEST_TAG = 160
_NAMES_A_CALL = re.compile(r'"(?:action|command|tool|tool_name|function)" ?:')
_NO_RESULT = ToolResult("", "")


def mark_of(reply: Message) -> int:
    """A digest that a reply keeps when the agent puts it into its history."""
    if not reply.tool_calls:
        return hash(reply.text.strip())
    call = reply.tool_calls[-1]
    has_id = call.id and call.id != call.name
    return hash((call.name, call.id if has_id else ordered(call.arguments)))


def shortened(reply: Message) -> Message:
    """A reply of bounded size, to keep until its results arrive."""
    calls = reply.tool_calls
    if len(reply.text) + sum([len(call.arguments) for call in calls]) <= 2 * EDGE:
        return reply
    short = tuple(ToolCall(c.id, c.name, abridged(ordered(c.arguments))) for c in calls)
    return Message("assistant", "" if calls else abridged(reply.text), short)


def actions_of(
    reply: Message | None, added: Sequence[Message], allow_repeat: frozenset[str]
) -> tuple[list[Action], int]:
    """The actions, and a digest of what was said beside their results.

    `added` is what the next request adds, with or without the agent's copy of the reply.
    """
    calls: list[ToolCall] = []
    results: list[ToolResult] = []
    said = heard = ""
    for message in added:
        calls += message.tool_calls
        results += message.tool_results
        if message.role == "assistant":
            said += message.text
        elif message.text:
            heard += f"\n{message.text}"
    if reply is not None and not calls:  # a copy in plain text may have been dressed with ids
        said, calls = reply.text, list(reply.tool_calls)
    if not calls:
        heard += "".join([result.text for result in results])
        return [Action("", _command_in(said), heard.strip().rstrip(".! "))], 0
    remark = 0
    if results and heard:
        # Words beside tool results may be news, such as a screenshot. A turn counter is not.
        remark, heard = hash(_COUNTER.sub("", plain_result(heard)[0])), ""
    actions: list[Action] = []
    for call, result in zip(calls, _in_order(calls, results), strict=False):
        text = result.text + heard if call is calls[-1] else result.text
        exempt = call.name in allow_repeat
        action = Action(call.name, call.arguments, text, is_error=result.is_error, exempt=exempt)
        if len(actions) < _MOST_ACTIONS:
            actions.append(action)
        else:
            actions[-1].call = hash((actions[-1].call, action.call))
            actions[-1].outcome = hash((actions[-1].outcome, action.outcome))
    return actions, remark


def _in_order(calls: list[ToolCall], results: list[ToolResult]) -> list[ToolResult]:
    """A result for each call: by id where the ids tell them apart, and else by place."""
    if len(results) > 1:
        by_id = {result.call_id: result for result in results}
        if len(by_id) == len(results) and all(call.id in by_id for call in calls):
            return [by_id[call.id] for call in calls]
    return results + [_NO_RESULT] * (len(calls) - len(results))


def _command_in(reply: str) -> str:
    """Agents that use no tool API end their musings with code, an "Action:" line, XML or JSON."""
    reply = reply.strip()
    if reply.endswith("```") and (start := reply.rfind("```", 0, -3)) >= 0:
        return reply[start:]
    for opener in ("<code>", "\nAction:"):
        if (start := reply.rfind(opener)) >= 0:
            return reply[start:].lstrip()
    if _CLOSES_A_CALL.search(reply[-_LONGEST_TAG:]) and (opening := _OPENS_A_CALL.search(reply)):
        return reply[opening.start() :]
    if reply.startswith("{") and _NAMES_A_CALL.search(reply):
        return without_comments(ordered(reply))
    return reply.rstrip(".! ")
