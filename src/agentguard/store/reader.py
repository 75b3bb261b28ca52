"""Finds past and live runs."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from agentguard.errors import NoSuchRunError, StoreError
from agentguard.record import RunRecord
from agentguard.store import codec, database
from agentguard.store.database import SLOT_SECONDS, SUMS
from agentguard.store.intake import catch_up
from agentguard.store.stored_run import Spend, StoredRun

PRUNE_BATCH = 100  # runs to a transaction, so that live runs get their turn
_TOTALS = ", ".join(f"sum({name})" for name in SUMS)
_GROUPS = {
    "day": f"date(slot * {SLOT_SECONDS}, 'unixepoch', 'localtime')",
    "model": "model",
    "name": "name",
}


@dataclass(frozen=True, slots=True)
class RunFilter:
    """Runs that were going at any time in a period, and that have a name."""

    since: float | None = None
    until: float | None = None
    name: str | None = None
    only_stopped: bool = False

    def parameters(self) -> dict[str, object]:
        name = self.name and codec.stored_name(self.name)
        return asdict(self) | {"name": name}


_MATCHES = """
    (:since IS NULL OR ended IS NULL OR ended >= :since)
    AND (:until IS NULL OR started < :until)
    AND (:name IS NULL OR name = :name)
    AND (NOT :only_stopped OR stop_reason IS NOT NULL)
"""


class Store:
    def __init__(self, db: sqlite3.Connection, home: Path) -> None:
        self._db, self._home = db, home

    @classmethod
    @contextmanager
    def open(cls, home: Path, *, write: bool = False) -> Iterator["Store"]:
        """The store as it is at this moment. Raises StoreError."""
        try:
            with closing(_up_to_date(home) if write else _readable(home)) as db:
                if not write:
                    db.execute("BEGIN")  # so that totals and calls agree while a run writes
                yield cls(db, home)
        except sqlite3.Error as error:
            path = home / database.FILE_NAME
            damaged = type(error) is sqlite3.DatabaseError
            advice = " Move it away to start a new store." if damaged else ""
            raise StoreError(f"Cannot use {path}: {error}.{advice}") from error

    def find(self, prefix: str | None = None, *, prefer_running: bool = False) -> StoredRun:
        """The run whose id starts with `prefix`, or else the latest."""
        if prefix is not None:
            return StoredRun(self._db, self._id_from(codec.encodable(prefix).strip().lower()))
        order = "ended IS NULL DESC, started DESC" if prefer_running else "started DESC"
        for (run_id,) in self._db.execute(f"SELECT id FROM runs ORDER BY {order} LIMIT 1"):
            return StoredRun(self._db, run_id)
        raise NoSuchRunError(f"No runs yet in {self._home}. Try: agentguard run -- COMMAND")

    def runs(self, which: RunFilter, limit: int | None = None) -> Iterator[tuple[RunRecord, Spend]]:
        """The latest first, without their findings and notes."""
        chosen = f"FROM runs WHERE {_MATCHES} ORDER BY started DESC LIMIT {limit or -1:d}"
        sums = f"SELECT run, {_TOTALS} FROM spend WHERE run IN (SELECT key {chosen}) GROUP BY run"
        spends = {key: Spend(*rest) for key, *rest in self._db.execute(sums, which.parameters())}
        for key, text in self._db.execute(f"SELECT key, record {chosen}", which.parameters()):
            yield codec.decoder(RunRecord)(text), spends.get(key, Spend())

    def endings(self, which: RunFilter) -> dict[str | None, int]:
        """How many runs stopped for each reason. None counts those that were not stopped."""
        query = (
            f"SELECT stop_reason, count(*) FROM runs WHERE {_MATCHES} GROUP BY 1 ORDER BY 2 DESC"
        )
        return dict(self._db.execute(query, which.parameters()))

    def spend_by(
        self, group: Literal["day", "model", "name"], which: RunFilter
    ) -> list[tuple[str | None, int, Spend]]:
        """Each group with its number of runs: days in order, the others dearest first."""
        query = f"""
            SELECT {_GROUPS[group]}, count(DISTINCT run), {_TOTALS}
            FROM spend JOIN runs ON key = run WHERE {_MATCHES} GROUP BY 1
            ORDER BY {"1" if group == "day" else "sum(known_cost) DESC, 1"}
        """
        rows = self._db.execute(query, which.parameters())
        return [(label, runs, Spend(*sums)) for label, runs, *sums in rows]

    def prune(self, before: float, name: str | None = None, *, dry_run: bool = False) -> int:
        """Delete the runs that ended before a moment, and say how many they were."""
        old = f"SELECT key FROM runs WHERE ended < :until AND {_MATCHES}"
        parameters = RunFilter(until=before, name=name).parameters()
        if dry_run:
            return len(self._db.execute(old, parameters).fetchall())
        deleted = 0
        while True:
            with database.writing(self._db):
                keys = self._db.execute(f"{old} LIMIT {PRUNE_BATCH}", parameters).fetchall()
                for table in ("calls", "remarks", "finished_spend"):
                    self._db.executemany(f"DELETE FROM {table} WHERE run = ?", keys)
                self._db.executemany("DELETE FROM runs WHERE key = ?", keys)
            if not keys:
                return deleted
            deleted += len(keys)
            self._db.executescript("PRAGMA incremental_vacuum")

    def _id_from(self, prefix: str) -> str:
        query = """
            SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || char(1114111)
            ORDER BY id = ?1 DESC, started DESC LIMIT 5
        """
        ids: list[str] = [id for (id,) in self._db.execute(query, (prefix,))] if prefix else []
        if not ids:
            raise NoSuchRunError(
                f"No run has an id that starts with '{prefix}'. See: agentguard list"
            )
        if len(ids) > 1 and ids[0] != prefix:
            some = ", ".join(ids)
            raise StoreError(f"'{prefix}' starts several ids, such as {some}. Give more of it.")
        return ids[0]


def _up_to_date(home: Path) -> sqlite3.Connection:
    try:
        db = database.connect(home) if database.exists(home) else database.in_memory()
        try:
            catch_up(db, home)
        except BaseException:
            db.close()
            raise
    except OSError as error:
        raise StoreError(f"Cannot read {error.filename or home}: {error.strerror}.") from error
    return db


def _readable(home: Path) -> sqlite3.Connection:
    """Where the store cannot be written (full, read-only, locked), catch up on a copy."""
    try:
        return _up_to_date(home)
    except sqlite3.OperationalError:
        path = (home / database.FILE_NAME).absolute()
    # With no log beside it the file is whole, and `immutable` spares SQLite making one.
    log = Path(f"{path}-wal")
    mode = "mode=ro" if log.exists() and log.stat().st_size else "immutable=1"
    copy = database.in_memory()
    with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as source:
        database.check_version(source, path)
        source.backup(copy)
    catch_up(copy, home)
    return copy
