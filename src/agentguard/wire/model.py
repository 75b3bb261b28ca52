"""What every provider API is decoded into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON text, or free text for a custom tool


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    text: str  # an attachment stands as a digest of its content
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_results: tuple[ToolResult, ...] = ()


@dataclass(slots=True)
class History:
    """The conversation as one request carries it."""

    messages: Sequence[Message] = ()  # decoded when indexed, so read only what is needed
    preamble: int = 0  # a digest of the system prompt and tools, where they are not messages
    continues: str | None = None  # the reply or conversation that the provider holds for it


@dataclass(slots=True)
class Usage:
    """What one model did for one call."""

    input_tokens: int = 0  # cache reads and writes included
    output_tokens: int = 0  # reasoning included
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0  # long-lived ones included
    long_cache_write_tokens: int = 0  # Anthropic's 1 hour, OpenAI's 12 hours
    reasoning_tokens: int = 0
    audio_input_tokens: int = 0
    audio_output_tokens: int = 0
    image_input_tokens: int = 0
    image_output_tokens: int = 0
    # Billed by the piece: web_search, file_search, code_interpreter, image, second, character.
    units: Mapping[str, float] = field(default_factory=dict)
    tier: str | None = None  # flex, priority, fast, ultrafast, batch, background-2h, background-8h
    region: str | None = None  # Anthropic's inference_geo
    model: str | None = None  # where it is not the reply's model, as for an advisor


@dataclass(slots=True)
class Prompt:
    """A request's input, cut into pieces that can be recognised when they are sent again."""

    digests: tuple[int, ...] = ()  # one for each piece, the preamble's first
    sizes: tuple[int, ...] = ()  # the most tokens that each piece can be
    preamble_pieces: int = 0
    loose_tokens: int = 0  # the most for whatever is in no piece
    tool_tokens: int = 0  # allowed for what provider-side tools bring in
    has_attachments: bool = False
    recalls: bool = False  # it names an item of an earlier reply by its id


class Kind(Enum):
    CALL = "call"  # spends, and reports usage
    POLL = "poll"  # free, but may bring a background call's usage, or add to a conversation
    UNMETERED = "unmetered"  # starts spend that no reply totals


@dataclass(slots=True)
class Request:
    api: str  # for an unmetered request, what it starts: "batch"
    host: str  # with its port, unless that is the usual one
    model: str
    body: bytes
    kind: Kind = Kind.CALL
    history: History = field(default_factory=History)
    stream: bool = False
    output_cap: int | None = None  # for each choice, as asked; 0 where there is no output
    choices: int = 1
    lowest_cap: int = 1  # the smallest cap that the provider accepts: above any thinking budget
    editable: bool = False  # a cap can be written into it
    repeatable: bool = False  # not streamed, no provider-side tool or state that it changes
    unbounded: bool = False  # provider-side tools or URLs add input that it does not show
    lacks_usage: bool = False  # a stream that reports usage only if we ask
    tier: str | None = None
    region: str | None = None
    cache_write: Literal["short", "long"] | None = None  # the dearest that it asks for
    units: Mapping[str, float] = field(default_factory=dict)  # the most to reserve of Usage.units
    prompt: Prompt = field(default_factory=Prompt)
    joins_conversation: bool = False  # it is added to what `history.continues` names
    websocket: bool = False
    is_deployment: bool = False  # `model` is a name that the user chose, as on Azure
    cap_fields: tuple[str, ...] = ()  # where an output cap goes, as dotted paths into the body
    unreadable: str | None = None  # why the body was not understood: "is not valid JSON"


@dataclass(slots=True)
class Reply:
    id: str | None = None
    model: str | None = None
    usage: Usage | None = None  # as far as it has arrived
    extra_usage: tuple[Usage, ...] = ()  # billed on top, such as compaction or an advisor
    complete: bool = False  # the usage is final
    pending: bool = False  # a background call, whose usage comes with a later poll
    hit_cap: bool = False
    failed: bool = False  # the provider reported an error inside a 200
    has_output: bool = False  # the model had begun to write, though `message` may not show it
    billed_usd: float | None = None  # where the host states the cost itself
    message: Message | None = None
