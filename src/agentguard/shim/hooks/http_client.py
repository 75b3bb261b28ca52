"""The standard library's `http.client`, which carries `urllib.request` and httplib2.

`request` waits for the reply of a model call and keeps it for `getresponse`. Otherwise a thread
that sends on several connections before it reads could wait for budget that it holds itself.
"""

from __future__ import annotations

import functools
import io
import sys
import zlib
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from ..body import Body, Reply
from ..call import Exchange, guard, is_guarded
from ..link import Link
from ..routes import is_billable
from ..waiting import finish
from .files import BodyFile, body_bytes, header_text, without_length

GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def install(client: Any, link: Link) -> None:
    cls, kept = client.HTTPConnection, f"_agentguard_{id(link)}"
    request, getresponse = cls.request, cls.getresponse

    @functools.wraps(request)
    def guarded_request(connection: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
        vars(connection).pop(kept, None)
        if not is_billable(method, url or "") or is_guarded(link) or _has_own_hook(connection):
            return request(connection, method, url, *args, **options)
        options.update(zip(("body", "headers"), args))
        exchange = _Exchange(link, request, getresponse, connection, method, url, options)
        try:
            vars(connection)[kept] = finish(guard(link, exchange))
        except Exception as error:
            if not exchange.is_sent:
                raise
            vars(connection)[kept] = error

    @functools.wraps(getresponse)
    def guarded_getresponse(connection: Any) -> Any:
        outcome = vars(connection).pop(kept, None)
        if isinstance(outcome, Exception):
            raise outcome
        return getresponse(connection) if outcome is None else outcome

    cls.request, cls.getresponse = guarded_request, guarded_getresponse


def _has_own_hook(connection: Any) -> bool:
    return any(each.__module__.startswith("urllib3.") for each in type(connection).__mro__)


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
        self.is_sent = False
        self._link = link
        self._connection = connection
        self._request = functools.partial(request, connection, method, url, **options)
        self._getresponse = functools.partial(getresponse, connection)

    async def send(self, edited: bytes | None) -> Any:
        if self.is_sent:
            self._connection.close()  # the server may have, since its first reply
        self.is_sent = False
        if edited is None:
            self._request()
        else:
            self._request(body=edited, headers=without_length(self._headers), encode_chunked=False)
        self.is_sent = True
        return self._getresponse() if is_guarded(self._link) else None  # it is no model call

    def read(self, response: Any) -> Reply:
        return _Reply(response)

    def never_left(self, error: BaseException) -> bool:
        return not self.is_sent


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
