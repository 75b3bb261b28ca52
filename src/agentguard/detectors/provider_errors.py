"""An agent that goes on asking a provider that only ever answers with an error."""

_PATIENCE = 50.0
# An error that asking again cannot cure counts for more: 20 of them use up the patience.
_LASTING = 2.5
# In an outage every worker's first try fails, through no fault of its own.
_FIRST_TRY = 0.25
_BACKOFF = 1.0  # seconds of pause at which a retry counts half
_PASSING_STATUSES = (408, 409, 425, 429)
_REMEMBERED = 4096


class ErrorStreak:
    """Failures since the last success, weighed for each parallel worker and by their pace."""

    def __init__(self) -> None:
        self.count = 0
        self._score = 0.0
        self._workers = 1
        self._failed_at: dict[int, float] = {}

    def succeeded(self) -> None:
        if self.count:
            self.count, self._score, self._workers = 0, 0.0, 1
            self._failed_at.clear()

    def failed(
        self, request: int, status: int | None, asked_at: float, now: float, in_flight: int
    ) -> bool:
        """Count a failure of the request with this digest. True once the streak is endless."""
        self.count += 1
        self._workers = max(self._workers, in_flight)
        failed_before = self._failed_at.pop(request, None)
        self._failed_at[request] = now
        if len(self._failed_at) > _REMEMBERED:
            del self._failed_at[next(iter(self._failed_at))]
        if is_lasting(status):
            self._score += _LASTING
        elif failed_before is None:
            self._score += _FIRST_TRY
        else:
            self._score += 1 / (1 + (max(0.0, asked_at - failed_before) / _BACKOFF) ** 2)
        return self._score >= _PATIENCE * self._workers


def is_lasting(status: int | None) -> bool:
    return status is not None and 400 <= status < 500 and status not in _PASSING_STATUSES


def advice(status: int | None) -> str:
    if status in (401, 403):
        return "Check the agent's API key, and what that key may use."
    if is_lasting(status):
        return "The provider will not take this request: check the model's name and the request."
    return (
        "Check the provider's status and your quota, and let the agent wait longer between tries."
    )
