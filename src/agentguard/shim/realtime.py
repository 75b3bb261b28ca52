"""What a Realtime session's next response will be given, as far as its frames show."""

from __future__ import annotations

from .link import Message


class Conversation:
    def __init__(self) -> None:
        self._session: Message = {}
        self._after: str | None = None  # the last response, whose usage counts all that came before
        self._items: list[Message] = []
        self._audio_bytes = 0

    def so_far(self) -> Message:
        return {
            "session": self._session,
            "after": self._after,
            "items": list(self._items),
            "audio_bytes": self._audio_bytes,
        }

    def note(self, event: Message) -> None:
        """Take in a frame from either side."""
        kind = event.get("type")
        if isinstance(event.get("session"), dict):
            self._session = {**self._session, **event["session"]}
        elif kind == "conversation.item.create":
            self._items.append(event.get("item") or {})
        elif kind == "input_audio_buffer.append":
            self._audio_bytes += len(str(event.get("audio")))

    def answered(self, given: Message, response: Message) -> None:
        """`given` is what `so_far` said when the response began."""
        has_input = (response.get("usage") or {}).get("input_tokens")
        is_aside = response.get("conversation_id", "") is None
        if has_input and not is_aside and given["after"] == self._after:
            self._after = response.get("id")
            del self._items[: len(given["items"])]
            self._audio_bytes -= given["audio_bytes"]
