"""However a reply is split, cut or damaged, it is read the same or known to be incomplete."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wire.exchanges import (
    BEDROCK,
    CHAT,
    EXCHANGES,
    HELLO,
    answer,
    ask,
    aws_message,
    chat_chunk,
    encoded,
    sse,
)

from agentguard import wire
from agentguard.budget.inputs import InputMemory
from agentguard.wire import framing

each_exchange = pytest.mark.parametrize("exchange", EXCHANGES.values(), ids=EXCHANGES)
seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
USAGE_CHUNK = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
STREAM = ask(CHAT, {"model": "m", "messages": HELLO, "stream": True})
ODD_VALUES = (
    None,
    True,
    -1,
    1.5,
    10**30,
    "",
    "7",
    "\ud83d",
    float("nan"),
    [],
    [None],
    [[1]],
    {},
    {"a": {}},
)


def tokens(reply):
    return reply.usage.input_tokens, reply.usage.output_tokens


def with_one_odd_value(value):
    """The value, again and again, with each of its parts in turn replaced by something odd."""
    yield from ODD_VALUES
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: odd} for odd in with_one_odd_value(item))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], odd, *value[at + 1 :]] for odd in with_one_odd_value(item))


@each_exchange
def test_a_reply_gives_its_usage_its_text_and_its_tool_call(exchange):
    reply = answer(ask(exchange.url, exchange.request), exchange.reply)

    assert reply.complete
    assert tokens(reply) == (120, 30)
    assert not (reply.hit_cap or reply.failed or reply.pending)
    assert reply.message.text == "Héllo"
    [call] = reply.message.tool_calls
    assert (call.name, json.loads(call.arguments)) == ("look", {"q": 1})


@each_exchange
def test_a_split_at_any_byte_changes_nothing_and_a_cut_there_is_never_undercharged(exchange):
    request = ask(exchange.url, exchange.request)
    whole = answer(request, exchange.reply)
    for at in range(len(exchange.reply)):
        reader = wire.ReplyReader(request, "")
        reader.feed(exchange.reply[:at])
        so_far = reader.reply()
        assert not so_far.complete or tokens(so_far) == (120, 30), at
        reader.feed(exchange.reply[at:])
        assert reader.reply() == whole, at


@each_exchange
def test_a_reply_may_be_looked_at_after_every_byte(exchange):
    request = ask(exchange.url, exchange.request)
    reader = wire.ReplyReader(request, "")
    for byte in exchange.reply:
        reader.feed(bytes([byte]))
        reader.reply()
    assert reader.reply() == answer(request, exchange.reply)


@each_exchange
def test_a_spoiled_byte_never_lowers_a_complete_bill(exchange):
    request = ask(exchange.url, exchange.request)
    for at in range(len(exchange.reply)):
        reply = answer(request, exchange.reply[:at] + b"\x01" + exchange.reply[at + 1 :])
        assert not reply.complete or tokens(reply) == (120, 30), at


@each_exchange
@seeded
@given(st.data())
def test_spliced_bytes_never_crash(exchange, data):
    def spliced(original):
        start = data.draw(st.integers(0, len(original)))
        end = data.draw(st.integers(start, len(original)))
        return original[:start] + data.draw(st.binary(max_size=8)) + original[end:]

    request = ask(exchange.url, spliced(encoded(exchange.request)))
    if request is not None:
        assert InputMemory().bound(request) >= 0
        assert len(list(request.history.messages)) == len(request.history.messages)
    reply = answer(ask(exchange.url, exchange.request), spliced(exchange.reply))
    assert reply.usage is not None or not reply.complete


@each_exchange
def test_any_part_of_a_reply_may_have_the_wrong_type(exchange, monkeypatch):
    request = ask(exchange.url, exchange.request)
    decoder = type(wire.ReplyReader(request, "")._decoder)
    events = []
    with monkeypatch.context() as patch:
        patch.setattr(decoder, "read", lambda self, event: events.append(event))
        answer(request, exchange.reply)
    assert events

    for odd_events in with_one_odd_value(events):
        if isinstance(odd_events, list):
            reply = answer(request, sse(*odd_events))
            assert not reply.complete or min(tokens(reply)) >= 0


@pytest.mark.parametrize(
    "stream",
    [
        b"\xef\xbb\xbf" + sse(USAGE_CHUNK),
        b": keep-alive\n\ndata: ping\n\nevent: x\nid: 1\n" + sse(USAGE_CHUNK),
        b"data:" + encoded(USAGE_CHUNK),
        sse(USAGE_CHUNK, b"[DONE]", newline=b"\r"),
        b"data: %b\ndata: %b\n" % (encoded(chat_chunk({})), encoded(USAGE_CHUNK)),
        b"".join(
            b"data: %b\n" % line.encode() for line in json.dumps(USAGE_CHUNK, indent=1).split("\n")
        )
        + b"\n",
        sse(chat_chunk({"content": "\ud83d"}, logprob=float("-inf")), USAGE_CHUNK),
        encoded(USAGE_CHUNK),
    ],
    ids=[
        "mark",
        "comments",
        "unended",
        "CR",
        "no blank lines",
        "many lines",
        "odd JSON",
        "no stream",
    ],
)
def test_streams_as_hosts_really_write_them(stream):
    reply = answer(STREAM, stream, content_type="text/plain")
    assert reply.complete
    assert tokens(reply) == (7, 3)


def test_running_totals_are_not_final_until_the_stream_is():
    running = [
        chat_chunk({"content": "a"}, usage={"prompt_tokens": 7, "completion_tokens": n})
        for n in (1, 2)
    ]
    assert not answer(STREAM, sse(*running)).complete
    ended = answer(STREAM, sse(*running, b"[DONE]"))
    assert ended.complete
    assert tokens(ended) == (7, 2)


def test_an_exception_in_a_bedrock_stream_is_a_failure():
    exchange = EXCHANGES["converse stream"]
    error = aws_message("throttlingException", {"message": "Slow down"}, b":exception-type")
    reply = answer(ask(exchange.url, exchange.request), error)
    assert reply.failed
    assert not reply.complete


@pytest.mark.parametrize("name", ["chat stream", "gemini array", "converse stream"])
def test_a_long_stream_takes_bounded_memory(name):
    exchange, text = EXCHANGES[name], "x" * 20_000
    event = {
        "chat stream": sse(chat_chunk({"content": text})),
        "gemini array": encoded({"candidates": [{"content": {"parts": [{"text": text}]}}]}) + b",",
        "converse stream": aws_message("contentBlockDelta", {"delta": {"text": text}}),
    }[name]
    reader = wire.ReplyReader(ask(exchange.url, exchange.request), "")
    tracemalloc.start()
    for _ in range(1_000):
        reader.feed(event)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    reader.feed(exchange.reply)

    assert peak < 4_000_000
    assert tokens(reader.reply()) == (120, 30)


def test_an_event_past_the_size_limit_leaves_the_reply_incomplete(monkeypatch):
    monkeypatch.setattr(framing, "MAX_BYTES", 100_000)
    reply = answer(STREAM, b"data: ", *[b"x" * 50_000] * 4, b"\n\n", sse(USAGE_CHUNK))
    assert not reply.complete


def test_a_deeply_nested_reply_is_incomplete():
    assert not answer(STREAM, b'{"a":' * 100_000).complete
    assert not answer(STREAM, sse(b'{"a":' * 100_000, USAGE_CHUNK)).complete


URLS = {exchange.url for exchange in EXCHANGES.values()} | {f"{BEDROCK}/meta.llama3/invoke"}
ANY_MESSAGE = {
    "role": "user",
    "content": [{"type": "image", "source": {"data": "a"}, "cache_control": {}}],
    "parts": [{"functionResponse": {"name": "a", "response": {"error": "b"}}}],
    "tool_calls": [{"id": "a", "function": {"name": "b"}}],
}
EVERY_REQUEST_FIELD = {
    name: value
    for names, value in (
        ("model system instructions previous_response_id service_tier", "gpt-4o"),
        ("max_tokens max_output_tokens n max_tool_calls", 50),
        ("thinking reasoning stream_options conversation", {"id": "a"}),
        ("generationConfig inferenceConfig options", {"maxTokens": 1}),
        ("tools", [{"type": "web_search", "max_uses": 1}, {"googleSearch": {}}]),
        ("messages input contents prompt", [ANY_MESSAGE]),
    )
    for name in names.split()
}


@pytest.mark.parametrize("url", sorted(URLS))
def test_any_part_of_a_request_may_have_the_wrong_type(url):
    metered = 0
    for body in with_one_odd_value(EVERY_REQUEST_FIELD):
        request = ask(url, body)
        if request is not None:
            metered += 1
            assert InputMemory().bound(request) > 0
            assert all(message.role for message in request.history.messages)
            if request.editable:
                edited = ask(url, wire.edit(request, output_cap=20, ask_usage=True))
                assert edited.output_cap <= max(20, request.lowest_cap)
    assert metered > 800
