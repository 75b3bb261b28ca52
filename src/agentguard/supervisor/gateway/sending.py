"""The gateway's requests to upstreams. Model calls go through the shim's own `guard`."""

import asyncio
import base64
import functools
import inspect
import ssl
import urllib.request
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from agentguard.shim.body import Body, Reply
from agentguard.shim.call import Exchange, guard
from agentguard.shim.link import Link

CA_FILES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
TAIL_SECONDS = 0.5  # many clients leave at a finish reason, a moment before the usage comes
GZIP_FORMAT = 16 + zlib.MAX_WBITS

# Inside another run, its shim has wrapped this. We ask that run ourselves, in the right order.
_request = inspect.unwrap(aiohttp.ClientSession._request)


class RefusedError(Exception):
    """The run is stopped, or nobody waits for the call."""

    before_sending = True  # tells a guard around this one that there is nothing to charge


@dataclass(frozen=True, slots=True)
class Outgoing:
    method: str
    url: URL
    headers: CIMultiDict[str]


class Relayed(Reply):
    """An upstream's reply, with its body still encoded."""

    def __init__(self, status: int, reason: str | None, headers: CIMultiDict[str], body: Any):
        self.status = status
        self.reason = reason
        self.headers = headers
        self.content_type = headers.get("content-type", "")
        self.is_in_memory = isinstance(body, Body) and not body.is_stream
        self._body = body
        is_packed = headers.get("content-encoding", "").lower() == "gzip"
        self._unpacker = zlib.decompressobj(GZIP_FORMAT) if is_packed else None

    async def read(self) -> bytes:
        chunk: bytes = await self._body.read()
        return chunk

    def decode(self, chunk: bytes) -> bytes:
        return self._unpacker.decompress(chunk) if self._unpacker else chunk

    async def close(self) -> None:
        await self._body.close()

    def deliver(self, body: Body) -> "Relayed":
        headers = self.headers
        if body.is_filtered:
            headers.popall("content-encoding", None)
            headers.popall("content-length", None)
        return Relayed(self.status, self.reason, headers, body)


class _Content:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._give_up_at: float | None = None

    async def read(self) -> bytes:
        """Once the client has left, this fails soon, and the engine gets what was read."""
        if self._give_up_at is None:
            try:
                return await self._response.content.readany()
            except asyncio.CancelledError:
                self._give_up_at = asyncio.get_running_loop().time() + TAIL_SECONDS
        async with asyncio.timeout_at(self._give_up_at):
            return await self._response.content.readany()

    async def close(self) -> None:
        self._response.release()  # which hangs up, unless the body was read to its end


class Sender:
    def __init__(self, environment: Mapping[str, str], links: Sequence[Link]) -> None:
        self._environment = environment
        self._links = links
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_line_size=64 * 1024,
            max_field_size=64 * 1024,
        )

    async def metered(self, outgoing: Outgoing, body: bytes) -> Relayed:
        headers = outgoing.headers
        headers.popall("content-length", None)  # the engine may edit the body
        if "accept-encoding" in headers:
            # The engine must be able to read the reply.
            takes_gzip = "gzip" in headers["accept-encoding"]
            headers["accept-encoding"] = "gzip" if takes_gzip else "identity"
        return await self.ask(self._links, outgoing, body)

    async def ask(self, links: Sequence[Link], outgoing: Outgoing, body: bytes) -> Relayed:
        """Ask each run that we are inside, from the innermost, and then send."""
        if not links:
            return await self.send(outgoing, body)
        reply: Relayed = await guard(links[-1], _Exchange(self, links[:-1], outgoing, body))
        return reply

    async def send(self, outgoing: Outgoing, body: bytes | aiohttp.StreamReader) -> Relayed:
        url = outgoing.url
        if url.raw_user is not None:
            outgoing = _with_basic_auth(outgoing)
        response = await _request(
            self._session,
            outgoing.method,
            outgoing.url,
            headers=outgoing.headers,
            data=body or None,
            allow_redirects=False,
            proxy=_proxy_for(url.scheme, url.host_port_subcomponent or ""),
            ssl=self._tls if url.scheme == "https" else True,
        )
        return Relayed(
            response.status, response.reason, response.headers.copy(), _Content(response)
        )

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        import httpx2

        context = httpx2.create_ssl_context()  # SSL_CERT_FILE or SSL_CERT_DIR, else the system's
        for path in filter(None, map(self._environment.get, CA_FILES)):
            with suppress(OSError):  # only the client that reads this variable would mind
                context.load_verify_locations(path)
        return context


class _Exchange(Exchange):
    def __init__(
        self, sender: Sender, outer: Sequence[Link], outgoing: Outgoing, body: bytes
    ) -> None:
        url = outgoing.url
        origin = str(url.origin())
        super().__init__(
            outgoing.method, origin, url.raw_path_qs, outgoing.headers, body, blocking=False
        )
        self.question["patient"] = False  # a refusal comes at once, to become a 402
        self._send = functools.partial(sender.ask, outer, outgoing)

    async def send(self, edited: bytes | None) -> Relayed:
        if (task := asyncio.current_task()) and task.cancelling():
            raise RefusedError  # the client left during an earlier attempt
        return await self._send(self.body if edited is None else edited)

    def read(self, response: Relayed) -> Reply:
        return response

    def never_left(self, error: BaseException) -> bool:
        unsent = (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError, aiohttp.InvalidURL)
        return isinstance(error, unsent)


@functools.cache
def _proxy_for(scheme: str, host: str) -> str | None:
    """aiohttp's own reading of these variables would also apply .netrc."""
    proxies = urllib.request.getproxies_environment()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass_environment(host, proxies):  # type: ignore[attr-defined]
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _with_basic_auth(outgoing: Outgoing) -> Outgoing:
    """A password in a base URL replaces the client's own header, as it does in httpx."""
    url = outgoing.url
    headers = outgoing.headers.copy()
    login = base64.b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
    headers["Authorization"] = f"Basic {login}"
    return replace(outgoing, url=url.with_user(None), headers=headers)
