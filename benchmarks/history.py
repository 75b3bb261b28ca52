"""Time the commands that read past runs, on a large store, and the cost of recording a call.

python benchmarks/history.py [--runs 10000] [--calls 1000000]
"""

import argparse
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from agentguard.record import CallRecord, Limits, Outcome, RunRecord, Stop, StopReason
from agentguard.store import RunWriter, codec, database
from agentguard.store.intake import absorb
from agentguard.store.journal import Journal

DAYS = 90
MODELS = ("gpt-4o", "gpt-4o-mini", "claude-sonnet-4-5")
LONG_RUN = "f" * 8
COMMANDS = (
    "list --help",
    "list",
    "list --since 7d",
    "list --all",
    "list --json",
    "report",
    "report --json",
    "report --html page.html",
    "report --since 7d",
    f"report --since {DAYS}d",
    f"report --since {DAYS}d --json",
    "watch",
    f"report {LONG_RUN}",
    f"report {LONG_RUN} --json",
    f"report {LONG_RUN} --html long.html",
)
# Run in a process of its own, so that its peak memory is that of one run.
RECORD_ONE_RUN = "import sys, history; history.record_one_run(sys.argv[1], int(sys.argv[2]))"


def made_up_call(run: RunRecord, number: int) -> CallRecord:
    started = run.started + number * 3
    call = CallRecord(number, started, "chat", MODELS[number % 3], 10**8, number % 40)
    call.outcome, call.ended, call.cost, call.tools = Outcome.OK, started + 2, 10**6, ("search",)
    call.input_tokens, call.output_tokens = 1000 + number // 40 * 30, 200
    return call


def fill(home: Path, runs: int, calls: int) -> None:
    """A tenth of the calls are in one long run, and the others share the rest."""
    dice = random.Random(0)
    sizes = [calls // 10, *[-(-calls * 9 // 10 // (runs - 1))] * (runs - 1)]
    with closing(database.connect(home)) as db:
        for index, size in enumerate(sizes):
            started = time.time() - DAYS * 86400 * (1 - index / runs)
            id = f"{dice.getrandbits(40):010x}" if index else LONG_RUN
            run = RunRecord(
                id, ["python", "agent.py"], started, Limits(10**12), f"job-{index % 30}"
            )
            run.ended, run.exit_code = started + size * 3 + 3, 0
            if index % 10 == 1:
                run.stop = Stop(StopReason.COST, "the cap was reached.")
            journal = Journal(id, home)
            lines = [codec.call_line(made_up_call(run, number + 1)) for number in range(size)]
            journal.append(codec.run_line(RunRecord(id, run.command, started, run.limits)))
            journal.append(b"".join(lines) + codec.run_line(run))
            absorb(db, journal)


def record_one_run(home: str, calls: int) -> None:
    from agentguard.report import publish
    from agentguard.settings import Settings

    run = RunRecord(f"e{calls}", ["agent"], time.time(), Limits())
    writer = RunWriter(Path(home), run)
    microseconds = [0] * 100_000  # a histogram, whose size does not grow with the calls
    for number in range(1, calls + 1):
        call = made_up_call(run, number)
        began = time.perf_counter()
        writer.call_sent(call)
        microseconds[min(int((time.perf_counter() - began) * 1e6), 99_999)] += 1
        writer.call_ended(call)
        time.sleep(0.0001)  # a supervisor waits for its agent between calls
    run.ended = time.time()
    publish(writer, Settings(quiet=True, report_json=Path(home, "report.json")))
    writer.close()
    ending = time.time() - run.ended
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
    times = [value for value, count in enumerate(microseconds) for _ in range(count)]
    print(
        f"{calls:,} calls: call_sent takes {times[calls // 2]} us (median), "
        f"{times[calls * 99 // 100]} us (99%), {times[-1]} us (worst); "
        f"the report with --report-json takes {ending:.2f} s; {peak:.0f} MB at the peak"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--calls", type=int, default=1_000_000)
    options = parser.parse_args()
    program = Path(sys.executable).with_name("agentguard")
    with tempfile.TemporaryDirectory() as folder:
        # First, while we are small: on Linux a child's peak starts at its parent's.
        for calls in (10_000, 100_000):
            child = [sys.executable, "-c", RECORD_ONE_RUN, f"{folder}/one", str(calls)]
            subprocess.run(child, cwd=Path(__file__).parent, check=True)
        home = Path(folder)
        fill(home, options.runs, options.calls)
        size = (home / database.FILE_NAME).stat().st_size / 1e6
        print(f"{options.runs:,} runs and {options.calls:,} calls: {size:.0f} MB. Median of 5:")
        environment = os.environ | {"AGENTGUARD_HOME": folder}
        for command in COMMANDS:
            seconds = []
            for _ in range(5):
                began = time.perf_counter()
                arguments = [program, *command.split()]
                subprocess.run(
                    arguments, env=environment, cwd=home, capture_output=True, check=True
                )
                seconds.append(time.perf_counter() - began)
            print(f"  {statistics.median(seconds):5.2f} s  agentguard {command}", flush=True)
        page = (home / "long.html").stat().st_size / 1000
        print(f"Run {LONG_RUN} has {options.calls // 10:,} calls. Its page is {page:.0f} kB.")


if __name__ == "__main__":
    main()
