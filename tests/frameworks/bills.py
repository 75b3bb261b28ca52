"""What the providers of these tests charge. Nothing here comes from agentguard's own prices."""

from dataclasses import dataclass
from decimal import Decimal


@dataclass
class Charge:
    model: str
    input_tokens: int
    output_tokens: int
    usd: Decimal


def charge(model, inputs, outputs):
    """`inputs` and `outputs` are lists of (tokens, USD per million)."""
    usd = sum(tokens * Decimal(str(rate)) for tokens, rate in inputs + outputs) / 1_000_000
    return Charge(model, sum(n for n, _ in inputs), sum(n for n, _ in outputs), usd)


def scripted(provider, call):
    """Count the call, and return the script's answer to it."""
    call.number = next(provider.numbers)
    provider.calls.append(call)
    return provider.script(call)
