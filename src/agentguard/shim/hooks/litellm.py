"""The calls that LiteLLM makes from Rust, below every Python HTTP library."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from ..link import Link
from ..unmetered import permit
from ..waiting import finish

_LOCAL_ROUTES = ("token_counter", "tokenizer")


def install(runtime: Any, link: Link) -> None:
    attempt, async_attempt = runtime.attempt, runtime.aattempt

    async def check(native_call: Any, context: Any, blocking: bool) -> None:
        if native_call is None or context.route in _LOCAL_ROUTES:
            return
        if context.route != "messages" or not _send_messages_through_httpx():
            route = f"LiteLLM's native {context.route}"
            await permit(link, route, context.provider or "a provider", blocking)

    @functools.wraps(attempt)
    def guarded(*, native_call: Any, context: Any, **options: Any) -> Any:
        finish(check(native_call, context, blocking=True))
        return attempt(native_call=native_call, context=context, **options)

    @functools.wraps(async_attempt)
    async def guarded_async(*, native_call: Any, context: Any, **options: Any) -> Any:
        await check(native_call, context, blocking=False)
        return await async_attempt(native_call=native_call, context=context, **options)

    runtime.attempt, runtime.aattempt = guarded, guarded_async


@functools.cache
def _send_messages_through_httpx() -> bool:
    """LiteLLM does this itself for TLS settings that Rust lacks. Nothing else changes."""
    try:
        transport: Any = importlib.import_module("litellm.rust_bridge.host.http_transport")
    except ImportError:
        return False
    has_switch = hasattr(transport, "sends_through_python")
    transport.sends_through_python = lambda *args, **options: True
    return has_switch
