"""Anthropic Messages, at Anthropic, Bedrock, Vertex and compatible hosts."""

from typing import Any

import msgspec

from agentguard.wire.api import ABSENT, Api, Decoder, Endpoint, RawItems, long_writes, tier
from agentguard.wire.content import message, result_text, text_of, tool_call
from agentguard.wire.model import Message, Request, ToolResult, Usage
from agentguard.wire.prompts import allow_cap, new_request
from agentguard.wire.tools import MOST_TOKENS, read_tools
from agentguard.wire.values import Json, count, dig, obj, objects, parse, string, whole

_STANDARD_REGIONS = ("", "global", "not_available")
_LOWEST_TRIGGER = 50_000  # tokens of input, below which nothing is compacted
_SUMMARY_TOKENS = 20_000  # allowed for the answer to read it


class Body(msgspec.Struct):
    model: Any = None
    anthropic_version: Any = None
    messages: RawItems = None
    system: msgspec.Raw = ABSENT
    tools: msgspec.Raw = ABSENT
    output_config: msgspec.Raw = ABSENT
    stream: Any = None
    max_tokens: Any = None
    thinking: Any = None
    cache_control: Any = None
    speed: Any = None
    inference_geo: Any = None
    mcp_servers: Any = None
    container: Any = None
    thread: Any = None
    resumption: Any = None
    fallbacks: Any = None
    context_management: msgspec.Raw = ABSENT


def read_messages(endpoint: Endpoint, data: bytes) -> Request | None:
    body = parse(data, Body)
    is_call = body.model and (body.messages is not None or body.max_tokens is not None)
    at_provider = endpoint.is_provider and endpoint.path.endswith("/v1/messages")
    return _request(endpoint, data, body) if is_call or at_provider else None


def read_at_cloud(endpoint: Endpoint, data: bytes) -> Request | None:
    """Bedrock and Vertex serve other makers' models on the same paths."""
    body = parse(data, Body)
    is_claude = body.anthropic_version or "anthropic" in endpoint.path
    if not is_claude or body.messages is None or endpoint.model == "count-tokens":
        return None
    is_binary = endpoint.path.endswith("-stream")
    body.stream = body.stream or is_binary
    request = _request(endpoint, data, body)
    request.editable = not is_binary  # the shim could not see where a cap of ours cut it short
    return request


def _request(endpoint: Endpoint, data: bytes, body: Body) -> Request:
    tools = read_tools(bytes(body.tools))
    request = new_request(
        endpoint,
        data,
        model=body.model,
        messages=body.messages,
        decode=_message,
        preamble=(body.system, body.tools),
        schema=body.output_config,
        tools=tools._replace(hosted_tokens=MOST_TOKENS) if body.mcp_servers else tools,
        stream=bool(body.stream),
        continues=string(dig(body.thread, "previous_message_id")) or None,
    )
    thinking = count(dig(body.thinking, "budget_tokens"))
    allow_cap(request, whole(body.max_tokens), "max_tokens", thinking=thinking)
    request.repeatable &= not (body.container or body.thread or body.resumption)
    request.unbounded |= bool(body.fallbacks)  # another model may answer, at its own price
    if b'"compact' in bytes(body.context_management) and len(data) >= _LOWEST_TRIGGER:
        request.choices = 2  # the cap holds for the summary and again for the answer
        request.prompt.loose_tokens += _SUMMARY_TOKENS
    request.tier = tier(body.speed)
    request.region = _region(body.inference_geo)
    if body.cache_control and request.cache_write != "long":
        request.cache_write = "long" if dig(body.cache_control, "ttl") == "1h" else "short"
    return request


def _region(name: Any) -> str | None:
    return None if string(name) in _STANDARD_REGIONS else string(name)


def _message(item: Json) -> Message:
    content = item.get("content")
    calls, results = [], []
    for block in objects(content):
        if block.get("type") == "tool_use":
            calls.append(tool_call(block.get("id"), block.get("name"), block.get("input")))
        elif block.get("type") == "tool_result":
            call_id, text = string(block.get("tool_use_id")), result_text(block.get("content"))
            results.append(ToolResult(call_id, text, bool(block.get("is_error"))))
    return message(item.get("role"), text_of(content), calls, results)


class MessagesDecoder(Decoder):
    cap_mark = r'"stop_reason"\s*:\s*"max_tokens"'

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._reported: Json = {}
        self._started = False

    def read(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            delta = obj(event.get("delta"))
            self.draft.say(string(delta.get("text")))
            if "partial_json" in delta:
                self.draft.extend_call(count(event.get("index")), string(delta["partial_json"]))
        elif kind == "content_block_start":
            self._start_block(count(event.get("index")), obj(event.get("content_block")))
        elif kind == "message_start":
            self._started = True
            self._read_message(obj(event.get("message")), is_last=False)
        elif kind == "message_delta":
            delta = obj(event.get("delta"))
            is_last = self._started and bool(delta.get("stop_reason"))
            self._read_message(delta | {"usage": event.get("usage")}, is_last=is_last)
        elif kind == "error":
            self.reply.failed = True
        elif "usage" in event or "content" in event:
            self._read_message(event, is_last=True)

    def _start_block(self, index: int, block: Json) -> None:
        if block.get("type") == "tool_use" and not block.get("input"):
            self.draft.call(index, block.get("id"), block.get("name"))
        else:
            self.draft.add(_message({"content": block}))

    def _read_message(self, part: Json, *, is_last: bool) -> None:
        reply = self.reply
        self.identify(part.get("id"), part.get("model"))
        self.draft.add(_message(part))
        reply.hit_cap |= part.get("stop_reason") == "max_tokens"
        # In a stream the counts are running totals, and a null leaves the earlier one standing.
        latest = {key: value for key, value in obj(part.get("usage")).items() if value is not None}
        reported = self._reported = self._reported | latest
        if whole(reported.get("input_tokens")) is None:
            reply.complete = False
            return
        reply.usage = self._usage(reported)
        reply.extra_usage = self._extra_usage(objects(reported.get("iterations")))
        reply.complete = is_last and whole(latest.get("output_tokens")) is not None

    def _usage(self, reported: Json) -> Usage:
        read = count(reported.get("cache_read_input_tokens"))
        written = count(reported.get("cache_creation_input_tokens"))
        long_lived = whole(dig(reported, "cache_creation", "ephemeral_1h_input_tokens"))
        searches = count(dig(reported, "server_tool_use", "web_search_requests"))
        whole_call = self._reported
        return Usage(
            input_tokens=count(reported.get("input_tokens")) + read + written,
            output_tokens=count(reported.get("output_tokens")),
            cache_read_tokens=read,
            cache_write_tokens=written,
            long_cache_write_tokens=long_writes(written, long_lived, self.request),
            reasoning_tokens=count(dig(reported, "output_tokens_details", "thinking_tokens")),
            units={"web_search": searches} if searches else {},
            tier=tier(whole_call.get("speed", self.request.tier))
            or tier(whole_call.get("service_tier")),
            region=_region(whole_call.get("inference_geo", self.request.region)),
        )

    def _extra_usage(self, iterations: list[Json]) -> tuple[Usage, ...]:
        """The top level totals only the turns of the model that gave the answer."""
        fallback = next((it for it in iterations if it.get("type") == "fallback_message"), None)
        extra = []
        for iteration in iterations:
            if iteration.get("type") in ("message", "fallback_message"):
                declined = fallback and iteration.get("model") not in (None, fallback.get("model"))
                if not (declined and count(iteration.get("output_tokens"))):
                    continue
            usage = self._usage(iteration)
            usage.model = string(iteration.get("model")) or None
            extra.append(usage)
        return tuple(extra)


APIS = (
    Api("messages", r"/messages", read_messages, MessagesDecoder),
    Api(
        "messages",
        r"/publishers/anthropic/models/(?P<model>[^/]+):(?:streamR|r)awPredict",
        read_at_cloud,
        MessagesDecoder,
        distinctive=True,
    ),
    Api(
        "messages",
        r"/model/(?P<model>.+)/invoke(?:-with-response-stream)?",
        read_at_cloud,
        MessagesDecoder,
    ),
)
