"""Model calls on a WebSocket. Each response is a call, with a line of its own.

Frames are matched to calls by their lane and response id. A response that matches none is taken
as one that the server began, so a wrong match cannot hide spend.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from .body import ask
from .call import Exchange
from .link import Line, Link, Message
from .realtime import Conversation

_LAST_FRAMES = ("response.completed", "response.incomplete", "response.failed", "response.done")
_TRANSCRIBED = "conversation.item.input_audio_transcription.completed"
_REMEMBERED_IDS = 64


class _Response:
    def __init__(self, line: Line, verdict: Message, frame: Message) -> None:
        self.line = line
        self.marks = verdict.get("marks")
        self.frame = frame  # the one that asked for it
        self.id: str | None = None


class Socket:
    def __init__(self, link: Link, origin: str, target: str, blocking: bool) -> None:
        path = target.partition("?")[0].rstrip("/")
        self.carries_responses = path.endswith(("/responses", "/realtime"))
        self._link = link
        self._address = (origin, target)
        self._blocking = blocking
        self._conversation = Conversation() if path.endswith("/realtime") else None
        self._open: list[_Response] = []
        self._ended: deque[str | None] = deque(maxlen=_REMEMBERED_IDS)
        self._last_frame: Message = {}  # that asked for the last response to end
        self._is_new = True
        self._may_speak = False  # the budget covers the answer to what the agent says next

    async def send(self, frame: bytes, transmit: Callable[[str | None], Awaitable[Any]]) -> Any:
        """`transmit` sends the agent's own frame, or the one that it is given instead."""
        if not self.carries_responses:
            if self._is_new:
                await self._ask(frame)  # it may open a session that cannot be metered
                self._is_new = False
            return await transmit(None)
        event = _parsed(frame)
        kind = event.get("type")
        if kind == "response.create":
            return await self._create(event, transmit)
        if kind == "response.steer":
            await self._ask(_encoded(self._successor(event)), by_server="soon")
        if self._conversation:
            self._conversation.note(event)
            if kind == "input_audio_buffer.append" and not self._may_speak:
                await self._ask(_encoded(self._in_context({"type": "response.create"})), "soon")
                self._may_speak = True
        return await transmit(None)

    async def received(self, frame: bytes) -> None:
        """Returns once the agent may have this frame."""
        event = _parsed(frame)
        kind = event.get("type")
        if self._conversation:
            self._conversation.note(event)
        if kind == "error":
            await self._fail(event)
        elif kind == _TRANSCRIBED:
            if response := await self._begin(event, by_server="now"):
                await self._end(response, frame)
        elif response := self._owner(event) or await self._adopt(event):
            if kind in _LAST_FRAMES:
                await self._conclude(response, event, frame)
            else:
                await response.line.send({"event": "data"}, frame)

    def closed(self) -> None:
        for response in list(self._open):
            if self._take(response):
                response.line.abandon()

    # Before a response

    async def _create(
        self, event: Message, transmit: Callable[[str | None], Awaitable[Any]]
    ) -> Any:
        response = await self._begin(event)
        if response is None or not response.marks:
            edited = None
        else:
            edited = json.dumps({k: v for k, v in response.frame.items() if k != "so_far"})
        try:
            return await transmit(edited)
        except Exception:
            if response and self._take(response):
                await response.line.send({"event": "fail", "sent": False})
                response.line.release()
            raise

    async def _adopt(self, event: Message) -> _Response | None:
        stated = event.get("response")
        if not isinstance(stated, dict) or stated.get("id") in self._ended:
            return None
        frame = {"type": "response.create", "stream_id": event.get("stream_id")}
        settings = {key: stated.get(key) for key in ("model", "max_output_tokens", "tools")}
        if self._conversation:
            frame["response"] = settings
        else:
            after = stated.get("previous_response_id")
            frame.update(settings, input=[], previous_response_id=after)
        response = await self._begin(frame, by_server="now")
        if response:
            response.id = stated.get("id")
        return response

    async def _begin(self, event: Message, by_server: str | None = None) -> _Response | None:
        event = self._in_context(event)
        line, verdict, edited = await self._ask(_encoded(event), by_server)
        if verdict["do"] == "pass":
            return None
        response = _Response(line, verdict, json.loads(edited) if edited else event)
        await line.send({"event": "head", "status": 200, "type": ""})
        await line.send({"event": "data"})  # not paused: the socket is read whatever the agent does
        self._open.append(response)
        return response

    async def _ask(self, frame: bytes, by_server: str | None = None) -> tuple[Line, Message, bytes]:
        question = Exchange("WS", *self._address, {}, frame, self._blocking).question
        line = self._link.open_line(self._blocking)
        try:
            verdict, edited = await ask(
                self._link, line, {**question, "by_server": by_server}, frame
            )
        except BaseException:
            line.abandon()
            raise
        if verdict["do"] == "pass":
            line.release()
        return line, verdict, edited

    def _in_context(self, event: Message) -> Message:
        return {**event, "so_far": self._conversation.so_far()} if self._conversation else event

    def _successor(self, steer: Message) -> Message:
        """Steering makes the server begin another response, with the settings of the first."""
        parent = steer.get("previous_response_id")
        settings = next((each.frame for each in self._open if each.id == parent), self._last_frame)
        return {**settings, "previous_response_id": parent, "input": steer.get("input")}

    # After it has begun

    def _owner(self, event: Message) -> _Response | None:
        stated = event.get("response")
        named = stated.get("id") if isinstance(stated, dict) else event.get("response_id")
        lane = self._lane(event)
        owner = next((each for each in lane if each.id and named in (each.id, None)), None)
        if owner is None and isinstance(stated, dict) and named not in self._ended:
            owner = next((each for each in lane if each.id is None), None)
            if owner:
                owner.id = named
        return owner

    def _lane(self, event: Message) -> list[_Response]:
        """Oldest first, which is the order in which they are answered."""
        lane = event.get("stream_id")
        return [each for each in list(self._open) if each.frame.get("stream_id") == lane]

    async def _fail(self, event: Message) -> None:
        suspects = sorted(self._lane(event), key=lambda each: each.id is not None)
        if self._conversation:  # its errors are about a frame of the agent's, and end no response
            error = event.get("error")
            blamed = error.get("event_id") if isinstance(error, dict) else None
            suspects = [s for s in suspects if not s.id and s.frame.get("event_id") == blamed]
        if suspects and self._take(suspects[0]):
            status = event.get("status")
            if not isinstance(status, int):
                status = 500 if suspects[0].id else 400
            await suspects[0].line.send({"event": "fail", "sent": True, "status": status})
            suspects[0].line.release()

    async def _conclude(self, response: _Response, event: Message, frame: bytes) -> None:
        self._ended.append(response.id)
        self._last_frame = response.frame
        self._may_speak = False
        if self._conversation:
            self._conversation.answered(response.frame["so_far"], event.get("response") or {})
        if response.marks and re.search(response.marks.encode(), frame):
            verdict, _ = await ask(self._link, response.line, {"event": "check"}, frame)
            if verdict["do"] == "withhold":  # we cut it short, and the answer to that is a stop
                await ask(self._link, response.line, {"event": "end"}, b"")
            frame = b""
        await self._end(response, frame)

    async def _end(self, response: _Response, frame: bytes) -> None:
        if self._take(response):
            await response.line.send({"event": "end"}, frame)
            response.line.release()

    def _take(self, response: _Response) -> bool:
        """True for only one of the threads that would end it."""
        with contextlib.suppress(ValueError):
            self._open.remove(response)
            return True
        return False


def _parsed(frame: bytes) -> Message:
    try:
        event = json.loads(frame)
    except (ValueError, RecursionError):
        return {}
    return event if isinstance(event, dict) else {}


def _encoded(event: Message) -> bytes:
    return json.dumps(event).encode()
