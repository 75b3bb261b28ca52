"""Made-up runs, written through the real writer."""

import itertools

from agentguard.money import to_nanos
from agentguard.record import (
    EXIT_CODES,
    CallRecord,
    Evidence,
    Finding,
    Limits,
    Note,
    NoteKind,
    Outcome,
    RunRecord,
    Stop,
    StopReason,
)
from agentguard.store import RunWriter

START = 1_798_804_800.0  # 2027-01-01 12:00 UTC
CENT = to_nanos("0.01")
_ids = itertools.count(0xA0000000)


def begin(
    home, id=None, *, started=START, command=("python", "agent.py"), cap=100 * CENT, **fields
):
    run = RunRecord(id or f"{next(_ids):x}", list(command), started, Limits(cap), **fields)
    return RunWriter(home, run)


def call(writer, number, *, at=None, took=1.0, model="gpt-4o", reserved=5 * CENT, **ending):
    """Sends a call, and ends it unless its outcome is OPEN."""
    started = writer.run.started + (number * 2 - 1 if at is None else at)
    record = CallRecord(number, started, "chat", model, reserved, ending.pop("conversation", 1))
    writer.call_sent(record)
    if ending.get("outcome") is not Outcome.OPEN:
        usual = {"outcome": Outcome.OK, "cost": CENT, "input_tokens": 1000, "output_tokens": 100}
        if ending.get("outcome") is Outcome.FAILED:
            usual = {}
        for name, value in ({"ended": started + took, "status": 200} | usual | ending).items():
            setattr(record, name, value)
        writer.call_ended(record)
    return record


def end(writer, stop=None, *, after=60, exit_code=0, child_signal=None):
    run = writer.run
    run.ended, run.stop, run.child_signal = run.started + after, stop, child_signal
    run.child_exit_code = exit_code
    run.exit_code = EXIT_CODES.get(stop and stop.reason, exit_code)
    writer.update()
    writer.close()
    return writer


def looping_run(home, id="7f3a91c2", *, tool="search_web", model="gpt-4o", name="nightly"):
    """Two healthy conversations, and a third that is stopped in a loop."""
    command = ["python", "agent.py", "--task", "a private prompt"]
    writer = begin(home, id, name=name, command=command)
    sizes = {1: 2000, 2: 900, 3: 1500}
    for number in range(1, 31):
        conversation = 3 if number > 21 else number % 3 + 1
        sizes[conversation] += 300 * conversation + number * 97 % 500
        call(
            writer,
            number,
            took=1 + number % 4 / 4,
            conversation=conversation,
            model="claude-sonnet-4-5" if conversation == 1 else model,
            input_tokens=sizes[conversation],
            cost=sizes[conversation] * 2500,
            tools=(tool if conversation == 3 else "read_file",),
        )
    message = f"the agent is looping. {tool} returned the same result 9 times (steps 7-15, $0.31)."
    advice = f"If this is polling, add --allow-repeat {tool}."
    evidence = (Evidence(tool, '{"query": "a private query"}', "a private result"),)
    writer.found(
        Finding(
            "no-progress",
            message,
            StopReason.LOOP,
            advice,
            tool,
            3,
            7,
            15,
            22,
            30,
            31 * CENT,
            evidence,
        )
    )
    return end(writer, Stop(StopReason.LOOP, message, advice), after=62, exit_code=143)


def troubled_run(home, id="c41d07be"):
    """Stopped at its cap, with one of everything that qualifies a total."""
    writer = begin(home, id, started=START + 86400, cap=25 * CENT)
    call(writer, 1, waited=2.5)
    call(writer, 2, outcome=Outcome.FAILED, status=429)
    call(writer, 3, outcome=Outcome.CUT, cost=2 * CENT)
    call(writer, 4, outcome=Outcome.LOST, cost=3 * CENT, estimated=True)
    call(writer, 5, model="in-house", reserved=None, cost=None)
    call(writer, 6, cost=12 * CENT, unbounded=True)
    call(writer, 7, outcome=Outcome.OPEN)
    gap = "The agent started a batch, whose cost no reply reports."
    writer.noted(Note(NoteKind.GAP, "unmetered-call", gap, START + 86401))
    stop = Stop(StopReason.COST, "the next call would pass the $0.25 cap.", "Raise --max-cost.")
    return end(writer, stop, after=15, exit_code=143)
