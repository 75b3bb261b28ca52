"""The supervisor's memory in a long run."""

import itertools

import psutil
from rig.contest import Contest
from rig.guards import MODEL, Kind, Ours
from rig.page import Page, figure

from sections.latency import read_another_file


def measure(page: Page) -> None:
    marks = [20 * page.rounds(calls // 20) for calls in (10_000, 100_000)]

    def run(kind: Kind) -> list[float]:
        sizes = []
        for first, last in itertools.pairwise([0, *marks]):
            agents[kind].ask("bulk.converse", MODEL, first, last)
            sizes.append(psutil.Process(agents[kind].running.pid).memory_info().rss / 1e6)
        return sizes

    with Contest(page, [Ours], read_another_file) as contest, contest.agents() as agents:
        megabytes = contest.each(run)

    page.say("## The supervisor's memory")
    page.say("Its resident size in one run, of conversations of 20 tool calls each.")
    contest.table(
        [f"After {calls:,} calls" for calls in marks],
        lambda kind: [f"{figure(size)} MB" for size in megabytes[kind]],
    )
    page.target("The supervisor's memory", lambda: max(megabytes[Ours]), "MB", at_most=100)
    page.target(
        f"It is flat: growth from {marks[0]:,} to {marks[1]:,} calls",
        lambda: 100 * (megabytes[Ours][1] / megabytes[Ours][0] - 1),
        "%",
        at_most=5,
    )
