"""Gemini Interactions."""

from typing import Any

import msgspec

from agentguard.wire.api import ABSENT, Api, Decoder, Endpoint, RawItems, read_poll, tier
from agentguard.wire.content import Draft, message, result_text, text_of, tool_call
from agentguard.wire.model import Kind, Message, Request, ToolResult, Usage
from agentguard.wire.prompts import allow_cap, new_request
from agentguard.wire.tools import MOST_TOKENS, read_tools
from agentguard.wire.values import Json, count, dig, obj, objects, parse, string, whole

_UNFINISHED = ("queued", "in_progress")


class Body(msgspec.Struct):
    model: Any = None
    agent: Any = None
    input: RawItems = None
    system_instruction: msgspec.Raw = ABSENT
    tools: msgspec.Raw = ABSENT
    response_format: msgspec.Raw = ABSENT
    generation_config: Any = None
    stream: Any = None
    background: Any = None
    environment: Any = None
    previous_interaction_id: Any = None
    continuation_token: Any = None
    cached_content: Any = None
    service_tier: Any = None


def read_interaction(endpoint: Endpoint, data: bytes) -> Request | None:
    body = parse(data, Body)
    if body.input is None and not body.previous_interaction_id:
        return None
    if not body.model:
        names_an_agent = endpoint.is_provider or body.background or "/v1beta" in endpoint.path
        if body.agent and names_an_agent:
            return Request("hosted agent", endpoint.host, "", data, Kind.UNMETERED)
        return None
    tools = read_tools(bytes(body.tools))
    continues = string(body.previous_interaction_id)
    request = new_request(
        endpoint,
        data,
        model=string(body.model).removeprefix("models/"),
        messages=body.input,
        decode=_message,
        preamble=(body.system_instruction, body.tools),
        schema=body.response_format,
        tools=tools._replace(hosted_tokens=MOST_TOKENS) if body.environment else tools,
        stream=bool(body.stream),
        continues=continues or None,
        stored_input=string(body.cached_content or (not continues and body.continuation_token)),
    )
    asked = whole(dig(body.generation_config, "max_output_tokens"))
    allow_cap(request, asked or None, "generation_config.max_output_tokens")
    request.repeatable &= not body.background
    request.tier = tier(body.service_tier)
    return request


def _message(step: Json) -> Message:
    kind = step.get("type")
    if kind == "function_call":
        call = tool_call(step.get("id"), step.get("name"), step.get("arguments"))
        return message("assistant", "", [call])
    if kind == "function_result":
        text, failed = result_text(step.get("result")), bool(step.get("is_error"))
        return message("tool", "", results=[ToolResult(string(step.get("call_id")), text, failed)])
    text = text_of(step.get("content", step))
    if kind == "system_input":
        return message("system", text)
    is_the_models = kind == "model_output" or not (text or kind == "user_input")
    return message(step.get("role") or ("assistant" if is_the_models else "user"), text)


class InteractionsDecoder(Decoder):
    cap_mark = r'"status"\s*:\s*"incomplete"'

    def read(self, event: Json) -> None:
        kind, index = event.get("event_type"), count(event.get("index"))
        if kind == "step.delta":
            self.draft.say(string(dig(event, "delta", "text")))
            self.draft.extend_call(index, string(dig(event, "delta", "arguments")))
        elif kind == "step.start":
            step = obj(event.get("step"))
            if step.get("type") == "function_call" and not step.get("arguments"):
                self.draft.call(index, step.get("id"), step.get("name"))
            else:
                self._add_step(step)
        elif kind == "error":
            self.reply.failed = True
        elif kind == "interaction.status_update":
            self._read_interaction(event | {"id": event.get("interaction_id")})
        elif "interaction" in event or not kind:
            self._read_interaction(obj(event.get("interaction", event)))

    def _add_step(self, step: Json) -> None:
        if step.get("type") in ("model_output", "function_call"):
            self.draft.add(_message(step))

    def _read_interaction(self, interaction: Json) -> None:
        reply, status = self.reply, interaction.get("status")
        self.identify(interaction.get("id"), string(interaction.get("model")).split("/")[-1])
        reply.pending = status in _UNFINISHED and not self.request.stream
        reply.hit_cap |= status == "incomplete"
        reply.failed |= status == "failed"
        if steps := objects(interaction.get("steps")):
            self.draft = Draft()
            for step in steps:
                self._add_step(step)
        if usage := read_usage(interaction.get("usage")):
            usage.tier = tier(interaction.get("service_tier") or self.request.tier)
            reply.usage, reply.complete = usage, status not in _UNFINISHED


def read_usage(reported: Any) -> Usage | None:
    usage = obj(reported)
    if whole(usage.get("total_input_tokens")) is None:
        return None
    if whole(usage.get("total_output_tokens")) is None and whole(usage.get("total_tokens")) is None:
        return None
    prompt = count(usage["total_input_tokens"]) + count(usage.get("total_tool_use_tokens"))
    thoughts = count(usage.get("total_thought_tokens"))
    output = count(usage.get("total_output_tokens")) + thoughts
    inputs, outputs = (usage.get(f"{side}_tokens_by_modality") for side in ("input", "output"))
    grounding = objects(usage.get("grounding_tool_count"))
    searches = sum(
        count(tool.get("count")) for tool in grounding if tool.get("type") != "retrieval"
    )
    return Usage(
        input_tokens=prompt,
        output_tokens=max(output, count(usage.get("total_tokens")) - prompt),
        cache_read_tokens=min(prompt, count(usage.get("total_cached_tokens"))),
        reasoning_tokens=thoughts,
        audio_input_tokens=_tokens_of(inputs, "audio"),
        audio_output_tokens=_tokens_of(outputs, "audio"),
        image_input_tokens=_tokens_of(inputs, "image"),
        image_output_tokens=_tokens_of(outputs, "image", "video"),
        units={"web_search": searches} if searches else {},
    )


def _tokens_of(details: Any, *modalities: str) -> int:
    return sum(count(d.get("tokens")) for d in objects(details) if d.get("modality") in modalities)


def read_interaction_poll(endpoint: Endpoint, data: bytes) -> Request | None:
    is_googles = endpoint.is_provider or "/v1beta" in endpoint.path or "/v1_" in endpoint.path
    return read_poll(endpoint, data) if is_googles or endpoint.is_local else None


_BY_ID = r"/v1\w*/(?:projects/[^/]+/locations/[^/]+/)?interactions/[^/]+"

APIS = (
    Api("interactions", r"/interactions", read_interaction, InteractionsDecoder),
    Api("interactions", _BY_ID, read_interaction_poll, InteractionsDecoder, "GET"),
    Api("interactions", _BY_ID + "/cancel", read_interaction_poll, InteractionsDecoder),
)
