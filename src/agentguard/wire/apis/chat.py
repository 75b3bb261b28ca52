"""OpenAI Chat Completions and the older Completions, at OpenAI, Azure and compatible hosts."""

import re
from dataclasses import replace
from typing import Any

import msgspec

from agentguard.wire.api import ABSENT, Api, Decoder, Endpoint, RawItems, tier
from agentguard.wire.apis.openai_usage import billed_usd, read_usage
from agentguard.wire.content import (
    MAX_DRAFT_CALLS,
    json_text,
    message,
    result_text,
    text_of,
    tool_call,
)
from agentguard.wire.model import Message, Reply, Request, ToolCall, ToolResult
from agentguard.wire.prompts import allow_cap, new_request
from agentguard.wire.tools import Tools, read_tools
from agentguard.wire.values import Json, count, dig, load, obj, objects, parse, string, whole

_OPENAI_MODEL = re.compile(r"(ft:|openai/|azure/)?(gpt-(?!oss)|o\d|chatgpt|codex|davinci|babbage)")
_SEARCHES_BY_ITSELF = re.compile(r"-search-|:online|compound|sonar")
_COMPLETIONS_DEFAULT_CAP = 16


class Body(msgspec.Struct):
    model: Any = None
    messages: RawItems = None
    prompt: RawItems = None
    tools: msgspec.Raw = ABSENT
    functions: msgspec.Raw = ABSENT
    response_format: msgspec.Raw = ABSENT
    stream: Any = None
    stream_options: Any = None
    max_tokens: Any = None
    max_completion_tokens: Any = None
    n: Any = None
    best_of: Any = None
    service_tier: Any = None
    reasoning: Any = None
    thinking: Any = None
    cache_control: Any = None
    web_search_options: Any = None
    search_parameters: Any = None
    models: Any = None
    plugins: Any = None
    data_sources: Any = None


def read_chat(endpoint: Endpoint, data: bytes) -> Request:
    body = parse(data, Body)
    request = _request(endpoint, data, body, body.messages)
    caps = {"max_completion_tokens": body.max_completion_tokens, "max_tokens": body.max_tokens}
    asked = {name: count(cap) for name, cap in caps.items() if cap is not None}
    is_openai = _is_openai(endpoint, request)
    fields = asked or ["max_completion_tokens" if is_openai else "max_tokens"]
    thinking = count(dig(body.thinking, "budget_tokens") or dig(body.reasoning, "max_tokens"))
    allow_cap(request, max(asked.values(), default=0) or None, *fields, thinking=thinking)
    if dig(body.cache_control, "ttl") == "1h":
        request.cache_write = "long"
    elif is_openai or body.cache_control:  # OpenAI writes to its cache without being asked
        request.cache_write = request.cache_write or "short"
    return request


def read_completion(endpoint: Endpoint, data: bytes) -> Request | None:
    body = parse(data, Body)
    if not (endpoint.is_provider or ((body.model or endpoint.model) and body.prompt is not None)):
        return None
    request = _request(endpoint, data, body, body.prompt)
    asked = whole(body.max_tokens)
    if asked is None and endpoint.is_openai:
        asked = _COMPLETIONS_DEFAULT_CAP
    allow_cap(request, asked, "max_tokens")
    if type(body.prompt) is list and body.prompt and not bytes(body.prompt[0]).isdigit():
        request.choices *= len(body.prompt)
    return request


def _request(endpoint: Endpoint, data: bytes, body: Body, messages: RawItems) -> Request:
    request = new_request(
        endpoint,
        data,
        model=body.model,
        messages=messages,
        decode=chat_message,
        preamble=(body.tools, body.functions),
        schema=body.response_format,
        tools=_tools(body),
        stream=bool(body.stream),
    )
    request.choices = max(1, count(body.n), count(body.best_of))
    request.lacks_usage = request.stream and not dig(body.stream_options, "include_usage")
    request.tier = tier(body.service_tier)
    request.unbounded |= bool(body.models)  # another model may answer, at its own price
    return request


def _tools(body: Body) -> Tools:
    if (
        body.web_search_options is not None
        or body.search_parameters
        or body.data_sources
        or (body.plugins and any(plugin.get("id") == "web" for plugin in objects(body.plugins)))
        or _SEARCHES_BY_ITSELF.search(string(body.model))
    ):
        return read_tools(b'[{"type": "web_search"}]')
    return read_tools(bytes(body.tools or body.functions))


def _is_openai(endpoint: Endpoint, request: Request) -> bool:
    if endpoint.host == "openrouter.ai":
        return False
    return endpoint.is_openai or endpoint.is_deployment or bool(_OPENAI_MODEL.match(request.model))


def chat_message(item: Json) -> Message:
    """One message in OpenAI's chat format."""
    role, content = item.get("role"), item.get("content")
    if role in ("tool", "function"):
        call_id = string(item.get("tool_call_id") or item.get("tool_name") or item.get("name"))
        return message(role, "", results=[ToolResult(call_id, result_text(content))])
    calls = [_tool_call(call) for call in _calls_in(item)]
    return message(role, text_of(content) or string(item.get("refusal")), calls)


def _calls_in(item: Json) -> list[Json]:
    if legacy := item.get("function_call"):
        return objects(item.get("tool_calls")) or [{"function": legacy}]
    return objects(item.get("tool_calls"))


def _tool_call(call: Json) -> ToolCall:
    return tool_call(call.get("id"), *_name_and_arguments(call))


def _name_and_arguments(call: Json) -> tuple[Any, str]:
    tool = obj(call.get("function") or call.get("custom"))
    return tool.get("name"), json_text(tool.get("arguments", tool.get("input")))


class ChatDecoder(Decoder):
    cap_mark = r'"finish_reason"\s*:\s*"length"'

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._finished_choices = 0
        self._tier: Any = None
        self._current_call: dict[int, str] = {}  # by index

    def read(self, event: Json) -> None:
        reply, usage = self.reply, event.get("usage")
        if reply.model and not usage and self._took_plain_text(event):
            return
        self.identify(event.get("id"), event.get("model"))
        self._tier = event.get("service_tier") or self._tier
        choices = objects(event.get("choices"))
        for choice in choices:
            if not choice.get("index"):
                self._read_choice(choice)
            if reason := choice.get("finish_reason"):
                self._finished_choices += 1
                reply.hit_cap |= reason == "length"
                reply.failed |= reason == "error"
                usage = usage or choice.get("usage") or dig(event, "x_groq", "usage")
        if event.get("error"):
            reply.failed = True
        if usage:
            reply.usage, reply.billed_usd = read_usage(usage, self.request), billed_usd(obj(usage))
            # Some hosts send running totals with every chunk.
            is_last = not choices or self._finished_choices >= self.request.choices
            is_whole = not self.request.stream or any("message" in choice for choice in choices)
            reply.complete = reply.usage is not None and (is_last or is_whole)

    def end(self) -> None:
        if self.reply.usage and self.reply.usage.output_tokens:
            self.reply.complete = True

    def result(self) -> Reply:
        reply = super().result()
        if reply.usage:
            units = reply.usage.units
            if not units and "-search-" in self.request.model:
                units = {"web_search": 1}
            reply.usage = replace(
                reply.usage, tier=tier(self._tier or self.request.tier), units=units
            )
        return reply

    def _took_plain_text(self, event: Json) -> bool:
        """Nearly every chunk of a stream is a few more characters and nothing else."""
        try:
            [choice] = event["choices"]
            [text] = choice["delta"].values()
            if choice["index"] or choice.get("finish_reason") or "error" in event:
                return False
            if type(text) is str and "content" in choice["delta"]:
                self.draft.say(text)
                return True
        except (KeyError, TypeError, ValueError, AttributeError):
            pass
        return False

    def _read_choice(self, choice: Json) -> None:
        delta = choice.get("delta")
        if not delta:
            self.draft.add(chat_message(obj(choice.get("message")) | {"role": "assistant"}))
            self.draft.say(string(choice.get("text")))
        elif type(delta) is dict:
            said = delta.get("content") or delta.get("refusal")
            self.draft.say(said if type(said) is str else text_of(said))
            if "tool_calls" in delta or "function_call" in delta:
                self._read_call_fragments(delta)

    def _read_call_fragments(self, delta: Json) -> None:
        for call in _calls_in(delta):
            # Some hosts give every call the index 0, so a new id also starts a new call.
            index, call_id = count(call.get("index")) % MAX_DRAFT_CALLS, string(call.get("id"))
            if call_id:
                self._current_call[index] = call_id
            key = (index, self._current_call.get(index))
            self.draft.call(key, call_id, *_name_and_arguments(call))


def is_usage_only(event: bytes) -> bool:
    """Whether this stream event exists only because usage was asked for."""
    data = b"".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))
    chunk = obj(load(data or event))
    return bool(chunk.get("usage")) and not chunk.get("choices") and not chunk.get("error")


APIS = (
    Api("chat", r"/chat/completions", read_chat, ChatDecoder, distinctive=True),
    Api(
        "chat", r"/publishers/mistralai/models/[^/]+:(?:streamR|r)awPredict", read_chat, ChatDecoder
    ),
    Api("completions", r"/completions", read_completion, ChatDecoder),
)
