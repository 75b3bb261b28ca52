"""Anthropic Messages."""

from collections.abc import Iterator

from agentguard.demo.apis.common import (
    Completion,
    InvalidRequest,
    count_tokens,
    named_event,
    text_of,
    to_json,
)
from agentguard.demo.script import Call, Json

ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


def read(path: str, body: Json) -> Call:
    thinking_budget = (body.get("thinking") or {}).get("budget_tokens")
    if thinking_budget and body["max_tokens"] <= thinking_budget:
        raise InvalidRequest("`max_tokens` must be greater than `thinking.budget_tokens`.")
    history, tools = body["messages"], body.get("tools") or []
    return Call(
        "messages",
        body["model"],
        body,
        count_tokens(history, body.get("system"), tools),
        stream=bool(body.get("stream")),
        output_cap=body["max_tokens"],
        prompt=text_of(history[-1]["content"]),
        step=sum(message["role"] == "assistant" for message in history),
        tools=[tool["name"] for tool in tools],
    )


def reply(completion: Completion) -> Json:
    charge = completion.charge
    content: list[Json] = [{"type": "text", "text": completion.text}] if completion.text else []
    content += [
        {"type": "tool_use", "id": tool.id, "name": tool.name, "input": tool.arguments}
        for tool in completion.tools
    ]
    natural_end = "tool_use" if completion.tools else "end_turn"
    return {
        "id": f"msg_{completion.call.number}",
        "type": "message",
        "role": "assistant",
        "model": charge.model,
        "content": content,
        "stop_reason": "max_tokens" if charge.cut else natural_end,
        "stop_sequence": None,
        "usage": {
            "input_tokens": charge.uncached_tokens,
            "cache_read_input_tokens": charge.cache_read_tokens,
            "cache_creation_input_tokens": charge.cache_write_tokens + charge.cache_write_1h_tokens,
            "cache_creation": {
                "ephemeral_5m_input_tokens": charge.cache_write_tokens,
                "ephemeral_1h_input_tokens": charge.cache_write_1h_tokens,
            },
            "output_tokens": charge.output_tokens,
            "service_tier": "standard",
        },
    }


def events(completion: Completion) -> Iterator[bytes]:
    final = reply(completion)
    unfinished = {
        "content": [],
        "stop_reason": None,
        "usage": final["usage"] | {"output_tokens": 1},
    }
    yield named_event("message_start", message=final | unfinished)
    for index, block in enumerate(final["content"]):
        if block["type"] == "text":
            opening = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in completion.pieces()]
        else:
            opening = block | {"input": {}}
            arguments = to_json(block["input"]).decode()
            deltas = [{"type": "input_json_delta", "partial_json": arguments}]
        yield named_event("content_block_start", index=index, content_block=opening)
        for delta in deltas:
            yield named_event("content_block_delta", index=index, delta=delta)
        yield named_event("content_block_stop", index=index)
    yield named_event(
        "message_delta",
        delta={"stop_reason": final["stop_reason"], "stop_sequence": None},
        usage={"output_tokens": completion.charge.output_tokens},
    )
    yield named_event("message_stop")


def error(status: int, message: str) -> Json:
    kind = ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}
