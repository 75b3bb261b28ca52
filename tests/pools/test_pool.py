import shutil
import socket
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path

import pytest
import trustme
from support import wait_until

from agentguard.budget.pool import PoolState
from agentguard.errors import ConfigError, PoolError
from agentguard.pools import SharedPool, open_pool, shared
from agentguard.pools.redis import RedisBackend
from agentguard.pools.sqlite import SqliteBackend
from agentguard.settings import PoolSpec

TEAM = PoolSpec("team", 100, "month")


@pytest.fixture
def join(tmp_path):
    numbers = count()
    with ExitStack() as stack:

        def join(url=None, spec=TEAM, clock=None):
            run = f"run{next(numbers)}"
            if clock:
                pool = SharedPool(spec, SqliteBackend(tmp_path, spec.name, run, clock))
            else:
                pool = open_pool(spec, url, tmp_path, run)
            return stack.enter_context(closing(pool))

        yield join


def at(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


def once_reachable(action):
    def attempt():
        with suppress(PoolError):
            return [action()]

    return wait_until(attempt, "the pool")[0]


def test_runs_share_one_cap(join, url):
    one, two = join(url), join(url)
    assert one.reserve(1, 60)
    assert not two.reserve(1, 41)
    assert one.state() == PoolState(100, 0, 60, 1)
    one.settle(1, 10)
    assert two.reserve(1, 90)
    assert one.state() == PoolState(100, 10, 90, 1)
    assert join(url, PoolSpec("other", 100, "day")).state() == PoolState(100, 0, 0, 0)


def test_repeating_a_step_counts_it_once(join, url):
    pool = join(url)
    assert pool.reserve(1, 60) and pool.reserve(1, 60)
    pool.settle(1, 30)
    pool.settle(1, 30)
    assert pool.state() == PoolState(100, 30, 0, 0)


def test_the_largest_amounts_stay_exact(join, url):
    pool = join(url, PoolSpec("team", 10**15, "month"))
    pool.settle(1, 10**15 - 1)
    assert pool.reserve(2, 1) and not pool.reserve(3, 1)


def test_racing_runs_never_pass_the_cap(tmp_path, url):
    def spend(run):
        with closing(open_pool(TEAM, url, tmp_path, str(run))) as pool:
            taken = 0
            while once_reachable(partial(pool.reserve, taken, 1)):
                taken += 1
            return taken

    with ThreadPoolExecutor(8) as threads:
        assert 100 - 8 < sum(threads.map(spend, range(8))) <= 100


def test_each_run_holds_the_shared_spend_to_its_own_cap(join, url):
    strict, loose = join(url), join(url, PoolSpec("team", 500, "month"))
    assert loose.reserve(1, 200)
    assert not strict.reserve(1, 1)


def test_closing_charges_what_is_still_reserved(join, url):
    pool = join(url)
    pool.reserve(1, 60)
    pool.close()
    assert join(url).state() == PoolState(100, 60, 0, 0)


def test_a_silent_holder_is_charged_and_corrected_if_it_comes_back(join, url, monkeypatch):
    monkeypatch.setattr(shared, "SILENCE_SECONDS", 1.0)
    silent, other = join(url), join(url)
    silent.reserve(1, 60)
    wait_until(lambda: other.state() == PoolState(100, 60, 0, 0), "the charge")
    silent.settle(1, 5)
    assert other.state() == PoolState(100, 5, 0, 0)


def test_keep_alive_keeps_a_reservation(join):
    now = at("2027-01-04T12:00")
    holder, other = join(clock=lambda: now), join(clock=lambda: now)
    holder.reserve(1, 60)
    now += 3600
    holder.keep_alive()
    assert other.state() == PoolState(100, 0, 60, 1)


@pytest.mark.parametrize(
    ("period", "first", "last"),
    [("day", "01-31", "01-31"), ("week", "01-25", "01-31"), ("month", "01-01", "01-31")],
)
def test_a_period_is_utc_and_a_call_across_its_end_is_not_lost(join, period, first, last):
    now = at(f"2027-{first}T00:00") - 1
    pool = join(spec=PoolSpec("team", 100, period), clock=lambda: now)
    pool.settle(1, 1)
    now += 1
    pool.settle(2, 20)
    now = at(f"2027-{last}T23:59:59")
    assert pool.reserve(3, 80)
    assert pool.state() == PoolState(100, 20, 80, 1)
    now += 1
    assert pool.state() == PoolState(100, 0, 80, 1)
    pool.settle(3, 7)
    assert pool.state() == PoolState(100, 7, 0, 0)


def test_runs_with_different_periods_see_each_others_spend(join):
    now = at("2027-01-04T12:00")
    daily = join(spec=PoolSpec("team", 100, "day"), clock=lambda: now)
    daily.settle(1, 70)
    daily.reserve(2, 20)  # and dies
    now += 86400
    assert join(clock=lambda: now).state().spent == 90
    assert join(spec=PoolSpec("team", 100, "day"), clock=lambda: now).state().spent == 0


def test_the_file_is_private(join, tmp_path):
    join().reserve(1, 1)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("pools.db*")} == {0o600}


def test_a_file_of_format_1_is_read(join, tmp_path):
    with closing(sqlite3.connect(tmp_path / "pools.db")) as db:
        db.executescript(Path(__file__).with_name("format-1.sql").read_text())
    assert join(clock=lambda: at("2027-01-05T00:00")).state() == PoolState(100, 42, 0, 0)


def test_a_newer_file_is_refused_and_left_untouched(join, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "pools.db")) as db:
        db.execute("PRAGMA user_version = 7")
    before = path.read_bytes()
    with pytest.raises(PoolError, match=r"format 7.*format 1"):
        join()
    assert path.read_bytes() == before


def test_a_damaged_file_is_not_taken_for_an_empty_pool(join, tmp_path):
    (tmp_path / "pools.db").write_text("not a database" * 100)
    with pytest.raises(PoolError, match=r"pools\.db"):
        join()


def test_a_newer_format_on_the_server_is_refused_and_left_untouched(join, server):
    server.client.set("agentguard:pool:{team}:format", 7)
    with pytest.raises(PoolError, match=r"format 7.*format 1"):
        join(server.url).reserve(1, 1)
    assert server.client.dbsize() == 1


def test_a_lost_reply_neither_loses_nor_doubles_money(join, server):
    pool = join(server.url)
    pool.reserve(1, 60)
    server.freeze()
    with pytest.raises(PoolError, match="Timeout"):
        pool.settle(1, 30)
    server.thaw()
    once_reachable(lambda: pool.settle(1, 30))
    assert join(server.url).state() == PoolState(100, 30, 0, 0)


def test_a_message_that_arrives_late_is_ignored(server):
    with closing(RedisBackend(server.url, "team", "run")) as backend:
        backend.exchange(shared.Position(2, 30, 0, 0))
        snapshot = backend.exchange(shared.Position(1, 0, 60, 1))
    assert (sum(snapshot.spent_by_day.values()), snapshot.holders) == (30, [])


@pytest.mark.parametrize("data_survives", [True, False])
def test_a_live_run_restores_its_position_after_a_restart(join, server, data_survives):
    pool = join(server.url)
    pool.settle(1, 30)
    pool.reserve(2, 20)
    server.kill()
    with pytest.raises(PoolError):
        pool.reserve(3, 5)
    if not data_survives:
        shutil.rmtree(server.folder)
        server.folder.mkdir()
    server.start()
    once_reachable(pool.keep_alive)
    assert join(server.url).state() == PoolState(100, 30, 20, 1)


def test_tls_through_the_url(join, server, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server.kill()
    server.start(
        *("--tls-port", port, "--tls-auth-clients", "no"),
        *("--tls-cert-file", pem, "--tls-key-file", pem),
    )
    url = f"valkeys://:hunter2@127.0.0.1:{port}"
    assert join(f"{url}?ssl_ca_certs={ca}").reserve(1, 1)
    with pytest.raises(PoolError, match="certificate"):
        join(url).state()


def test_a_password_that_the_server_quotes_is_not_repeated(join, server):
    with pytest.raises(PoolError, match="password") as wrong:
        join(server.url.replace("hunter2", "hunter3")).state()
    server.kill()
    server.client = type(server.client)(host="127.0.0.1", port=server.port, protocol=2)
    server.start("--requirepass", "", "--rename-command", "AUTH", "")
    with pytest.raises(PoolError, match="unknown command") as quoted:
        join(server.url).state()
    assert "hunter" not in f"{wrong.value} {quoted.value}"


def test_a_bad_url_option_is_a_config_error(join, server):
    with pytest.raises(ConfigError, match="option"):
        join(f"{server.url}?pasword=x")


def test_a_missing_extra_says_what_to_install(join, server, monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    with pytest.raises(ConfigError, match="pip install redis"):
        join(server.url)
