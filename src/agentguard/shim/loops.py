"""The lines of each asyncio loop. It may hold thousands of calls, and may close on them."""

from __future__ import annotations

import sys
from typing import Any

from .link import Line

# A call takes one descriptor for its line and one for its provider, and the agent needs some too.
DESCRIPTORS_PER_CALL = 4


class Loops:
    def __init__(self, descriptors: int) -> None:
        self._loops: dict[Any, _Crowd] = {}
        self._at_once = descriptors // DESCRIPTORS_PER_CALL

    def join(self, loop: Any, line: Line) -> Turn:
        crowd = self._loops.get(loop)
        if crowd is None:
            crowd = self._loops[loop] = _Crowd(self._loops, loop, self._at_once)
        crowd.lines.add(line)
        return Turn(crowd, line)

    def give_up_closed(self) -> None:
        """Their calls will never end, and would keep others waiting for their budget."""
        for loop, crowd in self._loops.copy().items():
            if loop.is_closed():
                for line in crowd.lines.copy():
                    line.abandon()


class _Crowd:
    def __init__(self, loops: dict[Any, _Crowd], loop: Any, at_once: int) -> None:
        self.loops = loops
        self.loop = loop
        self.lines: set[Line] = set()
        self.turns = sys.modules["asyncio"].Semaphore(at_once)


class Turn:
    """Held from a call's question to its reply. An open stream must not keep others from asking."""

    def __init__(self, crowd: _Crowd, line: Line) -> None:
        self._crowd = crowd
        self._line = line
        self._is_held = False

    async def take(self) -> None:
        await self._crowd.turns.acquire()
        self._is_held = True

    def pass_on(self) -> None:
        if self._is_held and not self._crowd.loop.is_closed():
            self._is_held = False
            self._crowd.turns.release()

    def leave(self) -> None:
        self.pass_on()
        crowd = self._crowd
        crowd.lines.discard(self._line)
        if not crowd.lines:
            crowd.loops.pop(crowd.loop, None)
