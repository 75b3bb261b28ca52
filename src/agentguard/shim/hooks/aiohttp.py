"""aiohttp, which google-genai uses for async calls whenever it is installed."""

from __future__ import annotations

import asyncio
import functools
import json
from collections.abc import Callable
from typing import Any

from ..body import Body, Reply
from ..call import Exchange, guard, is_guarded
from ..link import Link
from ..routes import is_billable
from ..waiting import finish

_pumps: set[asyncio.Task[None]] = set()  # the loop itself holds tasks only weakly


def install(aiohttp: Any, link: Link) -> None:
    aiohttp.ClientSession._request = guard_request(aiohttp, link, aiohttp.ClientSession._request)


def guard_request(aiohttp: Any, link: Link, send: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(send)
    async def guarded(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        try:
            url = session._build_url(str_or_url)
        except ValueError:
            url = None  # aiohttp has its own error for this
        if url is None or is_guarded(link) or not is_billable(method.upper(), url.path):
            return await send(session, method, str_or_url, **options)

        headers = session._prepare_headers(options.get("headers"))
        body = await _take_body(aiohttp, session, options, headers)
        check = options.get("raise_for_status")
        check = session._raise_for_status if check is None else check
        options.update(headers=headers, raise_for_status=False)
        if options.get("params"):
            url = url.with_query(options["params"])
        resend = functools.partial(send, session, method, str_or_url)
        response = await guard(link, _Exchange(aiohttp, resend, method.upper(), url, options, body))
        if callable(check):
            await check(response)
        elif check:
            response.raise_for_status()
        return response

    return guarded


async def _take_body(aiohttp: Any, session: Any, options: dict[str, Any], headers: Any) -> bytes:
    """Turn whatever the agent passed into bytes, which can be sent more than once."""
    data = options.get("data")
    if data is None and options.get("json") is not None:
        data = aiohttp.JsonPayload(options.pop("json"), dumps=session._json_serialize or json.dumps)
    if data is None or isinstance(data, bytes):
        return data or b""
    if isinstance(data, aiohttp.FormData):
        data = data()
    try:
        payload = aiohttp.payload.get_payload(data, disposition=None)
    except aiohttp.payload.LookupError:
        payload = aiohttp.FormData(data)()
    collector = _Collector()
    await payload.write(collector)
    headers.setdefault("Content-Type", payload.content_type)
    body = options["data"] = bytes(collector)
    return body


class _Collector(bytearray):
    async def write(self, chunk: bytes) -> None:
        self.extend(chunk)


class _Exchange(Exchange):
    def __init__(
        self,
        aiohttp: Any,
        send: Callable[..., Any],
        method: str,
        url: Any,
        options: dict[str, Any],
        body: bytes,
    ) -> None:
        origin = str(url.origin()) if url.host else ""
        super().__init__(method, origin, url.raw_path_qs, options["headers"], body, blocking=False)
        self._aiohttp = aiohttp
        self._send = send
        self._options = options

    async def send(self, edited: bytes | None) -> Any:
        options = self._options
        if edited is not None:
            options = {**options, "data": edited, "headers": options["headers"].copy()}
            options["headers"].popall("Content-Length", None)
        return await self._send(**options)

    def read(self, response: Any) -> Reply:
        return _Reply(self._aiohttp, response)

    def never_left(self, error: BaseException) -> bool:
        aiohttp = self._aiohttp
        timed_out = getattr(aiohttp, "ConnectionTimeoutError", aiohttp.ClientConnectorError)
        return isinstance(error, (aiohttp.ClientConnectorError, aiohttp.InvalidURL, timed_out))


class _Reply(Reply):
    def __init__(self, aiohttp: Any, response: Any) -> None:
        self.status = response.status
        self.headers = response.headers
        self.content_type = response.headers.get("content-type", "")
        self._aiohttp = aiohttp
        self._response = response
        self._content = response.content

    async def read(self) -> bytes:
        chunk: bytes = await self._content.readany()
        return chunk

    async def close(self) -> None:
        # After an error, closing would put another in its place.
        if not self._content.at_eof() and not self._content.exception():
            self._response.close()

    def deliver(self, body: Body) -> Any:
        loop = asyncio.get_running_loop()
        # An empty body's reader has no limits to copy.
        limit = getattr(self._content, "_low_water", 2**16)
        reader = self._response.content = _reader_class(self._aiohttp)(_Flow(), limit, loop=loop)
        if body.is_stream:
            pump = reader.pump = loop.create_task(_pump(body, reader))
            _pumps.add(pump)
            pump.add_done_callback(_pumps.discard)
        else:
            finish(_pump(body, reader))
        return self._response


async def _pump(body: Body, reader: Any) -> None:
    try:
        while chunk := await body.read():
            reader.feed_data(chunk)
        reader.feed_eof()
    except Exception as error:
        reader.pump = None
        reader.set_exception(error)


@functools.cache
def _reader_class(aiohttp: Any) -> Any:
    class GuardedReader(aiohttp.StreamReader):  # type: ignore[misc]
        pump: asyncio.Task[None] | None = None

        def set_exception(self, *args: Any, **kwargs: Any) -> None:
            """This is how a response tells its reader that the agent has closed it."""
            super().set_exception(*args, **kwargs)
            if self.pump and not self.pump.get_loop().is_closed():
                self.pump.cancel()

    return GuardedReader


class _Flow:
    """Stands in for the connection, which the pump reads without pausing."""

    connected = True
    _reading_paused = False

    def pause_reading(self) -> None:
        pass

    def resume_reading(self, *args: Any, **kwargs: Any) -> None:
        pass
