"""What a guard does to a long stream, and to the moment at which each chunk arrives."""

import random
import time
from collections.abc import Callable
from statistics import median

from agent.work import prose
from rig.contest import Contest
from rig.guards import MODEL, RUNNERS, Control, Failed, Kind, Ours, Unguarded
from rig.page import Page, added, figure, ratios, spread
from support import Answer, Call

LONG = 2000
PACED, PACE = 10, 0.02
WITH_USAGE = {"stream_options": {"include_usage": True}}  # without which a peer records nothing


def measure(page: Page) -> None:
    def stream(
        kind: Kind, number: int, chunks: int, pause: Callable[[int], None] | None = None
    ) -> tuple[float, list[float]]:
        def script(call: Call) -> Answer:
            text = prose(random.Random(call.number), 4 * chunks)
            return Answer(text, chunks=chunks, after_event=pause)

        contest.provider.script = script
        options = WITH_USAGE if kind.peer == "awesome-agentguard" else {}
        seconds, arrivals = agents[kind].ask("sdk.stream", MODEL, f"{chunks} {number}", options)
        if len(arrivals) != chunks:
            raise Failed(f"{len(arrivals)} of {chunks} chunks arrived")
        return seconds, arrivals

    def delays(kind: Kind, number: int) -> list[float]:
        def pause_before_the_next(_: int) -> None:
            time.sleep(PACE)
            sent.append(time.monotonic())

        sent: list[float] = []
        _, arrivals = stream(kind, number, PACED, pause_before_the_next)
        time.sleep(2 * PACE)  # the provider is still in its last pause
        return added(arrivals, sent[:PACED])

    with Contest(page, [Unguarded, Control, *RUNNERS]) as contest, contest.agents() as agents:
        long = contest.rounds(14, lambda kind, number: stream(kind, number, LONG)[0])
        paced = contest.rounds(7, delays, warm_up=0)

    def slowdown(kind: Kind) -> list[float]:
        return [ratio - 1 for ratio in ratios(long[kind], long[Unguarded])]

    def lateness(kind: Kind) -> list[float]:
        """For each place in the stream, so that a chunk that is always held back stands out."""
        rounds = map(added, paced[kind], paced[Unguarded])
        return [median(place) for place in zip(*rounds, strict=True)]

    def cells(kind: Kind) -> list[str]:
        if kind is Unguarded:
            return [spread(long[kind], "ms")]
        late = lateness(kind)
        worst = f"{figure(max(late) * 1e3)} ms"
        return [spread(long[kind], "ms"), spread(slowdown(kind), "%"), spread(late, "ms"), worst]

    page.say("## Streams")
    page.say(
        f"One stream of {LONG:,} chunks comes as fast as it can. Another, of {PACED}, has a chunk "
        f"every {PACE * 1e3:.0f} ms, and each is timed from the provider to the agent's loop. The "
        "agent does not ask for usage, except under awesome-agentguard, which needs it to."
    )
    contest.table(
        [f"{LONG:,} chunks", "Slower by", "Added to a paced chunk", "To the worst placed"], cells
    )
    page.target(
        f"A stream of {LONG:,} chunks is slower by",
        lambda: 100 * median(slowdown(Ours)),
        "%",
        at_most=5,
    )
    page.target(
        "No chunk is held back: added to the worst placed",
        lambda: 1e3 * max(lateness(Ours)),
        "ms",
        at_most=1,
    )
