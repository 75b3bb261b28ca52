"""Each provider's way of counting, read into one Usage."""

import pytest
from wire.exchanges import (
    BEDROCK,
    CHAT,
    GEMINI,
    GOOGLE,
    MESSAGES,
    OPENAI,
    RESPONSE,
    RESPONSE_EVENTS,
    RESPONSES,
    VERTEX,
    answer,
    ask,
    aws_chunks,
    sse,
)

from agentguard.wire.model import Usage

GENERATE = f"{GEMINI}:generateContent"
TOKENS = {"input_tokens": 100, "output_tokens": 10}
CHAT_TOKENS = {"prompt_tokens": 100, "completion_tokens": 10}

CASES = {
    "chat cache and reasoning": (
        CHAT,
        {
            "service_tier": "priority",
            "usage": CHAT_TOKENS
            | {
                "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
                "completion_tokens_details": {"reasoning_tokens": 4},
            },
        },
        Usage(100, 10, 60, 30, reasoning_tokens=4, tier="priority"),
    ),
    "chat thinking left out of the output": (
        CHAT,
        {"usage": CHAT_TOKENS | {"total_tokens": 170}},
        Usage(100, 70, reasoning_tokens=60),
    ),
    "deepseek cache": (
        CHAT,
        {"usage": CHAT_TOKENS | {"prompt_cache_hit_tokens": 64}},
        Usage(100, 10, 64),
    ),
    "responses long cache write and tool fees": (
        RESPONSES,
        {
            "usage": TOKENS
            | {
                "input_tokens_details": {
                    "cache_write_tokens": 50,
                    "cache_write_tokens_details": {"ttl_12h_tokens": 20},
                }
            },
            "tool_usage": {"web_search": {"num_requests": 1}},
            "output": [
                {"type": kind}
                for kind in ("web_search_call", "web_search_call", "file_search_call")
            ],
        },
        Usage(100, 10, 0, 50, 20, units={"web_search": 1, "file_search": 1}),
    ),
    "responses searches counted from the output": (
        RESPONSES,
        {
            "usage": TOKENS,
            "output": [
                {"type": "web_search_call", "action": {"type": kind}}
                for kind in ("search", "open_page")
            ],
        },
        Usage(100, 10, units={"web_search": 1}),
    ),
    "messages cache beside the input": (
        MESSAGES,
        {
            "usage": TOKENS
            | {
                "cache_read_input_tokens": 1000,
                "cache_creation_input_tokens": 300,
                "cache_creation": {"ephemeral_1h_input_tokens": 200},
                "server_tool_use": {"web_search_requests": 2},
                "service_tier": "standard",
                "speed": "fast",
                "inference_geo": "us",
            }
        },
        Usage(1400, 10, 1000, 300, 200, units={"web_search": 2}, tier="fast", region="us"),
    ),
    "gemini thoughts, tools and grounding": (
        GENERATE,
        {
            "candidates": [{"groundingMetadata": {"webSearchQueries": ["a", "b", ""]}}],
            "usageMetadata": {
                "promptTokenCount": 100,
                "cachedContentTokenCount": 40,
                "toolUsePromptTokenCount": 5,
                "candidatesTokenCount": 2060,
                "thoughtsTokenCount": 1939,
                "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 30}],
                "trafficType": "ON_DEMAND_FLEX",
            },
        },
        Usage(
            105,
            3999,
            40,
            reasoning_tokens=1939,
            audio_input_tokens=30,
            units={"web_search": 2},
            tier="flex",
        ),
    ),
    "converse long cache write": (
        f"{BEDROCK}/a.b/converse",
        {
            "usage": {
                "inputTokens": 100,
                "outputTokens": 10,
                "cacheWriteInputTokens": 50,
                "cacheWriteInputTokenCount": 50,
                "cacheDetails": [{"ttl": "1h", "inputTokens": 20}],
            }
        },
        Usage(150, 10, 0, 50, 20),
    ),
    "titan": (
        f"{BEDROCK}/amazon.titan-text/invoke",
        {"inputTextTokenCount": 100, "results": [{"tokenCount": 10}]},
        Usage(100, 10),
    ),
    "embeddings": (
        f"{OPENAI}/embeddings",
        {"data": [[0.1]], "usage": {"prompt_tokens": 9}},
        Usage(9),
    ),
    "vertex embeddings": (
        f"{VERTEX}/google/models/gemini-embedding-001:predict",
        {"predictions": [{"embeddings": {"statistics": {"token_count": 4}}}] * 2},
        Usage(8),
    ),
    "images by the piece": (
        f"{OPENAI}/images/generations",
        {"data": [{}, {}]},
        Usage(units={"image": 2}),
    ),
    "images by the token": (
        f"{OPENAI}/images/generations",
        {"data": [{}], "usage": TOKENS},
        Usage(100, 10, image_output_tokens=10),
    ),
    "transcription by the second": (
        f"{OPENAI}/audio/transcriptions",
        {"usage": {"type": "duration", "seconds": 7}},
        Usage(units={"second": 7}),
    ),
    "google's decisions": (
        f"{GOOGLE}/decisions",
        {"usage": {"total_input_tokens": 100, "total_tokens": 110}},
        Usage(100, 10),
    ),
}


@pytest.mark.parametrize(("url", "body", "usage"), CASES.values(), ids=CASES)
def test_usage(url, body, usage):
    reply = answer(ask(url, {"model": "m", "questions": []}), body)
    assert reply.complete
    assert reply.usage == usage


@pytest.mark.parametrize(
    "usage", [None, {}, {"prompt_tokens": 5}, {"prompt_tokens": -5, "completion_tokens": 1}, "many"]
)
def test_usage_with_a_part_missing_is_not_taken_for_zero(usage):
    assert not answer(ask(CHAT, {}), {"usage": usage}).complete


def test_work_that_the_top_level_omits_is_billed_on_top():
    iterations = [
        {"type": "compaction", "input_tokens": 55_000, "output_tokens": 900},
        {"type": "advisor_message", "model": "wise", "input_tokens": 2500, "output_tokens": 20},
        {"type": "message", "model": "declined", "input_tokens": 90, "output_tokens": 3},
        {"type": "fallback_message", "model": "served", **TOKENS},
    ]
    reply = answer(ask(MESSAGES, {}), {"usage": TOKENS | {"iterations": iterations}})

    assert reply.usage == Usage(100, 10)
    assert reply.extra_usage == (
        Usage(55_000, 900),
        Usage(2500, 20, model="wise"),
        Usage(90, 3, model="declined"),
    )


def test_an_image_made_by_a_tool_is_billed_at_the_image_model():
    body = {
        "usage": TOKENS,
        "tools": [{"type": "image_generation", "model": "gpt-image-2"}],
        "tool_usage": {"image_gen": {"input_tokens": 5, "output_tokens": 4000}},
        "output": [{"type": "image_generation_call"}],
    }
    reply = answer(ask(RESPONSES, {}), body)
    assert reply.usage.units == {}
    assert [(u.model, u.output_tokens) for u in reply.extra_usage] == [("gpt-image-2", 4000)]


def test_a_cost_that_the_host_states_is_kept():
    assert answer(ask(CHAT, {}), {"usage": CHAT_TOKENS | {"cost": 0.25}}).billed_usd == 0.25


def test_a_background_response_is_pending_until_a_poll_brings_its_usage():
    queued = {"id": "resp_1", "status": "queued", "background": True, "usage": None}
    started = answer(ask(RESPONSES, {"background": True}), queued)
    poll = ask(f"{RESPONSES}/resp_1?stream=true", b"", "GET")
    finished = answer(poll, sse(*RESPONSE_EVENTS))

    assert (started.id, started.pending, started.complete) == ("resp_1", True, False)
    assert poll.stream
    assert (finished.id, finished.pending, finished.complete) == ("resp_1", False, True)


def test_a_websocket_reply_is_complete_at_its_last_frame():
    request = ask("wss://api.openai.com/v1/responses", {"type": "response.create"}, "WS")
    assert not answer(request, *RESPONSE_EVENTS[:-1], b"\xff binary").complete
    assert answer(request, b"\xff binary", *RESPONSE_EVENTS).usage == Usage(120, 30)


def test_a_realtime_response_is_not_confused_by_the_rest_of_its_session():
    request = ask("wss://api.openai.com/v1/realtime?model=m", {"type": "response.create"}, "WS")
    usage = TOKENS | {"input_token_details": {"audio_tokens": 80, "cached_tokens": 20}}
    reply = answer(
        request,
        {"type": "session.updated", "session": {"id": "sess_1"}},
        {"type": "response.created", "response": {"id": "resp_9", "status": "in_progress"}},
        {"type": "response.done", "response": {"id": "resp_9", "usage": usage}},
        {"type": "error", "error": {"message": "The buffer is empty"}},
        {"type": "response.done", "response": RESPONSE},
    )
    assert reply.usage == Usage(100, 10, 20, audio_input_tokens=80)
    assert not reply.failed


def test_bedrock_models_that_report_usage_only_in_headers_or_in_the_last_event():
    url, body = f"{BEDROCK}/mistral.mistral-7b/invoke", {"prompt": "Hi"}
    said = {"outputs": [{"text": "Hello", "stop_reason": "length"}]}
    headers = {"x-amzn-bedrock-input-token-count": "5", "x-amzn-bedrock-output-token-count": "2"}
    metrics = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 5, "outputTokenCount": 2}}

    assert not answer(ask(url, body), said).complete
    for reply in (
        answer(ask(url, body), said, headers=headers),
        answer(ask(f"{url}-with-response-stream", body), aws_chunks(said | metrics)),
    ):
        assert (reply.usage, reply.hit_cap, reply.message.text) == (Usage(5, 2), True, "Hello")


def test_speech_is_billed_by_its_characters_or_left_to_be_estimated():
    def spoken(model):
        request = ask(f"{OPENAI}/audio/speech", {"model": model, "input": "Héllo"})
        return answer(request, b"\x00\x00\x00\x20ftyp" * 9, content_type="audio/aac")

    assert spoken("tts-1").complete
    assert spoken("tts-1").usage == Usage(units={"character": 5})
    assert not spoken("gpt-4o-mini-tts").complete
