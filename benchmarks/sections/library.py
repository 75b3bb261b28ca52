"""The in-process API, beside the two libraries whose names it shares."""

from statistics import median

from rig.contest import Agent, Contest
from rig.guards import Agentloopguard, AwesomeLibrary, Failed, Kind, OurLibrary
from rig.page import Page, ratios, spread

PACKAGES = {OurLibrary: "agentguard", Agentloopguard: "agentloopguard"}
STEPS = ((100, 100), (10_000, 100), (100, 2000), (10_000, 2000))  # the step, and its output's size
VALIDATING = {"validate_input": True, "validate_output": True}


def measure(page: Page) -> None:
    page.say("## The library")
    time_record(page)
    time_guard(page)


def time_record(page: Page) -> None:
    def time_step(agents: dict[Kind, Agent], step: int, size: int) -> dict[Kind, list[float]]:
        def turn(kind: Kind, number: int) -> float:
            if number < 0 or step < 1000:  # the rounds would take a short session far past its step
                agents[kind].ask("library.open_session", PACKAGES[kind], step - 5, size)
            return agents[kind].ask("library.record", 9, size)

        return contest.rounds(15, turn)

    def check(kind: Kind) -> None:
        if not agents[kind].ask("library.notices_a_loop", PACKAGES[kind]):
            raise Failed("its detectors were off")

    with Contest(page, list(PACKAGES)) as contest, contest.agents() as agents:
        seconds = {case: time_step(agents, *case) for case in STEPS}
        contest.each(check)

    def speed_up(step: int) -> float:
        return median(ratios(seconds[step, 100][Agentloopguard], seconds[step, 100][OurLibrary]))

    page.say(
        "`LoopGuard.record()` with the default detectors, by the step and the size of its output. "
        "agentloopguard's earlier steps are put straight into its history, to save minutes."
    )
    contest.table(
        [f"Step {step:,}, {size:,} B" for step, size in STEPS],
        lambda kind: [spread(seconds[case][kind], "µs") for case in STEPS],
    )
    faster = "faster than agentloopguard's"
    page.target(f"`record()` at step 100, {faster}", lambda: speed_up(100), "times", at_least=5)
    page.target(
        f"`record()` at step 10,000, {faster}", lambda: speed_up(10_000), "times", at_least=100
    )
    page.target(
        "`record()` of 2 KB, at the slower of the two steps",
        lambda: 1e3 * max(median(seconds[case][OurLibrary]) for case in STEPS[2:]),
        "ms",
        at_most=1,
    )


def time_guard(page: Page) -> None:
    def time_calls(options: dict[str, bool]) -> dict[Kind, list[float]]:
        return contest.rounds(15, lambda kind, _: agents[kind].ask("library.call_tool", options))

    def check(kind: Kind) -> None:
        if not agents[kind].ask("library.rejects_a_wrong_type", VALIDATING):
            raise Failed("its validation was off")

    with Contest(page, [OurLibrary, AwesomeLibrary]) as contest, contest.agents() as agents:
        seconds = {"bare": time_calls({}), "with validation": time_calls(VALIDATING)}
        contest.each(check)

    page.say("One call to a tool that does nothing, under `@guard`.")
    contest.table(
        [case.capitalize() for case in seconds],
        lambda kind: [spread(by_kind[kind], "µs") for by_kind in seconds.values()],
    )
    for case, by_kind in seconds.items():
        page.target(
            f"`@guard` {case}, of awesome-agentguard's",
            lambda it=by_kind: 100 * median(ratios(it[OurLibrary], it[AwesomeLibrary])),
            "%",
            at_most=50,
        )
