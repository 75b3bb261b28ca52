"""`python -I unshimmed.py SCENARIO`: the OpenAI SDK, in a process that the shim cannot enter."""

import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import openai

client = openai.OpenAI()
TOOLS = [{"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}]


def step(messages):
    reply = client.chat.completions.create(model="gpt-6.2-sol", messages=messages, tools=TOOLS)
    message = reply.choices[0].message
    messages.append(message)
    for call in message.tool_calls or []:
        messages.append({"role": "tool", "tool_call_id": call.id, "content": "No results."})
    return message.content


def ask():
    return step([{"role": "user", "content": str(uuid.uuid4())}])


def three():
    for _ in range(3):
        print(ask())


def spend(*_):
    while True:
        ask()


def parallel():
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(spend, range(32)))


def loop():
    messages = [{"role": "user", "content": "Find the report."}]
    while True:
        step(messages)


try:
    globals()[sys.argv[1]]()
except openai.APIStatusError as error:
    print("status", error.status_code, flush=True)
    sys.exit(1)
