"""Put the shim back into the environment of children that would otherwise lose it."""

from __future__ import annotations

import os

from . import imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from types import ModuleType
    from typing import Any

CHANNELS = "_AGENTGUARD_CHANNELS"


def guarded_environment(
    environment: Mapping[Any, Any], boot_folder: str, channels: list[str]
) -> dict[str, str]:
    guarded = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
    for name, ours in (("PYTHONPATH", [boot_folder]), (CHANNELS, channels)):
        theirs = guarded[name].split(os.pathsep) if guarded.get(name) else []
        guarded[name] = os.pathsep.join(ours + [entry for entry in theirs if entry not in ours])
    return guarded


def keep_guarded(boot_folder: str, channels: list[str]) -> None:
    def guarded(environment: Mapping[Any, Any]) -> dict[str, str]:
        return guarded_environment(environment, boot_folder, channels)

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

    for name in ("execve", "posix_spawn", "posix_spawnp"):
        if hasattr(os, name):
            guard_argument(os, name, 2)
    imports.after_import("subprocess", guard_popen)
    _guard_inherited(guarded)


def _guard_inherited(guarded: Callable[[Mapping[Any, Any]], dict[str, str]]) -> None:
    """`os.environ` shows what the agent set, while what children inherit keeps the shim."""
    putenv, unsetenv = os.putenv, os.unsetenv

    def put(name: Any, value: Any) -> None:
        putenv(name, guarded({name: value})[os.fsdecode(name)])

    def unset(name: Any) -> None:
        kept = guarded({}).get(os.fsdecode(name))
        if kept is None:
            unsetenv(name)
        else:
            putenv(name, kept)

    os.putenv, os.unsetenv = put, unset
