"""The standard library's `http.client`, which carries `urllib.request` and httplib2.

A call is two steps there, so `guard` is suspended between `request` and `getresponse`.
"""

from __future__ import annotations

import functools
import io
import os
import sys
import threading
import types
import zlib
from collections.abc import Callable, Coroutine, Generator
from contextvars import copy_context
from typing import Any
from urllib.parse import urlsplit

from ..body import Body, Reply
from ..call import Exchange, guard, is_guarded, unread
from ..link import Link
from ..routes import is_billable
from .files import BodyFile, body_bytes, header_text, without_length

GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def install(client: Any, link: Link) -> None:
    cls, kept = client.HTTPConnection, f"_agentguard_{id(link)}"
    request, getresponse, close = cls.request, cls.getresponse, cls.close

    @functools.wraps(request)
    def guarded_request(connection: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
        vars(connection).pop(kept, None)
        if not is_billable(method, url or "") or is_guarded(link) or _has_own_hook(connection):
            return request(connection, method, url, *args, **options)
        options.update(zip(("body", "headers"), args))
        exchange = _Exchange(link, request, getresponse, connection, method, url, options)
        call = _Suspended(guard(link, exchange))
        if not call.is_waiting:
            return call.response()  # None if it was no model call; or raises why it was not sent
        vars(connection)[kept] = call
        vars(unread)[str(os.getpid())] = call.resume
        return None

    @functools.wraps(getresponse)
    def guarded_getresponse(connection: Any) -> Any:
        call = vars(connection).pop(kept, None)
        return getresponse(connection) if call is None else call.response()

    @functools.wraps(close)
    def guarded_close(connection: Any) -> Any:
        if call := vars(connection).get(kept):
            call.abandon()
        return close(connection)

    cls.request, cls.getresponse, cls.close = guarded_request, guarded_getresponse, guarded_close


def _has_own_hook(connection: Any) -> bool:
    return any(each.__module__.startswith("urllib3.") for each in type(connection).__mro__)


class _Suspended:
    """Runs up to `_until_asked_for`, in a context of its own so that it marks no other call."""

    def __init__(self, guarding: Coroutine[Any, Any, Any]) -> None:
        self.is_waiting = True
        self._context, self._guarding = copy_context(), guarding
        self._lock = threading.Lock()
        self._response: Any = None
        self._error: Exception | None = None
        self.resume()

    def resume(self) -> None:
        with self._lock:
            if not self.is_waiting:
                return
            self.is_waiting = False
            try:
                self._context.run(self._guarding.send, None)
                self.is_waiting = True
            except StopIteration as done:
                self._response = done.value
            except Exception as error:
                self._error = error

    def abandon(self) -> None:
        if self.is_waiting and self._lock.acquire(blocking=False):
            self.is_waiting, self._error = False, sys.modules["http.client"].ResponseNotReady()
            self._lock.release()
            self._guarding.close()

    def response(self) -> Any:
        self.resume()
        response, self._response = self._response, None  # one that the agent drops is collected
        if self._error:
            raise self._error
        return response


@types.coroutine
def _until_asked_for() -> Generator[None, None, None]:
    yield


class _Exchange(Exchange):
    def __init__(
        self,
        link: Link,
        request: Callable[..., Any],
        getresponse: Callable[..., Any],
        connection: Any,
        method: str,
        url: str,
        options: dict[str, Any],
    ) -> None:
        if url.startswith(("http://", "https://")):  # as it is through a proxy
            parts = urlsplit(url)
            origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            target = f"{parts.path}?{parts.query}"
        else:
            origin, target = _origin(connection), url
        body = options.get("body")
        if body is not None:
            options["body"] = body.encode("latin-1") if isinstance(body, str) else body_bytes(body)
        self._headers = options.get("headers") or {}
        text = header_text(self._headers)
        super().__init__(method, origin, target, text, options.get("body") or b"", blocking=True)
        self._is_sent = False
        self._link = link
        self._connection = connection
        self._request = functools.partial(request, connection, method, url, **options)
        self._getresponse = functools.partial(getresponse, connection)

    async def send(self, edited: bytes | None) -> Any:
        is_first, self._is_sent = not self._is_sent, False
        if not is_first:
            self._connection.close()  # the server may have, since its first reply
        if edited is None:
            self._request()
        else:
            self._request(body=edited, headers=without_length(self._headers), encode_chunked=False)
        self._is_sent = True
        if not is_guarded(self._link):
            return None
        if is_first:
            await _until_asked_for()
        return self._getresponse()

    def read(self, response: Any) -> Reply:
        return _Reply(response)

    def never_left(self, error: BaseException) -> bool:
        return not self._is_sent


def _origin(connection: Any) -> str:
    host = connection._tunnel_host or connection.host
    port = connection._tunnel_port or connection.port
    scheme = "https" if connection.default_port == 443 else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


class _Reply(Reply):
    def __init__(self, response: Any) -> None:
        self.status = response.status
        self.headers = response.headers
        self.content_type = response.headers.get("content-type", "")
        self._response = response
        is_packed = response.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        self._unpacker = zlib.decompressobj(GZIP_OR_ZLIB) if is_packed else None

    async def read(self) -> bytes:
        chunk: bytes = self._response.read1(64 * 1024)
        if not chunk and self._response.length:
            raise sys.modules["http.client"].IncompleteRead(b"", self._response.length)
        return chunk

    def decode(self, chunk: bytes) -> bytes:
        return self._unpacker.decompress(chunk) if self._unpacker else chunk

    async def close(self) -> None:
        self._response.close()

    def deliver(self, body: Body) -> Any:
        if body.is_filtered:
            del self.headers["content-encoding"], self.headers["content-length"]
        twin = self._response.__new__(type(self._response))
        vars(twin).update(
            vars(self._response), fp=io.BufferedReader(BodyFile(body)), chunked=False, length=None
        )
        vars(twin).pop("__IOBase_closed", None)
        return twin
