"""Who waits for budget, who holds it, and whether waiting can lead anywhere."""

from collections import Counter
from collections.abc import Iterator

from agentguard.engine.call import Call

# A call is stalled when nothing has been heard of it for this long. No SDK waits 660 seconds.
STALLED_SECONDS = {"paused": 1.0, "unknown": 10.0, "read": 660.0}
# A call that cannot be paid for waits this long for stalled calls, before it stops the run.
LAST_CHANCE_SECONDS = {"paused": 20.0, "unknown": 300.0, "read": 20.0}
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

    def ready(self) -> Iterator[Call]:
        """Those that wait and could go, in turn."""
        return (call for call in self.waiting if not self._is_blocked(call))

    def company(self, now: float) -> Iterator[Call]:
        """The calls in flight that can be expected to end by themselves."""
        return (
            call
            for call in self.flying
            if not self._is_blocked(call) and now - call.heard_at < STALLED_SECONDS[call.state]
        )

    def has_company(self, now: float) -> bool:
        return any(self.company(now))

    def may_yet_free_budget(self, now: float) -> bool:
        return any(
            now - call.heard_at
            < LAST_CHANCE_SECONDS["paused" if self._is_blocked(call) else call.state]
            for call in self.flying
        )

    def to_nudge(self, now: float) -> Iterator[Call]:
        """A waiter for each process that may have put a stream aside, to read it on."""
        holders = {
            call.pid
            for call in self.flying
            if call.reader is not None
            and (call.state == "paused" or now - call.heard_at >= NUDGE_SECONDS)
        }
        for call in self.waiting:
            if not holders:
                return
            if call.pid in holders and not self._is_blocked(call):
                holders.remove(call.pid)
                yield call

    def _is_blocked(self, call: Call) -> bool:
        """An async call cannot move while a blocking call waits on its loop's thread."""
        return not call.blocking and (call.pid, call.thread) in self._blocked_threads
