"""A reverse proxy on loopback, for programs that the shim cannot enter.

The port is open before the agent starts. The server is loaded when the first connection comes.
"""

import os
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from agentguard.record import Stop, StopReason
from agentguard.shim.addresses import GATEWAY, Addresses, parse
from agentguard.supervisor.gateway.upstreams import starting_environment
from agentguard.supervisor.loop import Loop

if TYPE_CHECKING:  # the engine loads after the agent has started
    from agentguard.engine.verdict import Verdict


class Gateway:
    """Lives in the supervisor's thread. The server's thread calls only `gap` and `halt`."""

    def __init__(
        self, command: Sequence[str], overrides: Mapping[str, str], channels: Sequence[str]
    ) -> None:
        environment = starting_environment(command)
        outer = environment.get(GATEWAY)
        inherited = Addresses(outer).overrides if outer else {}
        self.socket = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self.port: int = self.socket.getsockname()[1]
        self.addresses = Addresses.create(self.port, {**inherited, **overrides})
        self.environment = {**environment, GATEWAY: self.addresses.setting}
        self.channels = channels
        self.open_requests = 0

    def listen(self, loop: Loop, verdict: "Verdict", on_first_use: Callable[[], None]) -> None:
        self._loop = loop
        self._verdict = verdict

        def start() -> None:
            loop.forget(self.socket.fileno())
            on_first_use()
            threading.Thread(target=self._serve, name="gateway", daemon=True).start()

        loop.watch(self.socket.fileno(), start)

    def gap(self, name: str, message: str) -> None:
        self._loop.post(lambda: self._verdict.gap(name, message, self._loop.now()))

    def halt(self, message: str, advice: str) -> None:
        self._loop.post(lambda: self._verdict.halt(Stop(StopReason.UNMONITORED, message, advice)))

    def fail(self, error: BaseException) -> None:
        # Only the type: the text may quote an address or a header.
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else ""
        self.halt(
            f"the gateway failed ({cause or type(error).__name__}).",
            "Please report this. To run without the gateway, add --no-gateway.",
        )

    def _serve(self) -> None:
        try:
            from agentguard.supervisor.gateway.server import serve

            serve(self)
        except BaseException as error:
            self.fail(error)
            with suppress(OSError):
                self.socket.close()


def will_ask_later(url: str) -> bool:
    """Whether a shim's call is on its way to a gateway that will itself ask this supervisor."""
    outer = os.environ.get(GATEWAY)
    return parse(url) is not None and not (outer and url.startswith(f"{outer.split()[0]}/"))
