"""OpenAI Responses: plain, streamed, in the background and on a WebSocket."""

from collections import Counter
from typing import Any

import msgspec

from agentguard.wire.api import ABSENT, Api, Decoder, Endpoint, RawItems, read_poll, tier
from agentguard.wire.apis.openai_usage import billed_usd, read_usage
from agentguard.wire.content import Draft, message, result_text, text_of, tool_call
from agentguard.wire.model import Message, Request, ToolResult, Usage
from agentguard.wire.prompts import allow_cap, new_request
from agentguard.wire.tools import TOKENS_PER_USE, read_tools
from agentguard.wire.values import Json, count, dig, obj, objects, parse, string, whole

SUMMARY_TOKENS = 20_000  # allowed for a compaction, which takes no cap
_LOWEST_CAP = 16
_DEFAULT_IMAGE_MODEL = "gpt-image-1"
_UNFINISHED = ("queued", "in_progress")
_CALLS_FOR_THE_AGENT = (
    *("function_call", "custom_tool_call", "computer_call"),
    *("shell_call", "local_shell_call", "apply_patch_call"),
)


class Body(msgspec.Struct):
    type: Any = None
    model: Any = None
    input: RawItems = None
    instructions: msgspec.Raw = ABSENT
    tools: msgspec.Raw = ABSENT
    text: msgspec.Raw = ABSENT
    prompt: Any = None
    stream: Any = None
    max_output_tokens: Any = None
    max_tool_calls: Any = None
    previous_response_id: Any = None
    conversation: Any = None
    background: Any = None
    background_options: Any = None
    service_tier: Any = None
    prompt_cache_options: Any = None
    reasoning: Any = None
    multi_agent: Any = None


def read_response(endpoint: Endpoint, data: bytes) -> Request | None:
    body = parse(data, Body)
    has_input = body.input is not None or body.previous_response_id or body.conversation
    names_model = body.model or endpoint.model
    is_call = (names_model and (has_input or body.instructions)) or dig(body.prompt, "id")
    return _request(endpoint, data, body) if is_call or endpoint.is_provider else None


def read_compaction(endpoint: Endpoint, data: bytes) -> Request | None:
    request = read_response(endpoint, data)
    if request:
        request.editable = False
        request.output_cap = SUMMARY_TOKENS
    return request


def read_frame(endpoint: Endpoint, data: bytes) -> Request | None:
    body = parse(data, Body)
    body.stream = True
    return _request(endpoint, data, body) if body.type == "response.create" else None


def _request(endpoint: Endpoint, data: bytes, body: Body) -> Request:
    conversation = string(dig(body.conversation, "id") or body.conversation)
    template = string(dig(body.prompt, "id"))
    tools = read_tools(bytes(body.tools), count(body.max_tool_calls))
    # These run the model several times over, out of sight.
    if dig(body.multi_agent, "enabled") or dig(body.reasoning, "mode") == "pro":
        tools = tools._replace(hosted_tokens=max(tools.hosted_tokens, TOKENS_PER_USE))
    request = new_request(
        endpoint,
        data,
        model=body.model,
        messages=body.input,
        decode=item_message,
        preamble=(body.instructions, body.tools),
        schema=body.text,
        tools=tools,
        stream=bool(body.stream),
        continues=string(body.previous_response_id) or conversation or None,
        stored_input=template and f"{template} {dig(body.prompt, 'version')}",
    )
    allow_cap(request, whole(body.max_output_tokens), "max_output_tokens")
    request.lowest_cap = _LOWEST_CAP
    request.joins_conversation = bool(conversation)
    # A stored template may hold tools of its own.
    request.repeatable &= not (conversation or body.background or template)
    request.tier = _tier(body.background_options, body.service_tier)
    request.cache_write = "long" if dig(body.prompt_cache_options, "ttl") == "12h" else "short"
    return request


def _tier(background_options: Any, service_tier: Any) -> str | None:
    window = dig(background_options, "completion_window")
    return f"background-{window}" if window in ("2h", "8h") else tier(service_tier)


def item_message(item: Json) -> Message:
    """Each item is a message of its own, so one turn of the model may be several."""
    kind = string(item.get("type"))
    if kind in _CALLS_FOR_THE_AGENT:
        keys = ("arguments", "input", "action", "actions", "operation")
        arguments = next((item[key] for key in keys if item.get(key)), None)
        name = item.get("name") or kind.removesuffix("_call")
        return message("assistant", "", [tool_call(item.get("call_id"), name, arguments)])
    if kind.removesuffix("_output") in _CALLS_FOR_THE_AGENT:
        call_id = string(item.get("call_id") or item.get("id"))
        failed = item.get("status") == "failed"
        result = ToolResult(call_id, result_text(item.get("output")), failed)
        return message("tool", "", results=[result])
    if "role" in item:
        return message(item["role"], text_of(item.get("content")))
    return message("assistant", "")  # reasoning, or the work of a provider-side tool


class ResponsesDecoder(Decoder):
    cap_mark = r'"reason"\s*:\s*"max_(?:output_)?tokens"'
    # The last event repeats all that the deltas said.
    noise = rb' ?\{"type": ?"response\.[a-z_.]+\.(?:delta|partial_image)"'

    def read(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "error":
            self.reply.failed = True
        elif kind == "response.output_item.added":
            self.reply.has_output = True
        elif kind == "response.output_item.done":
            self.draft.add(item_message(obj(event.get("item"))))
        elif type(event.get("response")) is dict:
            is_last = kind in ("response.completed", "response.incomplete", "response.failed")
            self._read_response(event["response"], is_last or kind == "response.done")
        elif not kind:
            self._read_response(event, event.get("status") not in _UNFINISHED)

    def _read_response(self, response: Json, is_last: bool) -> None:
        reply = self.reply
        self.identify(response.get("id"), response.get("model"))
        in_background = response.get("background") or not self.request.stream
        reply.pending = bool(in_background) and response.get("status") in _UNFINISHED
        if not is_last:
            return
        reason = dig(response.get("incomplete_details") or response.get("status_details"), "reason")
        reply.hit_cap = reason in ("max_output_tokens", "max_tokens")
        reply.failed = response.get("status") == "failed" or bool(response.get("error"))
        output = objects(response.get("output"))
        if output and response.get("object") != "response.compaction":
            self.draft = Draft()
            for item in output:
                self.draft.add(item_message(item))
        usage = read_usage(response.get("usage"), self.request)
        if usage:
            usage.tier = _tier(response.get("background_options"), response.get("service_tier"))
            asked = self.request.tier or ""
            if asked.startswith("background") or not (usage.tier or response.get("service_tier")):
                usage.tier = self.request.tier
            usage.units = {**usage.units, **_tool_fees(response, output)}
            self.settle(usage)
            reply.extra_usage = self._image_usage(response)
            reply.billed_usd = billed_usd(response["usage"])

    def _image_usage(self, response: Json) -> tuple[Usage, ...]:
        usage = read_usage(dig(response, "tool_usage", "image_gen"), self.request)
        if not usage or not usage.output_tokens:
            return ()
        tools = (t for t in objects(response.get("tools")) if t.get("type") == "image_generation")
        usage.model = string(next(tools, {}).get("model")) or _DEFAULT_IMAGE_MODEL
        return (usage,)


def _tool_fees(response: Json, output: list[Json]) -> dict[str, float]:
    """`tool_usage` is exact where it is given. Otherwise the output shows what ran."""
    ran = Counter(
        string(item.get("type"))
        for item in output
        if dig(item, "action", "type") in (None, "search")  # opening a page is free
    )
    searches = whole(dig(response, "tool_usage", "web_search", "num_requests"))
    images_counted = count(dig(response, "tool_usage", "image_gen", "output_tokens"))
    containers = {
        string(item.get("container_id"))
        for item in output
        if item.get("type") == "code_interpreter_call"
    }
    fees = {
        "web_search": ran["web_search_call"] if searches is None else searches,
        "file_search": ran["file_search_call"],
        "code_interpreter": len(containers),
        "image": 0 if images_counted else ran["image_generation_call"],
    }
    return {name: amount for name, amount in fees.items() if amount}


_BY_ID = r"/responses/resp_[^/]+"

APIS = (
    Api("responses", r"/responses", read_response, ResponsesDecoder),
    Api("responses", r"/responses/compact", read_compaction, ResponsesDecoder),
    Api("responses", r"/responses", read_frame, ResponsesDecoder, "WS"),
    Api("responses", _BY_ID, read_poll, ResponsesDecoder, "GET"),
    Api("responses", _BY_ID + "/cancel", read_poll, ResponsesDecoder),
)
