"""Finds the events in a reply, however its bytes were split on the way."""

import binascii
import json
import re
import struct
import zlib

import msgspec

from agentguard.wire.api import Decoder
from agentguard.wire.values import MAX_BYTES, NOT_JSON, UnreadableError, load, obj, parse, string

_BATCH_BYTES = 64 * 1024
_decode_object = msgspec.json.Decoder(dict).decode


class Framing:
    """Collects bytes and reads them a batch at a time, which costs less than event by event."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.buffer = bytearray()
        self.damaged = False  # something could not be read, and it may have held usage
        self._next_batch = _BATCH_BYTES

    def feed(self, data: bytes) -> None:
        self.buffer += data
        if len(self.buffer) >= self._next_batch:
            self.take_batch()
            if len(self.buffer) > MAX_BYTES:
                raise UnreadableError("is too large")
            # An unfinished event is looked at again only when it has doubled.
            self._next_batch = min(max(_BATCH_BYTES, 2 * len(self.buffer)), MAX_BYTES + 1)

    def take_batch(self) -> None:
        self.take_events()

    def take_events(self) -> None:
        """Hand every finished event to the decoder, and drop its bytes."""
        raise NotImplementedError

    def emit(self, data: bytes) -> bool:
        """Whether this was one whole JSON object."""
        try:
            if self.decoder.bulk:
                fields = parse(data, dict[str, msgspec.Raw])
                event = {
                    key: raw if key in self.decoder.bulk else load(raw)
                    for key, raw in fields.items()
                }
            else:
                event = parse(data, dict)
        except UnreadableError:
            return False
        self.decoder.read(event)
        return True


class Frames(Framing):
    """A WebSocket, on which each piece is one whole event."""

    def feed(self, data: bytes) -> None:
        self.emit(data)

    def take_events(self) -> None:
        pass


class ServerSentEvents(Framing):
    def __init__(self, decoder: Decoder) -> None:
        super().__init__(decoder)
        self._unfinished = bytearray()  # the data so far of an event that spans several lines
        self._is_noise = re.compile(decoder.noise).match if decoder.noise else None

    def take_events(self) -> None:
        buffer = self.buffer
        # A carriage return at the very end may be half of a line ending.
        end = max(buffer.rfind(b"\n"), buffer.rfind(b"\r", 0, -1)) + 1
        lines = bytes(buffer[:end]).splitlines()
        del buffer[:end]
        read, is_noise = self.decoder.read, self._is_noise
        for line in lines:
            if line[:5] == b"data:":
                if is_noise and is_noise(line, 5) and not self._unfinished:
                    continue
                try:
                    event = None if self._unfinished else _decode_object(line[5:])
                except (*NOT_JSON, RecursionError):
                    event = None
                if event is None:
                    self._take_unusual(line[5:])
                else:
                    read(event)
            elif not line and self._unfinished:
                self.damaged |= not self.emit(bytes(self._unfinished)) and b'"' in self._unfinished
                self._unfinished.clear()
        if len(self._unfinished) > MAX_BYTES:
            raise UnreadableError("is too large")
        self._take_last_line()

    def _take_unusual(self, data: bytes) -> None:
        if data.strip() == b"[DONE]":
            self.decoder.end()
        elif self._unfinished or not self.emit(data):
            self._unfinished += data

    def _take_last_line(self) -> None:
        """Some hosts close the stream without ending its last event."""
        line = self.buffer
        may_be_whole = line.startswith(b"data:") and line[-8:].rstrip().endswith(b"}")
        if may_be_whole and self.emit(bytes(self._unfinished + line[5:])):
            self._unfinished.clear()
            line[:] = b":"  # whatever else comes on this line reads as a comment


class JsonValues(Framing):
    """One object, an array of them, or one on each line."""

    def take_batch(self) -> None:
        if self.decoder.request.stream:
            self.take_events()

    def take_events(self) -> None:
        if not self.buffer:
            return
        if self.emit(bytes(self.buffer)):
            self.buffer.clear()
            return
        text = self.buffer.decode("latin-1")  # so that offsets in the text are offsets in bytes
        skip_separators = re.compile(r"[\s,\[\]]*").match
        find_end = json.JSONDecoder(strict=False).raw_decode
        start = 0
        while separators := skip_separators(text, start):
            start = separators.end()
            try:
                _, end = find_end(text, start)
            except (ValueError, RecursionError):
                break
            if text[start] != "{":
                break
            self.damaged |= not self.emit(bytes(self.buffer[start:end]))
            start = end
        del self.buffer[:start]


class AwsEventStream(Framing):
    """Each message: its length, its headers' length, a checksum, headers, payload, a checksum."""

    _PRELUDE = struct.Struct(">III")
    _EVENT_TYPE = rb"(?s):(?:event|exception)-type\x07\x00(.)"

    def take_events(self) -> None:
        buffer, start = self.buffer, 0
        while len(buffer) - start >= self._PRELUDE.size:
            length, headers_length, checksum = self._PRELUDE.unpack_from(buffer, start)
            if zlib.crc32(buffer[start : start + 8]) != checksum or length < 16 + headers_length:
                raise UnreadableError("is not an event stream")
            if len(buffer) - start < length:
                break
            message = bytes(buffer[start : start + length])
            start += length
            if zlib.crc32(message[:-4]) == int.from_bytes(message[-4:]):
                headers_end = self._PRELUDE.size + headers_length
                self._take_message(message[:headers_end], message[headers_end:-4])
            else:
                self.damaged = True
        del buffer[:start]

    def _take_message(self, headers: bytes, payload: bytes) -> None:
        found = re.search(self._EVENT_TYPE, headers)
        name = headers[found.end() :][: ord(found[1])].decode("latin-1") if found else "Exception"
        event = obj(load(payload))
        if name.endswith("Exception"):
            self.decoder.reply.failed = True
        elif name == "chunk":
            self.damaged |= not self.emit(binascii.a2b_base64(string(event.get("bytes"))))
        else:
            self.decoder.read({name: event})


def framing_for(start: bytes, decoder: Decoder) -> Framing:
    """Told by the first byte, since a content type is often missing and sometimes wrong."""
    if start[0] in b"{[":
        return JsonValues(decoder)
    return AwsEventStream(decoder) if start[0] < 2 else ServerSentEvents(decoder)
