"""OpenAI Responses."""

import time
from collections.abc import Iterator
from itertools import groupby

from agentguard.demo.apis.chat import error as error
from agentguard.demo.apis.common import (
    Completion,
    InvalidRequest,
    count_tokens,
    named_event,
    text_of,
)
from agentguard.demo.script import Call, Json

SMALLEST_OUTPUT_CAP = 16


def read(path: str, body: Json) -> Call:
    cap = body.get("max_output_tokens")
    if cap is not None and cap < SMALLEST_OUTPUT_CAP:
        raise InvalidRequest(f"'max_output_tokens' must be at least {SMALLEST_OUTPUT_CAP}.")
    items, tools = body["input"], body.get("tools") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    earlier_steps, earlier_tokens = _recall(body.get("previous_response_id"))
    by_model = [i.get("role") == "assistant" or i.get("type") == "function_call" for i in items]
    turns = sum(from_model for from_model, _ in groupby(by_model))
    return Call(
        "responses",
        body["model"],
        body,
        earlier_tokens + count_tokens(items, body.get("instructions"), tools),
        stream=bool(body.get("stream")),
        output_cap=cap,
        prompt=text_of(items[-1].get("content") or items[-1].get("output")),
        step=earlier_steps + turns,
        tools=[tool.get("name", tool["type"]) for tool in tools],
    )


def reply(completion: Completion) -> Json:
    call, charge = completion.call, completion.charge
    total = charge.input_tokens + charge.output_tokens
    return {
        # The id carries the conversation's state, so the provider need keep none.
        "id": f"resp_{call.number}_{call.step + 1}_{total}",
        "object": "response",
        "created_at": int(time.time()),
        "model": charge.model,
        "status": "incomplete" if charge.cut else "completed",
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if charge.cut else None,
        "previous_response_id": call.body.get("previous_response_id"),
        "max_output_tokens": call.output_cap,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": call.body.get("tools") or [],
        "output": list(_output(completion)),
        "usage": {
            "input_tokens": charge.input_tokens,
            "input_tokens_details": {
                "cached_tokens": charge.cache_read_tokens,
                "cache_write_tokens": charge.cache_write_tokens,
            },
            "output_tokens": charge.output_tokens,
            "output_tokens_details": {"reasoning_tokens": charge.reasoning_tokens},
            "total_tokens": total,
        },
    }


def events(completion: Completion) -> Iterator[bytes]:
    for number, (name, fields) in enumerate(_happenings(completion)):
        yield named_event(f"response.{name}", sequence_number=number, **fields)


def _recall(response_id: str | None) -> tuple[int, int]:
    """The steps and tokens that a stored response brings with it."""
    if response_id is None:
        return 0, 0
    _, _, steps, tokens = response_id.split("_")
    return int(steps), int(tokens)


def _output(completion: Completion) -> Iterator[Json]:
    if completion.text:
        yield {
            "type": "message",
            "id": f"msg_{completion.call.number}",
            "role": "assistant",
            "status": "incomplete" if completion.charge.cut else "completed",
            "content": [{"type": "output_text", "text": completion.text, "annotations": []}],
        }
    for tool in completion.tools:
        yield {
            "type": "function_call",
            "id": f"fc_{tool.id}",
            "call_id": tool.id,
            "name": tool.name,
            "arguments": tool.arguments_text,
            "status": "completed",
        }


def _happenings(completion: Completion) -> Iterator[tuple[str, Json]]:
    final = reply(completion)
    unfinished: Json = {
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    yield "created", {"response": final | unfinished}
    for index, item in enumerate(final["output"]):
        is_message = item["type"] == "message"
        empty: Json = {"content": []} if is_message else {"arguments": ""}
        opening = {**item, **empty, "status": "in_progress"}
        yield "output_item.added", {"output_index": index, "item": opening}
        where = {"item_id": item["id"], "output_index": index}
        if is_message:
            where["content_index"] = 0
            part = item["content"][0]
            yield "content_part.added", {**where, "part": {**part, "text": ""}}
            for piece in completion.pieces():
                yield "output_text.delta", {**where, "delta": piece, "logprobs": []}
            yield "output_text.done", {**where, "text": completion.text, "logprobs": []}
            yield "content_part.done", {**where, "part": part}
        else:
            yield "function_call_arguments.delta", {**where, "delta": item["arguments"]}
            whole = {"name": item["name"], "arguments": item["arguments"]}
            yield "function_call_arguments.done", where | whole
        yield "output_item.done", {"output_index": index, "item": item}
    yield final["status"], {"response": final}
