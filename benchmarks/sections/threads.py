"""Whether reserving each call's worst case makes parallel calls queue."""

import random
from statistics import median

from agent.work import prose
from rig.contest import Contest
from rig.guards import Kind, Ours, Unguarded
from rig.page import Page, ratios, spread
from support import Answer, Call

MODEL = "gpt-6.2-sol"  # it may write 128,000 tokens, or $1.28, in one reply
THREADS, CALLS, DELAY, CAP = 32, 2, 0.5, 5
CASES = {
    "No output cap": {},
    "Streamed, no output cap": {"stream": True},
    "Streamed, capped at 4,096 tokens": {"stream": True, "max_completion_tokens": 4096},
}


def short_reply(call: Call) -> Answer:
    return Answer(prose(random.Random(call.number), 200), delay=DELAY)


def measure(page: Page) -> None:
    def turn(kind: Kind, number: int) -> float:
        return agents[kind].ask(
            "sdk.in_threads", MODEL, f"{case} {number}", THREADS, CALLS, options
        )

    seconds = {}
    with Contest(page, [Unguarded, Ours], short_reply, CAP) as contest, contest.agents() as agents:
        for case, options in CASES.items():  # noqa: B007
            seconds[case] = contest.rounds(3, turn, warm_up=not seconds)

    def slowdown(case: str) -> list[float]:
        return ratios(seconds[case][Ours], seconds[case][Unguarded])

    def cell(kind: Kind, case: str) -> str:
        times = f", {spread(slowdown(case), 'times')}" if kind is Ours else ""
        return spread(seconds[case][kind], "s") + times

    page.say(f"## {THREADS} threads under a ${CAP} cap")
    page.say(
        f"Each thread makes {CALLS} calls to {MODEL}, whose longest reply would cost $1.28. The "
        f"replies are short, and take {DELAY} s."
    )
    contest.table(list(CASES), lambda kind: [cell(kind, case) for case in CASES])
    page.target(
        f"{THREADS} threads with no output cap, of the unguarded time",
        lambda: median(slowdown("No output cap")),
        "times",
        at_most=1.25,
    )
