"""Takes a request at one of the run's addresses, and relays the upstream's answer."""

import asyncio
import functools
import hmac
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from agentguard.shim.addresses import LOOPBACK, own_value, parse, split_origin
from agentguard.shim.channel import Channel
from agentguard.shim.link import Message
from agentguard.shim.providers import PROVIDERS
from agentguard.shim.routes import is_billable
from agentguard.supervisor.gateway import Gateway
from agentguard.supervisor.gateway.client import client_at
from agentguard.supervisor.gateway.sending import Outgoing, RefusedError, Relayed, Sender
from agentguard.supervisor.gateway.upstreams import (
    UnknownUpstreamError,
    choose,
    overridden,
    rebased,
    versioned,
)

LONGEST_HEADER = 64 * 1024
# These describe one connection, so they are not passed on.
HOP_BY_HOP = frozenset(
    (
        *("connection", "keep-alive", "proxy-authorization", "proxy-connection"),
        *("te", "trailer", "transfer-encoding", "upgrade", "expect", "host"),
    )
)
ERROR_TYPES = {
    402: ("billing_error", "FAILED_PRECONDITION"),
    404: ("not_found_error", "NOT_FOUND"),
    426: ("invalid_request_error", "INVALID_ARGUMENT"),
    502: ("api_error", "UNAVAILABLE"),
}
# It quotes no amount and no limit: frameworks retry an error whose text resembles a rate limit.
REFUSAL = "agentguard has stopped this run. Its report says why."


def serve(gateway: Gateway) -> None:
    async def forever() -> None:
        loop = asyncio.get_running_loop()
        # A log line could quote an address or a key, and stderr is not ours to fill.
        loop.set_exception_handler(lambda *_: None)
        silent = logging.Logger("gateway", logging.CRITICAL + 1)
        server = web.Server(
            _Relay(gateway).handle,
            handler_cancellation=True,
            access_log=None,
            logger=silent,
            max_line_size=LONGEST_HEADER,
            max_field_size=LONGEST_HEADER,
        )
        listening = await loop.create_server(server, sock=gateway.socket, backlog=4096)
        await listening.serve_forever()

    asyncio.run(forever())


class _OwnChannel(Channel):
    def lost(self) -> NoReturn:
        raise RuntimeError("the channel is closed")

    def refusal(self, verdict: Message) -> BaseException:
        return RefusedError()


class _Relay:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._sender = Sender(gateway.environment, [_OwnChannel(p) for p in gateway.channels])
        # For each connection, the upstreams that had to be looked for.
        self._chosen: WeakKeyDictionary[Any, dict[tuple[str, ...], str]] = WeakKeyDictionary()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        gateway = self._gateway
        address = f"{LOOPBACK}{request.raw_path}"
        signature, provider, route, _ = parse(address) or ("", "", "", "")
        expected = gateway.addresses.signature(provider, route)
        if not signature.isascii() or not hmac.compare_digest(signature, expected):
            return _error("", 404, "This is not an address of this agentguard run.")
        gateway.open_requests += 1
        try:
            return await self._forward(request, address, provider, route)
        except RefusedError:
            return _error(provider, 402, REFUSAL)
        except UnknownUpstreamError as error:
            gateway.halt(str(error), error.advice)
            return _error(provider, 402, REFUSAL)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            message = f"agentguard's gateway got no answer upstream: {type(error).__name__}."
            return _error(provider, 502, message)
        except web.RequestPayloadError:
            return web.Response(status=400, text="The request's body cannot be decoded.")
        except Exception as error:
            gateway.fail(error)
            return _error(provider, 402, REFUSAL)
        finally:
            gateway.open_requests -= 1

    async def _forward(
        self, request: web.BaseRequest, address: str, provider: str, route: str
    ) -> web.StreamResponse:
        if request.headers.get("upgrade", "").lower() == "websocket":
            message = "a WebSocket was refused, since the gateway cannot meter one."
            self._gateway.gap("gateway-websocket", message)
            return _error(provider, 426, f"agentguard: {message}")
        if any(part in (".", "..") for part in request.path.replace("\\", "/").split("/")):
            return _error(provider, 404, "agentguard's gateway takes no path with dot segments.")
        url = await self._target(request, address, provider, route)

        if request.headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        headers = _end_to_end(request.headers)
        if headers.get("content-encoding", "").lower() in ("gzip", "deflate", "br", "zstd"):
            del headers["content-encoding"]  # aiohttp has undone it
            headers.popall("content-length", None)
        outgoing = Outgoing(request.method, url, headers)
        if is_billable(request.method, url.raw_path):
            reply = await self._sender.metered(outgoing, await request.content.read())
        else:
            reply = await self._sender.send(
                outgoing, request.content if request.body_exists else b""
            )
        try:
            return await self._relay(request, reply, self._headers(reply, outgoing, provider))
        finally:
            await reply.close()

    async def _target(
        self, request: web.BaseRequest, address: str, provider: str, route: str
    ) -> URL:
        gateway = self._gateway
        override = gateway.addresses.overrides.get(provider)
        if url := own_value(address):
            url = overridden(provider, url, gateway.environment, override)
        else:
            base = override or await self._look_for(request, provider, route)
            rest = address.partition(f"/{route}")[2]
            url = rebased(rest, PROVIDERS[provider].default, base)
        return _as_written(versioned(url))

    async def _look_for(self, request: web.BaseRequest, provider: str, route: str) -> str:
        key = _key_of(request)
        chosen = self._chosen.setdefault(request.transport, {})
        if (provider, route, key) not in chosen:
            port = (request.get_extra_info("peername") or ("", 0))[1]
            environment = self._gateway.environment
            chosen[provider, route, key] = await asyncio.to_thread(
                lambda: choose(provider, route, client_at(port, environment), key).url
            )
        return chosen[provider, route, key]

    def _headers(self, reply: Relayed, outgoing: Outgoing, provider: str) -> CIMultiDict[str]:
        """The reply's headers, with those that lead back to the upstream led through us."""
        headers = _end_to_end(reply.headers)
        for name in filter(headers.get, ("location", "x-goog-upload-url")):
            with suppress(ValueError):
                place = outgoing.url.join(URL(headers[name], encoded=True))
                headers[name] = str(place)
                if place.origin() == outgoing.url.origin():
                    headers[name] = self._gateway.addresses.leading_to(provider, str(place))
                elif reply.status in (307, 308) and is_billable(outgoing.method, place.raw_path):
                    message = f"a call was redirected to {place.host}, past the gateway."
                    self._gateway.gap("gateway-redirect", message)
        return headers

    async def _relay(
        self, request: web.BaseRequest, reply: Relayed, headers: CIMultiDict[str]
    ) -> web.StreamResponse:
        if reply.is_in_memory:  # so it can leave in one packet
            chunks = []
            while chunk := await reply.read():
                chunks.append(chunk)
            body = b"".join(chunks)
            return web.Response(
                status=reply.status, reason=reply.reason, headers=headers, body=body
            )
        response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
        await response.prepare(request)
        try:
            while chunk := await reply.read():
                await response.write(chunk)
        except Exception:
            # Hang up with no last chunk, so that the client cannot take this for a whole reply.
            if request.transport:
                request.transport.close()
        return response


@functools.lru_cache(maxsize=64)
def _as_written(url: str) -> URL:
    """With the path and query encoded just as the client sent them."""
    origin, rest = split_origin(url)
    path, _, query = rest.partition("?")
    try:
        host = URL(origin.strip())
    except ValueError:
        raise aiohttp.InvalidURL("") from None
    path = path if path.startswith("/") else f"/{path}"
    return URL.build(
        scheme=host.scheme,
        authority=host.raw_authority,
        path=path,
        query_string=query,
        encoded=True,
    )


def _end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict(pair for pair in headers.items() if pair[0].lower() not in HOP_BY_HOP)


def _key_of(request: web.BaseRequest) -> str:
    headers = request.headers
    for name in ("x-api-key", "x-goog-api-key", "api-key", "authorization"):
        if headers.get(name):
            return headers[name].split()[-1]
    return request.query.get("key", "")


def _error(provider: str, status: int, message: str) -> web.Response:
    kind, google_status = ERROR_TYPES[status]
    body: dict[str, object]
    if provider == "anthropic":
        body = {"type": "error", "error": {"type": kind, "message": message}}
    elif provider == "gemini":
        body = {"error": {"code": status, "message": message, "status": google_status}}
    else:
        body = {"error": {"message": message, "type": kind, "param": None, "code": "agentguard"}}
    headers = {} if status == 502 else {"x-should-retry": "false"}
    return web.json_response(body, status=status, headers=headers)
