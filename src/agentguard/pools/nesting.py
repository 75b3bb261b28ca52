"""A run inside another run, where both name one pool.

The outer run sees every call, so it alone reserves. If both did, each call would be charged twice,
and the last ones would wait for their own other reservation.
"""

import os
from pathlib import Path
from urllib.parse import urlsplit

from agentguard.errors import ConfigError
from agentguard.settings import PoolSpec

_HELD = "_AGENTGUARD_POOLS"  # a line for each pool of the runs above


def claim(spec: PoolSpec, url: str | None, home: Path) -> bool:
    """True if it falls to this run to keep the pool. Runs that it starts then leave it alone."""
    parts = urlsplit(url or "")
    place = parts.netloc.rpartition("@")[2] + parts.path if url else os.fspath(home)
    pool, terms = f"{spec.name} in {place!r}", f"{spec.cap}/{spec.period}"
    held = dict(line.rsplit("=", 1) for line in os.environ.get(_HELD, "").splitlines())
    if held.get(pool, terms) != terms:
        raise ConfigError(
            f"this run is inside one that has the pool {spec.name} with another cap or period; "
            "give it the same, another name, or --pool none"
        )
    os.environ[_HELD] = "\n".join(f"{key}={value}" for key, value in (held | {pool: terms}).items())
    return pool not in held
