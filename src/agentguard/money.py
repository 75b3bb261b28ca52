"""Money is a whole number of billionths of a dollar, so that sums are exact."""

from decimal import ROUND_CEILING, Decimal

Nanos = int
NANOS_PER_USD = 10**9


def to_nanos(usd: Decimal | float | str) -> Nanos:
    return int((Decimal(str(usd)) * NANOS_PER_USD).to_integral_value(ROUND_CEILING))


def to_usd(amount: Nanos) -> float:
    return amount / NANOS_PER_USD


def dollars(amount: Nanos) -> str:
    """Format for people, with enough digits that a real cost never reads as $0.00."""
    usd = Decimal(amount) / NANOS_PER_USD
    places = 2 if amount % 10**7 == 0 or usd >= 1 else max(4, 1 - usd.adjusted())
    return f"${usd:,.{places}f}"
