"""The program at the other end of a connection, as far as it decides an upstream."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentguard.shim.addresses import own_values


@dataclass(frozen=True, slots=True)
class Client:
    environment: Mapping[str, str]  # the user's own values, as the program was started
    folder: Path
    command: Sequence[str] = ()


def own_environment(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    restored = {**environment, **own_values(environment)}
    return {name: value for name, value in restored.items() if value is not None}


def client_at(port: int, environment: Mapping[str, str]) -> Client:
    """The descendant that connects from `port`. If none does, what the run itself began with."""
    import psutil

    for process in reversed(psutil.Process().children(recursive=True)):
        try:
            if any(
                each.laddr and each.laddr.port == port for each in process.net_connections("tcp")
            ):
                own = own_environment(process.environ()) or environment
                return Client(own, Path(process.cwd()), process.cmdline())
        except psutil.Error:
            continue
    return Client(environment, Path(os.path.abspath(os.curdir)))
