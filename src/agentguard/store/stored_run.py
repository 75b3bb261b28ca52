"""One run as the reports see it. Calls stay in SQLite, so its size does not grow with them."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from agentguard.errors import StoreError
from agentguard.money import Nanos
from agentguard.record import CallRecord, Finding, Note, Outcome, RunRecord
from agentguard.store import codec
from agentguard.store.database import SUMS


class Spend(NamedTuple):
    """A number of calls, added up."""

    calls: int = 0  # billed ones
    failed: int = 0
    unpriced: int = 0
    estimated: int = 0
    known_cost: Nanos = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def cost(self) -> Nanos | None:
        """None when no call has a price."""
        return None if self.calls and self.unpriced == self.calls else self.known_cost

    @staticmethod
    def total(parts: Iterable["Spend"]) -> "Spend":
        return Spend(*map(sum, zip(*parts, strict=True)))


class Share(NamedTuple):
    calls: int
    cost: Nanos


class StoredRun:
    def __init__(self, db: sqlite3.Connection, run_id: str) -> None:
        row = db.execute("SELECT key, record FROM runs WHERE id = ?", (run_id,)).fetchone()
        if row is None:
            raise StoreError(f"The record of run {run_id} is damaged.")
        self._db, self._key = db, row[0]
        self.record = record = codec.decoder(RunRecord)(row[1])
        remarks = "SELECT kind, record FROM remarks WHERE run = ? ORDER BY rowid"
        for kind, text in db.execute(remarks, (self._key,)):
            if kind == "finding":
                record.findings.append(codec.decoder(Finding)(text))
            else:
                record.notes.append(codec.decoder(Note)(text))
        self.recorded = True  # False if `agentguard report` will not find it
        self.running = record.ended is None
        self.duration = max(0.0, (record.ended or time.time()) - record.started)
        rows = self._select(
            f"model, {', '.join(SUMS.values())}",
            "GROUP BY model ORDER BY sum(cost) DESC, count(*) DESC, model",
        )
        self.models = {model: Spend(*sums) for model, *sums in rows}
        self.spend = Spend.total(self.models.values())

    def calls(self, *, failed: bool = False) -> Iterator[CallRecord]:
        """The billed calls in the order sent, or else the failed ones."""
        return self._calls(f"AND outcome {'=' if failed else '!='} 'failed' ORDER BY number")

    def latest_calls(self, count: int) -> list[CallRecord]:
        return list(self._calls("ORDER BY number DESC LIMIT ?", count))[::-1]

    def overruns(self) -> Iterator[CallRecord]:
        """The calls that cost more than they reserved, the furthest over first."""
        return self._calls("AND cost > reserved ORDER BY cost - reserved DESC")

    def with_outcome(self, outcome: Outcome) -> Share:
        return self._share("AND outcome = ?", outcome)

    def estimates(self) -> Share:
        return self._share("AND estimated")

    def ended_since(self, moment: float) -> Share:
        return self._share("AND ended >= ? AND outcome != 'failed'", moment)

    def last_activity(self) -> float:
        (moment,) = self._select("max(coalesce(ended, started))", "").fetchone()
        return float(moment or self.record.started)

    def waits(self) -> tuple[int, float]:
        """How many calls waited for budget, and for how many seconds in all."""
        calls, seconds = self._select("count(*), total(waited)", "AND waited > 0").fetchone()
        return calls, seconds

    def conversations(self) -> Iterator[tuple[int, Share]]:
        """The dearest first."""
        rows = self._select(
            "conversation, count(*), coalesce(sum(cost), 0)",
            "AND conversation IS NOT NULL GROUP BY 1 ORDER BY 3 DESC, 2 DESC, 1",
        )
        return ((conversation, Share(*share)) for conversation, *share in rows)

    def cumulative_cost(self, points: int) -> list[Nanos]:
        """What had been spent at the end of each of so many equal parts of the run."""
        part = "max(0, min(?2 - 1, CAST((started - ?3) * ?2 / ?4 AS INTEGER)))"
        query = f"SELECT {part}, sum(cost) FROM calls WHERE run = ?1 AND cost > 0 GROUP BY 1"
        values = self._key, points, self.record.started, self.duration or 1.0
        costs = dict(self._db.execute(query, values))
        return list(accumulate(costs.get(index, 0) for index in range(points)))

    def _share(self, clause: str, *values: object) -> Share:
        return Share(*self._select("count(*), coalesce(sum(cost), 0)", clause, *values).fetchone())

    def _calls(self, clause: str, *values: object) -> Iterator[CallRecord]:
        return map(codec.to_call, self._select(", ".join(codec.CALL_FIELDS), clause, *values))

    def _select(self, columns: str, clause: str, *values: Any) -> sqlite3.Cursor:
        query = f"SELECT {columns} FROM calls WHERE run = ? {clause}"
        return self._db.execute(query, (self._key, *values))
