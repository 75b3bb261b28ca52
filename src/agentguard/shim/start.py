"""Start-up in each Python process. Every agent and child pays for this, so it imports little."""

from __future__ import annotations

import os
import sys

from . import children, imports, lifeline

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# The module that the agent imports, and our module under hooks/ that guards it.
HOOKS = {
    "httpx": "httpx",
    "httpx2": "httpx",
    "aiohttp": "aiohttp",
    "urllib3": "urllib3",
    "http.client": "http_client",
    "websockets.sync.client": "websockets",
    "websockets.asyncio.client": "websockets",
    "websockets.legacy.client": "websockets",
    "aiohttp.client_ws": "aiohttp_sockets",
    "websocket._core": "websocket_client",
    "litellm.rust_bridge.runtime": "litellm",
    "grpc._channel": "grpc",
    "grpc.aio._channel": "grpc",
}


def start(boot_folder: str) -> None:
    channels = children.channels_in(os.environ)
    if not channels:
        return
    lifeline.hold(channels)

    def guard_library(module: ModuleType) -> None:
        from .channel import channel_at

        for path in channels:
            channel = channel_at(path)
            try:
                name = f"{__package__}.hooks.{HOOKS[module.__name__]}"
                __import__(name)
                sys.modules[name].install(module, channel)
            except Exception as error:
                channel.notify({"event": "gap", "library": module.__name__, "error": repr(error)})
            else:
                channel.notify({"event": "hooked", "library": module.__name__})

    for library in HOOKS:
        imports.after_import(library, guard_library)
    children.keep_guarded(boot_folder, channels)
