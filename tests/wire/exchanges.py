"""One small exchange for each API and each way of delivering its reply."""

import base64
import json
import struct
import zlib
from typing import NamedTuple

from agentguard import wire

OPENAI = "https://api.openai.com/v1"
CHAT = f"{OPENAI}/chat/completions"
RESPONSES = f"{OPENAI}/responses"
MESSAGES = "https://api.anthropic.com/v1/messages"
GOOGLE = "https://generativelanguage.googleapis.com/v1beta"
GEMINI = f"{GOOGLE}/models/gemini-4-neon"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model"
VERTEX = "https://aiplatform.googleapis.com/v1/projects/p/locations/global/publishers"
LOCAL = "http://127.0.0.1:8000"

HELLO = [{"role": "user", "content": "Hello"}]


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def ask(url, body, method="POST", **options):
    return wire.read_request(method, url, encoded(body), **options)


def answer(request, *pieces, content_type="", headers=None):
    reader = wire.ReplyReader(request, content_type, headers)
    for piece in pieces:
        reader.feed(encoded(piece))
    return reader.reply()


def sse(*events, newline=b"\n"):
    return b"".join(b"data: " + encoded(event) + newline * 2 for event in events)


def aws_message(name, payload, kind=b":event-type"):
    headers = bytes([len(kind)]) + kind + struct.pack(">BH", 7, len(name)) + name.encode()
    payload = encoded(payload)
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def aws_chunks(*events):
    wrapped = ({"bytes": base64.b64encode(encoded(event)).decode()} for event in events)
    return b"".join(aws_message("chunk", each) for each in wrapped)


def chat_chunk(delta, finish=None, **more):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c1", "model": "served", "choices": [choice], **more}


class Exchange(NamedTuple):
    """Every reply says "Héllo", calls look({"q": 1}) and uses 120 tokens in and 30 out."""

    url: str
    request: dict
    reply: bytes


ARGUMENTS = '{"q": 1}'
_CHAT = {"model": "gpt-4o", "messages": HELLO}
_CHAT_USAGE = {"prompt_tokens": 120, "completion_tokens": 30, "total_tokens": 150}
_CHAT_CALL = {"id": "t1", "function": {"name": "look", "arguments": ARGUMENTS}}
_CHAT_MESSAGE = {"role": "assistant", "content": "Héllo", "tool_calls": [_CHAT_CALL]}
_CHAT_EVENTS = (
    chat_chunk({"role": "assistant", "content": "Hé"}),
    chat_chunk({"content": "llo"}),
    chat_chunk({"tool_calls": [{"index": 0, "id": "t1", "function": {"name": "look"}}]}),
    chat_chunk({"tool_calls": [{"index": 0, "function": {"arguments": ARGUMENTS[:3]}}]}),
    chat_chunk({"tool_calls": [{"index": 0, "function": {"arguments": ARGUMENTS[3:]}}]}),
    chat_chunk({}, "tool_calls"),
    {"choices": [], "usage": _CHAT_USAGE},
    b"[DONE]",
)

_RESPONSES = {"model": "gpt-6.2-sol", "input": HELLO}
RESPONSE = {
    "id": "resp_1",
    "status": "completed",
    "output": [
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Héllo"}]},
        {"type": "function_call", "call_id": "t1", "name": "look", "arguments": ARGUMENTS},
    ],
    "usage": {"input_tokens": 120, "output_tokens": 30},
}
RESPONSE_EVENTS = (
    {"type": "response.created", "response": {"id": "resp_1", "status": "in_progress"}},
    {"type": "response.output_text.delta", "delta": "Héllo"},
    {"type": "response.completed", "response": RESPONSE},
)

_MESSAGES = {"model": "claude-sonnet-5-6", "max_tokens": 900, "messages": HELLO}
_TOOL_USE = {"type": "tool_use", "id": "t1", "name": "look", "input": {"q": 1}}
_MESSAGE_USAGE = {"input_tokens": 20, "cache_read_input_tokens": 100, "output_tokens": 30}
_MESSAGE_EVENTS = (
    {"type": "message_start", "message": {"usage": _MESSAGE_USAGE | {"output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"text": "Héllo"}},
    {"type": "content_block_start", "index": 1, "content_block": _TOOL_USE | {"input": {}}},
    {"type": "content_block_delta", "index": 1, "delta": {"partial_json": ARGUMENTS}},
    {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use"},
        "usage": {"input_tokens": 20, "cache_read_input_tokens": None, "output_tokens": 30},
    },
    {"type": "message_stop"},
)

_GEMINI = {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}
_GEMINI_PARTS = [{"text": "Héllo"}, {"functionCall": {"name": "look", "args": {"q": 1}}}]
_GEMINI_USAGE = {"promptTokenCount": 120, "candidatesTokenCount": 10, "thoughtsTokenCount": 20}
_GEMINI_EVENTS = (
    {
        "candidates": [{"content": {"parts": [{"text": "Hm", "thought": True}, _GEMINI_PARTS[0]]}}],
        "usageMetadata": {"promptTokenCount": 90},
    },
    {
        "candidates": [{"content": {"parts": _GEMINI_PARTS[1:]}, "finishReason": "STOP"}],
        "usageMetadata": _GEMINI_USAGE,
    },
)

_INTERACTIONS = {"model": "gemini-4-neon", "input": "Hello"}
_STEP = {"type": "function_call", "id": "t1", "name": "look", "arguments": {"q": 1}}
INTERACTION = {
    "id": "v1_a",
    "status": "requires_action",
    "usage": {"total_input_tokens": 120, "total_output_tokens": 10, "total_thought_tokens": 20},
}
INTERACTION_STEPS = [
    {"type": "model_output", "content": [{"type": "text", "text": "Héllo"}]},
    _STEP,
]
INTERACTION_EVENTS = (
    {"event_type": "interaction.created", "interaction": {"id": "v1_a", "status": "in_progress"}},
    {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
    {"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": "Héllo"}},
    {"event_type": "step.start", "index": 1, "step": _STEP | {"arguments": {}}},
    {
        "event_type": "step.delta",
        "index": 1,
        "delta": {"type": "arguments_delta", "arguments": ARGUMENTS},
    },
    {"event_type": "step.stop", "index": 1, "usage": {"total_input_tokens": 120}},
    {"event_type": "interaction.completed", "interaction": INTERACTION},
)

_CONVERSE = {"messages": [{"role": "user", "content": [{"text": "Hello"}]}]}
_CONVERSE_CALL = {"toolUseId": "t1", "name": "look"}
_CONVERSE_USAGE = {"inputTokens": 20, "cacheReadInputTokens": 100, "outputTokens": 30}
_CONVERSE_EVENTS = (
    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "Héllo"}}),
    ("contentBlockStart", {"contentBlockIndex": 1, "start": {"toolUse": _CONVERSE_CALL}}),
    ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"toolUse": {"input": ARGUMENTS}}}),
    ("messageStop", {"stopReason": "tool_use"}),
    ("metadata", {"usage": _CONVERSE_USAGE}),
)
_CONVERSE_BLOCKS = [{"text": "Héllo"}, {"toolUse": _CONVERSE_CALL | {"input": {"q": 1}}}]

_OLLAMA_EVENTS = (
    {"message": {"role": "assistant", "content": "Héllo"}, "done": False},
    {"message": {"tool_calls": [{"function": {"name": "look", "arguments": {"q": 1}}}]}},
    {"done": True, "prompt_eval_count": 120, "eval_count": 30},
)

_COHERE = {"model": "command-a", "messages": HELLO}
_COHERE_END = {
    "finish_reason": "TOOL_CALL",
    "usage": {"billed_units": {"input_tokens": 120, "output_tokens": 30}},
}
_COHERE_EVENTS = (
    {"type": "content-delta", "delta": {"message": {"content": {"text": "Héllo"}}}},
    {"type": "tool-call-start", "index": 0, "delta": {"message": {"tool_calls": _CHAT_CALL}}},
    {"type": "message-end", "delta": _COHERE_END},
)

_STREAM = {"stream": True}
EXCHANGES = {
    "chat": Exchange(
        CHAT, _CHAT, encoded({"choices": [{"message": _CHAT_MESSAGE}], "usage": _CHAT_USAGE})
    ),
    "chat stream": Exchange(CHAT, _CHAT | _STREAM, sse(*_CHAT_EVENTS)),
    "responses": Exchange(RESPONSES, _RESPONSES, encoded(RESPONSE)),
    "responses stream": Exchange(RESPONSES, _RESPONSES | _STREAM, sse(*RESPONSE_EVENTS)),
    "messages": Exchange(
        MESSAGES,
        _MESSAGES,
        encoded({"content": [{"text": "Héllo"}, _TOOL_USE], "usage": _MESSAGE_USAGE}),
    ),
    "messages stream": Exchange(MESSAGES, _MESSAGES | _STREAM, sse(*_MESSAGE_EVENTS)),
    "claude on vertex": Exchange(
        f"{VERTEX}/anthropic/models/claude-opus-5-6:streamRawPredict",
        _MESSAGES | _STREAM,
        sse(*_MESSAGE_EVENTS),
    ),
    "claude on bedrock": Exchange(
        f"{BEDROCK}/us.anthropic.claude-opus-5-6/invoke-with-response-stream",
        _MESSAGES,
        aws_chunks(*_MESSAGE_EVENTS),
    ),
    "gemini": Exchange(
        f"{GEMINI}:generateContent",
        _GEMINI,
        encoded(
            {"candidates": [{"content": {"parts": _GEMINI_PARTS}}], "usageMetadata": _GEMINI_USAGE}
        ),
    ),
    "gemini stream": Exchange(
        f"{GEMINI}:streamGenerateContent?alt=sse", _GEMINI, sse(*_GEMINI_EVENTS, newline=b"\r\n")
    ),
    "gemini array": Exchange(
        f"{VERTEX}/google/models/gemini-4-neon:streamGenerateContent",
        _GEMINI,
        json.dumps(_GEMINI_EVENTS, indent=2, ensure_ascii=False).encode(),
    ),
    "interactions": Exchange(
        f"{GOOGLE}/interactions", _INTERACTIONS, encoded(INTERACTION | {"steps": INTERACTION_STEPS})
    ),
    "interactions stream": Exchange(
        f"{GOOGLE}/interactions", _INTERACTIONS | _STREAM, sse(*INTERACTION_EVENTS)
    ),
    "converse": Exchange(
        f"{BEDROCK}/amazon.nova-pro-v1%3A0/converse",
        _CONVERSE,
        encoded({"output": {"message": {"content": _CONVERSE_BLOCKS}}, "usage": _CONVERSE_USAGE}),
    ),
    "converse stream": Exchange(
        f"{BEDROCK}/amazon.nova-pro-v1%3A0/converse-stream",
        _CONVERSE,
        b"".join(aws_message(*event) for event in _CONVERSE_EVENTS),
    ),
    "nova stream": Exchange(
        f"{BEDROCK}/amazon.nova-pro-v1%3A0/invoke-with-response-stream",
        _CONVERSE,
        aws_chunks(*({name: event} for name, event in _CONVERSE_EVENTS)),
    ),
    "ollama stream": Exchange(
        "http://localhost:11434/api/chat",
        {"model": "llama3:8b", "messages": HELLO},
        b"".join(encoded(event) + b"\n" for event in _OLLAMA_EVENTS),
    ),
    "cohere": Exchange(
        "https://api.cohere.com/v2/chat", _COHERE, encoded(_COHERE_END | {"message": _CHAT_MESSAGE})
    ),
    "cohere stream": Exchange(
        "https://api.cohere.com/v2/chat", _COHERE | _STREAM, sse(*_COHERE_EVENTS)
    ),
}
