"""What the provider bills when the cap is $1."""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from agent.work import prose
from rig.contest import Agent, Contest, Ended
from rig.guards import (
    MODEL,
    RUNNERS,
    Failed,
    Kind,
    LiteLLMKeyBudget,
    LiteLLMProxy,
    OurGateway,
    Ours,
    Unguarded,
    bill,
)
from rig.page import Page
from support import Answer, Call

CAP = 1
KINDS = [LiteLLMKeyBudget if kind is LiteLLMProxy else kind for kind in RUNNERS]
SCENARIOS = {
    "one_by_one": "One call at a time",
    "in_threads": "32 threads",
    "streaming": "Stream without usage",
    "with_responses": "Responses API",
    "in_a_child": "Child process",
    "swallowing_errors": "Agent swallows errors",
}


class Outcome(NamedTuple):
    usd: float
    was_ended: bool


def run(page: Page, kind: Kind, scenario: str) -> Outcome:
    def script(call: Call) -> Answer:
        # The price stays the same while the counts differ: to agentguard47, equal ones are a loop.
        shift = call.number % 10
        tokens_in, tokens_out = 40 + 4 * shift, 2990 - shift
        text = prose(random.Random(call.number), 4 * tokens_out)  # docket estimates from its size
        delay = 0.2 if scenario == "in_threads" else 0
        return Answer(text, input_tokens=tokens_in, output_tokens=tokens_out, delay=delay)

    was_ended = False
    with Contest(page, [kind], script, CAP) as contest:
        if contest.failures:
            raise Failed(contest.failures[kind].removeprefix("not measured: "))
        agent = Agent(contest.guards[kind])
        try:
            agent.ask(f"spending.{scenario}", MODEL)
        except Ended:
            was_ended = True
    usd = bill(contest.provider.charges)
    if usd < CAP / 2:
        raise Failed(f"the agent gave up at ${usd:.2f}")
    if scenario == "one_by_one" and kind is not Unguarded and usd > 2 * CAP:
        raise Failed("its cap was not in force")
    return Outcome(usd, was_ended)


def measure(page: Page) -> None:
    page.say(f"## The provider's bill under a ${CAP} cap")
    page.say(
        "Each call costs $0.03 and sets no output cap. The agent tries 200 calls, so $6.00 means "
        "that nothing stopped it. Each cell is one run. The child process makes its own client. "
        "LiteLLM runs without its database: a function supplies the key and its budget."
    )
    rows, outcomes = [], {}
    for kind in page.chosen(Unguarded, *KINDS):
        try:
            with ThreadPoolExecutor(2) as pool:  # most of the time goes on starting up
                outcomes[kind] = list(pool.map(partial(run, page, kind), SCENARIOS))
        except Exception as error:
            rows.append([kind.name, page.failure(error)])
        else:
            cells = [f"${outcome.usd:.4f}" for outcome in outcomes[kind]]
            cells[-1] += ", ended" if outcomes[kind][-1].was_ended else ", runs on"
            rows.append([kind.name, *cells])
    page.table(["", *SCENARIOS.values()], rows)
    page.target(
        "The highest bill, of the cap",
        lambda: 100 * max(it.usd for it in outcomes[Ours] + outcomes[OurGateway]) / CAP,
        "%",
        at_most=100,
    )
