"""Finds a model proxy that runs inside the run, so that each call is counted at one hop only.

A server on loopback may also be a model itself. It is a proxy once its own process asks to call
another host while a call to it is open.
"""

import os
from contextlib import suppress
from urllib.parse import urlsplit

from agentguard.engine import Engine
from agentguard.pricing.names import is_loopback
from agentguard.supervisor.tree import Tree

MOST_URLS = 1024


class Relays:
    def __init__(self, tree: Tree, engine: Engine) -> None:
        self._tree = tree
        self._engine = engine
        self._hosts: dict[str, str] = {}  # by URL
        self._servers: dict[str, set[int]] = {}  # by host, the descendants that listen there

    def asking(self, pid: int, url: str, now: float) -> None:
        host = self._hosts.get(url) or self._look_at(url)
        if not self._servers or host in self._servers:
            return
        for server, pids in self._servers.items():
            if pid in pids or pid == os.getpid():  # the gateway asks for other languages
                self._engine.leave_to_relay(server, now)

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

    def _listening_on(self, port: int) -> set[int]:
        import psutil

        pids = set()
        for process in self._tree.scan():
            with suppress(psutil.Error):
                for each in process.net_connections("tcp"):
                    if each.status == psutil.CONN_LISTEN and each.laddr.port == port:
                        pids.add(process.pid)
        return pids
