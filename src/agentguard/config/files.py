"""Finds and reads agentguard.toml, or [tool.agentguard] in pyproject.toml."""

import os
import re
from pathlib import Path
from typing import Any

from agentguard.config.keys import KEYS, parse_value, spelling, unknown_key
from agentguard.errors import ConfigError
from agentguard.tomlfile import parse_toml, read_bytes, read_toml

FILE_NAME = "agentguard.toml"
_PYPROJECT = "pyproject.toml"
_OUR_NAME = r"agent[-_]?gu?au?rd"


def find_file(start: Path) -> Path | None:
    """The nearest config, looking up as far as the repository's root.

    A folder with another owner, such as /tmp, ends the search: others could set our limits there.
    """
    for folder in (start, *start.parents):
        if folder.stat().st_uid != start.stat().st_uid:
            break
        if os.path.lexists(folder / FILE_NAME):
            return folder / FILE_NAME
        if os.path.isfile(folder / _PYPROJECT) and _section(folder / _PYPROJECT) is not None:
            return folder / _PYPROJECT
        if os.path.exists(folder / ".git"):
            break
    return None


def read_file(path: Path) -> dict[str, Any]:
    """Parsed values by key. Paths in the file are relative to the file."""
    is_pyproject = path.name.lower() == _PYPROJECT
    table = _section(path) if is_pyproject else _unwrapped(read_toml(path), path)
    if table is None:
        raise ConfigError(f"{path} has no [tool.agentguard] table")
    values: dict[str, Any] = {}
    for spelt, raw in table.items():
        key = spelling(spelt)
        if key not in KEYS:
            raise unknown_key(spelt, f"in {path}")
        if key in values:
            raise ConfigError(f"{key} is set twice in {path}")
        value = parse_value(key, raw, f"{key} in {path}")
        values[key] = path.parent / value if isinstance(value, Path) else value
    return values


def _section(pyproject: Path) -> dict[str, Any] | None:
    data = read_bytes(pyproject)
    # Another tool's file is not ours to parse or fault. NULs are dropped to see through UTF-16.
    if not re.search(_OUR_NAME.encode(), data.replace(b"\0", b""), re.IGNORECASE):
        return None
    document = parse_toml(data, pyproject)
    for parent in ("", "tool", "tools"):
        table = document.get(parent) if parent else document
        for name in table if isinstance(table, dict) else ():
            header = f"{parent}.{name}".lstrip(".")
            if header != "tool.agentguard" and re.fullmatch(_OUR_NAME, name, re.IGNORECASE):
                raise ConfigError(f"[{header}] in {pyproject} should be [tool.agentguard]")
    tool = document.get("tool")
    section = tool.get("agentguard") if isinstance(tool, dict) else None
    if section is not None and not isinstance(section, dict):
        raise ConfigError(f"tool.agentguard in {pyproject} must be a table: [tool.agentguard]")
    return section


def _unwrapped(document: dict[str, Any], path: Path) -> dict[str, Any]:
    """Settings pasted from pyproject.toml keep their header, and mean the same."""
    for header in ("tool", "agentguard"):
        if isinstance(document.get(header), dict):
            inner = document.pop(header)
            for key in inner.keys() & document.keys():
                raise ConfigError(f"{key} is set twice in {path}")
            document |= inner
    return document
