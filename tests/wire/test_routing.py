"""Which requests are model calls, which start spend unseen, and which are none of our business."""

import subprocess
import sys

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
    VERTEX,
    ask,
)

from agentguard import wire
from agentguard.budget.inputs import InputMemory
from agentguard.shim.routes import is_billable
from agentguard.wire import values
from agentguard.wire.apis import APIS
from agentguard.wire.model import Kind
from agentguard.wire.routing import _candidates

AZURE = "https://team.openai.azure.com/openai"
AWS = "https://bedrock.us-east-1.amazonaws.com"
ANTHROPIC = "https://api.anthropic.com/v1"
CREATE = {"type": "response.create", "model": "m"}
PROMPT = {"model": "m", "prompt": "Hi"}
INPUT = {"model": "m", "input": "Hi"}
CONVERSATION = {"model": "m", "messages": HELLO}

CALLS = [
    ("POST", f"{LOCAL}/chat/completions", CONVERSATION, "chat", "m"),
    ("POST", f"{AZURE}/deployments/prod/chat/completions", {"messages": HELLO}, "chat", "prod"),
    ("POST", f"{VERTEX}/mistralai/models/m:rawPredict", CONVERSATION, "chat", "m"),
    ("POST", f"{LOCAL}/v1/completions", PROMPT, "completions", "m"),
    ("POST", f"{LOCAL}/v1/responses/", INPUT, "responses", "m"),
    ("POST", f"{LOCAL}/v1/responses/compact", INPUT, "responses", "m"),
    ("WS", "ws://127.0.0.1:8000/v1/responses", CREATE, "responses", "m"),
    ("WS", "wss://api.openai.com/v1/realtime?model=voice", CREATE, "realtime", "voice"),
    ("POST", f"{LOCAL}/v1/decisions", INPUT | {"questions": []}, "decisions", "m"),
    ("POST", f"{LOCAL}/anthropic/v1/messages", CONVERSATION, "messages", "m"),
    ("POST", f"{BEDROCK}/anthropic.c-v1%3A0/invoke", CONVERSATION, "messages", "anthropic.c-v1:0"),
    ("POST", f"{BEDROCK}/meta.llama3/invoke", PROMPT, "invoke", "meta.llama3"),
    ("POST", f"{BEDROCK}/arn%3Aaws%3Aprofile%2Fab/converse", {}, "converse", "arn:aws:profile/ab"),
    ("POST", f"{LOCAL}/v1/embeddings", INPUT, "embeddings", "m"),
    ("POST", f"{GEMINI}:embedContent", {"content": {}}, "embeddings", "gemini-4-neon"),
    (
        "POST",
        f"{VERTEX}/google/models/text-embedding-5:predict",
        {},
        "embeddings",
        "text-embedding-5",
    ),
    ("POST", f"{LOCAL}/api/generate", PROMPT, "ollama", "m"),
    ("POST", f"{LOCAL}/api/embed", INPUT, "ollama-embed", "m"),
    ("POST", f"{LOCAL}/v1/images/generations", {"prompt": "A cat"}, "images", "dall-e-2"),
    ("POST", f"{GOOGLE}/models/imagen-4:predict", {}, "images", "imagen-4"),
    ("POST", f"{LOCAL}/v1/audio/speech", INPUT, "speech", "m"),
    ("POST", f"{LOCAL}/v1/audio/translations", {"model": "m"}, "transcription", "m"),
]
POLLS = [
    ("GET", f"{RESPONSES}/resp_1"),
    ("POST", f"{RESPONSES}/resp_1/cancel"),
    ("POST", f"{OPENAI}/conversations"),
    ("POST", f"{OPENAI}/conversations/conv_1/items"),
    ("GET", f"{GOOGLE}/interactions/v1_a"),
    ("POST", f"{GOOGLE}/interactions/v1_a/cancel"),
]
UNMETERED = [
    ("POST", f"{LOCAL}/v1/batches", {"input_file_id": "f", "endpoint": "/v1/responses"}),
    ("POST", f"{LOCAL}/v1/messages/batches", {"requests": [{"custom_id": "a", "params": {}}]}),
    ("POST", f"{LOCAL}/v1/fine_tuning/jobs", {"model": "m", "training_file": "f"}),
    ("POST", f"{LOCAL}/v1/threads/t/runs", {"assistant_id": "asst_1"}),
    ("POST", f"{LOCAL}/v1/sessions", {"agent": "a", "environment_id": "e"}),
    ("POST", f"{LOCAL}/v1/agents/sessions", {"agent": {"model": "m"}}),
    ("POST", f"{LOCAL}/v1beta/interactions", {"agent": "deep-research", "input": "Why?"}),
    ("POST", f"{LOCAL}/v1/videos", {"model": "sora-2", "prompt": "A cat"}),
    ("WS", "ws://127.0.0.1/ws/google.ai.GenerativeService.BidiGenerateContent", {"setup": {}}),
    ("WS", "wss://api.openai.com/v1/live/sessions", {"type": "session.start"}),
    ("WS", "wss://api.openai.com/v1/realtime/translations", {"type": "session.update"}),
    *(
        ("POST", url, {})
        for url in (
            "https://api.mistral.ai/v1/batch/jobs",
            "https://api.mistral.ai/v1/ocr",
            f"{GEMINI}:batchGenerateContent",
            f"{GOOGLE}/models/veo-3:predictLongRunning",
            f"{GOOGLE}/tunedModels",
            f"{GOOGLE}/triggers",
            f"{GOOGLE}/cachedContents",
            f"{GOOGLE}/reasoningEngines/1:query",
            f"{VERTEX}/google/models/lyria-002:predict",
            f"{AWS}/model-invocation-job",
            f"{AWS}/agents/a/agentAliases/b/sessions/c/text",
            f"{AWS}/retrieveAndGenerate",
            f"{AWS}/runtimes/a/invocations",
            f"{BEDROCK}/amazon.nova-sonic/invoke-with-bidirectional-stream",
            f"{ANTHROPIC}/sessions/s/events",
            f"{ANTHROPIC}/deployments/d/run",
            f"{ANTHROPIC}/dreams",
            f"{OPENAI}/fine_tuning/alpha/graders/run",
            f"{OPENAI}/evals/e/runs",
            f"{OPENAI}/threads/t/runs/r/submit_tool_outputs",
            f"{OPENAI}/agents/sessions/s/events",
            f"{OPENAI}/agents/automations/a/invocations",
            f"{OPENAI}/containers",
            f"{OPENAI}/vector_stores",
            f"{OPENAI}/realtime/calls",
            f"{OPENAI}/live/sessions/s/accept",
        )
    ),
]
OTHER = "https://api.example.com"
NOT_BILLABLE = [
    ("POST", f"{OTHER}/v1/messages", {"to": "+100", "messages": [{"text": "Hi"}]}),
    ("POST", f"{OTHER}/v1/messages", b"to=%2B100&text=Hi"),
    ("POST", f"{OTHER}/v1/messages", [{"model": "m"}]),
    ("POST", f"{OTHER}/surveys/1/responses", {"answers": [1], "model": "Corolla"}),
    ("GET", f"{OTHER}/surveys/1/responses/12", b""),
    ("POST", f"{OTHER}/v1/conversations", {"subject": "A late parcel"}),
    ("POST", f"{OTHER}/v1/messages", b'{"to": "a"}\n{"to": "b"}'),
    ("POST", f"{OTHER}/v1/batches", {"endpoint": "orders", "items": []}),
    ("POST", f"{OTHER}/v1/sessions", {"user": "a", "agent": "Firefox"}),
    ("POST", f"{OTHER}/threads/1/runs", {"assistant_id": "my-graph", "input": {}}),
    ("POST", f"{OTHER}/courses/1/completions", {"student": 1}),
    ("POST", f"{OTHER}/v1/decisions", {"model": "credit", "input": {"age": 30}}),
    ("POST", f"{OTHER}/v1/interactions", {"agent": "Sam", "input": "A phone call"}),
    ("GET", f"{OTHER}/v1/interactions/7", b""),
    ("POST", f"{OTHER}/v1/videos", {"title": "A cat"}),
    ("POST", f"{OTHER}/v1/containers", {"image": "debian"}),
    ("POST", f"{OTHER}/v2/chat", {"room": 1, "message": "Hi"}),
    ("POST", f"{OTHER}/v1/models/my-embedding:predict", {"instances": [1]}),
    ("POST", f"{OTHER}/model/sales/invoke", {"input": 1}),
    ("WS", "wss://api.example.com/realtime", {"type": "subscribe"}),
    ("WS", "wss://api.openai.com/v1/realtime", {"type": "input_audio_buffer.append"}),
    ("WS", "wss://api.openai.com/v1/responses", b"\x00\x01"),
    ("POST", f"{OPENAI}/threads/t/messages", {"role": "user", "content": "Hi"}),
    ("POST", f"{OPENAI}/batches/b/cancel", b""),
    ("GET", f"{OPENAI}/batches", b""),
    ("GET", CHAT, b""),
    ("POST", f"{RESPONSES}/input_tokens", INPUT),
    ("POST", f"{MESSAGES}/count_tokens", CONVERSATION),
    ("POST", f"{GEMINI}:countTokens", {}),
    ("POST", f"{VERTEX}/anthropic/models/count-tokens:rawPredict", CONVERSATION),
    ("POST", f"{BEDROCK}/anthropic.claude/count-tokens", {}),
    ("POST", "http://[broken/v1/messages", CONVERSATION),
]
BILLABLE = [
    *(case[:2] for case in CALLS + POLLS + UNMETERED),
    *(("POST", exchange.url) for exchange in EXCHANGES.values()),
]


@pytest.mark.parametrize(("method", "url", "body", "api", "model"), CALLS)
def test_a_model_call_is_recognised(method, url, body, api, model):
    request = ask(url, body, method)
    assert (request.kind, request.api, request.model) == (Kind.CALL, api, model)


@pytest.mark.parametrize(("method", "url"), POLLS)
def test_a_free_request_that_bears_on_a_call_is_a_poll(method, url):
    assert ask(url, b"", method).kind is Kind.POLL


@pytest.mark.parametrize(("method", "url", "body"), UNMETERED)
def test_spend_that_cannot_be_metered_is_named(method, url, body):
    assert ask(url, body, method).kind is Kind.UNMETERED


@pytest.mark.parametrize(("method", "url", "body"), NOT_BILLABLE)
def test_other_requests_are_left_alone(method, url, body):
    assert ask(url, body, method) is None


def test_the_shim_lets_no_api_slip_past():
    paths = [(method, "/" + url.split("/", 3)[3]) for method, url in BILLABLE]
    assert [case for case in paths if not is_billable(*case)] == []
    tried = {api for case in BILLABLE for api, _ in _candidates(*case)}
    assert [api.path for api in APIS if api not in tried] == []


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/v1/models"),
        ("POST", "/v1/traces/ingest"),
        ("POST", "/db/query"),
        ("PUT", "/messages"),
    ],
)
def test_the_shim_keeps_ordinary_requests_to_itself(method, path):
    assert not is_billable(method, path)


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("http://localhost:11434/v1/chat/completions", "localhost:11434"),
        ("https://user:secret@API.openai.com:443/v1/chat/completions", "api.openai.com"),
    ],
)
def test_a_host_keeps_an_unusual_port_and_no_password(url, host):
    assert ask(url, CONVERSATION).host == host


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b'{"model": "m", "messages": [', "is not valid JSON"),
        (b'{"model": "m", "messages": %b}' % (b"[" * 10**5 + b"]" * 10**5), "is nested too deeply"),
        (b'{"model": "m", "messages": "%b"}' % (b"x" * 2**20), "is larger than 1 MB"),
    ],
    ids=["broken", "deep", "large"],
)
def test_a_body_that_cannot_be_read_is_still_a_call(body, reason, monkeypatch):
    monkeypatch.setattr(values, "MAX_BYTES", 2**20)
    request = ask(f"{LOCAL}/v1/messages", body)

    assert (request.model, request.unreadable, request.editable) == ("m", reason, False)
    assert InputMemory().bound(request) > len(body)
    assert wire.edit(request, output_cap=10, ask_usage=True) == body


def test_twenty_megabytes_and_two_hundred_levels_are_read():
    nested = "end"
    for _ in range(200):
        nested = {"url": nested}
    call = {"type": "tool_use", "id": "t", "name": "look", "input": nested}
    turns = [{"role": "user", "content": "word " * 4_000_000}, {"content": [call]}]
    request = ask(MESSAGES, {"model": "m", "messages": turns})

    assert request.editable
    assert request.history.messages[1].tool_calls[0].name == "look"


def test_importing_the_decoders_loads_nothing_heavy():
    code = "import sys, agentguard.wire; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"pydantic", "asyncio", "rich", "ssl"} & set(loaded.stdout.split())
