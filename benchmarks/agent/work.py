"""Made-up work that never repeats, so that no guard takes it for a loop."""

import json
import random
import string
from typing import Any

Message = dict[str, Any]

_dice = random.Random(0)
WORDS = ["".join(_dice.choices(string.ascii_lowercase, k=2 + n % 7)) for n in range(5000)]


def prose(dice: random.Random, size: int) -> str:
    words = dice.choices(WORDS, k=size // 4 + 1)
    lines = (" ".join(words[start : start + 12]) for start in range(0, len(words), 12))
    return "\n".join(lines)[:size]


def file_to_read(dice: random.Random) -> dict[str, str]:
    return {"path": "/".join(dice.choices(WORDS, k=2))}


def tool_turn(call_id: str, arguments: str, result: str) -> list[Message]:
    function = {"name": "read_file", "arguments": arguments}
    call = {"id": call_id, "type": "function", "function": function}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def history(dice: random.Random, turns: int, result_size: int) -> list[Message]:
    messages = [{"role": "user", "content": prose(dice, 80)}]
    for number in range(turns):
        arguments = json.dumps(file_to_read(dice))
        messages += tool_turn(f"call_{number}", arguments, prose(dice, result_size))
    return messages
