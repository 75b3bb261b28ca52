"""urllib3, which carries requests and boto3."""

from __future__ import annotations

import functools
import inspect
import io
import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from ..body import Body, Reply
from ..call import Exchange, Retried, guard
from ..link import Link
from ..routes import is_billable
from ..waiting import finish
from .files import BodyFile, body_bytes, header_text, without_length

READ_SIZE = 64 * 1024


def install(urllib3: Any, link: Link) -> None:
    urlopen = urllib3.HTTPConnectionPool.urlopen
    parameters = list(inspect.signature(urlopen).parameters)[3:]

    # urllib3 retries and follows redirects by calling itself. Each attempt is a call of its own,
    # so an inner one unwinds to the outer, which asks again.
    next_attempt: ContextVar[list[Any] | None] = ContextVar("agentguard_attempt", default=None)

    @functools.wraps(urlopen)
    def guarded(pool: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
        options.update(zip(parameters, args))
        attempt = next_attempt.get()
        if attempt is not None:
            attempt.extend((pool, method, url, options))
            last = options["retries"].history[-1]
            raise Retried(sent=not _never_left(urllib3, last.error), status=last.status)
        if not is_billable(method, url.partition("?")[0]):
            return urlopen(pool, method, url, **options)
        if options.get("body") is not None:
            options.update(body=body_bytes(options["body"]), body_pos=None)
        attempt = []
        token = next_attempt.set(attempt)
        try:
            return finish(guard(link, _Exchange(urllib3, urlopen, pool, method, url, options)))
        except Retried:
            if not attempt:
                raise
        finally:
            next_attempt.reset(token)
        headers = without_length(attempt[3].get("headers") or {})
        body = attempt[3].get("body") and options.get("body")  # as the agent wrote it, not our edit
        return guarded(*attempt[:3], **{**attempt[3], "body": body, "headers": headers})

    urllib3.HTTPConnectionPool.urlopen = guarded


class _Exchange(Exchange):
    def __init__(
        self,
        urllib3: Any,
        urlopen: Callable[..., Any],
        pool: Any,
        method: str,
        url: str,
        options: dict[str, Any],
    ) -> None:
        # Through a proxy, the URL is absolute.
        parts = urllib3.util.parse_url(url)
        target = parts if parts.host else pool
        origin = f"{target.scheme}://{target.host}" + (f":{target.port}" if target.port else "")
        self._headers = pool.headers if options.get("headers") is None else options["headers"]
        body = options.get("body") or b""
        super().__init__(method, origin, parts.request_uri, header_text(self._headers), body, True)
        self._urllib3 = urllib3
        self._send = functools.partial(urlopen, pool, method, url)
        self._options = options

    async def send(self, edited: bytes | None) -> Any:
        if edited is None:
            return self._send(**self._options)
        return self._send(
            **{**self._options, "body": edited, "headers": without_length(self._headers)}
        )

    def read(self, response: Any) -> Reply:
        return _Reply(response, preloaded=self._options.get("preload_content", True))

    def never_left(self, error: BaseException) -> bool:
        return _never_left(self._urllib3, error)


def _never_left(urllib3: Any, error: BaseException | None) -> bool:
    errors = urllib3.exceptions
    cause = error.reason if isinstance(error, errors.MaxRetryError) else error
    return isinstance(cause, (errors.ConnectTimeoutError, errors.ProxyError, errors.SSLError))


class _Reply(Reply):
    def __init__(self, response: Any, preloaded: bool) -> None:
        self.status = response.status
        self.headers = response.headers
        self.content_type = response.headers.get("content-type", "")
        self._response = response
        self._preloaded = preloaded
        self._chunks: Iterator[bytes]
        if preloaded:
            self._chunks = iter([response.data])
        elif hasattr(response, "read1") and not response.chunked:
            self._chunks = iter(lambda: response.read1(READ_SIZE, decode_content=True), b"")
        else:
            self._chunks = response.stream(READ_SIZE, decode_content=True)

    async def read(self) -> bytes:
        return next(filter(None, self._chunks), b"")

    async def close(self) -> None:
        if not self._preloaded:
            self._response.close()
            self._response.release_conn()

    def deliver(self, body: Body) -> Any:
        if not self._preloaded:
            return GuardedResponse(body, self._response)
        while finish(body.read()):
            pass
        return self._response


class GuardedResponse(io.BufferedReader):
    """A urllib3 response whose body, always decoded, comes through the guard."""

    def __init__(self, body: Body, response: Any) -> None:
        super().__init__(BodyFile(body))
        self._response = response

    def __getattr__(self, name: str) -> Any:
        return getattr(self._response, name)

    def read(self, amt: int | None = None, *args: Any, **options: Any) -> bytes:
        return super().read(amt)

    def read1(self, amt: int | None = None, *args: Any, **options: Any) -> bytes:
        return super().read1(amt or READ_SIZE)

    def stream(self, amt: int | None = None, decode_content: bool | None = None) -> Iterator[bytes]:
        while chunk := self.read1(amt):
            yield chunk

    read_chunked = stream

    @functools.cached_property
    def data(self) -> bytes:
        return self.read()

    def json(self) -> Any:
        return json.loads(self.data)

    def drain_conn(self) -> None:
        self.read()
