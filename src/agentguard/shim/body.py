"""A reply's body on its way to the agent, with a copy going to the engine."""

from __future__ import annotations

import contextlib
import gc
import os
import re
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

from .link import Line, Link, Message
from .waiting import finish, running_loop

# A stream is copied in batches, which keeps a fast one fast. Its first chunks go one by one,
# since that is where an agent tends to put a stream aside.
FIRST_CHUNKS = 8
BATCH_SECONDS = 0.02
BATCH_BYTES = 64 * 1024
SILENT_SECONDS = 1.0
TAIL_CHUNKS = 4

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_ENDINGS = (b"\n\n", b"\r\n\r\n")
_LINE_END = re.compile(rb"\n")
_FINISH_REASON = re.compile(rb'"finish_reason": ?"\w')
_open_streams: weakref.WeakValueDictionary[int, Body] = weakref.WeakValueDictionary()
# Many loops end at a chat's finish reason, a moment before its usage comes. Such a stream is kept
# from the collector, and its tail is read when it is closed or the next call asks.
_finishing: set[Body] = set()


class Reply:
    """A response in some HTTP library, with its body still unread."""

    status: int
    headers: Any
    content_type: str

    async def read(self) -> bytes:
        """The next chunk, or nothing at the end."""
        raise NotImplementedError

    def decode(self, chunk: bytes) -> bytes:
        """Undo the content encoding, where `read` leaves that to the agent."""
        return chunk

    async def close(self) -> None:
        raise NotImplementedError

    def deliver(self, body: Body) -> Any:
        """Return the library's response, which now reads from `body`."""
        raise NotImplementedError


async def ask(link: Link, line: Line, event: Message, body: bytes) -> tuple[Message, bytes]:
    await line.send(event, body)
    if _finishing and event["event"] == "ask":
        for stream in _finishing.copy():
            _finishing.discard(stream)
            stream.catch_up()
    while True:
        verdict, edited = await line.receive()
        if verdict["do"] == "stop":
            raise link.refusal(verdict)
        if verdict["do"] != "wait":
            return verdict, edited
        if verdict.get("ending"):
            _flush_output()
        else:
            # The budget that we wait for may be held by a stream that the agent has put aside.
            _read_on_open_streams()


def _read_on_open_streams() -> None:
    streams = [stream for reference in _open_streams.valuerefs() if (stream := reference())]
    if sum(stream.has_fallen_silent() for stream in streams):
        gc.collect()  # one that was left by `break` is closed only when it is collected
    for stream in streams:
        stream.catch_up()


def _flush_output() -> None:
    """TERM is coming, and would lose what the agent has printed to a pipe."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


class Body:
    def __init__(self, link: Link, line: Line, reply: Reply, marks: str | None) -> None:
        self.is_stream = False
        self.is_filtered = False  # if so, the agent gets decoded bytes
        self._link = link
        self._line = line
        self._reply = reply
        self._marks = marks
        self._ready: deque[bytes] = deque()  # read from the provider, not yet by the agent
        self._error: BaseException | None = None
        self._ended = False
        self._uncopied = bytearray()

    async def read_ahead(self) -> bytes:
        """Read a reply that is not streamed. An error is kept for when the agent gets that far."""
        self._ended = True
        try:
            while chunk := await self._reply.read():
                self._ready.append(chunk)
                self._uncopied += self._reply.decode(chunk)
        except Exception as error:
            self._error = error
        finally:
            await self._reply.close()
        return self._take_uncopied()

    def streamed(self) -> Body:
        self.is_stream = True
        self.is_filtered = bool(self._marks)
        self._find_mark = re.compile((self._marks or "").encode()).search
        self._event_end = _LINE_END if "ndjson" in self._reply.content_type else _EVENT_END
        self._partial_event = bytearray()
        self._taken: bytes | None = None  # read by `burst`, and not yet handled
        self._pid = os.getpid()
        self._latest = b""
        self._reads = 0
        self._put_aside = True
        self._copied_at = 0.0
        self._said_paused = True
        self._is_closed = self._at_provider = self._was_silent = self._has_finished = False
        self._reading = threading.Lock()
        self._in_other_hands = threading.Lock()  # held by a thread that reads on, or once closed
        self._catching_up: Any = None  # an asyncio task
        self._loop = None if self._line.blocking else running_loop()
        _open_streams[id(self)] = self
        return self

    async def read(self) -> bytes:
        """The next chunk for the agent, or nothing at the end."""
        if self.is_stream:
            self._reads += 1
            self._put_aside = False
            if self._catching_up and not self._ready:
                await sys.modules["asyncio"].wait([self._catching_up])
            if not self._ready:
                with self._reading:
                    while not self._ready and not self._ended:
                        await self._advance(for_agent=True)
            self._put_aside = True
        if self._ready:
            return self._ready.popleft()
        if self._error:
            error, self._error = self._error, None
            raise error
        return b""

    def burst(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Pass on a blocking reply's plain chunks while there is nothing to report or to ask.

        It saves `read` and its coroutines, which a fast stream would notice. A chunk or an error
        that needs more care is left for `read`.
        """
        if not self.is_stream or self._reads < FIRST_CHUNKS or self._said_paused:
            return
        reading, ready, uncopied = self._reading, self._ready, self._uncopied
        is_plain = self._is_plain if self.is_filtered else bool
        finishes = _FINISH_REASON.search
        clock, due = time.monotonic, self._copied_at + BATCH_SECONDS
        while reading.acquire(False):
            self._reads += 1
            self._put_aside = False
            try:
                if ready or self._ended:
                    return
                chunk = self._latest = next(chunks, b"")
                is_due = clock() >= due or len(uncopied) >= BATCH_BYTES
                if is_due or not is_plain(chunk) or finishes(chunk):
                    self._taken = chunk
                    return
                uncopied += chunk
            except Exception as error:
                self._error, self._taken = error, b""
                return
            finally:
                reading.release()
            self._put_aside = True
            yield chunk

    async def close(self) -> None:
        if not self.is_stream:
            return
        try:
            await self._read_tail()
        finally:
            self._is_closed = True
            if self._catching_up:
                self._catching_up.cancel()
                await sys.modules["asyncio"].wait([self._catching_up])
            if self._in_other_hands.acquire(blocking=False):
                await self._end()
            elif self._at_provider:
                self._ended = True
                self._line.abandon()  # that thread hangs up when its read returns

    async def _read_tail(self) -> None:
        if self._ended or not self._has_finished:
            return
        if self._catching_up:
            await sys.modules["asyncio"].wait([self._catching_up], timeout=SILENT_SECONDS)
        elif self._reading.acquire(timeout=SILENT_SECONDS if self._line.blocking else 0):
            try:
                for _ in range(TAIL_CHUNKS):
                    if not self._ended and b"[DONE]" not in self._latest:
                        await self._advance(for_agent=True)
            finally:
                self._reading.release()

    def has_fallen_silent(self) -> bool:
        """True once, if it is put aside and reading on brings nothing."""
        if self._was_silent or not (self._put_aside and self._at_provider):
            return False
        self._was_silent = time.monotonic() - self._copied_at >= SILENT_SECONDS
        return self._was_silent

    def catch_up(self) -> None:
        """Read on into memory, until the agent comes back.

        A thread or task of its own does it, since the provider may fall silent, and the call that
        waits may be answered or cancelled meanwhile.
        """
        if self._ended or not self._put_aside or self._catching_up:
            return
        if self._pid != os.getpid():
            return  # a fork would take these bytes from its parent
        if self._line.blocking:
            if self._in_other_hands.acquire(blocking=False):
                threading.Thread(target=self._read_on_here, args=[self._reads], daemon=True).start()
        elif self._loop is None:
            return
        elif self._loop is running_loop():
            self._catching_up = self._loop.create_task(self._read_on(self._reads))
            self._catching_up.add_done_callback(lambda _: setattr(self, "_catching_up", None))
        elif self._loop.is_running():
            with contextlib.suppress(RuntimeError):  # it has just closed
                self._loop.call_soon_threadsafe(self.catch_up)

    def __del__(self) -> None:
        if not self._ended:
            self._line.abandon()

    def _read_on_here(self, reads: int) -> None:
        finish(self._read_on(reads))
        self._in_other_hands.release()
        if self._is_closed:
            finish(self.close())

    async def _read_on(self, reads: int) -> None:
        while not self._ended and not self._is_closed and reads == self._reads:
            if not self._reading.acquire(blocking=False):
                return
            try:
                await self._advance(for_agent=False)
            finally:
                self._reading.release()

    async def _advance(self, for_agent: bool) -> None:
        try:
            if self._said_paused:
                await self._copy(paused=False, for_agent=for_agent)
            self._at_provider = True
            try:
                chunk = await self._reply.read() if self._taken is None else self._taken
                self._taken = None
                content = self._reply.decode(chunk)
            except Exception as error:
                self._error = error
                chunk = content = b""
            self._at_provider = False
            self._latest = content
            if not self._has_finished and _FINISH_REASON.search(content):
                self._has_finished = True
                _finishing.add(self)
            if self._is_closed and not for_agent:
                self._ended = True
                return
            if not self.is_filtered:
                self._uncopied += content
                if chunk:
                    self._ready.append(chunk)
            elif self._is_plain(content):
                self._uncopied += content
                self._ready.append(content)
            else:
                await self._filter(content, last=not chunk)
            if not chunk:
                await self._end()
            elif (
                self._reads <= FIRST_CHUNKS
                or len(self._uncopied) >= BATCH_BYTES
                or time.monotonic() - self._copied_at >= BATCH_SECONDS
            ):
                await self._copy(paused=for_agent, for_agent=for_agent)
        except BaseException as interruption:
            if not for_agent:
                self._error = interruption  # or the agent would take the stream as complete
            self._ended = True
            self._line.abandon()
            if for_agent or isinstance(interruption, KeyboardInterrupt):
                raise

    def _is_plain(self, content: bytes) -> bool:
        """Whole events with no mark, as nearly every chunk is."""
        return content.endswith(_ENDINGS) and not (self._partial_event or self._find_mark(content))

    async def _filter(self, content: bytes, last: bool) -> None:
        """Pass on whole events. Those that the engine marked, it sees first."""
        pending = self._partial_event
        searched = max(0, len(pending) - 3)
        pending += content
        ends = [match.end() for match in self._event_end.finditer(pending, searched)]
        if last and pending:
            ends.append(len(pending))
        start = 0
        for end in ends:
            event, start = bytes(pending[start:end]), end
            if self._find_mark(event):
                await self._copy(paused=False)
                verdict, _ = await ask(self._link, self._line, {"event": "check"}, event)
                if verdict["do"] == "withhold":
                    await self._withhold(bytes(pending[end:]))
                if verdict["do"] == "drop":
                    continue
            else:
                self._uncopied += event
            if event:
                self._ready.append(event)
        del pending[:start]

    async def _withhold(self, unread: bytes) -> None:
        """We cut this reply short. Its usage is still to come; the answer to that is a stop."""
        self._uncopied += unread
        with contextlib.suppress(Exception):
            while chunk := await self._reply.read():
                self._uncopied += self._reply.decode(chunk)
        await ask(self._link, self._line, {"event": "end"}, self._take_uncopied())

    async def _copy(self, paused: bool, for_agent: bool = False) -> None:
        self._said_paused = paused
        self._copied_at = time.monotonic()
        # Past the first chunks, the agent may take one more and leave without our saying so.
        attended = for_agent and self._reads <= FIRST_CHUNKS
        state = "paused" if paused else "read" if attended else "unknown"
        await self._line.send({"event": "data", "state": state}, self._take_uncopied())

    async def _end(self) -> None:
        _finishing.discard(self)
        try:
            if not self._ended:
                self._ended = True
                await self._line.send({"event": "end"}, self._take_uncopied())
                self._line.release()
        finally:
            self._line.abandon()
            await self._reply.close()

    def _take_uncopied(self) -> bytes:
        content = bytes(self._uncopied)
        self._uncopied.clear()
        return content
