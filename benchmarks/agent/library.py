"""Timed calls to the in-process API, of whichever package this interpreter has."""

import importlib
import random
import statistics
import time
from typing import Any

from work import file_to_read, prose

TOOL_CALLS = 2000
_dice = random.Random(0)


def _step(number: int, size: int) -> dict[str, Any]:
    return {
        "tool_name": "read_file",
        "tool_args": file_to_read(_dice),
        "output": prose(_dice, size),
        "model": "gpt-4o",
        "input_tokens": 100,
        "output_tokens": 20,
        "timestamp": 1_800_000_000 + 5 * number,
    }


def open_session(package: str, steps: int, size: int) -> None:
    global session
    session = importlib.import_module(package).LoopGuard(max_cost_usd=1000).session()
    for number in range(steps):
        if package == "agentloopguard":  # its whole state, which `record` takes minutes to build
            session.call_history.append(_step(number, size) | {"cost_usd": 0.0008})
        else:
            session.record(_step(number, size))


def record(calls: int, size: int) -> float:
    seconds = []
    for _ in range(calls):
        step = _step(session.summary()["history_length"], size)
        began = time.perf_counter()
        session.record(step)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def notices_a_loop(package: str) -> bool:
    number = session.summary()["history_length"]
    step = _step(number, 100)
    try:
        for repeat in range(20):
            session.record(step | {"timestamp": step["timestamp"] + 5 * repeat})
    except importlib.import_module(package).LoopDetectedError:
        return True
    return False


def _search(query: str, limit: int = 10) -> dict:
    return {"query": query, "limit": limit}


def _guarded(options: dict[str, bool]) -> Any:
    return importlib.import_module("agentguard").guard(**options)(_search)


def call_tool(options: dict[str, bool]) -> float:
    tool, queries = _guarded(options), [prose(_dice, 20) for _ in range(TOOL_CALLS)]
    assert tool("first", limit=3) == _search("first", 3)
    began = time.perf_counter()
    for query in queries:
        tool(query, limit=3)
    return (time.perf_counter() - began) / TOOL_CALLS


def rejects_a_wrong_type(options: dict[str, bool]) -> bool:
    try:
        _guarded(options)("query", limit=["three"])
    except Exception as error:
        return type(error).__name__ == "ValidationError"
    return False
