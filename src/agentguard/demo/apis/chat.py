"""OpenAI Chat Completions, also on Azure's paths."""

import time
from collections.abc import Iterator

from agentguard.demo.apis.common import (
    Completion,
    InvalidRequest,
    count_tokens,
    data_event,
    text_of,
)
from agentguard.demo.script import Call, Json


def read(path: str, body: Json) -> Call:
    if body.get("max_tokens") and body.get("max_completion_tokens"):
        raise InvalidRequest("Set only one of 'max_tokens' and 'max_completion_tokens'.")
    if body.get("stream_options") and not body.get("stream"):
        raise InvalidRequest("'stream_options' is only allowed when 'stream' is enabled.")
    deployment = path.partition("/deployments/")[2].partition("/")[0]
    history, tools = body["messages"], body.get("tools") or []
    return Call(
        "chat",
        deployment or body["model"],
        body,
        count_tokens(history, tools),
        stream=bool(body.get("stream")),
        output_cap=body.get("max_completion_tokens") or body.get("max_tokens"),
        prompt=text_of(history[-1].get("content")),
        step=sum(message["role"] == "assistant" for message in history),
        tools=[tool["function"]["name"] for tool in tools if "function" in tool],
    )


def reply(completion: Completion) -> Json:
    message: Json = {"role": "assistant", "content": completion.text or None}
    if completion.tools:
        message["tool_calls"] = _tool_calls(completion)
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(completion)}
    return _envelope(completion, "chat.completion", choices=[choice], usage=_usage(completion))


def events(completion: Completion) -> Iterator[bytes]:
    wants_usage = (completion.call.body.get("stream_options") or {}).get("include_usage")
    envelope = _envelope(completion, "chat.completion.chunk")
    if wants_usage:
        envelope["usage"] = None

    def chunk(delta: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return data_event({**envelope, "choices": [choice]})

    yield chunk({"role": "assistant", "content": ""})
    for piece in completion.pieces():
        yield chunk({"content": piece})
    for index, tool_call in enumerate(_tool_calls(completion)):
        function = tool_call["function"]
        opening = {**tool_call, "index": index, "function": {**function, "arguments": ""}}
        yield chunk({"tool_calls": [opening]})
        rest = {"index": index, "function": {"arguments": function["arguments"]}}
        yield chunk({"tool_calls": [rest]})
    yield chunk({}, _finish_reason(completion))
    if wants_usage:
        yield data_event({**envelope, "choices": [], "usage": _usage(completion)})
    yield b"data: [DONE]\n\n"


def error(status: int, message: str) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def _envelope(completion: Completion, kind: str, **fields: object) -> Json:
    return {
        "id": f"chatcmpl-{completion.call.number}",
        "object": kind,
        "created": int(time.time()),
        "model": completion.charge.model,
        **fields,
    }


def _tool_calls(completion: Completion) -> list[Json]:
    return [
        {
            "id": tool.id,
            "type": "function",
            "function": {"name": tool.name, "arguments": tool.arguments_text},
        }
        for tool in completion.tools
    ]


def _finish_reason(completion: Completion) -> str:
    if completion.charge.cut:
        return "length"
    return "tool_calls" if completion.tools else "stop"


def _usage(completion: Completion) -> Json:
    charge = completion.charge
    return {
        "prompt_tokens": charge.input_tokens,
        "completion_tokens": charge.output_tokens,
        "total_tokens": charge.input_tokens + charge.output_tokens,
        "prompt_tokens_details": {
            "cached_tokens": charge.cache_read_tokens,
            "cache_write_tokens": charge.cache_write_tokens,
        },
        "completion_tokens_details": {"reasoning_tokens": charge.reasoning_tokens},
    }
