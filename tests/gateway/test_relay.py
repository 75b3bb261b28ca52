"""The gateway as a reverse proxy: what goes in comes out, and goes nowhere else."""

import base64
import gzip
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx2
import pytest
from support import Answer, python, wait_until
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped
from support.gateway import Recorder, isolated

from agentguard.masking import mask

client = httpx2.Client(trust_env=False, timeout=60, limits=httpx2.Limits(max_connections=None))


def chat(prompt="hello", **fields):
    return {"model": "gpt-6.2-sol", "messages": [{"role": "user", "content": prompt}], **fields}


def raw(url, target, method="GET", body=None, headers=None):
    """Sends `target` as it is, where a client library would tidy it."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request(method, target, body, headers or {})
    return connection.getresponse()


def gaps(result):
    return [note["name"] for note in result.report["notes"] if note["kind"] == "gap"]


@pytest.fixture
def run(open_run, recorder):
    return open_run(env={"OPENAI_BASE_URL": f"{recorder.url}/team/v1"})


@pytest.mark.parametrize("path", ["/files", "/chat/completions"])
def test_bytes_status_and_headers_pass_unchanged(run, recorder, path):
    packed = gzip.compress(b'{"error": "odd"}')
    recorder.reply = (
        b"HTTP/1.1 418 Teapot\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\nContent-Encoding: gzip\r\n"
        b"Connection: close\r\nContent-Length: %d\r\n\r\n%b" % (len(packed), packed)
    )
    body = b'{ "model":"gpt-6.2-sol", "max_tokens": 5, "messages": [] }'
    sent = {"Authorization": "Bearer k", "X-Odd": "a  b", "Accept-Encoding": "gzip"}
    for _ in range(2):
        target = f"{urlsplit(run.openai).path}{path}?a=%2f+b&a"
        response = raw(run.openai, target, "POST", body, sent)
        assert (response.status, response.reason, response.read()) == (418, "Teapot", packed)
        assert response.headers.get_all("set-cookie") == ["a=1", "b=2"]
        seen = recorder.seen[-1]
        assert (seen.target, seen.body) == (f"/team/v1{path}?a=%2f+b&a", body)
        framing = {"Host": urlsplit(recorder.url).netloc, "Content-Length": str(len(body))}
        assert {name.title(): value for name, value in seen.headers.items()} == sent | framing


def test_other_requests_pass_uncounted_at_any_size(run, recorder):
    upload = bytes(range(256)) * 80_000
    assert client.post(f"{run.openai}/files", content=upload).status_code == 200
    assert client.post(f"{run.openai}/messages/count_tokens", json={}).status_code == 200
    for method in ("GET", "HEAD", "DELETE"):
        assert client.request(method, f"{run.openai}/models").status_code == 200
    assert recorder.seen[0].body == upload
    assert [seen.method for seen in recorder.seen] == ["POST", "POST", "GET", "HEAD", "DELETE"]
    report = run.finish().report
    assert report["calls"] == report["failed_calls"] == []


def test_large_chunked_and_compressed_calls_are_metered(open_run, provider):
    provider.script = lambda call: Answer(f"{call.number}", input_tokens=100)
    run = open_run("--max-cost none")
    url = f"{run.openai}/chat/completions"
    small = json.dumps(chat()).encode()
    for options in (
        {"json": chat("word " * 4_000_000), "headers": {"expect": "100-continue"}},
        {"content": iter([small[:9], small[9:]])},
        {"content": gzip.compress(small), "headers": {"content-encoding": "gzip"}},
    ):
        assert client.post(url, **options).status_code == 200
    assert len(provider.calls[0].prompt) == 20_000_000
    assert_report_equals_bill(run.finish(), provider)


def test_no_other_host_can_be_reached(run, recorder):
    with Recorder() as other:
        host = urlsplit(other.url).netloc
        path = urlsplit(run.openai).path
        _, mark, signature, name, route, _ = path.split("/", 5)
        root = f"/{mark}/{signature}/{name}/{route}"
        for target in (
            "/v1/models",
            f"{other.url}/v1/models",
            f"{other.url}{path}",
            f"/{mark}/{'0' * 32}/{name}/{route}/v1",
            f"/{mark}/{signature}/{name}/{other.url.encode().hex()}/v1",
            f"/{mark}/{signature}/anthropic/{route}/v1",
            f"{root}@{host}/v1",
            f"{root}2e6f7267/v1",
            f"{path}/../../x",
            f"{path}/%2e%2e/x",
        ):
            assert raw(run.openai, target).status == 404, target
        assert recorder.seen == []
        for target in (f"{root}//{host}/v1", f"{root}/@{host}", f"{root}?@{host}"):
            assert raw(run.openai, target, headers={"Host": host}).status == 200
        assert (len(recorder.seen), other.seen) == (3, [])


def test_a_redirect_is_left_to_the_client(run, recorder):
    def answer(place):
        recorder.reply = b"HTTP/1.1 307 Moved\r\nLocation: %b\r\n\r\n" % place.encode()
        return client.post(f"{run.openai}/chat/completions", json=chat()).headers["location"]

    assert answer("/team/v1/next?a=%2f") == f"{run.openai}/next?a=%2f"
    with Recorder() as other:
        assert answer(f"{other.url}/chat/completions") == f"{other.url}/chat/completions"
        assert other.seen == []
    assert "gateway-redirect" in gaps(run.finish())


def test_an_upload_continues_through_the_gateway(run, recorder):
    place = f"{recorder.url}/upload/files?id=1"
    recorder.reply = b"HTTP/1.1 200 OK\r\nX-Goog-Upload-URL: %b\r\n\r\n" % place.encode()
    given = client.post(f"{run.openai}/files").headers["x-goog-upload-url"]
    assert urlsplit(given).netloc == urlsplit(run.openai).netloc
    client.post(given)
    assert recorder.seen[-1].target == "/upload/files?id=1"


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("usage", [False, True])
def test_no_chunk_is_held_back(open_run, provider, packed, usage):
    lines = []

    def wait_for_the_client(sent):
        if sent < 12:
            wait_until(lambda: len(lines) >= sent, f"event {sent}")

    provider.script = lambda call: Answer(
        "0123456789" * 2, chunks=20, gzip=packed, after_event=wait_for_the_client
    )
    run = open_run()
    body = chat(stream=True, **{"stream_options": {"include_usage": True}} if usage else {})
    with client.stream("POST", f"{run.openai}/chat/completions", json=body) as response:
        for line in filter(None, response.iter_lines()):
            lines.append(line)
    assert any("prompt_tokens" in line for line in lines) == usage
    assert_report_equals_bill(run.finish(), provider)


def test_gemini_is_metered(open_run, provider):
    run = open_run()
    body = {"contents": [{"role": "user", "parts": [{"text": "hello"}]}]}
    for method in ("generateContent?key=k", "streamGenerateContent?alt=sse"):
        client.post(f"{run.gemini}/v1beta/models/gemini-4-argon:{method}", json=body)
    assert len(provider.charges) == 2
    assert_report_equals_bill(run.finish(), provider)


def test_calls_do_not_wait_for_a_connection(open_run, provider):
    together = threading.Barrier(150, timeout=60)
    provider.script = lambda call: Answer(f"place {together.wait()}")
    run = open_run()

    def ask(number):
        return client.post(f"{run.openai}/chat/completions", json=chat(f"{number}", max_tokens=9))

    with ThreadPoolExecutor(150) as pool:
        assert {reply.status_code for reply in pool.map(ask, range(150))} == {200}
    assert_report_equals_bill(run.finish(), provider)


STREAM_START = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    b"a\r\ndata: {}\n\n\r\n"
)


@pytest.mark.parametrize("reply", [b"", STREAM_START], ids=["unanswered", "in mid-stream"])
def test_a_client_that_leaves_cancels_its_call(run, recorder, reply):
    recorder.reply, recorder.waits_for_hang_up = reply, True
    address = urlsplit(run.openai)
    connection = http.client.HTTPConnection(address.netloc)
    connection.request("POST", f"{address.path}/chat/completions", json.dumps(chat(stream=True)))
    wait_until(lambda: recorder.seen)
    if reply:
        with connection.getresponse() as response:
            assert response.read1() == b"data: {}\n\n"
    connection.close()
    wait_until(recorder.hung_up.is_set)
    [call] = run.finish().report["calls"]
    assert call["estimated"] and call["cost_usd"] > 0


def test_a_stream_that_breaks_upstream_breaks_for_the_client(run, recorder):
    recorder.reply = STREAM_START
    with pytest.raises(httpx2.RemoteProtocolError):
        client.post(f"{run.openai}/chat/completions", json=chat(stream=True))


def test_a_stream_that_we_cut_does_not_end_cleanly(open_run, provider):
    provider.script = lambda call: Answer("long " * 50, output_tokens=50_000)
    run = open_run("--max-cost 0.1")
    with pytest.raises(httpx2.RemoteProtocolError):
        client.post(f"{run.openai}/chat/completions", json=chat(stream=True))
    assert_stopped(run.finish(), "cost", 123)
    assert provider.bill <= 0.1


def test_a_refusal_is_a_402_in_the_providers_shape(open_run, provider):
    run = open_run("--max-calls 1 --kill-after 60s")
    assert client.post(f"{run.openai}/chat/completions", json=chat()).status_code == 200
    refusals = openai, anthropic, gemini = [
        client.post(f"{run.openai}/chat/completions", json=chat()),
        client.post(f"{run.anthropic}/v1/messages", json=chat(max_tokens=9)),
        client.post(f"{run.gemini}/v1/models/gemini-4-argon:generateContent", json={}),
    ]
    for refusal in refusals:
        assert (refusal.status_code, refusal.headers["x-should-retry"]) == (402, "false")
        assert "agentguard" in refusal.json()["error"]["message"]
        assert not any(word in refusal.text.lower() for word in ("429", "rate", "limit", "many"))
    assert "param" in openai.json()["error"]
    assert anthropic.json()["type"] == "error"
    assert gemini.json()["error"]["code"] == 402
    assert_stopped(run.finish(), "calls", 123)
    assert len(provider.calls) == 1


def test_a_websocket_is_refused_and_named(run, recorder):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert raw(run.openai, f"{urlsplit(run.openai).path}/responses", headers=upgrade).status == 426
    assert recorder.seen == []
    assert "gateway-websocket" in gaps(run.finish())


def test_an_upstream_that_is_down_costs_nothing(open_run):
    with Recorder() as gone:
        pass
    run = open_run(env={"OPENAI_BASE_URL": gone.url})
    assert client.post(f"{run.openai}/chat/completions", json=chat()).status_code == 502
    result = run.finish()
    assert_finished(result)
    assert result.report["cost_usd"] == 0


def test_a_gateway_that_fails_stops_the_run_with_a_report(guard):
    (guard.cwd / "aiohttp.py").write_text("raise ImportError")
    result = guard.run("", isolated("one_call"), env={"PYTHONPATH": guard.cwd})
    assert_stopped(result, "unmonitored", 121)
    assert "the gateway failed" in result.stderr


@pytest.mark.parametrize(
    "variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "UNRELATED"]
)
def test_tls_is_verified_with_the_users_authority_through_their_proxy(
    guard, tls_provider, recorder, variable
):
    proxy = recorder.url.replace("//", "//me:pw@")
    settings = {variable: tls_provider.ca_file, "HTTPS_PROXY": proxy}
    result = guard.run("", isolated("one_call"), env=tls_provider.environment | settings)
    assert result.stdout == ("502\n" if variable == "UNRELATED" else "200\n")
    [tunnel] = recorder.seen
    assert tunnel.headers["proxy-authorization"] == f"Basic {base64.b64encode(b'me:pw').decode()}"
    assert result.report["cost_usd"] == pytest.approx(float(tls_provider.bill))


def test_no_proxy_is_honoured(guard, provider, recorder):
    settings = {"http_proxy": recorder.url, "NO_PROXY": urlsplit(provider.url).netloc}
    result = guard.run("", isolated("one_call"), env=settings)
    assert (result.stdout, recorder.seen) == ("200\n", [])
    assert_report_equals_bill(result, provider)


def test_a_client_that_honours_http_proxy_reaches_the_gateway(guard, provider, recorder):
    parent = """
        import os, subprocess
        print(os.getenv("NO_PROXY"), os.getenv("no_proxy"), flush=True)
        subprocess.run(sys.argv[1:])
    """
    result = guard.run("", python(parent, *isolated("one_call")), env={"HTTP_PROXY": recorder.url})
    assert result.stdout == "None None\n200\n"
    assert [seen.target for seen in recorder.seen] == [f"{provider.url}/v1/chat/completions"]


def test_netrc_is_not_applied(guard, open_run, recorder):
    netrc = guard.folder / "user" / ".netrc"
    netrc.write_text("machine 127.0.0.1 login me password pw")
    netrc.chmod(0o600)
    client.get(open_run(env={"OPENAI_BASE_URL": recorder.url}).openai)
    assert "authorization" not in recorder.seen[0].headers


def test_keys_and_addresses_are_neither_shown_nor_stored(guard, open_run, provider):
    run = open_run(env={"OPENAI_BASE_URL": provider.url.replace("//", "//me:hunter2@")})
    keyed = {"headers": {"x-api-key": "key-in-header"}, "params": {"key": "key-in-query"}}
    client.post(f"{run.openai}/v1/chat/completions", json=chat(), **keyed)
    raw(run.openai, urlsplit(run.openai).path, "BAD(METHOD", headers=keyed["headers"])
    result = run.finish()
    assert provider.calls[0].headers["authorization"].startswith("Basic ")
    assert_report_equals_bill(result, provider)
    stored = b"".join(path.read_bytes() for path in guard.home.rglob("*") if path.is_file())
    kept = stored + (result.stderr + json.dumps(result.report)).encode()
    _, _, signature, _, route = urlsplit(run.openai).path.split("/")
    for secret in ("key-in-header", "key-in-query", "hunter2", signature, route):
        assert secret.encode() not in kept
    assert signature not in mask(run.openai), "a tool's output may quote the address"


def test_a_client_that_leaves_at_the_finish_reason_has_its_usage_read(open_run, provider):
    provider.script = lambda call: Answer("Yes", chunks=1, pace=0.05)
    run = open_run()
    for number in range(4):
        body = chat(str(number), stream=True)
        with client.stream("POST", f"{run.openai}/chat/completions", json=body) as reply:
            next(line for line in reply.iter_lines() if '"stop"' in line)
    # The wait for it is short, so a busy machine may miss one.
    assert not all(call["estimated"] for call in run.finish().report["calls"])
