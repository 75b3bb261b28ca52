"""Writes a report where the user asked for it."""

import os
from collections.abc import Iterable
from pathlib import Path

from agentguard.errors import AgentGuardError


def save(path: Path, parts: Iterable[str], *, append: bool = False) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # /dev/stdout may be a file that already holds the agent's output.
        keep = append or os.fspath(path).startswith("/dev/")
        with path.open("a" if keep else "w", encoding="utf-8") as file:
            file.writelines(parts)
    except OSError as error:
        raise AgentGuardError(f"Cannot write {path}: {error.strerror}.") from error
