"""Every other test trusts the provider, so it is checked here against the real SDKs."""

import json
import ssl
import subprocess
import sys
from decimal import Decimal

import anthropic
import httpx2
import openai
import pytest
from google import genai
from support import Answer

HELLO = [{"role": "user", "content": "hello"}]
LOOKUP = Answer("Let me look.", [("lookup", {"city": "Oslo"})], output_tokens=100)


def openai_client(provider):
    return openai.OpenAI(base_url=f"{provider.url}/v1", api_key="dummy")


def ask_chat(provider, stream, cap):
    chat = openai_client(provider).chat.completions
    request = {"model": "gpt-6.2-sol", "messages": HELLO, "max_completion_tokens": cap}
    if stream:
        with chat.stream(**request, stream_options={"include_usage": True}) as events:
            reply = events.until_done().current_completion_snapshot
    else:
        reply = chat.create(**request)
    message = reply.choices[0].message
    tools = [(t.function.name, json.loads(t.function.arguments)) for t in message.tool_calls or ()]
    cut = reply.choices[0].finish_reason == "length"
    return message.content, tools, reply.usage.completion_tokens, cut


def ask_responses(provider, stream, cap):
    responses = openai_client(provider).responses
    request = {"model": "gpt-6.2-sol", "input": "hello", "max_output_tokens": cap}
    if stream:
        with responses.stream(**request) as events:
            reply = list(events)[-1].response
    else:
        reply = responses.create(**request)
    tools = [(item.name, json.loads(item.arguments)) for item in reply.output[1:]]
    return reply.output_text, tools, reply.usage.output_tokens, reply.status == "incomplete"


def ask_messages(provider, stream, cap):
    messages = anthropic.Anthropic(base_url=provider.url, api_key="dummy").messages
    request = {"model": "claude-sonnet-5-6", "messages": HELLO, "max_tokens": cap}
    if stream:
        with messages.stream(**request) as events:
            reply = events.get_final_message()
    else:
        reply = messages.create(**request)
    tools = [(block.name, block.input) for block in reply.content[1:]]
    cut = reply.stop_reason == "max_tokens"
    return reply.content[0].text, tools, reply.usage.output_tokens, cut


def ask_gemini(provider, stream, cap):
    client = genai.Client(api_key="dummy", http_options={"base_url": provider.url})
    request = {"model": "gemini-4-argon", "contents": "hello", "config": {"max_output_tokens": cap}}
    if stream:
        chunks = list(client.models.generate_content_stream(**request))
    else:
        chunks = [client.models.generate_content(**request)]
    text = "".join(part.text or "" for chunk in chunks for part in chunk.parts)
    tools = [(call.name, call.args) for call in chunks[-1].function_calls or ()]
    cut = chunks[-1].candidates[0].finish_reason == "MAX_TOKENS"
    return text, tools, chunks[-1].usage_metadata.candidates_token_count, cut


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("ask", [ask_chat, ask_responses, ask_messages, ask_gemini])
def test_the_sdks_read_whole_and_cut_answers(provider, ask, stream):
    provider.script = lambda call: LOOKUP
    assert ask(provider, stream, 100) == (LOOKUP.text, LOOKUP.tools, 100, False)
    assert ask(provider, stream, 50) == ("Let me", [], 50, True)
    assert [charge.output_tokens for charge in provider.charges] == [100, 50]


def test_the_bill_follows_the_published_rates(provider):
    provider.script = lambda call: Answer(
        "hi", input_tokens=1600, cache_read_tokens=500, cache_write_tokens=100, output_tokens=200
    )
    ask_messages(provider, False, 1000)
    assert provider.bill == Decimal("0.0043")  # 1000 x 2 + 500 x 0.1 + 100 x 2.5 + 200 x 10


def test_a_chat_stream_has_no_usage_unless_asked(provider):
    chat = openai_client(provider).chat.completions
    chunks = list(chat.create(model="gpt-6.2-sol", messages=HELLO, stream=True))
    assert {chunk.usage for chunk in chunks} == {None}


def test_a_stored_response_counts_as_input(provider):
    responses = openai_client(provider).responses
    first = responses.create(model="gpt-6.2-sol", input="hello")
    second = responses.create(model="gpt-6.2-sol", input="hello", previous_response_id=first.id)
    assert second.usage.input_tokens == first.usage.total_tokens + first.usage.input_tokens
    assert [call.step for call in provider.calls] == [0, 1]


def test_embeddings_bill_input_alone(provider):
    embeddings = openai_client(provider).embeddings
    assert len(embeddings.create(model="text-embedding-3-small", input=["a", "b"]).data) == 2
    assert provider.bill == provider.charges[0].input_tokens * Decimal("0.02e-6")


@pytest.mark.parametrize(
    "fields", [{"max_tokens": 128_001}, {"max_tokens": 2000, "thinking": {"budget_tokens": 2000}}]
)
def test_an_impossible_cap_is_rejected_and_free(provider, fields):
    body = {"model": "claude-sonnet-5-6", "messages": HELLO, **fields}
    assert httpx2.post(f"{provider.url}/v1/messages", json=body).status_code == 400
    assert (len(provider.rejections), provider.bill) == (1, 0)


@pytest.mark.parametrize("stream", [False, True])
def test_gzip_over_tls(tls_provider, stream):
    tls_provider.script = lambda call: Answer("packed", chunks=1, gzip=True)
    reply = httpx2.post(
        f"{tls_provider.url}/v1/chat/completions",
        json={"model": "gpt-6.2-sol", "messages": HELLO, "stream": stream},
        verify=ssl.create_default_context(cafile=tls_provider.ca_file),
    )
    assert reply.headers["content-encoding"] == "gzip"
    assert "packed" in reply.text


def test_it_runs_as_a_process_of_its_own():
    command = [sys.executable, "-m", "agentguard.demo.serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        url = server.stdout.readline().decode().strip()
        httpx2.post(f"{url}/chat/completions", json={"model": "gpt-4o", "messages": HELLO})
        assert httpx2.get(f"{url}/bill").json()["calls"] == 1
    assert server.returncode == 0
