"""A plain Anthropic tool loop, streamed. It has no agentguard code in it:

agentguard run --max-cost 1 -- python examples/anthropic_agent.py "How long until June?"
"""

import sys
from datetime import date

from anthropic import Anthropic

DAYS_UNTIL = {
    "name": "days_until",
    "description": "Count the days from today to a date.",
    "input_schema": {
        "type": "object",
        "properties": {"day": {"type": "string", "description": "YYYY-MM-DD"}},
        "required": ["day"],
    },
}


def days_until(day):
    try:
        return f"{(date.fromisoformat(day) - date.today()).days} days"
    except ValueError as error:
        return str(error)


def answer(question):
    client = Anthropic()
    history = [{"role": "user", "content": question}]
    while True:
        with client.messages.stream(
            model="claude-sonnet-5-6", max_tokens=4096, messages=history, tools=[DAYS_UNTIL]
        ) as stream:
            for text in stream.text_stream:
                print(text, end="", flush=True)
            print()
            reply = stream.get_final_message()
        if reply.stop_reason != "tool_use":
            return
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": days_until(**block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        history.append({"role": "assistant", "content": reply.content})
        history.append({"role": "user", "content": results})


if __name__ == "__main__":
    answer(" ".join(sys.argv[1:]) or "How many days are left until 1 January 2030?")
