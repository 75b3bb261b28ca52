"""Text from agents and users, made harmless, and our own plain lines on stderr."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress

from agentguard.masking import mask

# Azure Pipelines and TeamCity, like GitHub's older form, act on these anywhere in a line.
_COMMAND_ANYWHERE = re.compile(r"(?<=##)(vso|teamcity|)\[", re.IGNORECASE)


def plain(text: str) -> str:
    """One line, with whatever a terminal or a CI runner could act on spelt out."""
    if not text.isprintable():
        text = "".join(char if _is_harmless(char) else ascii(char)[1:-1] for char in text)
    return _COMMAND_ANYWHERE.sub(r"\1\\[", text) if "##" in text else text


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def announce(text: str, *, warning: bool = False) -> None:
    """Print one line of ours on stderr. Never raises."""
    prefix = "agentguard: warning:" if warning else "agentguard:"
    if _has_colour():
        prefix = f"\x1b[{'1;33' if warning else '1'}m{prefix}\x1b[0m"
    write_stderr(f"{prefix} {plain(mask(text))}\n")


def write_stderr(text: str) -> None:
    """Unbuffered, since what a broken stderr left in a buffer would change our exit code."""
    stream = sys.__stderr__  # None if it was closed before we started
    with suppress(OSError, ValueError):
        if sys.stderr is not stream:  # replaced by a program that embeds us
            sys.stderr.write(text)
        elif stream:
            data = text.encode(stream.encoding, "backslashreplace")
            while data:
                data = data[os.write(stream.fileno(), data) :]


def write_stdout(parts: Iterable[str]) -> None:
    encoding = sys.stdout.encoding
    sys.stdout.writelines(
        part.encode(encoding, "backslashreplace").decode(encoding) for part in parts
    )
    sys.stdout.flush()


def _is_harmless(char: str) -> bool:
    return char.isprintable() or char in "\xa0\u3000\u200c\u200d"


def _has_colour() -> bool:
    return os.isatty(2) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
