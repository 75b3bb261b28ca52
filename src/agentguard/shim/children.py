"""Give each child the shim and the gateway's addresses, however it is started."""

from __future__ import annotations

import os

from . import addresses, imports
from .addresses import CONSULTED, GATEWAY, REWRITTEN, Addresses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from types import ModuleType
    from typing import Any

CHANNELS = "_AGENTGUARD_CHANNELS"


def channels_in(environment: Mapping[str, str]) -> list[str]:
    """One for each `agentguard run` that a process is inside, outermost first."""
    return [path for path in environment.get(CHANNELS, "").split(os.pathsep) if path]


def guarded_environment(
    environment: Mapping[Any, Any], boot_folder: str, channels: list[str], gateway: str | None
) -> dict[str, str]:
    guarded = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
    for name, ours in (("PYTHONPATH", [boot_folder]), (CHANNELS, channels)):
        theirs = guarded[name].split(os.pathsep) if guarded.get(name) else []
        guarded[name] = os.pathsep.join(ours + [entry for entry in theirs if entry not in ours])
    # An `agentguard run` inside ours gives its agent a gateway of its own.
    if setting := guarded.get(GATEWAY) or gateway:
        Addresses(setting).route(guarded)
    return guarded


def keep_guarded(boot_folder: str, channels: list[str]) -> None:
    gateway = os.environ.get(GATEWAY)

    def guarded(environment: Mapping[Any, Any]) -> dict[str, str]:
        return guarded_environment(environment, boot_folder, channels, gateway)

    def guard_argument(owner: Any, name: str, position: int) -> None:
        original = getattr(owner, name)

        def start_child(*args: Any, **kwargs: Any) -> Any:
            if len(args) > position and args[position] is not None:
                args = (*args[:position], guarded(args[position]), *args[position + 1 :])
            elif kwargs.get("env") is not None:
                kwargs["env"] = guarded(kwargs["env"])
            return original(*args, **kwargs)

        start_child.__wrapped__ = original  # type: ignore[attr-defined]
        start_child.__name__ = name
        setattr(owner, name, start_child)

    def guard_popen(subprocess: ModuleType) -> None:
        guard_argument(subprocess.Popen, "_execute_child", 7)

    def guard_uvloop(uvloop: ModuleType) -> None:
        """It starts children in C, from a copy of `os.environ`."""

        def guard_method(original: Any) -> Any:
            def start_child(*args: Any, env: Any = None, **kwargs: Any) -> Any:
                return original(*args, env=guarded(os.environ if env is None else env), **kwargs)

            return start_child

        for name in ("subprocess_exec", "subprocess_shell"):
            setattr(uvloop.Loop, name, guard_method(getattr(uvloop.Loop, name)))

    for name in ("execve", "posix_spawn", "posix_spawnp"):
        if hasattr(os, name):
            guard_argument(os, name, 2)
    imports.after_import("subprocess", guard_popen)
    imports.after_import("uvloop", guard_uvloop)
    _guard_inherited(guarded)


def _guard_inherited(guarded: Callable[[Mapping[Any, Any]], dict[str, str]]) -> None:
    """`os.environ` shows the user's values, while what children inherit keeps ours."""
    putenv, unsetenv = os.putenv, os.unsetenv
    ours = ("PYTHONPATH", CHANNELS, GATEWAY, *REWRITTEN)
    watched = CONSULTED.union(ours)

    def bequeath(environment: Mapping[str, str]) -> None:
        inherited = guarded(environment)
        for name in ours:
            if name in inherited:
                putenv(name, inherited[name])
            else:
                unsetenv(name)

    def watched_values() -> dict[str, str]:
        return {name: os.environ[name] for name in watched if name in os.environ}

    def put(name: Any, value: Any) -> None:
        putenv(name, value)
        if os.fsdecode(name) in watched:
            own[os.fsdecode(name)] = os.fsdecode(value)
            bequeath(own)

    def unset(name: Any) -> None:
        unsetenv(name)
        if os.fsdecode(name) in watched:
            own.pop(os.fsdecode(name), None)
            bequeath(own)

    given = watched_values()
    for name, value in addresses.own_values(given).items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value
    own = watched_values()
    bequeath(given)  # a shell on the way here may have set a base URL
    os.putenv, os.unsetenv = put, unset
