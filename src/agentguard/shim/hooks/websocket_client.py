"""The websocket-client package. Its model calls are seen, but not read."""

from __future__ import annotations

import functools
import re
from typing import Any
from urllib.parse import urlsplit

from ..link import Link
from ..pumps import payload
from ..routes import is_billable
from ..unmetered import permit
from ..waiting import finish

_STARTS_SPEND = re.compile(
    rb'"type"\s*:\s*"(?:response\.create|session\.start|input_audio_buffer\.append)"'
    rb'|"setup"\s*:\s*\{\s*"model"'
)


def install(core: Any, link: Link) -> None:
    connect, send = core.WebSocket.connect, core.WebSocket.send

    @functools.wraps(connect)
    def guarded_connect(connection: Any, url: str, **options: Any) -> Any:
        address = urlsplit(url)
        if is_billable("WS", address.path):
            connection._agentguard_host = address.netloc.rpartition("@")[2]
        return connect(connection, url, **options)

    @functools.wraps(send)
    def guarded_send(connection: Any, *args: Any, **options: Any) -> Any:
        host = getattr(connection, "_agentguard_host", None)
        if host and _STARTS_SPEND.search(payload(args[0] if args else options.get("payload"))):
            finish(permit(link, "websocket-client", host, blocking=True))
        return send(connection, *args, **options)

    core.WebSocket.connect, core.WebSocket.send = guarded_connect, guarded_send
