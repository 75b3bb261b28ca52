"""Many calls, without an SDK's own time."""

import os
import random

import httpx2
from work import history, prose, tool_turn

TURNS = 20
client = httpx2.Client(timeout=None)


def converse(model: str, first: int, last: int) -> None:
    """Calls `first` up to `last`, in conversations of TURNS calls."""
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    for seed in range(first, last, TURNS):
        dice = random.Random(seed)
        messages = history(dice, 0, 0)
        for _ in range(TURNS):
            reply = client.post(url, json={"model": model, "messages": messages})
            [call] = reply.json()["choices"][0]["message"]["tool_calls"]
            messages += tool_turn(call["id"], call["function"]["arguments"], prose(dice, 100))
