"""Finds a model proxy that runs inside the run, so that each call is counted at one hop only.

A server on loopback may also be a model itself. It is a proxy once its own process sends another
host the message of a call that it has yet to answer.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from agentguard.detectors.text import holds_half, words
from agentguard.engine import Engine, Message
from agentguard.engine.call import request_in
from agentguard.pricing.names import is_loopback
from agentguard.supervisor.tree import Tree
from agentguard.wire import model
from agentguard.wire.model import Request

if TYPE_CHECKING:
    from psutil import Process

MOST_URLS = 1024
TELLING_LENGTH, LAST_MESSAGES = 2000, 3


class Relays:
    def __init__(self, tree: Tree, engine: Engine, gateway_port: int | None) -> None:
        self._gateway_port = gateway_port
        self._tree = tree
        self._engine = engine
        self._hosts: dict[str, str] = {}  # by URL
        self._servers: dict[str, set[int]] = {}  # by host, the descendants that listen there

    def asking(self, event: Message, body: bytes, now: float) -> None:
        host = self._hosts.get(event["url"]) or self._look_at(event["url"])
        if not self._servers or host in self._servers:
            return
        for server in self._servers.keys() - self._engine.relays:
            owed = [call for call in self._engine.queue.flying if call.request.host == server]
            onward = request_in(event, body) if owed else None
            if onward is None:
                continue
            if any(_carries(onward, call.request) for call in owed):
                if self._is_asker(server, event["pid"]):
                    self._engine.leave_to_relay(server, now)
            elif event["pid"] in self._servers[server]:
                for call in owed:
                    call.state = "paused"  # it may wait for this one, so is no reason to wait

    def look_again(self) -> None:
        """A connection was refused, so its server may be yet to start."""
        self._hosts.clear()

    def _look_at(self, url: str) -> str:
        host = url
        with suppress(ValueError):
            address = urlsplit(url)
            host = address.netloc.lower() or url
            is_new = host not in self._hosts.values() and is_loopback(address.hostname or "")
            if is_new and address.port and (pids := self._listening_on(address.port)):
                self._servers[host] = pids
        if len(self._hosts) >= MOST_URLS:
            self._hosts.clear()
        self._hosts[url] = host
        return host

    def _is_asker(self, server: str, pid: int) -> bool:
        if pid != os.getpid():
            return pid in self._servers[server]
        # The gateway asks, for whoever is connected to it.
        return any(
            process.pid in self._servers[server] and port == self._gateway_port
            for process, _, port in self._connections()
        )

    def _listening_on(self, port: int) -> set[int]:
        return {process.pid for process, *ports in self._connections() if ports == [port, None]}

    def _connections(self) -> "Iterator[tuple[Process, int, int | None]]":
        """Of the descendants, each with its own port and, unless it only listens, its peer's."""
        import psutil

        for process in self._tree.scan():
            with suppress(psutil.Error):
                for each in process.net_connections("tcp"):
                    if each.laddr:
                        yield process, each.laddr.port, each.raddr.port if each.raddr else None


def _carries(onward: Request, original: Request) -> bool:
    """A proxy may change the model and the API, and add to the prompt or mask a part of it."""
    if not original.history.messages:
        return bool(set(original.prompt.digests) & set(onward.prompt.digests))
    said = set(words(_text(original.history.messages[-1])[-TELLING_LENGTH:]))
    heard = " ".join(map(_text, onward.history.messages[-LAST_MESSAGES:]))
    return holds_half(heard, of=said)


def _text(message: model.Message) -> str:
    return message.text or "".join(result.text for result in message.tool_results[-1:])
