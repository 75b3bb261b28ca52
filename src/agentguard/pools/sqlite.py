"""Pools for the runs of one user on one machine."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from agentguard.errors import PoolError
from agentguard.locking import locked
from agentguard.pools.shared import DAY, KEPT_DAYS, Holder, Position, Snapshot

VERSION = 1
FILE_NAME = "pools.db"
_BUSY_SECONDS = 2.0

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE days (
    pool TEXT NOT NULL,
    day INTEGER NOT NULL,
    spent INTEGER NOT NULL,
    PRIMARY KEY (pool, day)
) WITHOUT ROWID;
CREATE TABLE runs (
    pool TEXT NOT NULL,
    run TEXT NOT NULL,
    settled INTEGER NOT NULL,
    reserved INTEGER NOT NULL,
    holds INTEGER NOT NULL,
    seen REAL NOT NULL,
    PRIMARY KEY (pool, run)
) WITHOUT ROWID;
CREATE INDEX holders ON runs (pool, reserved, holds, seen) WHERE holds > 0;
PRAGMA user_version = {VERSION};
COMMIT;
"""


class SqliteBackend:
    def __init__(
        self, home: Path, pool: str, run: str, clock: Callable[[], float] = time.time
    ) -> None:
        self._path = home / FILE_NAME
        self._pool = pool
        self._run = run
        self._clock = clock
        self._pruned_on: int | None = None
        try:
            self._db = _connect(self._path)
        except (OSError, sqlite3.Error) as error:
            raise PoolError(f"cannot open {self._path}: {error}") from None

    def exchange(self, position: Position) -> Snapshot:
        try:
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                now = self._clock()
                self._store(position, now)
                return self._read(now)
        except sqlite3.Error as error:
            raise PoolError(f"cannot update {self._path}: {error}") from None

    def close(self) -> None:
        self._db.close()

    def _store(self, position: Position, now: float) -> None:
        db, us, today = self._db, (self._pool, self._run), int(now // DAY)
        before = db.execute("SELECT settled FROM runs WHERE pool = ? AND run = ?", us).fetchone()
        if growth := position.settled - (before[0] if before else 0):
            db.execute(
                "INSERT INTO days VALUES (?, ?, ?) "
                "ON CONFLICT (pool, day) DO UPDATE SET spent = spent + excluded.spent",
                (self._pool, today, growth),
            )
        db.execute(
            "REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)",
            (*us, position.settled, position.reserved, position.holds, now),
        )
        if self._pruned_on != today:
            self._pruned_on = today
            db.execute("DELETE FROM days WHERE day < ?", (today - KEPT_DAYS,))
            db.execute("DELETE FROM runs WHERE seen < ?", (now - KEPT_DAYS * DAY,))

    def _read(self, now: float) -> Snapshot:
        days = self._db.execute("SELECT day, spent FROM days WHERE pool = ?", (self._pool,))
        holders = self._db.execute(
            "SELECT reserved, holds, seen FROM runs INDEXED BY holders "
            "WHERE pool = ? AND holds > 0",
            (self._pool,),
        )
        return Snapshot(now, dict(days), [Holder(*row) for row in holders])


def _connect(path: Path) -> sqlite3.Connection:
    # SQLite does not wait its turn to switch a new file to WAL.
    with locked(path.parent), ExitStack() as on_failure:
        if not path.exists():
            path.touch(mode=0o600)
        db = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
        on_failure.callback(db.close)
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise PoolError(
                f"{path} holds pools in format {version}, and this agentguard reads format "
                f"{VERSION}. Upgrade agentguard"
            )
        if version < VERSION:
            if db.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise PoolError(f"{path} is another program's database. Move it away")
            db.executescript(_SCHEMA)
        db.execute("PRAGMA synchronous = NORMAL")
        on_failure.pop_all()
        return db
