import asyncio
import json
import os
import sys

import litellm
from library import TASK, read_page

SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}}
mode, model = sys.argv[1:]
messages = [{"role": "user", "content": TASK}]


async def complete():
    tools = [{"type": "function", "function": {"name": "read_page", "parameters": SCHEMA}}]
    request = {"model": model, "messages": messages, "tools": tools}
    if model.startswith("gemini/"):
        request["api_base"] = os.environ["GOOGLE_GEMINI_BASE_URL"] + "/v1beta"
    if mode == "sync":
        return litellm.completion(**request)
    chunks = [chunk async for chunk in await litellm.acompletion(**request, stream=True)]
    return litellm.stream_chunk_builder(chunks)


async def through_completions():
    while (message := (await complete()).choices[0].message).tool_calls:
        messages.append(message.model_dump())
        for call in message.tool_calls:
            page = read_page(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": page})
    return message.content


async def through_native_messages():
    tools = [{"name": "read_page", "input_schema": SCHEMA}]
    while True:
        reply = await litellm.anthropic.messages.acreate(
            model=model, messages=messages, tools=tools, max_tokens=128_000
        )
        block = reply["content"][-1]
        if block["type"] == "text":
            return block["text"]
        page = read_page(**block["input"])
        result = {"type": "tool_result", "tool_use_id": block["id"], "content": page}
        messages.append({"role": "assistant", "content": reply["content"]})
        messages.append({"role": "user", "content": [result]})


print(asyncio.run(through_native_messages() if mode == "native" else through_completions()))
