import asyncio
import contextvars
import enum
import functools
import inspect
import pickle
import threading
from collections import defaultdict
from typing import Annotated, NotRequired, Self, TypedDict

import pydantic
import pytest

from agentguard import (
    AgentGuardError,
    AnomalousResponseError,
    BudgetExceededError,
    ConfigError,
    GuardConfig,
    LoopDetectedError,
    RetryConfig,
    TokenBudget,
    ToolTimeoutError,
    ValidationError,
    guard,
)

AT_ONCE = RetryConfig(max_retries=2, initial_delay=0)
BAD_GATEWAY = "<html><head><title>502 Bad Gateway</title></head><body>nginx</body></html>"


class Unit(enum.StrEnum):
    CELSIUS = "c"


class Place(pydantic.BaseModel):
    city: str


class Weather(TypedDict):
    city: str
    degrees: float
    nearby: NotRequired[list["Weather"]]


class Attempt(TypedDict):
    error: str


@guard(validate_input=True, max_retries=1)
def double(number: int) -> int:
    """Twice the number."""
    return 2 * number


def returning(result, hint, **options):
    def tool():
        return result

    tool.__annotations__ = {"return": hint}
    return guard(tool, **options)


def failing(*errors):
    """A tool that raises each error in turn, and then succeeds."""

    def tool():
        tool.calls += 1
        if tool.calls <= len(errors):
            raise errors[tool.calls - 1]
        return "done"

    tool.calls = 0
    return tool


def test_a_guarded_function_keeps_its_name_signature_and_docstring():
    assert (double.__name__, double.__doc__) == ("double", "Twice the number.")
    assert str(inspect.signature(double)) == "(number: int) -> int"
    assert pickle.loads(pickle.dumps(double))(2) == 4


def test_methods_of_every_kind_keep_their_receiver():
    class Shop:
        stock = 3

        @guard(validate_input=True, validate_output=True)
        def restock(self, count: int) -> Self:
            self.stock += count
            return self

        @guard(validate_input=True)
        @classmethod
        def usual(cls, extra: int) -> int:
            return cls.stock + extra

        @guard
        @staticmethod
        def name():
            return "shop"

    assert (Shop().restock(2).stock, Shop.usual(1), Shop().name()) == (5, 4, "shop")


def test_partials_and_callable_objects_can_be_guarded():
    class Echo:
        async def __call__(self, text: str) -> str:
            return text

    def scale(factor: int, number: int) -> int:
        return factor * number

    assert guard(functools.partial(scale, 3), validate_input=True)("2") == 6
    assert asyncio.run(guard(Echo(), verify_response=True, timeout=60)("hi")) == "hi"


@pytest.mark.parametrize("option", ["circuit_breaker", "rate_limit", "record", "max_retrys"])
def test_an_option_that_does_not_exist_is_a_type_error(option):
    with pytest.raises(TypeError, match=option):
        guard(**{option: 1})
    with pytest.raises(TypeError, match=option):
        GuardConfig(**{option: 1})


def test_timeout_config_is_refused_rather_than_ignored():
    with pytest.raises(TypeError, match="timeout_config"):
        GuardConfig(timeout_config=object())


@pytest.mark.parametrize("options", [{"timeout": 0}, {"timeout": -1}, {"max_retries": -1}])
def test_an_unusable_value_names_its_option(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        guard(**options)


def test_options_override_the_config_in_both_directions():
    strict = GuardConfig(validate_output=True)
    assert returning("x", int, config=strict, validate_output=False)() == "x"
    with pytest.raises(ValidationError):
        returning("x", int, config=GuardConfig(), validate_output=True)()


def test_arguments_are_converted_to_their_hints():
    @guard(validate_input=True)
    def tool(at: Place, unit: Unit, *rest: float, days: int | None = None, **more: int):
        return at, unit, rest, days, more

    got = tool({"city": "Oslo"}, "c", 1, days="2", hours=3)
    assert got == (Place(city="Oslo"), Unit.CELSIUS, (1.0,), 2, {"hours": 3})
    assert got[1] is Unit.CELSIUS


def test_a_float_takes_a_whole_number_and_an_optional_is_checked():
    @guard(validate_input=True)
    def tool(x: float, limit: int | None = None, tag: str = None):  # noqa: RUF013
        return x

    assert tool(1, None, None) == 1
    with pytest.raises(ValidationError, match="limit"):
        tool(1, "many")


def test_the_error_names_each_argument_and_shows_no_value():
    @guard(validate_input=True)
    def tool(count: Annotated[int, pydantic.Field(gt=0)], at: Place, unit: Unit): ...

    with pytest.raises(ValidationError) as caught:
        tool("hunter2", {"city": 5}, extra=1)
    assert [it["field"] for it in caught.value.details] == ["count", "at.city", "unit", "extra"]
    assert "hunter2" not in str(caught.value)


def test_a_container_that_needs_no_conversion_is_not_copied():
    @guard(validate_input=True, validate_output=True)
    def collect(into: list[int], index: dict) -> dict:
        into.append(1)
        return index

    mine, index = [], defaultdict(list)
    assert collect(mine, index=index) is index
    assert mine == [1]


def test_quoted_hints_may_name_local_classes():
    class Local(pydantic.BaseModel):
        size: int

    @guard(validate_input=True)
    def tool(items: "list[Local]"):
        return items

    assert tool([{"size": 1}]) == [Local(size=1)]


def test_a_hint_that_cannot_be_resolved_is_not_skipped():
    @guard(validate_input=True)
    def tool(frame: "DataFrame"): ...  # noqa: F821

    with pytest.raises(ConfigError, match="DataFrame"):
        tool(1)


@pytest.mark.parametrize(
    ("result", "hint"),
    [
        (None, dict),
        ("sunny", dict),
        ("3", int),
        ("yes", bool),
        ({"city": "Oslo"}, Weather),
        ([{"city": "Oslo"}], list[Weather] | None),
        ({}, Place),
        (BAD_GATEWAY, str),
        (BAD_GATEWAY.encode(), bytes),
        ("\n<!DOCTYPE html><title>example.com | 502: Bad gateway</title>", str),
        ("<html><body><h1>503 Service Unavailable</h1>No server is available.", str),
        ("<!DOCTYPE html><title>Error 404 (Not Found)!!1</title>", str),
        ("<html><body>502 Bad Gateway</body></html>", str),
        ("<html><body>\n<h2>503 Service Unavailable</h2></body></html>", str),
        ({"success": False, "message": "bad key"}, dict),
        ({"error": "rate limited"}, dict),
        ({"error": {"code": 429}, "request_id": "r1"}, dict),
        ({"errors": [{"message": "denied"}], "data": None}, dict),
        ({"status": 500, "message": "try later"}, dict),
        ({"status": "error", "message": "no such city"}, dict),
        ('{"error": "bad key"}', str),
    ],
)
def test_verify_response_rejects_what_cannot_be_an_answer(result, hint):
    with pytest.raises(AnomalousResponseError) as caught:
        returning(result, hint, config=GuardConfig(verify_response=True))()
    assert (caught.value.tool_name, caught.value.result) == ("tool", result)


@pytest.mark.parametrize(
    ("result", "hint"),
    [
        ({"city": "Oslo", "degrees": 3, "nearby": [{"city": "Ski", "degrees": 1.5}]}, dict),
        ({"city": "Oslo", "degrees": 3.0, "nearby": [{"city": "Ski", "degrees": 1.5}]}, Weather),
        (Place(city="Oslo"), Place),
        (None, dict | None),
        (None, None),
        ([], list),
        ("", str),
        (False, bool),
        ("<html><title>How to fix a 502 Bad Gateway</title></html>", str),
        ("<html><title>Fortune 500</title><h1>Error handling in Rust</h1></html>", str),
        ("<html><title>Conflict - An encyclopedia</title></html>", str),
        ("The log says: 502 Bad Gateway", str),
        ({"error": None, "data": [1]}, dict),
        ({"errors": ["row 3 is empty"], "imported": 40}, dict),
        ({"error": 0.03}, dict),
        ({"errors": [], "ok": True}, dict),
        ({"status": 503}, dict),
        ({"error": "declared"}, Attempt),
        ({"city": "Oslo"}, Place),
        ((1, 2), list),
    ],
)
def test_verify_response_lets_real_answers_through_however_fast(result, hint):
    assert returning(result, hint, verify_response=True)() is result


def test_the_users_own_checks_come_on_top():
    def has_city(result):
        if "city" not in result:
            raise ValueError("no city")

    checks = [has_city, lambda result: result["degrees"] < 60]
    assert returning({"city": "a", "degrees": 1}, dict, custom_validators=checks)()
    with pytest.raises(AnomalousResponseError, match="no city"):
        returning({}, dict, custom_validators=checks)()
    with pytest.raises(AnomalousResponseError):
        returning({"city": "a", "degrees": 99}, dict, custom_validators=checks)()


@pytest.mark.parametrize("options", [{}, {"retry": AT_ONCE}, {"timeout": 60}])
def test_a_tools_own_exception_reaches_the_caller_unchanged(options):
    error = TimeoutError("the tool's own")

    async def async_tool():
        raise error

    with pytest.raises(TimeoutError) as blocking:
        guard(failing(error, error, error), **options)()
    with pytest.raises(TimeoutError) as awaited:
        asyncio.run(guard(async_tool, **options)())
    assert blocking.value is awaited.value is error


def test_failures_are_retried_up_to_the_limit():
    tool = failing(OSError(), OSError())
    assert (guard(tool, retry=AT_ONCE)(), tool.calls) == ("done", 3)
    tool = failing(OSError(), OSError())
    with pytest.raises(OSError):
        guard(tool, retry=AT_ONCE, max_retries=1)()
    assert tool.calls == 2


def test_delays_grow_and_are_jittered(monkeypatch):
    delays = []
    monkeypatch.setattr("time.sleep", delays.append)
    guard(failing(*[OSError()] * 8), max_retries=8)()
    full = [1, 2, 4, 8, 16, 32, 60, 60]
    assert all(most / 2 <= delay < most for delay, most in zip(delays, full, strict=True))


def test_a_rejected_result_is_retried():
    pages = [BAD_GATEWAY, "real"]

    @guard(verify_response=True, retry=AT_ONCE)
    async def fetch() -> str:
        return pages.pop(0)

    assert asyncio.run(fetch()) == "real"


def test_only_retryable_exceptions_are_retried():
    tool = failing(OSError(), KeyError())
    with pytest.raises(KeyError):
        guard(tool, retry=RetryConfig(initial_delay=0, retryable_exceptions=(OSError,)))()
    assert tool.calls == 2


@pytest.mark.parametrize(
    "error",
    [
        BudgetExceededError("spent"),
        LoopDetectedError("looping"),
        ValidationError("bad"),
        ExceptionGroup("tasks", [BudgetExceededError("spent")]),
        KeyboardInterrupt(),
    ],
)
def test_stops_and_bad_input_are_never_retried(error):
    tool = failing(error)
    with pytest.raises(type(error)):
        guard(tool, retry=AT_ONCE)()
    assert tool.calls == 1


def test_arguments_that_do_not_fit_are_not_retried(monkeypatch):
    monkeypatch.setattr("time.sleep", pytest.fail)
    with pytest.raises(TypeError):
        guard(failing(), max_retries=2)("unexpected")
    with pytest.raises(ValidationError):
        double("two")


def test_a_timed_out_tool_is_not_started_again():
    release, started, ended = threading.Event(), [], threading.Event()

    @guard(timeout=0.05, retry=AT_ONCE)
    def send_email():
        started.append(1)
        release.wait(60)
        ended.set()

    with pytest.raises(ToolTimeoutError, match="may still be running") as caught:
        send_email()
    release.set()
    assert ended.wait(60)
    assert (started, caught.value.tool_name, caught.value.timeout) == ([1], "send_email", 0.05)


def test_awaiting_a_coroutine_applies_the_timeout_and_cancels_it():
    events = []

    @guard(timeout=0.05, retry=AT_ONCE)
    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            events.append("cancelled")

    assert inspect.iscoroutinefunction(hang)
    with pytest.raises(ToolTimeoutError):
        asyncio.run(hang())
    assert events == ["cancelled"]


def test_a_tool_with_a_timeout_sees_the_callers_context():
    user = contextvars.ContextVar("user")
    user.set("ada")
    assert guard(lambda: user.get(), timeout=60)() == "ada"


def test_a_generator_cannot_be_given_a_timeout():
    def lines(count: int):
        yield from range(count)

    assert list(guard(lines, validate_input=True)("2")) == [0, 1]
    with pytest.raises(TypeError, match="generator"):
        guard(lines, timeout=1)


def test_tools_share_a_budget():
    budget = TokenBudget(max_cost_per_session=0.25, cost_per_call=0.1)
    one, other = failing(), failing()
    guard(one, budget=budget)()
    guard(other, config=GuardConfig(budget=budget.config))()
    with pytest.raises(BudgetExceededError) as caught:
        guard(one, budget=budget, retry=AT_ONCE)()
    error = caught.value
    assert (error.tool_name, error.spent, error.limit, one.calls) == ("tool", 0.2, 0.25, 1)


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(BudgetExceededError("spent", "tokens", 5, 6)))
    assert isinstance(error, AgentGuardError)
    assert (str(error), error.budget_type, error.limit, error.actual) == ("spent", "tokens", 5, 6)


@pytest.mark.parametrize("option", ["validate_output", "verify_response"])
def test_checking_a_result_loses_no_keys(option):
    result = {"city": "Oslo", "degrees": 3.0, "nearby": [], "wind": 7}
    assert returning(result, Weather, **{option: True})() == result


def test_a_coroutine_from_a_plain_function_does_not_escape_its_timeout():
    with pytest.raises(ConfigError, match="directly on the async def"):
        guard(lambda: asyncio.sleep(9), timeout=1)()
