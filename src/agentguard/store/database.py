"""The SQLite file: its schema, its version, and how it is opened."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from agentguard.errors import StoreError
from agentguard.locking import locked

VERSION = 1
FILE_NAME = "runs.db"
BUSY_SECONDS = 3.0
# Every time zone is a whole number of quarter hours from UTC, so slots add up to local days.
SLOT_SECONDS = 900

# How each field of a Spend is added up from calls.
SUMS = {
    "calls": "sum(outcome != 'failed')",
    "failed": "sum(outcome = 'failed')",
    "unpriced": "sum(cost IS NULL)",
    "estimated": "sum(estimated)",
    "known_cost": "coalesce(sum(cost), 0)",
    "input_tokens": "sum(input_tokens)",
    "output_tokens": "sum(output_tokens)",
}
SPEND_FROM_CALLS = f"""
    SELECT run, CAST(started / {SLOT_SECONDS} AS INTEGER) AS slot, model, {", ".join(SUMS.values())}
    FROM calls WHERE run IN ({{runs}}) GROUP BY run, slot, model
"""

SCHEMA = f"""
CREATE TABLE runs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    started REAL NOT NULL,
    ended REAL,
    name TEXT,
    stop_reason TEXT,
    record TEXT NOT NULL,
    journal_offset INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX runs_by_start ON runs (started);
CREATE INDEX unfinished_runs ON runs (id) WHERE ended IS NULL;

CREATE TABLE calls (
    run INTEGER NOT NULL,
    number INTEGER NOT NULL,
    started REAL NOT NULL,
    api TEXT NOT NULL,
    model TEXT NOT NULL,
    reserved INTEGER,
    conversation INTEGER,
    waited REAL NOT NULL,
    outcome TEXT NOT NULL,
    ended REAL,
    status INTEGER,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cache_read_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    reasoning_tokens INTEGER NOT NULL,
    cost INTEGER,
    estimated INTEGER NOT NULL,
    unbounded INTEGER NOT NULL,
    price_source TEXT NOT NULL,
    tools TEXT NOT NULL,
    PRIMARY KEY (run, number)
) WITHOUT ROWID;

CREATE TABLE remarks (run INTEGER NOT NULL, kind TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX remarks_by_run ON remarks (run);

-- The calls of finished runs, added up, so that history never has to read them.
CREATE TABLE finished_spend (
    run INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    model TEXT NOT NULL,
    {", ".join(f"{name} INTEGER NOT NULL" for name in SUMS)},
    PRIMARY KEY (run, slot, model)
) WITHOUT ROWID;

CREATE VIEW spend AS
    SELECT * FROM finished_spend
    UNION ALL {SPEND_FROM_CALLS.format(runs="SELECT key FROM runs WHERE ended IS NULL")};

PRAGMA user_version = {VERSION};
"""


def connect(home: Path) -> sqlite3.Connection:
    """Open the store, making it if there is none. Raises StoreError, OSError or sqlite3.Error."""
    path = home / FILE_NAME
    if not exists(home):
        _create(home)
    db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
    try:
        check_version(db, path)
        db.execute("PRAGMA synchronous = NORMAL")
    except BaseException:
        db.close()
        raise
    return db


def in_memory() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.executescript(SCHEMA)
    return db


def exists(home: Path) -> bool:
    path = home / FILE_NAME
    return path.exists() and path.stat().st_size > 0


def check_version(db: sqlite3.Connection, path: Path) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise StoreError(
            f"{path} is a version {version} store, and this agentguard reads version {VERSION}. "
            "Upgrade agentguard, or point AGENTGUARD_HOME at another folder."
        )
    if version < VERSION:
        raise StoreError(f"{path} is not an agentguard store. Move it away to start a new one.")


def is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


@contextmanager
def writing(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def _create(home: Path) -> None:
    """Build the file aside and move it in, so that no run ever meets half a store."""
    with locked(home):
        if exists(home):
            return
        draft = home / f"{FILE_NAME}.new"
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)  # SQLite gives its side files the same mode
        with closing(sqlite3.connect(draft, isolation_level=None)) as db:
            db.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA auto_vacuum = INCREMENTAL;"
                f"BEGIN; {SCHEMA} COMMIT; PRAGMA journal_mode = WAL;"
            )
        # A log left by a store that was deleted would be replayed into the new one.
        for suffix in ("-wal", "-shm"):
            (home / f"{FILE_NAME}{suffix}").unlink(missing_ok=True)
        draft.replace(home / FILE_NAME)
