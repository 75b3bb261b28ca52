"""Writing an output cap or a request for usage into a body, and changing nothing else."""

import json
import re

import pytest
from wire.exchanges import (
    BEDROCK,
    CHAT,
    EXCHANGES,
    GEMINI,
    GOOGLE,
    HELLO,
    LOCAL,
    MESSAGES,
    OPENAI,
    RESPONSES,
    answer,
    ask,
    chat_chunk,
    encoded,
    sse,
)

from agentguard import wire

COMPATIBLE = f"{LOCAL}/v1/chat/completions"
GENERATE = f"{GEMINI}:generateContent"


def capped(url, body, cap=500):
    return json.loads(wire.edit(ask(url, body), output_cap=cap, ask_usage=False))


@pytest.mark.parametrize(
    ("url", "body", "change"),
    [
        (CHAT, {"model": "new"}, {"max_completion_tokens": 500}),
        (f"{LOCAL}/openai/deployments/d/chat/completions", {}, {"max_completion_tokens": 500}),
        (COMPATIBLE, {"model": "gpt-6.2-sol"}, {"max_completion_tokens": 500}),
        (COMPATIBLE, {"model": "llama-4"}, {"max_tokens": 500}),
        (COMPATIBLE, {"model": "gpt-oss-120b"}, {"max_tokens": 500}),
        (CHAT, {"model": "gpt-4o", "max_tokens": 900}, {"max_tokens": 500}),
        (CHAT, {"model": "o3", "max_tokens": None}, {"max_completion_tokens": 500}),
        (COMPATIBLE, {"max_completion_tokens": 900}, {"max_completion_tokens": 500}),
        (CHAT, {"max_tokens": 100}, {}),
        (f"{OPENAI}/completions", {"prompt": "It writes 16 tokens unless told otherwise"}, {}),
        (RESPONSES, {"model": "m"}, {"max_output_tokens": 500}),
        (MESSAGES, {"max_tokens": 128_000}, {"max_tokens": 500}),
        (MESSAGES, {"max_tokens": 9000, "thinking": {"budget_tokens": 2000}}, {"max_tokens": 2001}),
        (GENERATE, {}, {"generationConfig": {"maxOutputTokens": 500}}),
        (GENERATE, {"generationConfig": None}, {"generationConfig": {"maxOutputTokens": 500}}),
        (
            GENERATE,
            {"generation_config": {"top_k": 1, "max_output_tokens": 900}},
            {"generation_config": {"top_k": 1, "max_output_tokens": 500}},
        ),
        (
            f"{GOOGLE}/interactions",
            {"model": "m", "input": "Hi"},
            {"generation_config": {"max_output_tokens": 500}},
        ),
        (f"{BEDROCK}/a.b/converse", {}, {"inferenceConfig": {"maxTokens": 500}}),
    ],
)
def test_the_cap_goes_where_the_host_expects_it(url, body, change):
    assert capped(url, body) == body | change


def test_no_cap_is_below_what_the_api_accepts():
    assert capped(RESPONSES, {"model": "m"}, 3)["max_output_tokens"] == 16


@pytest.mark.parametrize("odd", [b"1", b"NaN", b"-Infinity", b"1e999", rb'"\ud83d \\ud83d NaN"'])
def test_everything_else_keeps_its_place_and_its_spelling(odd):
    fields = (
        b'"z":123456789012345678901234567890,"temperature":1.0,"top_p":1E-1,"odd":%b,'
        b'"messages":[{"content": "\\u00e9\\ud83d\\ude00 \xc3\xa9",  "odd": %b}],'
        b'"max_tokens":%b,"a":-0.0'
    )
    request = ask(CHAT, b"{%b}" % (fields % (odd, odd, b"900")))
    edited = wire.edit(request, output_cap=500, ask_usage=False)
    assert edited == b"{%b}" % (fields % (odd, odd, b"500"))


def test_a_signed_body_is_never_edited():
    request = ask(f"{BEDROCK}/anthropic.claude/invoke", {"messages": HELLO}, signed=True)
    assert not request.editable
    assert wire.edit(request, output_cap=5, ask_usage=True) == request.body


def test_usage_is_asked_for_beside_the_options_already_there():
    request = ask(CHAT, {"stream": True, "stream_options": {"include_obfuscation": False}})
    edited = wire.edit(request, output_cap=None, ask_usage=True)

    assert request.lacks_usage
    assert not ask(CHAT, edited).lacks_usage
    assert json.loads(edited)["stream_options"]["include_obfuscation"] is False


def test_only_the_chunk_that_we_asked_for_is_usage_only():
    usage = {"prompt_tokens": 1, "completion_tokens": 1}
    marks = wire.stream_marks(ask(CHAT, {"stream": True}), capped=False, asked_usage=True).encode()

    assert re.search(marks, sse({"choices": [], "usage": usage}))
    assert not re.search(marks, sse(chat_chunk({"content": '"usage": {'}, usage=None)))
    assert wire.is_usage_only(sse({"choices": [], "usage": usage}))
    assert not wire.is_usage_only(sse(chat_chunk({}, "stop", usage=usage)))
    assert not wire.is_usage_only(sse({"choices": [], "prompt_filter_results": []}))


CUT = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("chat stream", chat_chunk({}, "length")),
        ("responses stream", {"type": "response.incomplete", "response": CUT}),
        ("messages stream", {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}),
        ("gemini stream", {"candidates": [{"finishReason": "MAX_TOKENS"}]}),
        ("interactions stream", {"event_type": "interaction.completed", "interaction": CUT}),
        ("ollama stream", {"done": True, "done_reason": "length"}),
        ("cohere stream", {"type": "message-end", "delta": {"finish_reason": "MAX_TOKENS"}}),
    ],
)
def test_the_event_that_shows_a_cap_was_hit_is_marked(name, event):
    exchange = EXCHANGES[name]
    request = ask(exchange.url, exchange.request)
    marks = wire.stream_marks(request, capped=True, asked_usage=False).encode()

    assert re.search(marks, encoded(event))
    assert answer(request, sse(event)).hit_cap
    assert not re.search(marks, exchange.reply)


@pytest.mark.parametrize(
    ("status", "complaint", "blamed"),
    [
        (400, b"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.", {"cap"}),
        (400, b"maxOutputTokens must be below 8193", {"cap"}),
        (422, b'{"loc": ["body", "stream_options"], "msg": "Extra inputs"}', {"usage"}),
        (400, b"Invalid 'temperature'", set()),
        (429, b"Too many tokens a minute: lower max_tokens", set()),
    ],
)
def test_an_error_is_blamed_on_an_edit_only_if_it_names_it(status, complaint, blamed):
    assert wire.rejected_edits(ask(CHAT, {}), status, complaint) == blamed
