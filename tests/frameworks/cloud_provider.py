"""More routes for the loopback provider, answered from its script and put on its bill."""

import base64
import json
import struct
import zlib
from decimal import Decimal
from urllib.parse import unquote

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from agentguard.demo.apis import messages, responses
from agentguard.demo.apis.common import count_tokens, data_event
from agentguard.demo.provider import _complete, _Connection
from agentguard.demo.script import Call
from frameworks.bills import Charge, charge, scripted
from frameworks.environments import OFFLINE

RATES = {
    "amazon.nova-pro-v1:0": (0.8, 3.2),
    "mistral.mistral-large-2402-v1:0": (4, 12),
    "gemini-4-argon": (4, 20),
    "qwen3": (0, 0),
}
ROUTES = {
    "/converse": "converse",
    "/converse-stream": "converse",
    "/invoke": "invoke",
    "/invoke-with-response-stream": "invoke",
    "awPredict": "raw_predict",
    "/interactions": "interact",
    "/responses": "respond_in_background",
    "/api/chat": "ollama",
    "/images/generations": "draw",
    "/audio/speech": "speak",
    "/audio/transcriptions": "transcribe",
    "/batches": "start_batch",
}
AWS_STREAM = "application/vnd.amazon.eventstream"


def add_cloud_routes(provider):
    provider.RequestHandlerClass = CloudConnection
    provider.background = {}
    provider.batches = []


class CloudConnection(_Connection):
    def do_POST(self):
        self.route = unquote(self.path.partition("?")[0])
        name = next((name for end, name in ROUTES.items() if self.route.endswith(end)), None)
        if name is None:
            return super().do_POST()
        data = self._read_body()
        if not self.signature_fits(data):
            return self.aws_error(403, "InvalidSignatureException", "The body was changed.")
        is_json = "json" in self.headers.get("content-type", "json")
        return getattr(self, name)(json.loads(data) if is_json else data)

    def do_GET(self):
        """A background response is finished from its second poll on."""
        path, _, query = self.path.partition("?")
        completion, polls = self.server.background[path.rpartition("/")[2]]
        polls.append(path)
        if "stream=true" in query:
            self.stream("text/event-stream", background_events(completion))
        else:
            self.reply(responses.reply(completion) if len(polls) > 1 else queued(completion))

    def signature_fits(self, data):
        claimed = self.headers.get("authorization", "")
        if not claimed.startswith("AWS4-"):
            return True
        names = claimed.partition("SignedHeaders=")[2].partition(",")[0].split(";")
        headers = {name: self.headers[name] for name in names}
        request = AWSRequest("POST", self.server.url + self.path, headers, data)
        request.context["timestamp"] = self.headers["x-amz-date"]
        keys = Credentials(OFFLINE["AWS_ACCESS_KEY_ID"], OFFLINE["AWS_SECRET_ACCESS_KEY"])
        signer = SigV4Auth(keys, "bedrock", OFFLINE["AWS_DEFAULT_REGION"])
        text = signer.string_to_sign(request, signer.canonical_request(request))
        return claimed.endswith(signer.signature(text, request))

    def reply(self, body, headers=None):
        self._send(200, json.dumps(body).encode(), headers)

    def stream(self, content_type, events):
        self._send_head(200, {"content-type": content_type, "transfer-encoding": "chunked"})
        for event in [*events, b""]:
            self._send_chunk(event)

    def aws_error(self, status, kind, message):
        self._send(status, json.dumps({"message": message}).encode(), {"x-amzn-errortype": kind})

    def generate(self, model, body, history, cap):
        """The script's answer, its charge, and whether the cap cut it."""
        call = Call("cloud", model, body, count_tokens(history), output_cap=cap)
        call.step = len(history) // 2
        answer = scripted(self.server, call)
        wanted = answer.output_tokens or 12
        rate_in, rate_out = RATES[model]
        written = min(wanted, cap or wanted)
        billed = charge(model, [(call.input_tokens, rate_in)], [(written, rate_out)])
        if answer.status == 200:
            self.server.charges.append(billed)
        return answer, billed, written < wanted

    def converse(self, body):
        cap = body.get("inferenceConfig", {}).get("maxTokens")
        answer, billed, cut = self.generate(self.route.split("/")[2], body, body["messages"], cap)
        if answer.status != 200:
            return self.aws_error(answer.status, "ValidationException", answer.text)
        usage = {"inputTokens": billed.input_tokens, "outputTokens": billed.output_tokens}
        stop = {"stopReason": "max_tokens" if cut else "end_turn"}
        if self.route.endswith("-stream"):
            delta = {"contentBlockIndex": 0, "delta": {"text": answer.text}}
            events = {"contentBlockDelta": delta, "messageStop": stop, "metadata": {"usage": usage}}
            return self.stream(AWS_STREAM, (aws_event(*event) for event in events.items()))
        content = [
            {
                "toolUse": {
                    "toolUseId": f"use_{len(self.server.calls)}",
                    "name": name,
                    "input": given,
                }
            }
            for name, given in answer.tools
        ]
        message = {"role": "assistant", "content": content or [{"text": answer.text}]}
        return self.reply({"output": {"message": message}, "usage": usage, **stop})

    def invoke(self, body):
        model = self.route.split("/")[2]
        if "anthropic" in model:
            completion = self.claude(body)
            if self.route.endswith("/invoke"):
                return self.reply(messages.reply(completion))
            events = (event.partition(b"data: ")[2] for event in messages.events(completion))
            chunks = ({"bytes": base64.b64encode(event).decode()} for event in events)
            return self.stream(AWS_STREAM, (aws_event("chunk", chunk) for chunk in chunks))
        answer, billed, _ = self.generate(model, body, body["prompt"], body["max_tokens"])
        counts = {
            "X-Amzn-Bedrock-Input-Token-Count": str(billed.input_tokens),
            "X-Amzn-Bedrock-Output-Token-Count": str(billed.output_tokens),
        }
        return self.reply({"outputs": [{"text": answer.text, "stop_reason": "stop"}]}, counts)

    def raw_predict(self, body):
        completion = self.claude(body)
        if body.get("stream"):
            self.stream("text/event-stream", messages.events(completion))
        else:
            self.reply(messages.reply(completion))

    def claude(self, body):
        return self.completed(messages.read("", {**body, "model": "claude-sonnet-4-5-20250929"}))

    def completed(self, call):
        completion = _complete(call, scripted(self.server, call))
        self.server.charges.append(completion.charge)
        return completion

    def interact(self, body):
        cap = body.get("generation_config", {}).get("max_output_tokens")
        answer, billed, cut = self.generate(body["model"], body, body["input"], cap)
        text = {"type": "text", "text": answer.text}
        begun = {"id": f"v1_{len(self.server.calls)}", "model": body["model"]}
        usage = {
            "total_input_tokens": billed.input_tokens,
            "total_output_tokens": billed.output_tokens - 2,
            "total_thought_tokens": 2,
        }
        ended = begun | {"status": "incomplete" if cut else "completed", "usage": usage}
        if not body.get("stream"):
            return self.reply(ended | {"steps": [{"type": "model_output", "content": [text]}]})
        events = {
            "interaction.created": {"interaction": begun | {"status": "in_progress"}},
            "step.start": {"index": 0, "step": {"type": "model_output"}},
            "step.delta": {"index": 0, "delta": text},
            "interaction.completed": {"interaction": ended},
        }
        chunks = (data_event({"event_type": kind, **fields}) for kind, fields in events.items())
        return self.stream("text/event-stream", chunks)

    def respond_in_background(self, body):
        completion = self.completed(responses.read("", body))
        self.server.background[queued(completion)["id"]] = (completion, [])
        if body.get("stream"):
            self.stream("text/event-stream", background_events(completion))
        else:
            self.reply(queued(completion))

    def ollama(self, body):
        answer, billed, _ = self.generate(body["model"], body, body["messages"], None)
        calls = [{"function": {"name": name, "arguments": given}} for name, given in answer.tools]
        said = {"message": {"role": "assistant", "content": answer.text, "tool_calls": calls}}
        counts = {"prompt_eval_count": billed.input_tokens, "eval_count": billed.output_tokens}
        done = {"model": body["model"], "done": True, "done_reason": "stop", **counts}
        if not body["stream"]:
            return self.reply(said | done)
        lines = [said | {"done": False}, done | {"message": {"role": "assistant", "content": ""}}]
        return self.stream("application/x-ndjson", (f"{json.dumps(o)}\n".encode() for o in lines))

    def draw(self, body):
        self.server.charges.append(charge(body["model"], [(10, 5)], [(4160, 40)]))
        usage = {"input_tokens": 10, "output_tokens": 4160, "total_tokens": 4170}
        self.reply({"created": 0, "data": [{"b64_json": "AAAA" * 100_000}], "usage": usage})

    def speak(self, body):
        usd = len(body["input"]) * Decimal("0.000015")
        self.server.charges.append(Charge(body["model"], 0, 0, usd))
        self.stream("audio/mpeg", [bytes(range(256))] * 4)

    def transcribe(self, form):
        assert b"RIFF" in form
        self.server.charges.append(Charge("whisper-1", 0, 0, 3 * Decimal("0.0001")))
        self.reply({"text": "Silence.", "usage": {"type": "duration", "seconds": 3}})

    def start_batch(self, body):
        self.server.batches.append(body)
        self.reply({"id": "batch_1", "object": "batch", "status": "validating"})


def queued(completion):
    waiting = {"background": True, "status": "queued", "output": [], "usage": None}
    return responses.reply(completion) | waiting


def background_events(completion):
    for event in responses.events(completion):
        yield event.replace(b'"object":"response"', b'"object":"response","background":true')


def aws_event(kind, body):
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode())
        for k, v in fields.items()
    )
    content = headers + json.dumps(body).encode()
    event = with_checksum(struct.pack(">II", len(content) + 16, len(headers)))
    return with_checksum(event + content)


def with_checksum(data):
    return data + struct.pack(">I", zlib.crc32(data))
