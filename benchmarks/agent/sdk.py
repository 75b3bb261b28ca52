"""Timed calls through the OpenAI SDK."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai
from work import history, prose, tool_turn

client: Any = openai.OpenAI(max_retries=0)
budget: Any = None


def wrap_client(cap: float) -> None:
    from agentguard import TokenBudget
    from agentguard.integrations import guard_openai_client

    global budget, client
    budget = TokenBudget(max_cost_per_session=cap)
    client = guard_openai_client(client, budget=budget)


def wrapped_spend() -> float:
    return budget.session_spend


def converse(
    model: str, seed: str, turns: int, result_size: int, calls: int
) -> tuple[float, float]:
    """The median wall time and CPU time of the calls that follow a conversation's first."""
    dice = random.Random(seed)
    messages = history(dice, turns, result_size)
    wall, cpu = [], []
    for _ in range(1 + calls):
        cpu_before, began = time.process_time(), time.perf_counter()
        reply = client.chat.completions.create(model=model, messages=messages)
        wall.append(time.perf_counter() - began)
        cpu.append(time.process_time() - cpu_before)
        [call] = reply.choices[0].message.tool_calls
        messages += tool_turn(call.id, call.function.arguments, prose(dice, result_size))
    return statistics.median(wall[1:]), statistics.median(cpu[1:])


def chat(model: str, seed: str, **options: object) -> Any:
    messages = history(random.Random(seed), 0, 0)
    return client.chat.completions.create(model=model, messages=messages, **options)


def stream(model: str, seed: str, options: dict[str, object]) -> tuple[float, list[float]]:
    """How long it took, and when each chunk of text arrived, on the system's clock."""
    began = time.monotonic()
    chunks = chat(model, seed, stream=True, **options)
    arrivals = [time.monotonic() for it in chunks if it.choices and it.choices[0].delta.content]
    return time.monotonic() - began, arrivals


def in_threads(
    model: str, seed: str, threads: int, calls: int, options: dict[str, object]
) -> float:
    def work(thread: int) -> None:
        for number in range(calls):
            list(chat(model, f"{seed} {thread} {number}", **options))

    began = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))
    return time.perf_counter() - began
