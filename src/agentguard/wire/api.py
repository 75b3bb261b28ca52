"""What a module under `apis` provides."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import msgspec

from agentguard.wire.content import Draft
from agentguard.wire.model import Kind, Reply, Request, Usage
from agentguard.wire.values import Json, string

ABSENT = msgspec.Raw()

# A list whose items stay undecoded. The other members let a wrongly typed field through.
RawItems = list[msgspec.Raw] | dict[str, Any] | str | float | bool | None

_STANDARD_TIERS = {"", "auto", "default", "standard", "standard_only", "scale"}


class Endpoint(NamedTuple):
    """Where a request goes."""

    api: str
    host: str  # with its port, unless that is the usual one
    path: str
    model: str  # where the URL names it
    is_provider: bool  # the host serves models and nothing else
    stream: bool  # the query asks for one
    is_deployment: bool  # the model is named as the user chose

    @property
    def is_openai(self) -> bool:
        return self.host.endswith(("openai.com", ".azure.com", ".azure.us", ".azure-api.net"))

    @property
    def is_local(self) -> bool:
        return self.host.startswith(("127.", "localhost", "[::1]"))


class Decoder:
    """Builds one Reply from a whole body, or from each event of a stream in turn."""

    cap_mark: ClassVar[str] = r"(?!)"  # a regex for the event which says that the cap was hit
    bulk: ClassVar[tuple[str, ...]] = ()  # large fields of the reply that are not worth decoding
    noise: ClassVar[bytes | None] = None  # how events that tell us nothing begin, as a regex

    def __init__(self, request: Request) -> None:
        self.request = request
        self.reply = Reply()
        self.draft = Draft()

    def read(self, event: Json) -> None:
        """Take in one event, or the whole body."""

    def end(self) -> None:
        """The stream said that it is over."""

    def result(self) -> Reply:
        return replace(self.reply, message=self.draft.message())

    def settle(self, usage: Usage | None) -> None:
        """Take this as the final usage, if it could be read."""
        if usage is not None:
            self.reply.usage, self.reply.complete = usage, True

    def identify(self, reply_id: Any, model: Any) -> None:
        self.reply.id = string(reply_id) or self.reply.id
        self.reply.model = string(model) or self.reply.model


class Api(NamedTuple):
    name: str
    path: str  # a regex for the end of the path; a group named `model` names the model
    read: Callable[[Endpoint, bytes], Request | None]  # None where the body is for another service
    decoder: type[Decoder] = Decoder
    method: str = "POST"
    distinctive: bool = False  # no other kind of service has such a path


def read_poll(endpoint: Endpoint, data: bytes) -> Request:
    return Request(
        endpoint.api, endpoint.host, "", data, Kind.POLL, stream=endpoint.stream, output_cap=0
    )


def tier(name: Any) -> str | None:
    """A service tier by the name that prices use, or None for the standard one."""
    if not name:
        return None
    name = string(name).lower().removeprefix("on_demand").removeprefix("_")
    return None if name in _STANDARD_TIERS or name.endswith("unspecified") else name


def long_writes(written: int, reported: int | None, request: Request) -> int:
    """Where a reply does not split its cache writes, they are of the dearest kind asked for."""
    if reported is not None:
        return min(reported, written)
    return written if request.cache_write == "long" else 0
