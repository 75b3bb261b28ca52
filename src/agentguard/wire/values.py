"""JSON as it really arrives: any field may be missing, null or of the wrong type."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
Json = dict[str, Any]

# The largest request body, reply body or stream event that is read. Nesting is read to at least
# 200 levels, and beyond that as far as the interpreter's own recursion limit allows.
MAX_BYTES = 128 * 2**20
_MAX_COUNT = 10**12
TOO_DEEP = "is nested too deeply"
NOT_JSON = (ValueError, msgspec.DecodeError)

# Python writes NaN, huge exponents and half of a surrogate pair, and msgspec reads none of them.
# They travel as ordinary text under this tag, and are restored in an edited body.
_TAG = b"~agentguard-5f1c~"
_STRING_OR_ODD_NUMBER = rb'"(?:[^"\\]++|\\.)*+"?|(NaN|-?Infinity|-?[\d.]++[eE]\+?\d{3,})|[\d.]++'
_ESCAPE = rb"(?i)\\(?:ud[89ab]..\\ud[c-f]..|u(d[89a-f][0-9a-f]{2})|\\)"


class UnreadableError(ValueError):
    """Its text completes the sentence "The body ..."."""


_decoder: Callable[[Any], Any] = cache(msgspec.json.Decoder)


def parse(data: bytes, shape: type[T]) -> T:
    if len(data) > MAX_BYTES:
        raise UnreadableError(f"is larger than {MAX_BYTES >> 20} MB")
    decode = _decoder(shape).decode
    try:
        try:
            value: T = decode(data)
        except NOT_JSON:
            value = decode(_tagged(data))
    except msgspec.ValidationError:
        raise UnreadableError("is not a JSON object") from None
    except NOT_JSON:
        raise UnreadableError("is not valid JSON") from None
    except RecursionError:
        raise UnreadableError(TOO_DEEP) from None
    return value


def load(data: bytes | msgspec.Raw) -> Any:
    """The value, or None where there is none to read."""
    try:
        return parse(bytes(data), object) if data else None
    except UnreadableError:
        return None


def dump(value: Any) -> bytes:
    """JSON in which everything that `parse` had to tag is spelt as it first was."""
    data = msgspec.json.encode(value)
    if _TAG not in data:
        return data
    return re.sub(b'"%bn([^"]*)"' % _TAG, rb"\1", data).replace(_TAG + b"u", b"\\u")


def _tagged(data: bytes) -> bytes:
    data = data.decode("utf-8-sig", "replace").encode()
    data = re.sub(_ESCAPE, lambda m: b"%bu%b" % (_TAG, m[1]) if m[1] else m[0], data)
    if re.search(rb"NaN|Infinity|\d[eE]\+?\d{3}", data):
        data = re.sub(
            _STRING_OR_ODD_NUMBER, lambda m: b'"%bn%b"' % (_TAG, m[1]) if m[1] else m[0], data
        )
    return data


def obj(value: Any) -> Json:
    return value if type(value) is dict else {}


def objects(value: Any) -> list[Json]:
    """The objects in a list. Some APIs take a lone object for a list of one."""
    if type(value) is list:
        return [item for item in value if type(item) is dict]
    return [value] if type(value) is dict else []


def string(value: Any) -> str:
    return value if type(value) is str else ""


def whole(value: Any) -> int | None:
    """A count, however it is spelt: 7, 7.0 or "7"."""
    amount = None if value is None else number(value)
    return None if amount is None else int(amount)


def number(value: Any) -> float | None:
    if type(value) is str:
        try:
            value = float(value)
        except ValueError:
            return None
    return min(value, _MAX_COUNT) if type(value) in (int, float) and value >= 0 else None


def count(value: Any) -> int:
    return (whole(value) or 0) if value else 0


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        if type(value) is not dict:
            return None
        value = value.get(key)
    return value


def either(value: Json, camel_case: str) -> Any:
    """Google's APIs take each field in camelCase or in snake_case."""
    found = value.get(camel_case)
    return value.get(snake_case(camel_case)) if found is None else found


@cache
def snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)
