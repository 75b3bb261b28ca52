"""Responses and Realtime on a WebSocket, from the loopback provider's script and on its bill."""

import json
import threading
from contextlib import contextmanager, suppress
from itertools import chain, zip_longest

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from agentguard.demo.apis import responses
from agentguard.demo.provider import _complete
from agentguard.demo.script import Call
from frameworks.bills import charge, scripted

UTTERANCE_BYTES = 64_000  # a second of audio in base64, after which the speaker is taken to pause


@contextmanager
def serving_sockets(provider):
    """Yields the base URL."""

    def handle(connection):
        path = connection.request.path.partition("?")[0]
        kind = {"/v1/responses": Responses, "/v1/realtime": Realtime}.get(path, Echo)
        with suppress(ConnectionClosed):
            peer = kind(provider, connection)
            for message in connection:
                peer.take(message)

    with serve(handle, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1"


class Echo:
    def __init__(self, provider, connection):
        self.take = connection.send


class Responses:
    """Lanes whose name starts with "pair" are answered two at a time, frame by frame."""

    def __init__(self, provider, connection):
        self.provider, self.connection = provider, connection
        self.last_request = None
        self.unsent = []

    def take(self, message):
        request = json.loads(message)
        if request["type"] == "response.steer":
            request = self.last_request | request
        self.last_request = request
        if request.get("metadata") == {"stray": "error"}:
            self.connection.send(json.dumps({"type": "error", "error": {"message": "Bad buffer."}}))
        lane = {"stream_id": request["stream_id"]} if "stream_id" in request else {}
        self.unsent.append([event | lane for event in self.answer(request)])
        if len(self.unsent) == 2 or not request.get("stream_id", "").startswith("pair"):
            for event in filter(None, chain(*zip_longest(*self.unsent))):
                self.connection.send(json.dumps(event))
            self.unsent.clear()

    def answer(self, request):
        call = responses.read("", request)
        answer = scripted(self.provider, call)
        if answer.status != 200:
            error = {"type": "invalid_request_error", "message": answer.text}
            return [{"type": "error", "status": answer.status, "error": error}]
        completion = _complete(call, answer)
        self.provider.charges.append(completion.charge)
        events = [json.loads(each.partition(b"data: ")[2]) for each in responses.events(completion)]
        return events[: answer.stall_after]


class Realtime:
    """Speaks every answer, and hears 10 tokens in each utterance."""

    def __init__(self, provider, connection):
        self.provider, self.connection = provider, connection
        self.session = {"type": "realtime", "model": "gpt-realtime", "max_output_tokens": "inf"}
        self.text_tokens = self.audio_tokens = self.unheard = self.step = 0
        self.send("session.created", session=self.session)

    def send(self, kind, **fields):
        self.connection.send(json.dumps({"type": kind, **fields}))

    def take(self, message):
        event = json.loads(message)
        match event["type"]:
            case "session.update":
                self.session |= event["session"]
                self.send("session.updated", session=self.session)
            case "conversation.item.create":
                self.text_tokens += len(message) // 4
            case "input_audio_buffer.append":
                self.hear(event)
            case "response.create":
                assert set(event) <= {"type", "event_id", "response"}
                self.respond(event)
            case _:
                self.send("error", error={"type": "invalid_request_error", "message": "Unknown."})

    def hear(self, event):
        self.unheard += len(event["audio"])
        if self.unheard < UTTERANCE_BYTES:
            return
        self.unheard, self.audio_tokens = 0, self.audio_tokens + 10
        if transcription := self.session.get("audio", {}).get("input", {}).get("transcription"):
            self.provider.charges.append(charge(transcription["model"], [(10, 3)], [(4, 5)]))
            usage = {"type": "tokens", "input_tokens": 10, "output_tokens": 4, "total_tokens": 14}
            usage["input_token_details"] = {"audio_tokens": 10, "text_tokens": 0}
            kind = "conversation.item.input_audio_transcription.completed"
            self.send(kind, transcript="Go on.", usage=usage)
        self.respond({})

    def respond(self, event):
        cap = event.get("response", {}).get("max_output_tokens", self.session["max_output_tokens"])
        call = Call("realtime", "gpt-realtime", event, 0, output_cap=cap, step=self.step)
        answer = scripted(self.provider, call)
        wanted = answer.output_tokens or 20
        written = min(wanted, 4096 if cap == "inf" else cap)
        inputs = [(self.text_tokens, 4), (self.audio_tokens, 32)]
        billed = charge("gpt-realtime", inputs, [(written, 64)])
        self.provider.charges.append(billed)

        response = {"id": f"resp_{call.number}", "conversation_id": "conv_1", "usage": None}
        self.send("response.created", response=response | {"status": "in_progress"})
        self.send("response.output_audio.delta", response_id=response["id"], delta="AAAA")
        response["usage"] = {
            "input_tokens": billed.input_tokens,
            "input_token_details": {"audio_tokens": self.audio_tokens},
            "output_tokens": written,
            "output_token_details": {"audio_tokens": written},
        }
        response |= {"status": "completed", "output": list(realtime_output(call, answer))}
        if written < wanted:
            response |= {"status": "incomplete", "status_details": {"reason": "max_output_tokens"}}
        self.audio_tokens += written
        self.step += 1
        self.send("response.done", response=response)


def realtime_output(call, answer):
    if answer.text:
        content = [{"type": "output_audio", "transcript": answer.text}]
        yield {"type": "message", "role": "assistant", "content": content}
    for name, arguments in answer.tools:
        tool = {"name": name, "arguments": json.dumps(arguments), "call_id": f"call_{call.number}"}
        yield {"type": "function_call", **tool}
