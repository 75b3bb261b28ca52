import gzip
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from store.records import CENT, START, begin, call, end, looping_run, troubled_run

from agentguard.errors import StoreError
from agentguard.record import Outcome
from agentguard.store import RunFilter, Spend, Store, database

DAY = 86400
# What looping_run() and troubled_run() wrote with that version of the store. Never remade.
VERSION_1 = Path(__file__).with_name("version-1.db.gz")


def ids(store, **which):
    return [run.id for run, _ in store.runs(RunFilter(**which))]


def test_a_run_is_found_by_the_start_of_its_id(tmp_path):
    for index, id in enumerate(["ab12", "ab1234", "cd56"]):
        end(begin(tmp_path, id, started=START + index))
    with Store.open(tmp_path) as store:
        found = [store.find(prefix).record.id for prefix in (None, "C", "ab12", "ab123")]
        assert found == ["cd56", "cd56", "ab12", "ab1234"]
        with pytest.raises(StoreError, match="ab1234, ab12"):
            store.find("ab")
        for prefix in ("", "%", "_b12", "*", "e", "\udcff"):
            with pytest.raises(StoreError, match="No run has"):
                store.find(prefix)


def test_reading_creates_nothing(tmp_path):
    with pytest.raises(StoreError, match="No runs yet"), Store.open(tmp_path / "home") as store:
        store.find()
    assert not list(tmp_path.iterdir())


def test_a_period_holds_the_runs_that_were_going_in_it(tmp_path):
    end(begin(tmp_path, "01", name="a"))
    end(begin(tmp_path, "02", started=START + 1), after=2 * DAY)
    live = begin(tmp_path, "03", started=START + 2)
    end(begin(tmp_path, "04", started=START + 3 * DAY, name="a"))
    with Store.open(tmp_path) as store:
        assert ids(store, since=START + DAY) == ["04", "03", "02"]
        assert ids(store, since=START + DAY, until=START + 2 * DAY) == ["03", "02"]
        assert ids(store, name="a") == ["04", "01"]
        assert store.find(prefer_running=True).record.id == "03"
    end(live)


def test_spend_falls_on_the_local_day_of_each_call(tmp_path, monkeypatch):
    midnight = 6 * 3600 + 15 * 60  # after START, at UTC+5:45
    finished, live = begin(tmp_path), begin(tmp_path)
    call(finished, 1, at=midnight - 1)
    call(finished, 2, at=midnight + 1)
    call(live, 1, at=midnight + 1, cost=None)
    end(finished)
    with monkeypatch.context() as patch, Store.open(tmp_path) as store:
        patch.setenv("TZ", "NPT-5:45")
        time.tzset()
        days = store.spend_by("day", RunFilter())
    time.tzset()
    end(live)
    summary = [(day, runs, spend.cost, spend.unpriced) for day, runs, spend in days]
    assert summary == [("2027-01-01", 1, CENT, 0), ("2027-01-02", 2, CENT, 1)]


def test_pruning_frees_the_disk_and_spares_live_and_recent_runs(tmp_path):
    old = begin(tmp_path, "01")
    for number in range(1, 3001):
        call(old, number)
    end(old)
    live = begin(tmp_path, "02")
    end(begin(tmp_path, "03", started=START + 1), after=2 * DAY)
    size = (tmp_path / "runs.db").stat().st_size
    with Store.open(tmp_path, write=True) as store:
        assert store.prune(START + DAY, "another name") == 0
        assert store.prune(START + DAY, dry_run=True) == 1
        assert store.prune(START + DAY) == 1
        assert ids(store) == ["03", "02"]
    end(live)
    assert (tmp_path / "runs.db").stat().st_size < size / 2


def test_a_version_1_store_opens_whole(tmp_path):
    kept, fresh = tmp_path / "kept", tmp_path / "fresh"
    kept.mkdir()
    (kept / "runs.db").write_bytes(gzip.decompress(VERSION_1.read_bytes()))
    looping_run(fresh)
    troubled_run(fresh)

    def everything(home):
        with Store.open(home) as store:
            runs = [store.find(id) for id in ids(store)]
            calls = [(run.record, [*run.calls()], [*run.calls(failed=True)]) for run in runs]
            return calls, store.spend_by("name", RunFilter())

    runs, by_name = everything(kept)
    assert (runs, by_name) == everything(fresh)
    assert by_name[1] == (None, 1, Spend(6, 1, 1, 2, 23 * CENT, 5000, 500))
    assert {sent.outcome for sent in runs[0][1] + runs[0][2]} == set(Outcome) - {Outcome.RELAYED}


def test_the_schema_does_not_change_without_its_version(tmp_path):
    kept = VERSION_1.with_name(f"version-{database.VERSION}.db.gz")
    (tmp_path / "kept.db").write_bytes(gzip.decompress(kept.read_bytes()))
    query = "SELECT name, sql FROM sqlite_master ORDER BY name"
    with (
        closing(sqlite3.connect(tmp_path / "kept.db")) as old,
        closing(database.in_memory()) as new,
    ):
        assert old.execute(query).fetchall() == new.execute(query).fetchall()
