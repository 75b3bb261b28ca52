"""The other commands, and pools. history.py times the commands that read past runs."""

import json
import random
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from agent.work import history
from pools.conftest import Server
from rig.contest import Contest
from rig.guards import Failed, Kind, Ours, bill, last_line
from rig.page import Page, spread
from support import AGENTGUARD, Provider, Running

from agentguard.demo.bill import Charge
from agentguard.record import EXIT_CODES, StopReason
from sections.latency import SMALL, time_calls
from sections.startup import ONE_CALL

REPLAYS = ((1, 100), (1, 1000), (20, 100), (200, 100))  # transcripts, and the steps in each


def measure(page: Page) -> None:
    page.say("## Other commands")
    time_commands(page)
    time_pools(page)


def write_transcripts(path: Path, transcripts: int, steps: int) -> None:
    with open(path, "w") as file:
        for number in range(transcripts):
            messages = history(random.Random(number), steps, 1000)
            print(json.dumps({"id": str(number), "messages": messages}), file=file)


def time_commands(page: Page) -> None:
    def time_command(*arguments: str, lines: int | None = None) -> str:
        def turn(kind: Kind, _: int) -> float:
            began = time.perf_counter()
            running = box.spawn([AGENTGUARD, *arguments])
            if running.process.wait() or lines not in (None, running.stdout.count("\n")):
                raise Failed(last_line(running.stderr) or "its output was incomplete")
            return time.perf_counter() - began

        seconds = contest.rounds(3 if lines else 7, turn, warm_up=not lines)
        return contest.failures.get(Ours) or spread(seconds[Ours], "s")

    with Contest(page, [Ours]) as contest:
        box = contest.guards[Ours].box
        rows = [[f"`{it}`", time_command(*it.split())] for it in ("--help", "run --help")]
        for transcripts, steps in REPLAYS:
            write_transcripts(box.cwd / "runs.jsonl", transcripts, steps)
            size = (box.cwd / "runs.jsonl").stat().st_size / 1e6
            name = f"`replay --json`, {transcripts} x {steps:,} steps, {size:.1f} MB"
            rows.append([name, time_command("replay", "--json", "runs.jsonl", lines=transcripts)])
    page.table(["", "Takes"], rows)


class InSqlitePool(Ours):
    name = f"{Ours.name}, with a SQLite pool"
    options = ("--pool", "team=100000/day")

    def check_ended(self, running: Running, charges: Sequence[Charge]) -> None:
        """The pool must also refuse a run whose cap is what this one spent."""
        super().check_ended(running, charges)
        self.options = ("--pool", f"team={bill(charges):.9f}/day")
        if self.start("-c", ONE_CALL).process.wait() != EXIT_CODES[StopReason.POOL]:
            raise Failed("the pool was not charged")


class InRedisPool(InSqlitePool):
    name = f"{Ours.name}, with a Redis pool on loopback"

    def __init__(self, folder: Path, provider: Provider, cap: int) -> None:
        super().__init__(folder, provider, cap)
        if not shutil.which("redis-server"):
            raise Failed("redis-server is not installed")
        self.server = Server(folder)
        self.server.start()
        self.box.env["AGENTGUARD_POOL_URL"] = self.server.url

    def close(self) -> None:
        super().close()
        self.server.kill()


def time_pools(page: Page) -> None:
    page.say("Added latency per call, in a pool.")
    time_calls(page, [Ours, InSqlitePool, InRedisPool], [SMALL])
