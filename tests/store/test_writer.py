import json
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest
from store.records import CENT, begin, call, end, looping_run
from support import ROOT, wait_until

from agentguard.errors import StoreError
from agentguard.record import Outcome, StopReason
from agentguard.store import RunFilter, Store, database, journal


def script(source, home, *arguments):
    prelude = (
        "import os, sys, pathlib\nfrom store.records import *\nhome = pathlib.Path(sys.argv[1])\n"
    )
    return subprocess.Popen(
        [sys.executable, "-c", prelude + textwrap.dedent(source), home, *arguments],
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def sql(home, statement):
    with closing(sqlite3.connect(home / "runs.db", isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def test_a_run_reads_back_as_it_was_written(tmp_path):
    writer = looping_run(tmp_path)
    with Store.open(tmp_path) as store:
        run = store.find()
        assert run.record == writer.run
        assert [sent.number for sent in run.calls()] == list(range(1, 31))
    assert not list((tmp_path / "live").iterdir())


def test_late_usage_replaces_the_estimate(tmp_path):
    writer = begin(tmp_path)
    sent = call(writer, 1, outcome=Outcome.LOST, estimated=True, cost=4 * CENT, tools=("a", "b"))
    with Store.open(tmp_path) as store:
        assert store.find().spend.cost == 4 * CENT
    sent.outcome, sent.estimated, sent.cost = Outcome.OK, False, CENT
    writer.call_ended(sent)
    end(writer)
    with Store.open(tmp_path) as store:
        assert list(store.find().calls()) == [sent]


def test_calls_reach_sqlite_while_the_run_goes_on(tmp_path):
    writer = begin(tmp_path)
    call(writer, 1)
    wait_until(lambda: sql(tmp_path, "SELECT cost FROM calls") == [(CENT,)])
    assert sql(tmp_path, "PRAGMA journal_mode") == [("wal",)]
    end(writer)


def test_only_the_user_can_read_the_store(tmp_path):
    home = tmp_path / "new" / "home"
    before = os.umask(0)
    try:
        writer = begin(home)
        with Store.open(home):
            modes = {
                path.name: stat.S_IMODE(path.stat().st_mode) for path in [home, *home.rglob("*")]
            }
    finally:
        os.umask(before)
    end(writer)
    assert {"home", "live", "runs.db", "runs.db-wal"} <= set(modes)
    assert set(modes.values()) == {0o600, 0o700}


def test_a_killed_run_reads_as_interrupted_with_its_open_call_estimated(tmp_path):
    source = """
        writer = begin(home)
        call(writer, 1)
        call(writer, 2, outcome=Outcome.OPEN)
        print(flush=True)
        input()
        call(writer, 3, outcome=Outcome.OPEN)
        os.kill(os.getpid(), 9)
    """
    with script(source, tmp_path) as process:
        process.stdout.readline()
        with Store.open(tmp_path) as store:
            assert store.find().running
        process.communicate("\n")
    assert process.returncode == -signal.SIGKILL
    for _ in range(2):
        with Store.open(tmp_path) as store:
            run = store.find()
            assert not run.running
            assert run.record.stop.reason is StopReason.INTERRUPTED
            costs = [(sent.cost, sent.estimated) for sent in run.calls()]
            assert costs == [(CENT, False), (5 * CENT, True), (5 * CENT, True)]
            assert [spend.cost for _, spend in store.runs(RunFilter())] == [11 * CENT]


def test_many_runs_can_start_at_once_in_a_new_home(tmp_path):
    source = """
        print(flush=True)
        input()
        writer = begin(home, sys.argv[2])
        for number in range(1, 301):
            call(writer, number)
        print(end(writer).run.notes)
    """
    home = tmp_path / "home"
    processes = [script(source, home, f"{index:08x}") for index in range(12)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.communicate() for process in processes] == [("[]\n", "")] * 12
    with Store.open(home) as store:
        runs = [(run.stop, spend.calls) for run, spend in store.runs(RunFilter())]
    assert runs == [(None, 300)] * 12


def test_a_locked_store_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    with closing(database.connect(tmp_path)) as other, database.writing(other):
        writer = begin(tmp_path)
        call(writer, 1)
        with writer.reading() as run:
            assert (run.spend.cost, run.recorded, run.record.notes) == (CENT, True, [])
        end(writer)
        with Store.open(tmp_path) as store:
            assert store.find().spend.cost == CENT
    with Store.open(tmp_path) as store:
        assert (store.find().spend.cost, store.find().record.stop) == (CENT, None)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda home: (home / "runs.db").write_bytes(b"nonsense" * 999), "not a database"),
        (lambda home: sql(home, "PRAGMA user_version = 7"), "version 7 .* version 1"),
        (lambda home: sql(home, "PRAGMA user_version = 0"), "not an agentguard store"),
    ],
)
def test_a_store_that_cannot_be_used_is_left_untouched(tmp_path, damage, cause):
    looping_run(tmp_path)
    damage(tmp_path)

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = contents()
    writer = begin(tmp_path)
    call(writer, 1)
    with writer.reading() as run:
        assert (run.spend.cost, run.recorded) == (CENT, False)
        assert [note.name for note in run.record.notes] == ["not-recorded"]
    end(writer)
    with pytest.raises(StoreError, match=cause), Store.open(tmp_path):
        pass
    assert contents() == before


def test_a_home_that_cannot_be_made_is_noted(tmp_path):
    (tmp_path / "file").touch()
    writer = begin(tmp_path / "file" / "home")
    call(writer, 1)
    with end(writer).reading() as run:
        assert run.spend.cost == CENT
        assert "Not a directory" in run.record.notes[0].message


def test_the_report_is_right_when_the_disk_fills_up_mid_run(tmp_path):
    source = """
        import resource
        from agentguard.report import publish
        from agentguard.settings import Settings

        writer = begin(home)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        for number in range(1, 6001):
            call(writer, number)
        publish(end(writer), Settings(report_json=pathlib.Path("/dev/stdout")))
    """
    stdout, stderr = script(source, tmp_path).communicate()
    report = json.loads(stdout)
    assert (report["cost_usd"], len(report["calls"]), report["recorded"]) == (60, 6000, False)
    assert "not recorded" in stderr
    assert "agentguard report" not in stderr
    with Store.open(tmp_path) as store:
        assert "ends early" in store.find().record.stop.message


def test_a_run_outlives_the_deletion_of_its_home(tmp_path):
    home = tmp_path / "home"
    writer = begin(home)
    call(writer, 1)
    shutil.rmtree(home)
    call(writer, 2)
    end(writer)
    with Store.open(home) as store:
        assert (store.find().spend.calls, store.find().record.stop) == (2, None)


@pytest.mark.parametrize(
    ("head", "calls", "notes"), [(journal.HEAD_BYTES, 3, []), (1, 1, ["damaged-record"])]
)
def test_files_overwritten_mid_run(tmp_path, monkeypatch, head, calls, notes):
    monkeypatch.setattr(journal, "HEAD_BYTES", head)
    writer = begin(tmp_path)
    call(writer, 1)
    call(writer, 2)
    for path in [tmp_path / "runs.db", *tmp_path.glob("live/*")]:
        path.write_bytes(b"nonsense" * 20)
    call(writer, 3)
    with end(writer).reading() as run:
        assert run.spend.calls == calls
        assert [note.name for note in run.record.notes] == [*notes, "not-recorded"]


def test_absurd_values_from_a_provider_are_stored(tmp_path):
    writer = begin(tmp_path, command=["agent", "x" * 2_000_000])
    call(writer, 1, model="m" * 10**6, input_tokens=10**30, cost=10**25)
    call(writer, 2, input_tokens=2**63 - 1)
    end(writer)
    with Store.open(tmp_path) as store:
        run = store.find()
        assert run.spend.input_tokens == pytest.approx(10**30)
        assert max(map(len, run.models)) == 200
