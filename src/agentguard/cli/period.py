"""Which runs a command is about."""

import re
import time
from datetime import date, datetime, timedelta
from typing import Annotated

import typer

from agentguard.errors import ConfigError

Since = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="Runs since then: 7d, 12h, today or 2027-01-31."),
]
Until = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="Runs up to then. A date includes that whole day."),
]
Name = Annotated[str | None, typer.Option(metavar="LABEL", help="Only runs with this name.")]
RunId = Annotated[
    str | None,
    typer.Argument(metavar="RUN", help="The start of a run's id. The default is the latest."),
]

DAYS_AGO = {"today": 0, "yesterday": 1}


def period(since: str | None, until: str | None) -> tuple[float | None, float | None]:
    start = None if since is None else moment("--since", since)
    end = None if until is None else moment("--until", until, end_of_day=True)
    if start is not None and end is not None and start >= end:
        raise ConfigError(f"--since {since} is not before --until {until}.")
    return start, end


def moment(flag: str, text: str, *, end_of_day: bool = False) -> float:
    """A time ago, a day, or a date and time: local, unless it names a zone."""
    from agentguard.units import parse_duration

    text = text.strip()
    try:
        if text.lower() in DAYS_AGO:
            text = str(date.today() - timedelta(days=DAYS_AGO[text.lower()]))
        if re.match(r"\d{4}-", text):
            is_day = len(text) <= len("2027-01-31")
            return (datetime.fromisoformat(text) + timedelta(is_day and end_of_day)).timestamp()
        # A bare 30 would be seconds, and whoever typed it meant days.
        if not text[-1:].isdigit():
            return max(1.0, time.time() - parse_duration(text))
    except (ValueError, OverflowError, ConfigError):
        pass
    raise ConfigError(
        f"{flag}: cannot read '{text}'. Give a time ago with its unit (7d, 12h), "
        "today, yesterday, or a date (2027-01-31, or 2027-01-31T09:00)."
    )
