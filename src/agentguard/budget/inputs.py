"""An upper bound on a request's input tokens, made tight by what providers have reported.

Bytes bound tokens, but are about four times too many. So a request is compared with earlier
ones: what they share counts at the tokens reported then, and only the rest by its bytes.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import compress, count
from operator import ne

from agentguard.wire.attachments import IMAGE_TOKENS
from agentguard.wire.model import Prompt, Reply, Request
from agentguard.wire.prompts import TEMPLATE_TOKENS

UNKNOWN_STATE_TOKENS = 100_000  # a conversation that the provider holds, begun before this run

_TOOL_PASSES = 2  # the model reads its input again after a provider-side tool has run
_JOINT_TOKENS = 2  # text can tokenize differently where a new piece meets an old one
_FEWEST_TOKENS_PER_BYTE = 1 / 8
_CANDIDATES = 4
_GENERATION_WORDS = 500_000  # memory, in units of eight bytes

_Model = tuple[str, str]  # with its host


@dataclass(slots=True, eq=False)
class _Known:
    """Pieces that together came to no more than so many tokens."""

    digests: tuple[int, ...]
    tokens: int
    reasoning: int = 0  # of the reply; a signature or an id can bring it back as input
    outsized_files: frozenset[int] | None = None  # if they came to more than was allowed for them


@dataclass(slots=True)
class _Generation:
    by_piece: dict[_Model, dict[int, _Known]] = field(default_factory=dict)
    by_state: dict[str, _Known] = field(default_factory=dict)
    words: int = 0


class InputMemory:
    """Keeps two generations of what it learns, and forgets the older when the newer is full."""

    def __init__(self) -> None:
        self._newer, self._older = _Generation(), _Generation()
        # Input that a host adds unseen: to any request, and on top of what it reported before.
        self._hidden: dict[tuple[_Model, bool], int] = {}
        self._drift: dict[tuple[_Model, bool], int] = {}

    def bound(self, request: Request, template: int = TEMPLATE_TOKENS) -> int:
        """`template` is the most to allow for a chat template and a host's own prompt."""
        spared = max(0, TEMPLATE_TOKENS - template) if request.history.messages else 0
        tokens, _ = self._without_tools(request, spared)
        allowance = request.prompt.tool_tokens
        return tokens * _TOOL_PASSES + allowance if allowance else tokens

    def learn(self, request: Request, reply: Reply) -> None:
        usage, prompt = reply.usage, request.prompt
        if usage is None or not usage.input_tokens or not reply.complete:
            return
        # After a compaction the top level counts only the summary.
        tokens = usage.input_tokens + sum(u.input_tokens for u in reply.extra_usage if not u.model)
        continues = request.history.continues
        if prompt.digests and not request.unbounded and (not continues or self._state(continues)):
            self._learn_surplus(request, tokens)

        if self._newer.words > _GENERATION_WORDS:
            self._newer, self._older = _Generation(), self._newer
        newer = self._newer
        if prompt.digests and not continues:
            known = _Known(prompt.digests, tokens, usage.reasoning_tokens)
            if request.unbounded and not prompt.tool_tokens and tokens > sum(prompt.sizes):
                pieces = zip(prompt.digests, prompt.sizes, strict=True)
                known.outsized_files = frozenset(d for d, size in pieces if size >= IMAGE_TOKENS)
            index = newer.by_piece.setdefault((request.host, request.model), {})
            before = len(index)
            index.update(dict.fromkeys(prompt.digests, known))
            newer.words += len(prompt.digests) + 12 * (len(index) - before)
        state = _Known(prompt.digests[: prompt.preamble_pieces], tokens + usage.output_tokens)
        for name in (reply.id, request.joins_conversation and continues):
            if name:
                newer.by_state[name] = state
        newer.words += 64 + len(state.digests)

    def add_to(self, conversation: str, request: Request, written: int = 0) -> None:
        """For input that no usage has counted, and what may have been `written` in reply."""
        unknown = UNKNOWN_STATE_TOKENS if request.history.continues else 0  # or it is a new one
        before = self._state(conversation) or _Known((), unknown)
        tokens = before.tokens + _by_bytes(request.prompt) + written
        self._newer.by_state[conversation] = _Known(before.digests, tokens)
        self._newer.words += 64

    def _without_tools(self, request: Request, spared: int = 0) -> tuple[int, bool]:
        """The bound, and whether it rests on an earlier report."""
        prompt, scope = request.prompt, _scope(request)
        by_bytes = _by_bytes(prompt) - spared + self._hidden.get(scope, 0)
        drift = self._drift.get(scope, 0)
        if continues := request.history.continues:
            state = self._state(continues)
            if state is None:
                return UNKNOWN_STATE_TOKENS + by_bytes, False
            return _given(state, prompt) + drift, True
        best = by_bytes
        for known in self._most_alike(request):
            tokens = _given(known, prompt) + drift
            files = known.outsized_files
            if files is not None and request.unbounded and files.issubset(prompt.digests):
                return tokens, True
            best = min(best, tokens)
        return best, best < by_bytes

    def _state(self, name: str) -> _Known | None:
        return self._newer.by_state.get(name) or self._older.by_state.get(name)

    def _most_alike(self, request: Request) -> list[_Known]:
        """The earlier requests that were the last to carry most of this one's pieces."""
        alike: list[_Known] = []
        for generation in (self._newer, self._older):
            if index := generation.by_piece.get((request.host, request.model)):
                carriers = list(filter(None, map(index.get, request.prompt.digests)))
                distinct = dict.fromkeys(carriers)
                if len(distinct) > _CANDIDATES:
                    distinct = dict.fromkeys(
                        k for k, _ in Counter(carriers).most_common(_CANDIDATES)
                    )
                alike += distinct
                if len(carriers) == len(request.prompt.digests):
                    break
        return alike

    def _learn_surplus(self, request: Request, tokens: int) -> None:
        bound, remembered = self._without_tools(request)
        if tokens <= bound:
            return
        scope = _scope(request)
        if remembered:
            self._drift[scope] = self._drift.get(scope, 0) + tokens - bound
        # The visible text was probably far under its bound, so the hidden part is the larger.
        visible = int(_by_bytes(request.prompt) * _FEWEST_TOKENS_PER_BYTE)
        if tokens > _by_bytes(request.prompt) and not request.history.continues:
            self._hidden[scope] = max(self._hidden.get(scope, 0), tokens - visible)


def _scope(request: Request) -> tuple[_Model, bool]:
    """A surplus that an attachment may have caused says nothing about plain text."""
    return (request.host, request.model), request.prompt.has_attachments


def _by_bytes(prompt: Prompt) -> int:
    return sum(prompt.sizes) + prompt.loose_tokens


def _given(known: _Known, prompt: Prompt) -> int:
    """What was reported for the known pieces, and the most that all the others can be."""
    digests = prompt.digests
    differences = compress(count(), map(ne, digests, known.digests))
    shared = next(differences, min(len(digests), len(known.digests)))
    unused: dict[int, int] = {}
    for digest in known.digests[shared:]:
        unused[digest] = unused.get(digest, 0) + 1
    new = []
    for digest, size in zip(digests[shared:], prompt.sizes[shared:], strict=True):
        if unused.get(digest):
            unused[digest] -= 1
        else:
            new.append(size)
    added = sum(new) + _JOINT_TOKENS * len(new) + known.reasoning if new else 0
    return known.tokens + added + prompt.loose_tokens
