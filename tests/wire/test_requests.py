"""What a request says about its cost, and about the conversation so far."""

import pytest
from wire.exchanges import BEDROCK, CHAT, GEMINI, GOOGLE, HELLO, MESSAGES, OPENAI, RESPONSES, ask

from agentguard.budget.inputs import InputMemory
from agentguard.pricing import PriceBook
from agentguard.wire.model import Message, ToolCall, ToolResult

GENERATE = f"{GEMINI}:generateContent"
CONVERSE = f"{BEDROCK}/a.b/converse"


def user(*blocks):
    return [{"role": "user", "content": list(blocks)}]


@pytest.mark.parametrize(
    ("url", "body", "repeatable", "unbounded"),
    [
        (CHAT, {"tools": [{"type": "function"}]}, True, False),
        (CHAT, {"stream": True}, False, False),
        (CHAT, {"web_search_options": {}}, False, True),
        (CHAT, {"messages": user({"image_url": {"url": "https://a/b.png"}})}, True, True),
        (CHAT, {"messages": user({"image_url": {"url": "data:image/png;base64,AA"}})}, True, False),
        (RESPONSES, {"previous_response_id": "resp_1", "store": True}, True, False),
        (RESPONSES, {"conversation": {"id": "conv_1"}}, False, False),
        (RESPONSES, {"background": True}, False, False),
        (RESPONSES, {"tools": [{"type": "shell"}, {"type": "apply_patch"}]}, True, False),
        (
            RESPONSES,
            {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]},
            False,
            True,
        ),
        (RESPONSES, {"tools": [{"type": "not_invented_yet"}]}, False, True),
        (RESPONSES, {"input": user({"type": "input_file", "file_id": "f"})}, True, True),
        (MESSAGES, {"tools": [{"name": "web_search"}, {"type": "bash_20250124"}]}, True, False),
        (MESSAGES, {"container": "c"}, False, False),
        (MESSAGES, {"mcp_servers": [{"url": "https://a"}]}, False, True),
        (
            MESSAGES,
            {"messages": user({"type": "tool_use", "input": {"file": "https://a"}})},
            True,
            False,
        ),
        (GENERATE, {"tools": [{"function_declarations": []}]}, True, False),
        (GENERATE, {"tools": {"googleSearch": {}}}, False, True),
        (GENERATE, {"contents": [{"parts": [{"file_data": {"file_uri": "gs://a"}}]}]}, True, True),
        (CONVERSE, {"toolConfig": {"tools": [{"toolSpec": {}}, {"cachePoint": {}}]}}, True, False),
        (
            CONVERSE,
            {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}},
            False,
            True,
        ),
    ],
)
def test_whether_a_call_can_be_asked_again_and_whether_it_bounds_its_cost(
    url, body, repeatable, unbounded
):
    request = ask(url, body)
    assert (request.repeatable, request.unbounded) == (repeatable, unbounded)


@pytest.mark.parametrize(
    ("url", "body", "searches"),
    [
        (MESSAGES, {"tools": [{"type": "web_search_20250305"}]}, 10),
        (MESSAGES, {"tools": [{"type": "web_search_20250305", "max_uses": 40}]}, 40),
        (RESPONSES, {"tools": [{"type": "web_search"}], "max_tool_calls": 2}, 2),
    ],
)
def test_tool_fees_are_reserved_up_to_the_limit_that_the_request_sets(url, body, searches):
    assert ask(url, body).units == {"web_search": searches}


def test_an_ordinary_web_search_fits_under_a_dollar():
    body = {
        "model": "claude-opus-5-6",
        "messages": HELLO,
        "tools": [{"type": "web_search_20250305"}],
    }
    request = ask(MESSAGES, body)
    price = PriceBook({request.model: "4/20"}).find(request.model, request.host, 0)
    upfront, per_token = price.ceiling(request, InputMemory().bound(request), None)
    assert upfront + 10_000 * per_token < 10**9


@pytest.mark.parametrize(
    ("url", "body", "field", "value"),
    [
        (CHAT, {"n": 3}, "choices", 3),
        (CHAT, {"max_tokens": "70"}, "output_cap", 70),
        (CHAT, {"service_tier": "auto"}, "tier", None),
        (f"{OPENAI}/completions", {"prompt": ["a", "b"], "best_of": 3}, "choices", 6),
        (f"{OPENAI}/completions", {"prompt": [1, 2]}, "choices", 1),
        (f"{OPENAI}/embeddings", {"input": "a"}, "output_cap", 0),
        (RESPONSES, {"background_options": {"completion_window": "8h"}}, "tier", "background-8h"),
        (RESPONSES, {"prompt_cache_options": {"ttl": "12h"}}, "cache_write", "long"),
        (MESSAGES, {"messages": HELLO}, "cache_write", None),
        (MESSAGES, {"system": [{"cache_control": {"type": "ephemeral"}}]}, "cache_write", "short"),
        (MESSAGES, {"messages": user({"cache_control": {"ttl": "1h"}})}, "cache_write", "long"),
        (MESSAGES, {"speed": "fast"}, "tier", "fast"),
        (MESSAGES, {"inference_geo": "us"}, "region", "us"),
        (GENERATE, {"generationConfig": {"candidateCount": 2}}, "choices", 2),
        (CONVERSE, {"system": [{"cachePoint": {"type": "default"}}]}, "cache_write", "short"),
        (f"{BEDROCK}/meta.llama3/invoke", {"prompt": "a", "max_gen_len": 9}, "output_cap", 9),
    ],
)
def test_what_a_request_asks_for(url, body, field, value):
    assert getattr(ask(url, body), field) == value


LOOK = {"id": "t1", "name": "look"}
HISTORIES = {
    CHAT: {
        "messages": [
            {
                "role": "assistant",
                "tool_calls": [{"id": "t1", "function": {"name": "look", "arguments": '{"q": 1}'}}],
            },
            {"role": "tool", "tool_call_id": "t1", "content": [{"type": "text", "text": "found"}]},
        ]
    },
    RESPONSES: {
        "input": [
            {"type": "function_call", "call_id": "t1", "name": "look", "arguments": '{"q": 1}'},
            {"type": "function_call_output", "call_id": "t1", "output": "found"},
        ]
    },
    MESSAGES: {
        "messages": [
            {"role": "assistant", "content": [LOOK | {"type": "tool_use", "input": {"q": 1}}]},
            *user({"type": "tool_result", "tool_use_id": "t1", "content": "found"}),
        ]
    },
    GENERATE: {
        "contents": [
            {"role": "model", "parts": [{"function_call": LOOK | {"args": {"q": 1}}}]},
            {"parts": [{"functionResponse": LOOK | {"response": {"result": "found"}}}]},
        ]
    },
    f"{GOOGLE}/interactions": {
        "model": "m",
        "input": [
            LOOK | {"type": "function_call", "arguments": {"q": 1}},
            {"type": "function_result", "call_id": "t1", "result": "found"},
        ],
    },
    CONVERSE: {
        "messages": [
            {
                "role": "assistant",
                "content": [{"toolUse": {"toolUseId": "t1", "name": "look", "input": {"q": 1}}}],
            },
            *user({"toolResult": {"toolUseId": "t1", "content": [{"text": "found"}]}}),
        ]
    },
}


@pytest.mark.parametrize("url", HISTORIES)
def test_a_tool_call_and_its_result_read_the_same_in_every_api(url):
    assert list(ask(url, HISTORIES[url]).history.messages) == [
        Message("assistant", tool_calls=(ToolCall("t1", "look", '{"q": 1}'),)),
        Message("tool", tool_results=(ToolResult("t1", "found"),)),
    ]


def test_a_screenshot_stands_as_a_digest_of_its_content():
    def seen(data):
        image = {"type": "image", "source": {"type": "base64", "data": data * 1000}}
        result = {"type": "tool_result", "content": [image], "is_error": True}
        return ask(MESSAGES, {"messages": user(result)}).history.messages[-1].tool_results[0]

    assert seen("AAAA") == seen("AAAA") != seen("BBBB")
    assert len(seen("AAAA").text) < 40
    assert seen("AAAA").is_error


def test_the_preamble_changes_with_the_system_prompt_and_not_with_the_settings():
    def preamble(system, temperature):
        body = {"systemInstruction": system, "generationConfig": {"temperature": temperature}}
        return ask(GENERATE, body).history.preamble

    assert preamble("Be brief", 0) == preamble("Be brief", 1) != preamble("Be kind", 0)
