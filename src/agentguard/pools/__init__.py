"""One hard cap shared by every run that names it."""

from importlib.util import find_spec
from pathlib import Path

from agentguard.errors import ConfigError
from agentguard.pools.nesting import claim
from agentguard.pools.shared import SharedPool
from agentguard.settings import PoolSpec

__all__ = ["SharedPool", "claim", "open_pool"]


def open_pool(spec: PoolSpec, url: str | None, home: Path, run_id: str) -> SharedPool:
    """A server is not contacted until the pool is first used."""
    if url is None:
        from agentguard.pools.sqlite import SqliteBackend

        return SharedPool(spec, SqliteBackend(home, spec.name, run_id))
    if find_spec("redis") is None:
        raise ConfigError("pool-url needs the redis package: pip install redis")
    from agentguard.pools.redis import RedisBackend

    return SharedPool(spec, RedisBackend(url, spec.name, run_id))
