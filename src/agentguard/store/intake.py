"""Moves journals into SQLite. Anyone may, at any time: each line is taken exactly once."""

import json
import sqlite3
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agentguard.record import Note, NoteKind, Stop, StopReason
from agentguard.store import codec
from agentguard.store.database import SPEND_FROM_CALLS, writing
from agentguard.store.journal import Journal
from agentguard.store.stored_run import StoredRun

SUPERVISOR_DIED = Stop(
    StopReason.INTERRUPTED,
    "the record ends early. agentguard itself was killed, or its machine or disk failed.",
)
DAMAGED = "Part of this run's record was damaged, so calls may be missing from it."

_SAVE_CALL = (
    f"INSERT OR REPLACE INTO calls (run, {', '.join(codec.CALL_FIELDS)}) "
    f"VALUES (?{', ?' * len(codec.CALL_FIELDS)})"
)
_SAVE_RUN = """
    INSERT INTO runs (id, started, ended, name, stop_reason, record) VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (id) DO UPDATE SET
        ended = excluded.ended, name = excluded.name,
        stop_reason = excluded.stop_reason, record = excluded.record
"""


def absorb(db: sqlite3.Connection, journal: Journal) -> None:
    """In short transactions, so that other runs never wait for long."""
    end = journal.size
    while _position(db, journal.run_id)[1] < end:
        with writing(db):
            if not _absorb_batch(db, journal):
                return


def catch_up(db: sqlite3.Connection, home: Path) -> None:
    """Take in what live runs have written, and close the runs whose supervisor died."""
    unfinished = {id for (id,) in db.execute("SELECT id FROM runs WHERE ended IS NULL")}
    _, _, on_disk = db.execute("PRAGMA database_list").fetchone()  # its path; none for a copy
    for run_id in unfinished | Journal.run_ids(home):
        journal = Journal(run_id, home)
        alive = journal.follow()
        absorb(db, journal)
        if not alive:
            _close_abandoned(db, journal)
            if on_disk:
                journal.remove()


def _position(db: sqlite3.Connection, run_id: str) -> tuple[int | None, int]:
    row = db.execute("SELECT key, journal_offset FROM runs WHERE id = ?", (run_id,)).fetchone()
    return row or (None, 0)


def _absorb_batch(db: sqlite3.Connection, journal: Journal) -> bool:
    key, offset = _position(db, journal.run_id)
    lines = journal.lines_from(offset)
    calls = {}
    for line in lines:
        entry = _entry(line)
        if isinstance(entry, list):
            calls[entry[0]] = entry
        elif "run" in entry:
            _save_run(db, entry["run"])
            key, _ = _position(db, journal.run_id)
        elif key is not None:
            ((kind, record),) = entry.items()
            db.execute("INSERT INTO remarks VALUES (?, ?, ?)", (key, kind, json.dumps(record)))
    if key is None or not lines:
        return False
    db.executemany(_SAVE_CALL, ([key, *codec.call_row(call)] for call in calls.values()))
    relayed = [(key, number) for number, call in calls.items() if codec.is_relayed(call)]
    db.executemany("DELETE FROM calls WHERE run = ? AND number = ?", relayed)
    offset += sum(map(len, lines))
    db.execute("UPDATE runs SET journal_offset = ? WHERE key = ?", (offset, key))
    _add_up_if_finished(db, key)
    return True


def _entry(line: bytes) -> list[Any] | dict[str, Any]:
    with suppress(ValueError):
        if isinstance(entry := json.loads(line), list | dict):
            return entry
    return {"note": asdict(Note(NoteKind.GAP, "damaged-record", DAMAGED, time.time()))}


def _save_run(db: sqlite3.Connection, run: dict[str, Any]) -> None:
    reason = run["stop"] and run["stop"]["reason"]
    row = run["id"], run["started"], run["ended"], run["name"], reason, json.dumps(run)
    db.execute(_SAVE_RUN, row)


def _add_up_if_finished(db: sqlite3.Connection, key: int) -> None:
    db.execute("DELETE FROM finished_spend WHERE run = ?", (key,))
    finished = "SELECT key FROM runs WHERE key = ? AND ended IS NOT NULL"
    db.execute(f"INSERT INTO finished_spend {SPEND_FROM_CALLS.format(runs=finished)}", (key,))


def _close_abandoned(db: sqlite3.Connection, journal: Journal) -> None:
    with writing(db):
        unfinished = "SELECT key FROM runs WHERE id = ? AND ended IS NULL"
        for (key,) in db.execute(unfinished, (journal.run_id,)).fetchall():
            stored = StoredRun(db, journal.run_id)
            run = stored.record
            run.ended = max(stored.last_activity(), journal.last_alive())
            run.stop = run.stop or SUPERVISOR_DIED
            _save_run(db, codec.run_fields(run))
            _add_up_if_finished(db, key)
