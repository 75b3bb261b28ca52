"""Results that cannot be a real answer, whatever their type."""

import json
import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, get_args

# Error pages and payloads are short. Anything longer is content, perhaps about errors.
LONGEST_ERROR = 32_000

_HTML = re.compile(r"\W*(?:!doctype html|html|head|body|title|h1)\b", re.IGNORECASE)
_TITLE = re.compile(r"<(?:title|h1)\b[^<>]*>([^<]{1,200})", re.IGNORECASE)
_FIRST_TEXT = re.compile(r">\s*([^<\s][^<]{0,199})")
_SEPARATOR = re.compile(r"[|·]| [-\u2013\u2014] ")
_PHRASES = "|".join(status.phrase.lower() for status in HTTPStatus if status >= 400)
_TROUBLE = (
    rf"(?:{_PHRASES}|gateway time ?out|service temporarily unavailable|(?:page|file) not found"
    r"|(?:server|application) error|access denied|just a moment|attention required)"
)
_ERROR_TITLE = re.compile(
    r"(?!(?:conflict|gone|locked|too early)$)"  # with no code, these are titles like any other
    rf"(?:(?:http )?(?:error|status) )?(?:code )?(?:[45]\d\d (?:error )?)?{_TROUBLE}(?: \d+)?"
    r"|(?:http )?error(?: [45]\d\d| response)?|[45]\d\d error"
)
_ERROR_KEYS = ("error", "errors", "error_message", "errorMessage")
_STATUS_KEYS = ("status", "status_code", "statusCode", "code")
# What APIs put around an error. Any other key with a value is data.
_ENVELOPE = re.compile(
    r"(?i:error.*|status.*|code|message|msg|details?|reason|title|type|instance|ok|success"
    r"|path|timestamp|(?:request|trace)_?id|retry_?after|documentation_url)"
)


def why_not_real(result: object, returns: Any) -> str | None:
    """`returns` is the tool's return type: one that declares an error field may use it."""
    if isinstance(result, bytes) and len(result) <= LONGEST_ERROR:
        result = result.decode(errors="replace")
    if isinstance(result, str) and len(result) <= LONGEST_ERROR:
        if _is_error_page(result):
            return "it is an HTML error page"
        result = _as_object(result)
    if isinstance(result, Mapping) and _is_error_payload(result) and not _expects_errors(returns):
        return "it is an error payload with no data"
    return None


def _is_error_page(text: str) -> bool:
    if not _HTML.match(text):
        return False
    titles = _TITLE.findall(text)[:2] or _FIRST_TEXT.findall(text)[:1]
    return any(
        _ERROR_TITLE.fullmatch(" ".join(re.findall(r"[^\W_]+", part.lower())))
        for title in titles
        for part in _SEPARATOR.split(title)
    )


def _as_object(text: str) -> object:
    try:
        return json.loads(text) if text.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        return None


def _is_error_payload(payload: Mapping[Any, Any]) -> bool:
    if not all(_ENVELOPE.fullmatch(str(key)) or _is_empty(it) for key, it in payload.items()):
        return False
    if any(not _is_empty(payload.get(key)) and _is_report(payload[key]) for key in _ERROR_KEYS):
        return True
    # A status alone may be the very thing that was asked for, as with a health check.
    explained = any(key in payload for key in ("message", "detail", "title"))
    return explained and (
        payload.get("success") is False
        or any(re.fullmatch(r"error|[45]\d\d", str(payload.get(it)).lower()) for it in _STATUS_KEYS)
    )


def _is_report(value: object) -> bool:
    """A number under "errors" is a count or a measurement."""
    return value is True or isinstance(value, str | list | dict)


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def _expects_errors(returns: Any) -> bool:
    declared = getattr(returns, "__annotations__", {})
    return any(key in declared for key in (*_ERROR_KEYS, "success")) or any(
        map(_expects_errors, get_args(returns))
    )
