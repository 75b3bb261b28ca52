"""Measures loop detection on labelled agent runs, beside other tools' rules, and times it.

    python benchmarks/loops.py agent-runs.jsonl.gz

Each line is a transcript as `agentguard replay` reads it, with a `task`, a `label` ("healthy" or
"stuck") and, if stuck, `loop_start` and `loop_steps`.

The cross-validation chooses the two thresholds on the training tasks alone. It does not cover the
detector's design, its weights or its word lists, which were made while looking at all of the runs.
"""

import argparse
import gzip
import itertools
import json
import random
import statistics
import string
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from loop_peers import PEERS, events_of

from agentguard.detectors import LoopWatch, NoProgressDetector
from agentguard.replay import replay, transcript_from
from agentguard.settings import LoopSettings
from agentguard.wire.model import History, Message, Reply, ToolCall, ToolResult

Run = dict[str, Any]
Thresholds = tuple[float, float]

GRID = list(itertools.product([5.5, 6, 6.5, 7, 7.5, 8, 9], [3, 4, 5, 6, 7, 8, 10]))
FALSE_STOP_LIMIT = 0.004
FOLDS = 5
SHUFFLES = 20


def stopped_at(run: Run, detector: NoProgressDetector, on_loop: Any = "stop") -> int | None:
    watch = LoopWatch(LoopSettings(on_loop), no_progress=detector)
    return replay(transcript_from(run, ""), watch).stopped_at


def groups(runs: list[Run]) -> list[set[str]]:
    """The ids of the healthy runs, of the loops of ten steps or more, and of all loops."""
    return [
        {run["id"] for run in runs if run["label"] == "healthy"},
        {run["id"] for run in runs if run.get("loop_steps", 0) >= 10},
        {run["id"] for run in runs if run["label"] == "stuck"},
    ]


def stops_over_grid(runs: list[Run]) -> dict[Thresholds, set[str]]:
    # A run that the lowest thresholds spare is spared by all.
    suspects = [run for run in runs if stopped_at(run, NoProgressDetector(*GRID[0])) is not None]
    return {
        pair: {r["id"] for r in suspects if stopped_at(r, NoProgressDetector(*pair)) is not None}
        for pair in GRID
    }


def chosen(stops: dict[Thresholds, set[str]], training: list[Run]) -> Thresholds:
    """The most long loops within the limit; then the fewest false stops; then the most patient."""
    healthy, long_loops, _ = groups(training)

    def merit(pair: Thresholds) -> tuple[object, ...]:
        false_stops = len(stops[pair] & healthy)
        excess = max(0.0, false_stops - FALSE_STOP_LIMIT * len(healthy))
        return -excess, len(stops[pair] & long_loops), -false_stops, pair

    return max(GRID, key=merit)


def cross_validated(runs: list[Run], stops: dict[Thresholds, set[str]], seed: int) -> set[str]:
    """The runs that are stopped under thresholds chosen without their task."""
    tasks = sorted({run["task"] for run in runs})
    random.Random(seed).shuffle(tasks)
    stopped = set()
    for fold in range(FOLDS):
        held_out = set(tasks[fold::FOLDS])
        pair = chosen(stops, [run for run in runs if run["task"] not in held_out])
        stopped |= stops[pair] & {run["id"] for run in runs if run["task"] in held_out}
    return stopped


def print_row(name: str, runs: list[Run], *trials: Collection[str]) -> None:
    cells = []
    for group in groups(runs):
        count = statistics.mean(len(group.intersection(stopped)) for stopped in trials)
        cells.append(f"{count / len(group):.2%} ({count:.4g} of {len(group):,})")
    print(f"| {name} | {' | '.join(cells)} |")


def print_accuracy(runs: list[Run]) -> None:
    print("| Rule | Healthy runs stopped | Loops of 10+ steps stopped | All loops stopped |")
    print("|---|---|---|---|")
    stops = stops_over_grid(runs)
    trials = [cross_validated(runs, stops, seed) for seed in range(SHUFFLES)]
    print_row(f"agentguard, {FOLDS} folds by task, mean of {SHUFFLES} splits", runs, *trials)
    steps = {run["id"]: stopped_at(run, NoProgressDetector()) for run in runs}
    shipped = {name: step for name, step in steps.items() if step is not None}
    print_row("agentguard as shipped (tuned on these runs)", runs, shipped)
    strict = [r["id"] for r in runs if stopped_at(r, NoProgressDetector(), "strict") is not None]
    print_row("agentguard --on-loop strict", runs, strict)
    events = {run["id"]: events_of(run["messages"]) for run in runs}
    for name, rule in PEERS.items():
        print_row(f"{name}, re-implemented", runs, [key for key in events if rule(events[key])])
    long_loops = groups(runs)[1].intersection(shipped)
    delays = [shipped[r["id"]] - r["loop_start"] + 1 for r in runs if r["id"] in long_loops]
    print(
        f"\nAs shipped, a long loop is stopped after a median of {statistics.median(delays):g} of"
        f" its steps; {sum(delay <= 0 for delay in delays)} were stopped before its labelled start."
    )


def step_times(result: Callable[[int], str], steps: int) -> list[float]:
    """Microseconds for each step of one conversation."""
    watch, history, times = LoopWatch(LoopSettings()), [Message("user", "Work.")], []
    for n in range(steps):
        reply = Message("assistant", "", (ToolCall(f"c{n}", "read", f'{{"path": "{n}.py"}}'),))
        answer, request = Reply(message=reply), History(history)
        started = time.perf_counter()
        watch.asked(n, request, n)
        watch.answered(n, n + 1, answer, 1000, n)
        times.append((time.perf_counter() - started) * 1e6)
        history += [reply, Message("tool", "", (), (ToolResult(f"c{n}", result(n)),))]
    return times


def print_speed() -> None:
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(2000)]
    text = " ".join(rng.choices([*words, *map(str, range(100))], k=400_000))

    def passage(size: int) -> Callable[[int], str]:
        return lambda n: text[n * 7919 % 10**6 :][:size]

    print("\n| Result | Median step near 100 | Near the last | Steps |\n|---|---|---|---|")
    for name, result, steps in [
        ("ok", lambda _: "ok", 10_000),
        ("100 B", passage(100), 10_000),
        ("2 KB", passage(2000), 10_000),
        ("1 MB", passage(10**6), 200),
    ]:
        times = step_times(result, steps)
        early, late = statistics.median(times[50:150]), statistics.median(times[-100:])
        print(f"| {name} | {early:.0f} µs | {late:.0f} µs | {steps:,} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", type=Path, help="labelled runs, as gzipped JSON Lines")
    with gzip.open(parser.parse_args().runs) as lines:
        print_accuracy([json.loads(line) for line in lines])
    print_speed()


if __name__ == "__main__":
    main()
