"""The steps that users report, as dicts, and what is found in them."""

import itertools
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from agentguard.detectors import Action, Pattern
from agentguard.errors import ConfigError
from agentguard.money import to_usd

Entry = dict[str, Any]

_SDKS = ("openai.", "anthropic.", "google.genai.", "litellm.", "langchain_core.")
_CALLED_WITH = {"arguments", "input", "args"}
_SAID = {"content", "text", "refusal", *_CALLED_WITH}
_MEDIA = ("data", "result")
_unread = itertools.count()


@dataclass
class DetectionResult:
    detector_name: str
    confidence: float
    description: str
    pattern_details: dict[str, Any] = field(default_factory=dict)


def result_of(pattern: Pattern) -> DetectionResult:
    details = {
        "tools": pattern.tools,
        "first_step": pattern.first.number,
        "last_step": pattern.last.number,
        "cost_usd": to_usd(pattern.cost),
    }
    return DetectionResult(pattern.detector, pattern.confidence, pattern.message, details)


def actions_of(entry: Entry, arguments: str) -> list[Action]:
    tool, output = entry.get("tool_name"), entry.get("output")
    if not (tool or arguments or output is not None):
        return []
    return [Action(str(tool or ""), arguments, None if output is None else _result(output))]


def _result(output: object) -> str:
    """Any two replies of an SDK are alike but for what the model said."""
    if isinstance(output, list | tuple) and output and all(map(_is_an_sdks, output)):
        return "\n".join(map(_result, output))
    if not _is_an_sdks(output):
        return as_text(output)
    dump = getattr(output, "model_dump", None)
    said = "\n".join(_said_in(dump(warnings=False))) if dump else ""
    return said or f"unread {next(_unread)}"  # such as a stream


def _is_an_sdks(value: object) -> bool:
    return f"{type(value).__module__}.".startswith(_SDKS)


def _said_in(value: object) -> Iterator[str]:
    if not isinstance(value, dict):
        return
    for key, item in value.items():
        is_said = key in _SAID or (key == "name" and not _CALLED_WITH.isdisjoint(value))
        if is_said and (isinstance(item, str) or (key in _CALLED_WITH and isinstance(item, dict))):
            yield as_text(item)
        elif key in _MEDIA and isinstance(item, str | bytes):
            yield f"<<attachment {hash(item) % 2**48:x}>>"
        else:
            for each in item if isinstance(item, list) else [item]:
                yield from _said_in(each)


def as_text(value: object) -> str:
    """Any value, as text that is equal for equal values."""
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return _encoder.encode(value).decode()
    except Exception:  # a cycle, keys that are not text, or an object that misbehaves
        try:
            return repr(value)
        except Exception:
            return object.__repr__(value)


def _state_of(value: object) -> object:
    """The default repr is only an address, which the next object may be given too."""
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__repr__ is not object.__repr__ or not hasattr(value, "__dict__"):
        return repr(value)
    return [type(value).__name__, {name: repr(it) for name, it in vars(value).items()}]


_encoder = msgspec.json.Encoder(enc_hook=_state_of, order="deterministic")


def seconds(timestamp: object) -> float:
    if timestamp is None:
        return time.time()
    if isinstance(timestamp, int | float):
        return timestamp
    try:
        moment = datetime.fromisoformat(str(timestamp))
    except ValueError:
        raise ConfigError(
            f"timestamp must be epoch seconds, a datetime or ISO 8601 text, not {timestamp!r}"
        ) from None
    return moment.timestamp()
