"""The standard library's `urllib.request`, for calls written by hand."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable
from typing import Any

from ..body import Body, Reply
from ..call import Exchange, guard
from ..link import Link
from ..routes import is_billable
from ..waiting import finish
from .files import BodyFile, body_bytes, header_text


def install(urllib: Any, link: Link) -> None:
    do_open = urllib.AbstractHTTPHandler.do_open

    @functools.wraps(do_open)
    def guarded(handler: Any, connection: Any, request: Any, **options: Any) -> Any:
        send = functools.partial(do_open, handler, connection, request, **options)
        url = urllib.urlsplit(request.full_url)
        if not is_billable(request.get_method(), url.path):
            return send()
        return finish(guard(link, _Exchange(urllib, send, request, url)))

    urllib.AbstractHTTPHandler.do_open = guarded


class _Exchange(Exchange):
    def __init__(self, urllib: Any, send: Callable[[], Any], request: Any, url: Any) -> None:
        origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        headers = header_text(dict(request.header_items()))
        body = body_bytes(request.data)
        target = f"{url.path}?{url.query}"
        super().__init__(request.get_method(), origin, target, headers, body, blocking=True)
        self._urllib = urllib
        self._send = send
        self._request = request

    async def send(self, edited: bytes | None) -> Any:
        request = self._request
        if request.data is None:
            return self._send()
        # Setting `data` also drops the length header, which http.client then writes anew.
        request.data = edited or self.body
        try:
            return self._send()
        finally:
            request.data = self.body

    def read(self, response: Any) -> Reply:
        return _Reply(response)

    def never_left(self, error: BaseException) -> bool:
        # urllib wraps only what goes wrong while connecting and sending.
        return isinstance(error, self._urllib.URLError)


class _Reply(Reply):
    def __init__(self, response: Any) -> None:
        self.status = response.status
        self.headers = response.headers
        self.content_type = response.headers.get("content-type", "")
        self._response = response

    async def read(self) -> bytes:
        chunk: bytes = self._response.read1(64 * 1024)
        return chunk

    async def close(self) -> None:
        self._response.close()

    def deliver(self, body: Body) -> Any:
        twin = self._response.__new__(type(self._response))
        vars(twin).update(
            vars(self._response), fp=io.BufferedReader(BodyFile(body)), chunked=False, length=None
        )
        vars(twin).pop("__IOBase_closed", None)
        return twin
