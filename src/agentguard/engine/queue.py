"""Who waits for budget, who holds it, and whether waiting can lead anywhere."""

from collections import Counter
from collections.abc import Iterator

from agentguard.engine.call import Call

# A call is stalled when its agent has left the reply unread for this long...
PAUSED_SECONDS = 1.0
# ...or nothing has been heard for longer than SDKs wait.
SILENT_SECONDS = 660.0
# A call that cannot be paid for waits this long for stalled calls, before it stops the run.
LAST_CHANCE_SECONDS = 20.0
NUDGE_SECONDS = 0.2


class Queue:
    def __init__(self) -> None:
        self.waiting: dict[Call, None] = {}  # first come, first served
        self.flying: set[Call] = set()
        self._blocked_threads: Counter[tuple[int, int]] = Counter()

    def add(self, call: Call, first: bool = False) -> None:
        if first:
            self.waiting = {call: None, **self.waiting}
        else:
            self.waiting[call] = None
        if call.blocking:
            self._blocked_threads[call.pid, call.thread] += 1

    def remove(self, call: Call) -> None:
        del self.waiting[call]
        if call.blocking:
            thread = (call.pid, call.thread)
            self._blocked_threads[thread] -= 1
            if not self._blocked_threads[thread]:
                del self._blocked_threads[thread]

    def head(self) -> Call | None:
        return next((call for call in self.waiting if not self._is_blocked(call)), None)

    def has_company(self, now: float) -> bool:
        """Whether a call in flight can be expected to end by itself."""
        return any(
            not self._is_blocked(call)
            and now - call.heard_at < (PAUSED_SECONDS if call.paused else SILENT_SECONDS)
            for call in self.flying
        )

    def may_yet_free_budget(self, now: float) -> bool:
        return any(now - call.heard_at < LAST_CHANCE_SECONDS for call in self.flying)

    def to_nudge(self, now: float) -> Iterator[Call]:
        """A waiter for each process or loop that may have put a stream aside, to read it on."""
        holders = {
            _reader(call)
            for call in self.flying
            if call.reader is not None and (call.paused or now - call.heard_at >= NUDGE_SECONDS)
        }
        for call in self.waiting:
            if not holders:
                return
            if _reader(call) in holders:
                holders.remove(_reader(call))
                yield call

    def _is_blocked(self, call: Call) -> bool:
        """An async call cannot move while a blocking call waits on its loop's thread."""
        return not call.blocking and (call.pid, call.thread) in self._blocked_threads


def _reader(call: Call) -> tuple[int, int | None]:
    return call.pid, None if call.blocking else call.thread
