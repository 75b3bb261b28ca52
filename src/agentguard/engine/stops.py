"""Why a run stopped, and what to do next."""

import shlex

from agentguard.budget.ledger import Ledger, Shortfall
from agentguard.engine.call import Call
from agentguard.money import dollars
from agentguard.record import Stop, StopReason
from agentguard.units import format_duration
from agentguard.wire.model import Request

LARGE_INPUT = 20_000  # tokens, from which the input is why a call does not fit

# The field of Limits behind each reason.
LIMITS = {
    StopReason.COST: "max_cost",
    StopReason.TOKENS: "max_tokens",
    StopReason.CALLS: "max_calls",
    StopReason.RATE: "max_rate",
    StopReason.DURATION: "max_duration",
    StopReason.IDLE: "idle_timeout",
}
FLAGS = {reason: "--" + name.replace("_", "-") for reason, name in LIMITS.items()}
FLAGS[StopReason.POOL] = "--pool"


def amount(reason: StopReason, value: float) -> str:
    if reason in (StopReason.COST, StopReason.POOL):
        return dollars(int(value))
    if reason is StopReason.RATE:
        return f"{dollars(int(value))} a minute"
    if reason in (StopReason.DURATION, StopReason.IDLE):
        return format_duration(value)
    return f"{int(value):,} {reason.value}" if value != 1 else f"1 {reason.value[:-1]}"


def reached(reason: StopReason, limit: float) -> Stop:
    if reason is StopReason.IDLE:
        message = f"nothing was heard from a model call for {amount(reason, limit)}."
    else:
        message = f"the limit of {amount(reason, limit)} was reached."
    return Stop(reason, message, f"To allow more, raise {FLAGS[reason]}.")


def cannot_pay(short: Shortfall, call: Call, ledger: Ledger, pool: str, takes_cap: bool) -> Stop:
    reason, request = short.reason, call.request
    if reason is StopReason.POOL:
        limit = f"the pool {pool}"
    elif reason is StopReason.COST:
        limit = f"the {amount(reason, ledger.limits.max_cost or 0)} cap"
    else:
        limit = f"the limit of {amount(reason, ledger.limits.max_tokens or 0)}"
    advice = f"To allow more, raise {FLAGS[reason]}."
    if call.cut_at:
        return Stop(reason, f"{limit} cannot pay for the whole of the last reply.", advice)
    needed, left = amount(reason, short.needed), amount(reason, short.left)
    if needed == left:  # once rounded
        needed = f"over {needed}"
    message = (
        f"{limit} cannot cover the next call. It may take {needed} on {request.model}, "
        f"with {left} left."
    )
    if request.unreadable:
        advice = (
            f"Its body {request.unreadable}, so each byte counts as a token. "
            f"Mend the request, or raise {FLAGS[reason]}."
        )
    elif not takes_cap:
        advice = (
            f"Its host rejected our output cap: set one in the agent, or raise {FLAGS[reason]}."
        )
    elif ledger.holds:
        advice = (
            "Unread streams or background jobs hold the rest: "
            f"give them an output cap in the agent, or raise {FLAGS[reason]}."
        )
    elif call.input_bound >= LARGE_INPUT:
        counted = _why_so_large(request)
        advice = f"Its input is reserved at {call.input_bound:,} tokens, {counted}. {advice}"
    elif not request.editable and request.output_cap != 0 and not request.units:
        advice = (
            f"Its output cap cannot be edited: lower it in the agent, or raise {FLAGS[reason]}."
        )
    return Stop(reason, message, advice)


def too_dear(request: Request, limit: int) -> dict[str, str]:
    """The verdict for one call. The run goes on."""
    message = f"this call to {request.model} needs more than the {dollars(limit)} allowed for one."
    return {"do": "stop", "reason": "cost_per_call", "message": message}


def reply_cut(reason: StopReason, tokens: int) -> Stop:
    message = f"a reply needed more than the {tokens:,} tokens that were left to pay for."
    return Stop(reason, message, f"To allow more, raise {FLAGS[reason]}.")


def unpriced(model: str) -> Stop:
    line = shlex.quote(f"{model or 'MODEL'}=IN/OUT")
    return Stop(
        StopReason.UNPRICED,
        f"{model or 'an unnamed model'} has no known price, so its cost cannot be limited.",
        f"Set one in USD per million tokens: --price {line}",
    )


def unmetered(request: Request) -> str:
    return f"a request to {request.host} starts spend that cannot be metered ({request.api})."


def _why_so_large(request: Request) -> str:
    if request.unbounded:
        return "with room for provider-side tools and files"
    if request.prompt.has_attachments:
        return "with room for its attachments"
    return "as each new byte may be one"
