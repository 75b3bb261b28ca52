"""A copy of an SDK client whose model calls pass through a budget.

The copy's `request` marks the context. A hook on its HTTP client, which other SDK clients may
share, acts only on requests that are sent under that mark.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from agentguard.engine import Message
from agentguard.engine.call import Call
from agentguard.errors import ConfigError
from agentguard.library.budget import BudgetConfig, TokenBudget, budget_of
from agentguard.library.events import spend_event
from agentguard.library.gate import LocalLine, Refusal
from agentguard.record import CallRecord
from agentguard.shim.hooks.httpx import guard_async, guard_sync
from agentguard.tools.config import GuardConfig
from agentguard.wire.model import Reply

Client = TypeVar("Client")
Send = Callable[[Any, Any], Any]

_sending: ContextVar[Send | None] = ContextVar("agentguard_sending", default=None)


def guard_client(
    client: Client,
    *,
    config: GuardConfig | None = None,
    budget: TokenBudget | BudgetConfig | None = None,
) -> Client:
    """Return a copy of `client`, of the same type, whose model calls count against the budget.

    Of `config`, a client uses `budget` and `session_id`. The rest is for tools.
    """
    sdk_client: Any = client
    if not all(hasattr(type(client), name) for name in ("request", "with_options")):
        raise TypeError(f"expected an OpenAI or Anthropic client, not {type(client).__name__}")
    config = config or GuardConfig()
    given = {budget_of(each) for each in (budget, config.budget) if each is not None}
    if len(given) > 1:
        raise ConfigError("budget and config.budget are two different budgets; pass one")
    sdk = _root_package(type(sdk_client).request)
    link = _BudgetLink(given.pop() if given else TokenBudget(), sdk, config.session_id)
    earlier = [it for it in vars(client).get("_agentguard", ()) if it.budget is not link.budget]
    return cast(Client, _guarded(_copied(client, sdk), [*earlier, link]))


@dataclass(frozen=True, slots=True, eq=False)
class _BudgetLink:
    budget: TokenBudget
    provider: str
    session_id: str | None

    def open_line(self, blocking: bool) -> LocalLine:
        return LocalLine(self.budget.gate, self, blocking)

    def refusal(self, verdict: Message) -> BaseException:
        refusal = Refusal(verdict)
        return refusal if _sending.get() else refusal.unwrapped()  # streams outlast `request`

    def asking(self, call: Call) -> None: ...

    def charged(self, call: Call, record: CallRecord, reply: Reply) -> None:
        self.budget.warn_if_high(record.cost)
        if (ledger := self.budget.config.cost_ledger) is not None:
            ledger.record(spend_event(call, record, reply, self.provider, self.session_id))


def _copied(client: Any, sdk: str) -> Any:
    """The SDK's `copy` would call a subclass's constructor with arguments that it may not take."""
    base: type[Any] = next(it for it in type(client).__mro__ if _root_package(it) == sdk)
    stand_in = object.__new__(base)
    vars(stand_in).update(vars(client))
    copy = base.copy(stand_in)
    copy.__class__ = type(client)
    for name, value in vars(client).items():
        if not hasattr(type(client), name):  # a cached resource would send through the original
            vars(copy).setdefault(name, value)
    return copy


def _guarded(client: Any, links: list[_BudgetLink]) -> Any:
    http, request, copy = client._client, client.request, client.copy
    httpx = sys.modules[_root_package(type(http).build_request)]
    is_async = inspect.iscoroutinefunction(http.send)
    send: Send = _plain_send
    for link in links:
        send = (guard_async if is_async else guard_sync)(httpx, link, send)
    http._send_single_request = lambda request: (_sending.get() or _plain_send)(http, request)

    @contextmanager
    def marked() -> Iterator[None]:
        for link in links:
            link.budget.refresh()
        token = _sending.set(send)
        try:
            yield
        except Refusal as refusal:
            if refusal.listener in links:
                raise refusal.unwrapped() from None
            raise  # a watched function's, on its way there
        finally:
            _sending.reset(token)

    def blocking_request(*args: Any, **kwargs: Any) -> Any:
        with marked():
            return request(*args, **kwargs)

    async def async_request(*args: Any, **kwargs: Any) -> Any:
        with marked():
            return await request(*args, **kwargs)

    @functools.wraps(copy)
    def guarded_copy(**options: Any) -> Any:
        return _guarded(copy(**options), links)

    client.request = functools.wraps(request)(async_request if is_async else blocking_request)
    client.copy = client.with_options = guarded_copy
    client._agentguard = links
    return client


def _plain_send(http: Any, request: Any) -> Any:
    """Looked up each time, so that `agentguard run` and `watch` still see the request."""
    return type(http)._send_single_request(http, request)


def _root_package(method: Any) -> str:
    module: str = inspect.unwrap(method).__module__
    return module.partition(".")[0]
