"""A plain OpenAI tool loop. It has no agentguard code in it:

agentguard run --max-cost 1 -- python examples/openai_agent.py "What is in this folder?"
"""

import json
import sys
from pathlib import Path

from openai import OpenAI

LIST_FOLDER = {
    "type": "function",
    "function": {
        "name": "list_folder",
        "description": "List the names in a folder.",
        "parameters": {
            "type": "object",
            "properties": {"path": {"type": "string"}},
            "required": ["path"],
        },
    },
}


def list_folder(path):
    try:
        return "\n".join(sorted(entry.name for entry in Path(path).iterdir()))
    except OSError as error:
        return str(error)


def answer(question):
    client = OpenAI()
    history = [{"role": "user", "content": question}]
    while True:
        reply = client.chat.completions.create(
            model="gpt-4o", messages=history, tools=[LIST_FOLDER]
        )
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        history.append(message)
        for call in message.tool_calls:
            names = list_folder(**json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": names})


if __name__ == "__main__":
    print(answer(" ".join(sys.argv[1:]) or "What kind of project is in this folder?"))
