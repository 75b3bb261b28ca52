"""Gemini generateContent."""

from collections.abc import Iterator

from agentguard.demo.apis.common import Completion, count_tokens, text_of, to_json
from agentguard.demo.script import Call, Json

STATUS_NAMES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}


def read(path: str, body: Json) -> Call:
    model, _, method = path.rpartition("/")[2].rpartition(":")
    history, tools = body["contents"], body.get("tools") or []
    config = body.get("generationConfig") or body.get("generation_config") or {}
    return Call(
        "gemini",
        model,
        body,
        count_tokens(history, body.get("systemInstruction"), tools),
        stream=method == "streamGenerateContent",
        output_cap=config.get("maxOutputTokens") or config.get("max_output_tokens"),
        prompt=text_of(history[-1]["parts"]),
        step=sum(content.get("role") == "model" for content in history),
        tools=[
            each["name"]
            for tool in tools
            for each in tool.get("functionDeclarations") or tool.get("function_declarations", ())
        ],
    )


def reply(completion: Completion) -> Json:
    return _last_chunk(completion, completion.text)


def events(completion: Completion) -> Iterator[bytes]:
    *pieces, last_piece = completion.pieces() or [""]
    tokens = completion.charge.input_tokens
    so_far = {"promptTokenCount": tokens, "totalTokenCount": tokens}
    for piece in pieces:
        yield b"data: %b\r\n\r\n" % to_json(_chunk(completion, [{"text": piece}], so_far))
    yield b"data: %b\r\n\r\n" % to_json(_last_chunk(completion, last_piece))


def error(status: int, message: str) -> Json:
    name = STATUS_NAMES.get(status, "INTERNAL")
    return {"error": {"code": status, "message": message, "status": name}}


def _last_chunk(completion: Completion, text: str) -> Json:
    charge = completion.charge
    parts: list[Json] = [{"text": text}] if text else []
    parts += [{"functionCall": {"name": t.name, "args": t.arguments}} for t in completion.tools]
    counts = {
        "promptTokenCount": charge.input_tokens,
        "cachedContentTokenCount": charge.cache_read_tokens,
        "candidatesTokenCount": charge.output_tokens - charge.reasoning_tokens,
        "thoughtsTokenCount": charge.reasoning_tokens,
        "totalTokenCount": charge.input_tokens + charge.output_tokens,
    }
    usage = {name: count for name, count in counts.items() if count}
    return _chunk(completion, parts, usage, finishReason="MAX_TOKENS" if charge.cut else "STOP")


def _chunk(completion: Completion, parts: list[Json], usage: Json, **ending: str) -> Json:
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "index": 0, **ending}],
        "usageMetadata": usage,
        "modelVersion": completion.charge.model,
        "responseId": f"response-{completion.call.number}",
    }
