"""The time that a guard adds to a run, and to each Python process in it."""

import time
from statistics import median

from rig.contest import Contest
from rig.guards import (
    MODEL,
    Agentguard47,
    Control,
    Docket,
    Failed,
    Kind,
    Ours,
    Shekel,
    Unguarded,
    last_line,
)
from rig.page import Page, added, ratios, spread

ONE_CALL = f"""
import openai
openai.OpenAI().chat.completions.create(model={MODEL!r}, messages=[dict(role="user", content="Hi")])
"""


def measure(page: Page) -> None:
    page.say("## Start-up")
    time_runs(page)
    time_children(page)


def time_runs(page: Page) -> None:
    def run(kind: Kind, source: str) -> float:
        guard = contest.guards[kind]
        script = guard.box.cwd / "agent.py"
        script.write_text(source)
        arguments = [script] if kind in (Agentguard47, Shekel) else ["-c", source]
        before, began = len(contest.provider.charges), time.perf_counter()
        running = guard.start(*arguments)
        if running.process.wait():
            raise Failed(last_line(running.stderr))
        seconds = time.perf_counter() - began
        if charges := contest.provider.charges[before:]:
            guard.check_ended(running, charges)
            (guard.box.cwd / "traces.jsonl").unlink(missing_ok=True)  # agentguard47 appends to it
        return seconds

    with Contest(page, [Unguarded, Ours, Docket, Agentguard47, Shekel]) as contest:
        empty = contest.rounds(12, lambda kind, _: run(kind, "pass"))
        one_call = contest.rounds(5, lambda kind, _: run(kind, ONE_CALL), warm_up=0)
    page.say("A whole run, from its start to its exit. agentguard47 and shekel get a script file.")
    contest.table(
        ["`python -c pass`", "Import the SDK and make one call"],
        lambda kind: [spread(empty[kind], "ms"), spread(one_call[kind], "ms")],
    )
    page.target(
        "`run -- python -c pass`, of `docket run`",
        lambda: 100 * median(ratios(empty[Ours], empty[Docket])),
        "%",
        at_most=50,
    )


def time_children(page: Page) -> None:
    with Contest(page, [Unguarded, Control, Ours]) as contest, contest.agents() as agents:
        # A child's call must be in the record, or children were not guarded.
        contest.each(lambda kind: agents[kind].ask("children.run", ONE_CALL))
        seconds = contest.rounds(100, lambda kind, _: agents[kind].ask("children.run", "pass"))

    def extra(kind: Kind) -> list[float]:
        return added(seconds[kind], seconds[Unguarded])

    page.say("A `python -c pass` that the agent starts.")
    contest.table(
        ["Takes", "Added"],
        lambda kind: [
            spread(seconds[kind], "ms"),
            "" if kind is Unguarded else spread(extra(kind), "ms"),
        ],
    )
    page.target("Added to each Python child", lambda: 1e3 * median(extra(Ours)), "ms", at_most=5)
