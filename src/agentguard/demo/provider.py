"""A model provider on loopback that answers from a script and keeps its own bill."""

import itertools
import socket
import ssl
import sys
import threading
import zlib
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import msgspec

from agentguard.demo.apis import api_at
from agentguard.demo.apis.common import (
    Api,
    Completion,
    InvalidRequest,
    ToolUse,
    count_tokens,
    to_json,
)
from agentguard.demo.bill import Charge, tariff
from agentguard.demo.script import Answer, Call, Script, numbered_answers

GZIP_FORMAT = 16 + zlib.MAX_WBITS
MALFORMED = (LookupError, RecursionError, TypeError, ValueError, msgspec.DecodeError)


class Provider(ThreadingHTTPServer):
    """Serves from a thread inside a `with` block. `script` may be replaced at any time."""

    request_queue_size = 1024

    def __init__(
        self,
        script: Script = numbered_answers,
        *,
        tls: ssl.SSLContext | None = None,
        remember: int | None = None,
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.script = script
        self.tls = tls
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.calls: deque[Call] = deque(maxlen=remember)  # error replies included
        self.charges: list[Charge] = []
        self.rejections: list[str] = []  # why each invalid request was turned down
        self.closing = threading.Event()
        self.numbers = itertools.count(1)

    @property
    def bill(self) -> Decimal:
        """In USD."""
        return sum((charge.usd for charge in self.charges), Decimal(0))

    @property
    def environment(self) -> dict[str, str]:
        return sdk_environment(self.url)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.closing.set()
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # wakes the accept loop at once on Linux
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with self.tls.wrap_socket(request, server_side=True) if self.tls else request as stream:
            super().finish_request(stream, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # clients hang up and get killed
            super().handle_error(request, client_address)


def sdk_environment(url: str) -> dict[str, str]:
    """The variables that point the official SDKs at a provider, with dummy keys."""
    return {
        "OPENAI_BASE_URL": f"{url}/v1",
        "ANTHROPIC_BASE_URL": url,
        "GOOGLE_GEMINI_BASE_URL": url,
        "OPENAI_API_KEY": "dummy-openai-key",
        "ANTHROPIC_API_KEY": "dummy-anthropic-key",
        "GEMINI_API_KEY": "dummy-gemini-key",
    }


def _complete(call: Call, answer: Answer) -> Completion:
    model = answer.model or call.model
    wanted = answer.output_tokens or count_tokens(answer.text, answer.tools)
    if call.api == "embeddings":
        wanted = 0
    written = min(wanted, call.output_cap or tariff(model).max_output_tokens)
    cut = written < wanted
    charge = Charge(
        call.number,
        model,
        answer.input_tokens or call.input_tokens,
        written,
        min(answer.reasoning_tokens, written),
        answer.cache_read_tokens,
        answer.cache_write_tokens,
        answer.cache_write_1h_tokens,
        cut,
    )
    if cut:
        text = answer.text[: len(answer.text) * written // wanted]
        return Completion(call, charge, text, [], answer.chunks)
    tools = [ToolUse(f"call_{call.number}_{i}", *tool) for i, tool in enumerate(answer.tools)]
    return Completion(call, charge, answer.text, tools, answer.chunks)


class _Connection(BaseHTTPRequestHandler):
    server: Provider
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # so that headers and body leave in one packet

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        if self.path == "/bill":
            bill = {"usd": str(self.server.bill), "calls": len(self.server.charges)}
            self._send(200, to_json(bill))
        else:
            self._send_not_found()

    def do_POST(self) -> None:
        body = self._read_body()
        path = self.path.partition("?")[0]
        api = api_at(path)
        if api is None:
            self._send_not_found()
            return
        try:
            call = self._read_call(api, path, body)
        except (InvalidRequest, *MALFORMED) as error:
            reason = str(error) if isinstance(error, InvalidRequest) else f"Malformed: {error!r}"
            self.server.rejections.append(reason)
            self._send(400, to_json(api.error(400, reason)))
            return
        self.server.calls.append(call)
        self._answer(api, call, self.server.script(call))

    def _read_body(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return bytes(body)

    def _read_call(self, api: Api, path: str, body: bytes) -> Call:
        call = api.read(path, msgspec.json.decode(body))
        most = tariff(call.model).max_output_tokens
        if call.output_cap is not None and not 0 < call.output_cap <= most:
            raise InvalidRequest(f"max_tokens must be from 1 to {most}, not {call.output_cap}.")
        call.number = next(self.server.numbers)
        call.path = self.path
        call.headers = {name.lower(): value for name, value in self.headers.items()}
        return call

    def _answer(self, api: Api, call: Call, answer: Answer) -> None:
        if answer.status != 200:
            error = api.error(answer.status, answer.text or "The script asked for an error.")
            self._pause(answer.delay)
            self._send(answer.status, answer.raw or to_json(error), answer.headers)
            return
        completion = _complete(call, answer)
        self.server.charges.append(completion.charge)
        self._pause(None if answer.stall_after == 0 else answer.delay)
        headers = {**answer.headers, "content-encoding": "gzip"} if answer.gzip else answer.headers
        if call.stream:
            events = api.events(completion) if answer.raw is None else [answer.raw]
            self._stream(events, answer, headers)
        else:
            body = to_json(api.reply(completion)) if answer.raw is None else answer.raw
            self._send(200, zlib.compress(body, 1, GZIP_FORMAT) if answer.gzip else body, headers)

    def _stream(self, events: Iterable[bytes], answer: Answer, headers: Mapping[str, str]) -> None:
        framing = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        self._send_head(200, {**framing, **headers})
        packer = zlib.compressobj(wbits=GZIP_FORMAT) if answer.gzip else None
        for sent, event in enumerate(events, 1):
            if packer:
                event = packer.compress(event) + packer.flush(zlib.Z_SYNC_FLUSH)
            self._send_chunk(event)
            if answer.after_event:
                answer.after_event(sent)
            self._pause(None if sent == answer.stall_after else answer.pace)
        if packer:
            self._send_chunk(packer.flush())
        self._send_chunk(b"")

    def _pause(self, seconds: float | None) -> None:
        """None waits for as long as the provider lives."""
        if seconds != 0 and self.server.closing.wait(seconds):
            raise ConnectionAbortedError

    def _send_not_found(self) -> None:
        self._send(404, to_json({"error": {"message": "No such endpoint."}}))

    def _send(self, status: int, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        framing = {"content-type": "application/json", "content-length": str(len(body))}
        self._send_head(status, {**framing, **(headers or {})})
        self.wfile.write(body)

    def _send_head(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.flush()
