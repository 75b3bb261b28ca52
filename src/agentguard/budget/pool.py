"""What the budget needs from a cap that is shared with other runs."""

from dataclasses import dataclass
from typing import Protocol

from agentguard.money import Nanos
from agentguard.settings import PoolSpec


@dataclass(frozen=True, slots=True)
class PoolState:
    """The current period, across every run."""

    cap: Nanos
    spent: Nanos  # includes the reservations of holders that died
    reserved: Nanos
    holds: int  # how many reservations make up `reserved`


class Pool(Protocol):
    """Each method is atomic, and raises PoolError quickly if the pool cannot be reached."""

    spec: PoolSpec  # its cap may be changed

    def state(self) -> PoolState: ...

    def reserve(self, hold: int, amount: Nanos) -> bool:
        """Take `amount` if it still fits. `hold` is unique within this run."""

    def settle(self, hold: int, cost: Nanos) -> None:
        """Replace a reservation with what it cost. Safe to repeat after an error."""

    def keep_alive(self) -> None:
        """Called about once a second: a holder that falls silent is charged in full."""
