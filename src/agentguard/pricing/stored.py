"""Edits the user's own pricing file, keeping every other byte of it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import tomli_w

from agentguard.errors import ConfigError
from agentguard.locking import locked
from agentguard.pricing.entries import Entry, prices_in
from agentguard.tomlfile import parse_toml, read_bytes

_HEADER = "# Your prices, in USD per million tokens. They win over agentguard's own.\n"
_VALUE = r"""("[^"\n]*"|'[^'\n]*'|[\w.+-]+)"""


def store_price(path: Path, model: str, rates: Entry) -> None:
    """Set some rates of one model. Its other rates, other models and all comments stay."""
    path = path.resolve()  # a link stays a link
    try:
        with locked(path.parent):
            old = read_bytes(path) if path.exists() else _HEADER.encode()
            _replace(path, _edited(old, path, model, rates))
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None


def _edited(old: bytes, path: Path, model: str, rates: Entry) -> bytes:
    """Tries plain text edits, and keeps the first that reads back as exactly what is wanted."""
    entries = prices_in(parse_toml(old, path), path)
    # Rates win over `like`: they may stand beside an old one, but must make way for a new one.
    kept = entries.get(model, {})
    others = {key: value for key, value in kept.items() if key not in ("input", "output", "like")}
    acceptable = [others | rates] if "like" in rates else [others | rates, kept | rates]
    for text in _edits(old.decode(), model, rates):
        with suppress(ConfigError):
            now = prices_in(parse_toml(text.encode(), path), path)
            if any(now == entries | {model: entry} for entry in acceptable):
                return text.encode()
    raise ConfigError(f"cannot change {model} without rewriting what is in {path}; edit it by hand")


def _edits(text: str, model: str, rates: Entry) -> Iterator[str]:
    newline = "\r\n" if "\r\n" in text else "\n"
    table = tomli_w.dumps({"price": {model: rates}}).replace("\n", newline)
    lines = table.partition(newline)[2]
    values = dict(line.split(" = ", 1) for line in lines.splitlines())
    short = values.get("like") or f'"{rates["input"]:f}/{rates["output"]:f}"'
    yield text + newline * (1 if text.endswith("\n") else 2) + table
    for name in re.finditer(rf"""(?i)(?<![\w-]){re.escape(model)}["']?(?=\s*[].=])""", text):
        yield from _edits_at(text[: name.end()], text[name.end() :], values, short, lines)


def _edits_at(
    head: str, tail: str, values: dict[str, str], short: str, lines: str
) -> Iterator[str]:
    """Edits to the entry whose name ends `head`."""
    if one_line := re.match(rf"(\s*=\s*){_VALUE}", tail):
        yield head + one_line[1] + short + tail[one_line.end() :]
    changed = tail
    for key, value in values.items():
        if old := re.search(rf"(?im)^[^#\n]*?(?<![\w-]){key}\s*=\s*{_VALUE}", changed):
            changed = changed[: old.start(1)] + value + changed[old.end(1) :]
    yield head + changed
    header, end, body = tail.partition("\n")
    yield head + header + end + lines + body
    # Rates that give way to `like` stay as comments.
    section, bracket, rest = body.partition("\n[")
    section = re.sub(r"(?m)^(?=[ \t]*(input|output)\s*=)", "# ", section)
    yield head + header + end + lines + section + bracket + rest


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(mode=0o600)
        if path.exists():
            shutil.copymode(path, draft)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
