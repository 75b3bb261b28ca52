"""Amounts, counts and durations as people type them.

Each parser takes text or a number and raises ConfigError with the cause. The caller adds the key.
"""

import re
from collections.abc import Iterable
from decimal import Decimal

from agentguard.errors import ConfigError
from agentguard.money import Nanos, to_nanos

MAX_USD = 10**6  # keeps nanos exact in a double, which is all that Redis scripts have
MAX_COUNT = 10**15
MAX_SECONDS = 3650 * 86400

_NUMBER = r"(?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]{1,3})?"
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_SECONDS = {
    name: Decimal(seconds)
    for names, seconds in {
        "ms": "0.001",
        "s sec secs second seconds": "1",
        "m min mins minute minutes": "60",
        "h hr hrs hour hours": "3600",
        "d day days": "86400",
        "w week weeks": "604800",
    }.items()
    for name in names.split()
}


def shown(value: object) -> str:
    """A value for an error message: short, inert, and never a URL, which may hold a password."""
    text = repr(value)
    if "://" in text or re.search(r":.*@", text):
        return "a URL"
    return text if len(text) <= 80 else text[:77] + "..."


def did_you_mean(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word[:80], list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def parse_usd(value: object, *, allow_zero: bool = False) -> Decimal:
    text = _text(value, "an amount in US dollars, such as 5 or 0.50")
    if "," in text:  # 1,500 is one and a half in much of the world
        raise ConfigError(f"{shown(value)} has a comma; write 1.50 or 1500")
    match = re.fullmatch(rf"\$? ?({_NUMBER}) ?(?:usd|\$)?", text)
    if not match:
        raise ConfigError(f"{shown(value)} is not an amount in US dollars, such as 5 or 0.50")
    return _in_range(Decimal(match[1]), value, MAX_USD, f"${MAX_USD:,}", allow_zero)


def parse_money(value: object) -> Nanos:
    return to_nanos(parse_usd(value))


def parse_count(value: object) -> int:
    wanted = "a whole number, such as 20, 100k or 1_000_000"
    text = _text(value, wanted)
    if re.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+", text):
        text = text.replace(",", "")
    match = re.fullmatch(rf"({_NUMBER}) ?([kmb]?)", text)
    if not match or (count := Decimal(match[1]) * _MULTIPLES[match[2]]) != int(count):
        raise ConfigError(f"{shown(value)} is not {wanted}")
    return int(_in_range(count, value, MAX_COUNT, f"{MAX_COUNT:,}"))


def parse_duration(value: object, *, allow_zero: bool = False) -> float:
    """Seconds. A bare number is seconds already."""
    wanted = "a duration, such as 90s, 10m or 1h30m"
    text = _text(value, wanted)
    if re.fullmatch(_NUMBER, text):
        text += "s"
    part = rf"({_NUMBER}) ?([a-z]+) ?"
    parts = re.findall(part, text)
    if re.sub(part, "", text) or any(unit not in _SECONDS for _, unit in parts):
        raise ConfigError(f"{shown(value)} is not {wanted}")
    seconds = sum((Decimal(number) * _SECONDS[unit] for number, unit in parts), Decimal(0))
    return float(_in_range(seconds, value, MAX_SECONDS, "ten years", allow_zero))


def format_duration(seconds: float) -> str:
    """The two largest units, in a form that parse_duration reads: 0.25s, 45s, 1h30m."""
    if seconds < 59.95:
        return f"{round(seconds, 3 if seconds < 1 else 1):g}s"
    minutes, secs = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (secs, "s")]
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return "".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count)


def _text(value: object, wanted: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        raise ConfigError(f"{shown(value)} is not {wanted}")
    text = " ".join(str(value).lower().split())
    if not text:
        raise ConfigError(f"it is empty; give {wanted}")
    if len(text) > 60:
        raise ConfigError(f"{shown(value)} is too long to be {wanted}")
    if re.match(r"\$?-\$?[0-9.]", text):
        raise ConfigError(f"{shown(value)} is negative")
    return text


def _in_range(
    number: Decimal, value: object, most: int, most_shown: str, allow_zero: bool = False
) -> Decimal:
    if not float(number) and not allow_zero:
        raise ConfigError(f"{shown(value)} is zero, and it must be more")
    if number > most:
        raise ConfigError(f"{shown(value)} is more than {most_shown}, the most that is accepted")
    return number
