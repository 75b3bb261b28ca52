"""A supervisor that is killed at any moment leaves a store that opens, with every call in it."""

import json
import random
import sqlite3
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest
from support import Answer, python

from agentguard.store import RunFilter, Store, database

RUNS, AT_ONCE, CALLS, THREADS = 200, 3, 40, 2

AGENT = """
    import json, os, sys, threading, urllib.request

    def make_calls(thread):
        for number in range(thread, calls, threads):
            messages = [{"role": "user", "content": f"Task {number}"}]
            body = dict(model="gpt-4o", messages=messages, user=name, stream=number % 3 == 0)
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            urllib.request.urlopen(url, json.dumps(body).encode()).read()

    name, calls, threads = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    for thread in range(threads):
        threading.Thread(target=make_calls, args=(thread,)).start()
"""


@pytest.mark.matrix
@pytest.mark.timeout(1200)
def test_200_runs_killed_at_random_moments(guard, provider):
    arrivals = defaultdict(Event)  # by the name of a run, and how many of its calls have come
    sent = defaultdict(list)

    def script(call):
        name = call.body["user"]
        sent[name].append(call.number)
        for count in range(1, len(sent[name]) + 1):
            arrivals[name, count].set()
        return Answer(f"Answer {call.number}")

    def start(name):
        return guard.start(["--name", name], python(AGENT, name, CALLS, THREADS))

    def recorded():
        with Store.open(guard.home) as store:
            return Counter({run.name: spend.calls for run, spend in store.runs(RunFilter())})

    def start_and_kill(number):
        """A third die while starting, a third among their calls, and a third while ending."""
        name, dice = str(number), random.Random(number)
        calls, longest = [(0, starting), (dice.randint(1, CALLS), 0.002), (CALLS, ending)][
            number % 3
        ]
        arrival = arrivals[name, calls] if calls else None
        running = start(name)
        assert not arrival or arrival.wait(120), running.stderr
        time.sleep(dice.uniform(0, longest))
        running.process.kill()
        running.process.wait()
        seen = len(sent[name])
        assert recorded()[name] >= seen, f"run {name}"
        return running.process.returncode

    provider.script = script
    first, last = arrivals["whole", 1], arrivals["whole", CALLS]
    began, whole = time.monotonic(), start("whole")
    assert first.wait(120)
    starting = time.monotonic() - began
    assert last.wait(120)
    began = time.monotonic()
    assert whole.process.wait() == 0
    ending = time.monotonic() - began

    with ThreadPoolExecutor(AT_ONCE) as pool:
        exit_codes = Counter(pool.map(start_and_kill, range(RUNS)))
    assert set(exit_codes) <= {-9, 0}
    assert exit_codes[-9] > RUNS / 2

    listed = {run["name"]: run for run in json.loads(guard.cli("list", "--all", "--json").stdout)}
    assert [name for name, run in listed.items() if run["status"] == "running"] == []
    for name, numbers in sent.items():
        # A call that is recorded may not have left yet.
        count = listed[name]["call_count"] if name in listed else 0
        assert len(numbers) <= count <= len(numbers) + THREADS, f"run {name}"
    with closing(sqlite3.connect(guard.home / database.FILE_NAME)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
