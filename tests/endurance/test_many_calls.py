"""A long, wide run: the record is whole, and the supervisor keeps nothing of ended processes."""

from collections import deque

import psutil
import pytest
from support import Answer, python, wait_until
from support.checks import assert_finished, assert_report_equals_bill

PROCESSES, CALLS = 64, 100_000

# Every other worker is orphaned, so that reaping it falls to the supervisor.
WORKERS = """
    import os, sys, time, urllib3
    from plain import request, say

    def make_calls(numbers):
        with urllib3.PoolManager() as pool:
            for number in numbers:
                reply = pool.request("POST", **request(f"Task {number}", stream=number % 10 == 0))
                assert reply.status == 200

    def pause_at(stage):
        say(stage)
        while not os.path.exists(stage):
            time.sleep(0.02)

    processes, calls = map(int, sys.argv[1:])
    make_calls([0])
    pause_at("ready")
    all_ended, held_by_workers = os.pipe()
    for worker in range(processes):
        if os.fork() == 0:
            if worker % 2 or os.fork() == 0:
                make_calls(range(1 + worker, calls, processes))
            os._exit(0)
    os.close(held_by_workers)
    os.read(all_ended, 1)
    for worker in range(processes):
        os.wait()
    pause_at("done")
"""


@pytest.mark.matrix
@pytest.mark.timeout(1200)
def test_100_000_calls_from_64_processes(guard, provider):
    provider.calls = deque(maxlen=0)
    provider.script = lambda call: Answer(
        f"Answer {call.number}", output_tokens=1 + call.number % 97
    )
    running = guard.start("--max-cost 1000", python(WORKERS, PROCESSES, CALLS))
    supervisor = psutil.Process(running.pid)
    running.wait_for("ready")
    descriptors, children = supervisor.num_fds(), supervisor.children(recursive=True)

    (guard.cwd / "ready").touch()
    wait_until(lambda: "done" in running.stdout or running.process.poll() is not None, timeout=1000)
    running.wait_for("done")
    wait_until(lambda: supervisor.children(recursive=True) == children, "workers to be reaped")
    wait_until(lambda: supervisor.num_fds() <= descriptors, "descriptors to be closed")

    (guard.cwd / "done").touch()
    result = running.wait()
    assert_finished(result)
    assert len(provider.charges) == CALLS
    assert_report_equals_bill(result, provider)
