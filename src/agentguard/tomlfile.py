"""Reads the TOML files that users write."""

import re
from pathlib import Path
from typing import Any

from agentguard.errors import ConfigError

MAX_BYTES = 4 * 2**20


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_BYTES // 2**20} MB")
    return data


def parse_toml(data: bytes, path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None
    except ValueError as error:
        hint = _hint(data.decode("utf-8-sig"), str(error))
        raise ConfigError(f"{path} is not valid TOML: {error}{hint}") from None


def _hint(text: str, error: str) -> str:
    """Only the one character is repeated: the line may hold a password."""
    place = re.search(r"line (\d+), column (\d+)", error)
    if not place or not error.startswith(("Invalid value", "Invalid statement", "Expected")):
        return ""
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    if error.startswith("Expected '='"):
        return f". Found {found!r}. Write each setting as key = value"
    if found in ("", "`") or not found.isprintable():
        return f". Found {found!r}" if found else ""
    return f'. Found {found!r}. Text needs straight quotes, as in "30m" or "$5"'


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_bytes(path), path)
