"""The time that a guard adds to one call."""

import random
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from agent.work import file_to_read
from rig.contest import Contest
from rig.guards import (
    MODEL,
    RUNNERS,
    Agentguard47,
    Control,
    Kind,
    LiteLLMProxy,
    OurGateway,
    Ours,
    Unguarded,
)
from rig.page import Page, added, figure, spread
from support import Answer, Call

CALLS = 5  # timed in each round


class Size(NamedTuple):
    name: str
    turns: int  # before the first call
    result_size: int
    rounds: int


SMALL = Size("1 KB", 0, 80, 150)
SIZES = (SMALL, Size("100 KB", 77, 1000, 30), Size("1 MB", 800, 1000, 12))


class Timings(NamedTuple):
    wall: dict[Kind, list[float]]
    sdk_cpu: list[float]
    request_size: int

    def added(self, kind: Kind) -> list[float]:
        return added(self.wall[kind], self.wall[Unguarded])

    def cell(self, kind: Kind) -> str:
        if kind is Unguarded:
            return f"takes {spread(self.wall[kind], 'ms')}"
        return spread(self.added(kind), "ms")


def read_another_file(call: Call) -> Answer:
    return Answer(tools=[("read_file", file_to_read(random.Random(call.number)))])


def time_calls(page: Page, kinds: Sequence[Kind], sizes: Sequence[Size]) -> dict[Size, Timings]:
    """Print what each kind adds to a call of each size."""
    request_sizes = {}

    def turn(kind: Kind, number: int) -> tuple[float, float]:
        seed = f"{size.name} {number}"
        return agents[kind].ask("sdk.converse", MODEL, seed, size.turns, size.result_size, CALLS)

    def script(call: Call) -> Answer:
        if call.step == size.turns + (CALLS + 1) // 2:
            request_sizes.setdefault(size, int(call.headers["content-length"]))
        return read_another_file(call)

    samples = {}
    with Contest(page, [Unguarded, Control, *kinds], script) as contest, contest.agents() as agents:
        for size in sizes:
            samples[size] = contest.rounds(size.rounds, turn, warm_up=1 + size.rounds // 30)
    timings = {
        size: Timings(
            {kind: [wall for wall, _ in pairs] for kind, pairs in by_kind.items()},
            [cpu for _, cpu in by_kind.get(Unguarded, [])],
            request_sizes.get(size, 0),
        )
        for size, by_kind in samples.items()
    }
    contest.table(
        [size.name for size in sizes], lambda kind: [timings[size].cell(kind) for size in sizes]
    )
    return timings


def measure(page: Page) -> None:
    page.say("## Added latency per call")
    page.say(
        "Chat Completions through the OpenAI SDK. Each round is a new conversation of tool calls "
        f"and results, which grows by a turn with each call. Its first call is not timed, and the "
        f"next {CALLS} are. Every guard has its default settings, and a cap that is never reached."
    )
    timings = time_calls(page, RUNNERS, SIZES)
    if timings[SMALL].sdk_cpu:
        own = (
            f"{figure(median(it.sdk_cpu) * 1e3)} ms for {it.request_size:,} bytes"
            for it in timings.values()
        )
        page.say(f"The SDK's own time, as CPU time with no guard: {'; '.join(own)}.")

    def share(size: Size, ours: Kind, theirs: Kind) -> float:
        return 100 * median(timings[size].added(ours)) / median(timings[size].added(theirs))

    page.target(
        "Added latency at 1 KB, of agentguard47's",
        lambda: share(SMALL, Ours, Agentguard47),
        "%",
        at_most=50,
    )
    for size in SIZES[1:]:
        page.target(
            f"Added latency at {size.name}, of the SDK's own time",
            lambda it=timings[size]: 100 * median(it.added(Ours)) / median(it.sdk_cpu),
            "%",
            at_most=10,
        )
    page.target(
        "Added latency through the gateway at 1 KB, of the LiteLLM proxy's",
        lambda: share(SMALL, OurGateway, LiteLLMProxy),
        "%",
        at_most=10,
    )
