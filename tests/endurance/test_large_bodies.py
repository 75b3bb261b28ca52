"""Huge and deeply nested bodies, with each process held to a cap on memory and CPU time."""

import base64
import hashlib
import random
import sys

import pytest
from support import Answer
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped, flat

from agentguard.wire.values import MAX_BYTES, TOO_DEEP

MEMORY_BYTES, CPU_SECONDS = 2**30, 60

POST = """
import os, sys, urllib.error, urllib.request

with open("body.json", "rb") as file:
    body = file.read()
try:
    reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
except urllib.error.HTTPError as error:
    reply = error
print(reply.status, len(reply.read()))
"""

pytestmark = [
    pytest.mark.matrix,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory"),
]


@pytest.fixture(params=[[], ["-I"]], ids=["shim", "gateway"])
def post(request, guard):
    """Has an agent send a message whose content is this JSON."""

    def set_caps():
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)

    def send(content, options=""):
        body = b'{"model":"gpt-4o","messages":[{"role":"user","content":%b}]}' % content
        (guard.cwd / "body.json").write_bytes(body)
        try:
            return guard.run(
                options, [sys.executable, *request.param, "-c", POST], preexec_fn=set_caps
            )
        finally:
            (guard.cwd / "body.json").unlink()

    return send


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()  # a failure must not print 20 MB


def nested(levels):
    return b"[" * levels + b"]" * levels


def test_20_mb_of_text_arrives_whole(post, provider):
    text = random.Random(0).randbytes(10 * 2**20).hex(" ", 50)
    result = post(b'"%b"' % text.encode(), "--max-cost 100")
    assert_finished(result)
    assert [digest(call.prompt) for call in provider.calls] == [digest(text)]
    assert_report_equals_bill(result, provider)


def test_a_20_mb_image_fits_under_the_default_cap(post, provider):
    provider.script = lambda call: Answer("A picture.", input_tokens=1100)
    url = b"data:image/png;base64," + base64.b64encode(random.Random(0).randbytes(15 * 2**20))
    result = post(b'[{"type":"image_url","image_url":{"url":"%b"}}]' % url)
    assert_finished(result)
    [call] = provider.calls
    assert digest(call.body["messages"][0]["content"][0]["image_url"]["url"]) == digest(
        url.decode()
    )
    assert_report_equals_bill(result, provider)


def test_a_body_past_the_limit_stops_the_run_and_says_why(post, provider):
    result = post(b'"%b"' % (b"a" * MAX_BYTES))
    assert_stopped(result, "cost", 123)
    assert f"is larger than {MAX_BYTES >> 20} MB" in flat(result.stderr)
    assert not provider.calls


def test_deep_nesting_that_the_cap_cannot_cover_stops_the_run_and_says_why(post, provider):
    result = post(nested(5_000_000))
    assert_stopped(result, "cost", 123)
    assert TOO_DEEP in flat(result.stderr)
    assert not provider.rejections


def test_deep_nesting_that_the_cap_covers_gets_the_providers_own_answer(post, provider):
    result = post(nested(100_000))
    assert_finished(result)
    assert result.stdout.startswith("400 ")
    assert (len(provider.rejections), result.report["cost_usd"]) == (1, 0)


@pytest.mark.parametrize(
    "make_reply",
    [lambda: b'{"choices":%b}' % nested(1_000_000), lambda: b'{"id":"%b"}' % (b"a" * MAX_BYTES)],
    ids=["deep", "past the limit"],
)
def test_a_reply_that_cannot_be_read_is_delivered_and_estimated(post, provider, make_reply):
    reply = make_reply()
    provider.script = lambda call: Answer("Hello.", raw=reply)
    result = post(b'"Hello."')
    assert_finished(result)
    assert result.stdout.split() == ["200", str(len(reply))]
    assert [call["estimated"] for call in result.report["calls"]] == [True]
    assert result.report["cost_usd"] >= provider.bill
