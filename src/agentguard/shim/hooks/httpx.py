"""httpx and httpx2, which carry nearly every SDK.

`_send_single_request` runs once for each attempt, above any transport. The public `send` is left
alone, since openai changes how it buffers when that is replaced.
"""

from __future__ import annotations

import copy
import functools
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from ..body import Body, Reply
from ..call import Exchange, guard
from ..imports import after_import
from ..link import Link
from ..routes import is_billable
from ..waiting import finish


def install(httpx: Any, link: Link) -> None:
    client, async_client = httpx.Client, httpx.AsyncClient
    client._send_single_request = guard_sync(httpx, link, client._send_single_request)
    async_client._send_single_request = guard_async(httpx, link, async_client._send_single_request)
    after_import("httpcore._synchronization", _make_pool_lock_reentrant)


def _make_pool_lock_reentrant(synchronization: Any) -> None:
    """httpcore hangs if an abandoned stream is collected while its pool is locked.

    That takes no help from us, but our allocations move the collector's timing, so an agent that
    had been lucky could hang only under guard. httpcore2 has this same fix.
    """
    if hasattr(synchronization, "ThreadLock"):
        synchronization.ThreadLock.__init__ = lambda self: setattr(self, "_lock", threading.RLock())


def guard_sync(httpx: Any, link: Link, send: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    @functools.wraps(send)
    def guarded(client: Any, request: Any) -> Any:
        if not is_billable(request.method, request.url.path):
            return send(client, request)
        exchange = _Exchange(httpx, functools.partial(send, client), request, request.read(), True)
        return finish(guard(link, exchange))

    return guarded


def guard_async(httpx: Any, link: Link, send: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    @functools.wraps(send)
    async def guarded(client: Any, request: Any) -> Any:
        if not is_billable(request.method, request.url.path):
            return await send(client, request)
        body = await request.aread()
        exchange = _Exchange(httpx, functools.partial(send, client), request, body, False)
        return await guard(link, exchange)

    return guarded


class _Exchange(Exchange):
    def __init__(
        self, httpx: Any, send: Callable[[Any], Any], request: Any, body: bytes, blocking: bool
    ) -> None:
        url = request.url
        origin = f"{url.scheme}://{url.netloc.decode()}"
        headers = _text_headers(request.headers, (b"content-type", b"authorization"))
        super().__init__(request.method, origin, url.raw_path.decode(), headers, body, blocking)
        self._httpx = httpx
        self._send = send
        self._request = request

    async def send(self, edited: bytes | None) -> Any:
        request = self._request
        if edited is not None:
            headers = request.headers.copy()
            headers.pop("content-length", None)
            headers.pop("transfer-encoding", None)
            request = self._httpx.Request(
                request.method,
                request.url,
                headers=headers,
                content=edited,
                extensions=request.extensions,
            )
        response = self._send(request) if self.blocking else await self._send(request)
        response.request = self._request
        return response

    def read(self, response: Any) -> Reply:
        return _Reply(self._httpx, response, self.blocking)

    def never_left(self, error: BaseException) -> bool:
        httpx = self._httpx
        return isinstance(
            error,
            (
                httpx.ConnectError,
                httpx.ConnectTimeout,
                httpx.PoolTimeout,
                httpx.ProxyError,
                httpx.UnsupportedProtocol,
                httpx.LocalProtocolError,
            ),
        )


class _Reply(Reply):
    def __init__(self, httpx: Any, response: Any, blocking: bool) -> None:
        headers = _text_headers(response.headers, (b"content-type", b"content-encoding"))
        self.status = response.status_code
        self.headers = response.headers
        self.content_type = headers.get("content-type", "")
        self._httpx = httpx
        self._blocking = blocking
        self._response: Any = response
        self._stream = response.stream
        self._decoder = None
        # A mock, a cache or a recorder has read and decoded the body: hand it out once more.
        content = vars(response).pop("_content", None)
        source = self._stream if content is None else httpx.ByteStream(content)
        self._chunks: Any = filter(None, source) if blocking else source.__aiter__()
        if content is not None:
            response.is_closed = response.is_stream_consumed = False
            response._decoder = httpx.Response(200)._get_content_decoder()
        elif "content-encoding" in headers:
            # A second decoder, of the kind that the agent's own httpx would choose.
            self._decoder = copy.copy(response)._get_content_decoder()

    async def read(self) -> bytes:
        if self._blocking:
            chunk: bytes = next(self._chunks, b"")
            return chunk
        async for chunk in self._chunks:
            if chunk:
                return bytes(chunk)
        return b""

    def decode(self, chunk: bytes) -> bytes:
        if self._decoder is None or not chunk:
            return chunk
        decoded = self._decoder.decode(chunk)
        return decoded if isinstance(decoded, bytes) else b"".join(decoded)

    async def close(self) -> None:
        if self._blocking:
            self._stream.close()
        else:
            await self._stream.aclose()

    def deliver(self, body: Body) -> Any:
        # Let go of the response, so that one which the agent drops is collected at once.
        response, self._response = self._response, None
        plain_chunks = self._chunks if self._decoder is None else None
        response.stream = _stream_class(self._httpx)(body, self._stream, plain_chunks)
        if body.is_filtered and self._decoder is not None:
            response._decoder = self._httpx.Response(200)._get_content_decoder()
        return response


@functools.cache
def _stream_class(httpx: Any) -> Any:
    class GuardedStream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, body: Body, original: Any, plain_chunks: Any) -> None:
            self._body = body
            self._plain_chunks = plain_chunks
            self._original = original

        @property
        def elapsed(self) -> Any:
            return self._original.elapsed

        def __iter__(self) -> Iterator[bytes]:
            while chunk := finish(self._body.read()):
                yield chunk
                if self._plain_chunks is not None:
                    yield from self._body.burst(self._plain_chunks)

        async def __aiter__(self) -> AsyncIterator[bytes]:
            while chunk := await self._body.read():
                yield chunk

        def close(self) -> None:
            finish(self._body.close())

        async def aclose(self) -> None:
            await self._body.close()

    return GuardedStream


def _text_headers(headers: Any, names: tuple[bytes, ...]) -> dict[str, str]:
    """One pass, as httpx's own look-ups are slow enough to notice."""
    return {
        name.lower().decode(): value.decode("latin-1")
        for name, value in headers.raw
        if name.lower() in names
    }
