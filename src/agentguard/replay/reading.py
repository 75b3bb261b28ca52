"""Reads transcripts: JSON Lines of {"id", "messages"} or one JSON document, gzipped or not."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase, BufferedReader
from itertools import chain

from agentguard import wire
from agentguard.errors import TranscriptError
from agentguard.wire.model import Message

LARGEST = 128 * 2**20  # bytes in one line, or in a file that is one document
_TOO_LARGE = f"larger than {LARGEST // 2**20} MB, the most for one transcript"
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_OPENS_DOCUMENT = re.compile(rb"\[\s*(\{|$)|\{$")
_OPENS_TRANSCRIPT = re.compile(rb'\{\s*"(id|messages)".*"role"')
_LATEST_TIME = 1e11  # the year 5138 in seconds, and 1973 in milliseconds

Line = tuple[int, bytes]


@dataclass(frozen=True, slots=True)
class Transcript:
    id: str | int
    messages: list[Message]
    times: list[float | None]


def read_transcripts(file: BufferedReader, name: str) -> Iterator[Transcript | TranscriptError]:
    """Each transcript in turn, or what is wrong with it. `name` is the id of a bare array."""
    try:
        is_gzip = file.peek(2).startswith(b"\x1f\x8b")
        yield from _read(_lines(gzip.GzipFile(fileobj=file) if is_gzip else file), name)
    except (OSError, EOFError, zlib.error) as error:
        yield TranscriptError(f"cannot be read to its end: {error}")
    except TranscriptError as error:
        yield error


def transcript_from(value: object, default_id: str) -> Transcript:
    """From decoded JSON: an array of messages, or an object that holds one."""
    holder = value if isinstance(value, dict) else {"messages": value}
    messages, given_id = holder.get("messages"), holder.get("id")
    if not isinstance(messages, list):
        raise TranscriptError('expected {"id": ..., "messages": [...]} or an array of messages')
    if not messages:
        raise TranscriptError("it has no messages")
    transcript = Transcript(_id(given_id, default_id), [], [])
    for number, message in enumerate(messages, 1):
        try:
            transcript.messages.append(_message(message))
            transcript.times.append(_time(message.get("timestamp")))
        except TranscriptError as error:
            raise TranscriptError(f"message {number} {error}") from None
    return transcript


def _lines(file: BufferedIOBase) -> Iterator[Line]:
    number = 0
    while line := file.readline(LARGEST + 1):
        number += 1
        if number == 1 and (line.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in line[:4]):
            raise TranscriptError("is not UTF-8 text; save it as UTF-8")
        rest = line
        while len(rest) > LARGEST and not rest.endswith(b"\n"):
            rest = file.readline(LARGEST + 1)
        if len(line) > LARGEST or (line := line.removeprefix(codecs.BOM_UTF8).strip()):
            yield number, line


def _read(lines: Iterator[Line], name: str) -> Iterator[Transcript | TranscriptError]:
    if (first := next(lines, None)) is None:
        raise TranscriptError("is empty")
    try:
        value = _decode(*first)
    except TranscriptError:
        pass
    else:
        where = f"line {first[0]}"
        yield from _transcripts(value, where, where if isinstance(value, dict) else name)
        yield from _each_line(lines)
        return
    # Either one document over many lines, or JSON Lines whose first is bad.
    held, size = [first], len(first[1])
    while size <= LARGEST and (line := next(lines, None)):
        held.append(line)
        size += len(line[1])
        if _OPENS_TRANSCRIPT.match(line[1]) and not first[1].endswith((b"[", b",")):
            break
    else:
        try:
            value = _decode(first[0], _joined(held))
        except TranscriptError:
            if _OPENS_DOCUMENT.match(first[1]):
                raise
        else:
            yield from _transcripts(value, "the transcript", name)
            return
    yield from _each_line(chain(held, lines))


def _joined(lines: list[Line]) -> bytes:
    """With blank lines put back, so that an error is named by the right line."""
    parts, before = [], lines[0][0]
    for number, line in lines:
        parts += [b"\n" * (number - before), line]
        before = number
    return b"".join(parts)


def _each_line(lines: Iterator[Line]) -> Iterator[Transcript | TranscriptError]:
    for number, line in lines:
        try:
            yield from _transcripts(_decode(number, line), f"line {number}", f"line {number}")
        except TranscriptError as error:
            yield error


def _transcripts(value: object, where: str, name: str) -> Iterator[Transcript | TranscriptError]:
    several = isinstance(value, list) and any(
        isinstance(v, dict) and "messages" in v for v in value
    )
    for number, each in enumerate(value if isinstance(value, list) and several else [value], 1):
        place = f"transcript {number}" if several else where
        try:
            yield transcript_from(each, place if several else name)
        except TranscriptError as error:
            yield TranscriptError(f"{place}: {error}")


def _decode(line: int, data: bytes) -> object:
    if len(data) > LARGEST:
        raise TranscriptError(f"line {line}: {_TOO_LARGE}")
    try:
        return json.loads(data.decode())
    except json.JSONDecodeError as error:
        line += error.lineno - 1
        cause = f"not valid JSON ({error.msg.removesuffix(' at')})"
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
        cause = "not UTF-8 text"
    except RecursionError:
        cause = "nested too deeply (hundreds of levels)"
    except ValueError:
        cause = "holds a number of thousands of digits"
    raise TranscriptError(f"line {line}: {cause}")


def _id(given: object, default: str) -> str | int:
    if given is None:
        return default
    return given if isinstance(given, str | int) else json.dumps(given)


def _message(message: object) -> Message:
    if not isinstance(message, dict):
        raise TranscriptError("is not an object")
    if message.get("role") not in _ROLES:
        raise TranscriptError(f"needs a role, one of {', '.join(_ROLES)}")
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise TranscriptError("has tool_calls that are not an array of objects")
    content = message.get("content")
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict) and part.get("type") in ("tool_use", "tool_result"):
            raise TranscriptError(f"has a {part['type']} block, so it is not in OpenAI's chat form")
    return wire.chat_message(message)


def _time(value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,20}(\.[0-9]+)?", value.strip()):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise TranscriptError("has a timestamp that is not a number of seconds since 1970")
    if value > _LATEST_TIME:
        raise TranscriptError("has a timestamp too large for seconds; is it in milliseconds?")
    return float(value)
