"""Pools for runs on many machines, in Redis or Valkey."""

import re
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from agentguard.errors import ConfigError, PoolError
from agentguard.pools.shared import DAY, KEPT_DAYS, Holder, Position, Snapshot

VERSION = 1
_TIMEOUT_SECONDS = 1.0

_EXCHANGE = f"""
local format, days, holders, own = unpack(KEYS)
local run, sequence, settled, reserved, holds = unpack(ARGV)
local version = tonumber(redis.call('GET', format) or {VERSION})
if version ~= {VERSION} then return {{version}} end

local now = tonumber(redis.call('TIME')[1])
local today = math.floor(now / {DAY})
local before = redis.call('HMGET', own, 'sequence', 'settled')
if tonumber(sequence) > tonumber(before[1] or 0) then
    redis.call('SET', format, version)
    local growth = tonumber(settled) - tonumber(before[2] or 0)
    if growth ~= 0 then redis.call('HINCRBY', days, today, string.format('%.0f', growth)) end
    redis.call('HSET', own, 'sequence', sequence, 'settled', settled)
    if holds == '0' then
        redis.call('HDEL', holders, run)
    else
        redis.call('HSET', holders, run, reserved .. ' ' .. holds .. ' ' .. now)
    end
    for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, {KEPT_DAYS * DAY}) end
end

local spent, held = redis.call('HGETALL', days), redis.call('HGETALL', holders)
for i = 1, #spent, 2 do
    if tonumber(spent[i]) < today - {KEPT_DAYS} then redis.call('HDEL', days, spent[i]) end
end
for i = 1, #held, 2 do
    local seen = tonumber(string.match(held[i + 1], '%d+$'))
    if seen < now - {KEPT_DAYS * DAY} then redis.call('HDEL', holders, held[i]) end
end
return {{version, now, spent, held}}
"""


class RedisBackend:
    def __init__(self, url: str, pool: str, run: str) -> None:
        try:
            self._client = redis.Redis.from_url(
                re.sub("^valkey", "redis", url),
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
                protocol=2,
            )
            connections = self._client.connection_pool
            connections.connection_class(**connections.connection_kwargs)  # checks the options
        except (TypeError, ValueError, redis.RedisError):
            raise ConfigError(
                "pool-url has an option after ? that the redis package does not accept"
            ) from None
        parts = urlsplit(url)
        self._server = parts.netloc.rpartition("@")[2] or parts.path
        self._password = connections.connection_kwargs.get("password")
        self._script = self._client.register_script(_EXCHANGE)
        self._run = run
        prefix = f"agentguard:pool:{{{pool}}}"
        # The format key has no version, so that two formats never keep separate totals unawares.
        names = ("days", "holders", f"run:{run}")
        self._keys = [f"{prefix}:format", *(f"{prefix}:v{VERSION}:{name}" for name in names)]

    def exchange(self, position: Position) -> Snapshot:
        try:
            version, *answer = self._script(self._keys, [self._run, *position])
        except (redis.RedisError, OSError, ValueError) as error:
            # A server may quote a command that it rejects, AUTH included.
            cause = str(error).replace(self._password, "***") if self._password else str(error)
            raise PoolError(f"Redis at {self._server}: {cause[:200].rstrip('. ')}") from None
        if version != VERSION:
            raise PoolError(
                f"Redis at {self._server} holds this pool in format {version}, and this agentguard "
                f"reads format {VERSION}. Use the same version of agentguard everywhere"
            )
        now, days, holders = answer
        spent = {int(day): int(cost) for day, cost in zip(days[::2], days[1::2], strict=True)}
        return Snapshot(now, spent, [Holder(*map(int, held.split())) for held in holders[1::2]])

    def close(self) -> None:
        self._client.close()
