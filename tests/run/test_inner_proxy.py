"""A model proxy that runs inside the run: each call counts once, and nothing waits for itself."""

import pytest
from support import Answer, python
from support.checks import (
    assert_finished,
    assert_report_equals_bill,
    assert_stopped,
)

# Serves on a thread, by `answer(request)`, and points the agent's calls at itself.
SERVER = """
    import http.server, json, os, threading, plain
    upstream = os.environ["OPENAI_BASE_URL"] + "/chat/completions"

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            kind, body = answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    http.server.ThreadingHTTPServer.request_queue_size = 64
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{server.server_port}/v1"
    threading.Thread(target=server.serve_forever, daemon=True).start()
"""
PROXY = f"""{SERVER}
    def answer(request):
        request["messages"][-1]["content"] = request["messages"][-1]["content"].replace(",", ";")
        reply = plain.client.post(upstream, json=request | {{"model": "gpt-6.2-sol"}})
        return reply.headers["content-type"], reply.content
"""


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", ["gpt-6.3-astra", "an-alias-with-no-price"])
def test_each_call_counts_once(guard, provider, stream, model):
    work = f"""
    def work(thread):
        for number in range(3):
            text = plain.ask((thread, number), cap=None, stream={stream}, model={model!r}).text
            assert '"stop"' in text and '"choices":[]' not in text, text
    plain.in_threads(4, work)
    """
    result = guard.run("--max-cost 1 --max-calls 12", python(PROXY + work))
    assert_finished(result)
    assert (len(provider.calls), result.report["failed_calls"]) == (12, [])
    assert_report_equals_bill(result, provider)
    assert "inner-proxy" in [note["name"] for note in result.report["notes"]]


def test_the_cap_holds(guard, provider):
    provider.script = lambda call: Answer(f"{call.number}", output_tokens=2000)
    work = "    plain.in_threads(8, lambda t: [plain.ask((t, n), cap=None) for n in range(99)])"
    result = guard.run("--max-cost 1", python(PROXY + work))
    assert_stopped(result, "cost", 123)
    assert 0.85 <= provider.bill <= 1
    assert_report_equals_bill(result, provider)


def test_a_model_that_is_served_inside_the_run_is_no_proxy(guard, provider):
    work = """
    def answer(request):
        if request["messages"][0]["content"] == "first":
            plain.client.post(upstream, json=plain.request("another matter")["json"])
        usage = {"prompt_tokens": 9, "completion_tokens": 1}
        return "application/json", json.dumps({"usage": usage}).encode()
    plain.ask("first")
    plain.in_threads(4, lambda t: [plain.ask((t, n)) for n in range(99)])
    """
    result = guard.run("--max-calls 20", python(SERVER + work))
    assert_stopped(result, "calls", 123)
    assert len(result.report["calls"]) == 20
