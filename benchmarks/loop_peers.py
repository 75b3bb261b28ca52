"""Other tools' loop rules, written from their descriptions. Each says whether it stops a run."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple


class Event(NamedTuple):
    """One tool call and its result, or with no call a message and the user's answer."""

    call: str | None
    thought: str
    result: str


def events_of(messages: list[dict[str, Any]]) -> list[Event]:
    results = {m.get("tool_call_id"): str(m.get("content") or "") for m in messages}
    events = []
    for message, following in pairwise([*messages, {}]):
        if message["role"] != "assistant":
            continue
        thought = str(message.get("content") or "")
        for call in message.get("tool_calls") or ():
            events.append(Event(_signature(call["function"]), thought, results.get(call["id"], "")))
        if not message.get("tool_calls"):
            answer = following.get("content") if following.get("role") == "user" else None
            events.append(Event(None, thought, str(answer or "")))
    return events


def agentloopguard(events: list[Event]) -> bool:
    """Without cost velocity, since a transcript has no costs."""
    calls = _calls(events)
    counts = [Counter(re.findall(r"\w+", event.result.lower())) for event in events]
    alike = [_cosine(one, other) >= 0.92 for one, other in pairwise(counts)]
    return _cycles(calls, (1, 2, 3), 3) or any(map(all, pairwise(alike)))


def openhands(events: list[Event]) -> bool:
    """A user's message starts it afresh. Its rule on errors needs flags that chat messages lack."""
    stretches: list[list[Event]] = [[]]
    for event in events:
        if event.call is None and event.result:
            stretches.append([])
        else:
            stretches[-1].append(event)
    return any(
        _cycles(stretch, (1,), 4)
        or _cycles(stretch, (2,), 3)
        or _cycles([event.call and index + 1 for index, event in enumerate(stretch)], (1,), 3)
        for stretch in stretches
    )


def gemini_cli(events: list[Event]) -> bool:
    """Its rule on tool calls, at the first detection."""
    return _cycles(_calls(events), range(1, 6), 5)


def cline(events: list[Event]) -> bool:
    return _cycles(_calls(events), (1,), 5)


def crush(events: list[Event]) -> bool:
    pairs = [(event.call, event.result) for event in events if event.call]
    windows = (pairs[end - 10 : end] for end in range(10, len(pairs) + 1))
    return any(max(Counter(window).values()) > 5 for window in windows)


PEERS: dict[str, Callable[[list[Event]], bool]] = {
    "agentloopguard": agentloopguard,
    "OpenHands": openhands,
    "gemini-cli": gemini_cli,
    "cline": cline,
    "crush": crush,
}


def _signature(function: dict[str, str]) -> str:
    try:
        arguments = json.dumps(json.loads(function["arguments"]), sort_keys=True)
    except ValueError:
        arguments = function["arguments"]
    return f"{function['name']} {arguments}"


def _calls(events: list[Event]) -> list[str]:
    return [event.call for event in events if event.call]


def _cycles(items: Sequence[Hashable], periods: Sequence[int], times: int) -> bool:
    return any(
        list(items[start : start + period * times]) == list(items[start : start + period]) * times
        for period in periods
        for start in range(len(items) - period * times + 1)
    )


def _cosine(one: Counter[str], other: Counter[str]) -> float:
    lengths = math.hypot(*one.values()) * math.hypot(*other.values())
    return sum(count * other[word] for word, count in one.items()) / lengths if lengths else 0.0
