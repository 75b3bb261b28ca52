"""Bedrock Converse, and InvokeModel for every model but Claude."""

from collections.abc import Mapping
from typing import Any

import msgspec

from agentguard.wire.api import ABSENT, Api, Decoder, Endpoint, RawItems, long_writes, tier
from agentguard.wire.apis.chat import chat_message
from agentguard.wire.apis.openai_usage import read_usage
from agentguard.wire.content import message, result_text, text_of, tool_call
from agentguard.wire.model import Message, Request, ToolResult, Usage
from agentguard.wire.prompts import allow_cap, new_request
from agentguard.wire.tools import read_tools
from agentguard.wire.values import Json, count, dig, obj, objects, parse, string, whole

_WITHOUT_OUTPUT = ("embed", "rerank")


class Body(msgspec.Struct):
    messages: RawItems = None
    system: msgspec.Raw = ABSENT
    toolConfig: msgspec.Raw = ABSENT
    outputConfig: msgspec.Raw = ABSENT
    inferenceConfig: Any = None
    additionalModelRequestFields: Any = None
    serviceTier: Any = None


def read_converse(endpoint: Endpoint, data: bytes) -> Request:
    body = parse(data, Body)
    request = new_request(
        endpoint,
        data,
        messages=body.messages,
        decode=_message,
        preamble=(body.system, body.toolConfig),
        schema=body.outputConfig,
        tools=read_tools(bytes(body.toolConfig)),
        stream=endpoint.path.endswith("-stream"),
        stored_input=endpoint.model if ":prompt/" in endpoint.model else "",
    )
    config = obj(body.inferenceConfig)
    field = "max_new_tokens" if "max_new_tokens" in config else "maxTokens"
    thinking = count(dig(body.additionalModelRequestFields, "thinking", "budget_tokens"))
    allow_cap(request, whole(config.get(field)), f"inferenceConfig.{field}", thinking=thinking)
    request.editable = not request.stream  # the shim could not see where a cap of ours cut it short
    request.tier = tier(dig(body.serviceTier, "type"))
    return request


def read_nova(endpoint: Endpoint, data: bytes) -> Request | None:
    """Amazon's own models take the Converse format through InvokeModel too."""
    is_nova = "nova" in endpoint.model or b'"schemaVersion"' in data or b'"inferenceConfig"' in data
    return read_converse(endpoint, data) if is_nova and b'"messages"' in data else None


def read_native(endpoint: Endpoint, data: bytes) -> Request | None:
    """Each maker has a format of its own, and they differ in little but the names."""
    if not (endpoint.is_provider or "." in endpoint.model or endpoint.model.startswith("arn:")):
        return None
    body = parse(data, Json)
    said = string(body.get("prompt") or body.get("inputText") or body.get("message"))
    messages = [msgspec.json.encode(item) for item in objects(body.get("messages"))]
    has_output = not any(word in endpoint.model for word in _WITHOUT_OUTPUT) and not (
        "inputText" in body and "normalize" in body
    )
    request = new_request(
        endpoint,
        data,
        messages=messages or said or body,
        decode=chat_message if has_output and (messages or said) else None,
        stream=endpoint.path.endswith("-stream"),
    )
    settings = body | obj(body.get("textGenerationConfig"))
    caps = [count(value) for key, value in settings.items() if _names_a_cap(key)]
    request.output_cap = (max(caps, default=0) or None) if has_output else 0
    request.choices = (
        count(body.get("num_generations") or body.get("numResults") or body.get("n")) or 1
    )
    return request


def _names_a_cap(key: str) -> bool:
    return key.startswith("max") and ("token" in key.lower() or key == "max_gen_len")


def _message(item: Json) -> Message:
    calls, results = [], []
    for block in objects(item.get("content")):
        call, result = obj(block.get("toolUse")), obj(block.get("toolResult"))
        if call and call.get("type") != "server_tool_use":
            calls.append(tool_call(call.get("toolUseId"), call.get("name"), call.get("input")))
        elif result and item.get("role") != "assistant":
            call_id, text = string(result.get("toolUseId")), result_text(result.get("content"))
            results.append(ToolResult(call_id, text, result.get("status") == "error"))
    return message(item.get("role"), text_of(item.get("content")), calls, results)


class ConverseDecoder(Decoder):
    def read(self, event: Json) -> None:
        if block := obj(event.get("contentBlockDelta")):
            self.draft.say(string(dig(block, "delta", "text")))
            arguments = string(dig(block, "delta", "toolUse", "input"))
            self.draft.extend_call(count(block.get("contentBlockIndex")), arguments)
        elif block := obj(event.get("contentBlockStart")):
            call = obj(dig(block, "start", "toolUse"))
            if call and call.get("type") != "server_tool_use":
                index = count(block.get("contentBlockIndex"))
                self.draft.call(index, call.get("toolUseId"), call.get("name"))
        else:
            self._read_totals(obj(event.get("messageStop") or event.get("metadata")) or event)

    def _read_totals(self, totals: Json) -> None:
        reply = self.reply
        self.draft.add(_message(obj(dig(totals, "output", "message"))))
        reply.hit_cap |= totals.get("stopReason") == "max_tokens"
        self.identify(None, dig(totals, "trace", "promptRouter", "invokedModelId"))
        reported = obj(totals.get("usage"))
        usage = _usage(
            reported.get("inputTokens"),
            reported.get("outputTokens"),
            reported.get("cacheReadInputTokens") or reported.get("cacheReadInputTokenCount"),
            reported.get("cacheWriteInputTokens") or reported.get("cacheWriteInputTokenCount"),
        )
        if usage:
            details = objects(reported.get("cacheDetails"))
            long_lived = sum(count(d.get("inputTokens")) for d in details if d.get("ttl") == "1h")
            usage.long_cache_write_tokens = long_writes(
                usage.cache_write_tokens, long_lived if details else None, self.request
            )
            usage.tier = tier(dig(totals, "serviceTier", "type") or self.request.tier)
            self.settle(usage)


class NativeDecoder(Decoder):
    bulk = ("embedding", "embeddings", "embeddingsByType", "images")

    def read(self, event: Json) -> None:
        lists = ("results", "outputs", "generations", "choices", "completions")
        answers = next((found for key in lists if (found := objects(event.get(key)))), [event])
        first = answers[0]
        keys = ("outputText", "generation", "completion", "text")
        self.draft.say(next((string(first[key]) for key in keys if key in first), ""))
        self.draft.add(chat_message(obj(first.get("message") or first.get("delta"))))
        stops = ("completionReason", "stop_reason", "finish_reason")
        reasons = {string(answer.get(key)).lower() for answer in answers for key in stops}
        self.reply.hit_cap |= bool(reasons & {"length", "max_tokens"})
        if metrics := obj(event.get("amazon-bedrock-invocationMetrics")):
            names = ("input", "output", "cacheReadInput", "cacheWriteInput")
            usage = _usage(*(metrics.get(f"{name}TokenCount") for name in names))
        else:
            usage = None if self.request.stream else self._usage_in_body(event, answers)
        self.settle(usage)

    def _usage_in_body(self, body: Json, answers: list[Json]) -> Usage | None:
        if "inputTextTokenCount" in body:
            written = sum(count(answer.get("tokenCount")) for answer in answers)
            return _usage(body["inputTextTokenCount"], written)
        if prompt := objects(dig(body, "prompt", "tokens")):
            written = sum(len(objects(dig(answer, "data", "tokens"))) for answer in answers)
            return _usage(len(prompt), written)
        counted = _usage(body.get("prompt_token_count"), body.get("generation_token_count"))
        return counted or read_usage(body.get("usage"), self.request)


def usage_in_headers(headers: Mapping[str, str]) -> Usage | None:
    names = ("input", "output", "cache-read-input", "cache-write-input")
    fresh, output, *cached = (headers.get(f"x-amzn-bedrock-{name}-token-count") for name in names)
    return _usage(fresh, output or 0, *cached)


def _usage(fresh: Any, output: Any, read: Any = None, written: Any = None) -> Usage | None:
    """Bedrock reports cached tokens beside the input."""
    if whole(fresh) is None or whole(output) is None:
        return None
    cached = count(read), count(written)
    return Usage(count(fresh) + sum(cached), count(output), *cached)


_INVOKE = r"/model/(?P<model>.+)/invoke(?:-with-response-stream)?"

APIS = (
    Api(
        "converse",
        r"/model/(?P<model>.+)/converse(?:-stream)?",
        read_converse,
        ConverseDecoder,
        distinctive=True,
    ),
    Api("converse", _INVOKE, read_nova, ConverseDecoder),
    Api("invoke", _INVOKE, read_native, NativeDecoder),
)
