"""Gemini generateContent, at the Gemini API and at Vertex."""

from dataclasses import replace
from typing import Any

import msgspec

from agentguard.wire.api import ABSENT, Api, Decoder, Endpoint, RawItems, tier
from agentguard.wire.content import json_text, message, text_of, tool_call
from agentguard.wire.model import Message, Reply, Request, ToolResult, Usage
from agentguard.wire.prompts import allow_cap, new_request
from agentguard.wire.tools import read_tools
from agentguard.wire.values import (
    Json,
    count,
    dig,
    either,
    load,
    obj,
    objects,
    parse,
    string,
    whole,
)

# Google's older clients ask for enums as numbers.
_CUT_SHORT = ("MAX_TOKENS", 2)
_IMAGE, _VIDEO, _AUDIO = ("IMAGE", 2), ("VIDEO", 3), ("AUDIO", 4)
_TRAFFIC_TYPES = {3: "priority", 4: "flex"}


class Body(msgspec.Struct):
    contents: RawItems = None
    tools: msgspec.Raw = ABSENT
    systemInstruction: msgspec.Raw = ABSENT
    system_instruction: msgspec.Raw = ABSENT
    generationConfig: msgspec.Raw = ABSENT
    generation_config: msgspec.Raw = ABSENT
    continuationToken: Any = None
    cachedContent: Any = None
    cached_content: Any = None
    serviceTier: Any = None
    service_tier: Any = None


def read_generate(endpoint: Endpoint, data: bytes) -> Request:
    body = parse(data, Body)
    raw_config = body.generationConfig or body.generation_config
    request = new_request(
        endpoint,
        data,
        messages=body.contents,
        decode=_message,
        preamble=(body.systemInstruction, body.system_instruction, body.tools),
        schema=raw_config,
        tools=read_tools(bytes(body.tools)),
        stream=endpoint.path.endswith(":streamGenerateContent"),
        stored_input=string(body.continuationToken or body.cachedContent or body.cached_content),
    )
    config = obj(load(raw_config))
    section = "generation_config" if body.generation_config else "generationConfig"
    field = "max_output_tokens" if "max_output_tokens" in config else "maxOutputTokens"
    thinking = count(either(obj(either(config, "thinkingConfig")), "thinkingBudget"))
    allow_cap(request, whole(config.get(field)) or None, f"{section}.{field}", thinking=thinking)
    request.choices = count(either(config, "candidateCount")) or 1
    request.tier = tier(body.serviceTier or body.service_tier)
    return request


def _message(content: Json) -> Message:
    parts = objects(content.get("parts"))
    calls, results = [], []
    for part in parts:
        if call := obj(either(part, "functionCall")):
            calls.append(tool_call(call.get("id"), call.get("name"), call.get("args")))
        elif result := obj(either(part, "functionResponse")):
            response = result.get("response")
            text = _response_text(response) + text_of(result.get("parts"))
            call_id = string(result.get("id") or result.get("name"))
            results.append(ToolResult(call_id, text, bool(dig(response, "error"))))
    return message(content.get("role"), text_of(parts), calls, results)


def _response_text(response: Any) -> str:
    """The API takes only objects, so clients wrap a plain result in one."""
    if len(obj(response)) == 1:
        [(key, value)] = response.items()
        if key in ("result", "output", "content", "return_value", "error"):
            return json_text(value)
    return json_text(response)


class GeminiDecoder(Decoder):
    cap_mark = r'"finishReason"\s*:\s*(?:"MAX_TOKENS"|2\b)'

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._finished_candidates = 0
        self._searches: set[int] = set()
        self._reported: Json = {}

    def read(self, event: Json) -> None:
        reply = self.reply
        model = string(event.get("modelVersion")).removeprefix("models/")
        self.identify(event.get("responseId"), model)
        for candidate in objects(event.get("candidates")):
            if not candidate.get("index"):
                self.draft.add(_message(obj(candidate.get("content"))))
            if reason := candidate.get("finishReason"):
                self._finished_candidates += 1
                reply.hit_cap |= reason in _CUT_SHORT
            queries = dig(candidate, "groundingMetadata", "webSearchQueries")
            if type(queries) is list and len(self._searches) < 10_000:
                self._searches.update(hash(string(query)) for query in queries if query)
        if event.get("error"):
            reply.failed = True
        reported = obj(event.get("usageMetadata"))
        if whole(reported.get("promptTokenCount")) is not None:
            self._reported = reported
            reply.complete = bool(
                not self.request.stream
                or self._finished_candidates >= self.request.choices
                or dig(event, "promptFeedback", "blockReason")
            )

    def result(self) -> Reply:
        reply = super().result()
        return replace(reply, usage=self._usage(self._reported)) if self._reported else reply

    def _usage(self, reported: Json) -> Usage:
        prompt = count(reported["promptTokenCount"]) + count(
            reported.get("toolUsePromptTokenCount")
        )
        thoughts = count(reported.get("thoughtsTokenCount"))
        output = count(reported.get("candidatesTokenCount")) + thoughts
        traffic = reported.get("trafficType")
        served = _TRAFFIC_TYPES.get(count(traffic)) or traffic or reported.get("serviceTier")
        return Usage(
            input_tokens=prompt,
            output_tokens=max(output, count(reported.get("totalTokenCount")) - prompt),
            cache_read_tokens=min(prompt, count(reported.get("cachedContentTokenCount"))),
            reasoning_tokens=thoughts,
            audio_input_tokens=_tokens_of(_AUDIO, reported.get("promptTokensDetails")),
            audio_output_tokens=_tokens_of(_AUDIO, reported.get("candidatesTokensDetails")),
            image_input_tokens=_tokens_of(_IMAGE, reported.get("promptTokensDetails")),
            image_output_tokens=_tokens_of(
                _IMAGE + _VIDEO, reported.get("candidatesTokensDetails")
            ),
            units={"web_search": len(self._searches)} if self._searches else {},
            tier=tier(served or self.request.tier),
        )


def _tokens_of(modalities: tuple[str | int, ...], details: Any) -> int:
    return sum(
        count(detail.get("tokenCount"))
        for detail in objects(details)
        if detail.get("modality") in modalities
    )


APIS = (
    Api(
        "gemini",
        r"/(?P<model>[^/]+):(?:streamG|g)enerateContent",
        read_generate,
        GeminiDecoder,
        distinctive=True,
    ),
)
