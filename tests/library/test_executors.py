import asyncio
import datetime
import enum
import functools
import json
from typing import Annotated, Literal, TypedDict

import anthropic
import openai
import pydantic
import pytest
from support import Answer

from agentguard import BudgetExceededError, ConfigError, GuardConfig, LoopDetectedError, guard
from agentguard.integrations import AnthropicToolExecutor, OpenAIToolExecutor, to_openai_tool
from agentguard.integrations.anthropic import to_anthropic_tool


class Seat(enum.Enum):
    AISLE = "aisle"
    WINDOW = "window"


class Traveller(pydantic.BaseModel):
    title: str
    age: int


class Bag(TypedDict):
    kilos: float


def book(
    travellers: list[Traveller],
    seat: Seat,
    day: datetime.date,
    cabin: Literal["economy", "first"] = "economy",
    stops: int | None = None,
    bag: Bag | None = None,
    title: Annotated[str, pydantic.Field(description="Shown on the ticket.")] = "",
) -> dict:
    """Book a flight.

    Charges the card at once.

    Args:
        travellers: Who flies,
            children included.
        stops: The most changes.
    """
    return {"who": travellers[0], "seat": seat, "weekday": day.weekday(), "day": day}


BOOKING = {"travellers": [{"title": "Dr", "age": 40}], "seat": "aisle", "day": "2027-01-04"}
BOOKED = {"who": {"title": "Dr", "age": 40}, "seat": "aisle", "weekday": 0, "day": "2027-01-04"}


def call(name, arguments="{}"):
    return {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}


def outcome(function, arguments="{}"):
    executor = OpenAIToolExecutor().register(function)
    return json.loads(executor.execute(call(function.__name__, arguments)))


def test_the_schema_comes_from_hints_and_the_docstring():
    tool = to_anthropic_tool(guard(book))
    schema, properties = tool["input_schema"], tool["input_schema"]["properties"]
    assert tool["description"] == "Book a flight.\n\nCharges the card at once."
    assert schema["required"] == ["travellers", "seat", "day"]
    assert properties["travellers"]["description"] == "Who flies, children included."
    assert list(properties["travellers"]["items"]["properties"]) == ["title", "age"]
    assert properties["bag"]["anyOf"][0]["properties"] == {"kilos": {"type": "number"}}
    assert properties["seat"]["enum"] == ["aisle", "window"]
    assert properties["cabin"]["enum"] == ["economy", "first"]
    assert properties["stops"]["anyOf"] == [{"type": "integer"}, {"type": "null"}]
    assert properties["title"]["description"] == "Shown on the ticket."
    assert to_openai_tool(book)["function"]["parameters"] == schema


def test_every_array_says_what_it_holds():
    def move(to: tuple[int, int], through: list): ...

    assert all(
        "items" in it for it in to_anthropic_tool(move)["input_schema"]["properties"].values()
    )


def test_a_recursive_model_keeps_its_definition():
    class Node(pydantic.BaseModel):
        children: list["Node"]

    def draw(tree: Node): ...

    schema = to_anthropic_tool(draw)["input_schema"]
    inner = schema["$defs"]["Node"]["properties"]["children"]["items"]
    assert schema["properties"]["tree"] == inner == {"$ref": "#/$defs/Node"}


def test_a_method_is_described_without_self():
    class Shop:
        @guard(validate_input=True)
        def find(self, query: str, *rest, **more):
            """Find things.

            :param query: What to look for.
            """
            return query

        def count(self): ...

    properties = to_anthropic_tool(Shop().find)["input_schema"]["properties"]
    assert properties == {"query": {"type": "string", "description": "What to look for."}}
    empty = {"type": "object", "properties": {}, "required": []}
    assert to_anthropic_tool(Shop().count)["input_schema"] == empty
    assert outcome(Shop().find, '{"query": "tea"}') == "tea"


def test_what_a_model_cannot_call_is_refused_when_registered():
    def needs_a_loop(loop: asyncio.AbstractEventLoop): ...

    def book(): ...

    executor = OpenAIToolExecutor().register(globals()["book"])
    for function, cause in [(needs_a_loop, "schema"), (lambda: 1, "name"), (book, "already")]:
        with pytest.raises(ConfigError, match=cause):
            executor.register(function)
    assert len(executor.tools) == 1


@pytest.mark.parametrize("wrap", [lambda tool: tool, guard])
def test_a_keyword_that_a_partial_fixes_is_neither_shown_nor_set(wrap):
    def look_up(query: str, key: str = "") -> str:
        return f"{query} with {key}"

    tool = wrap(functools.partial(look_up, key="hunter2"))
    assert list(to_anthropic_tool(tool)["input_schema"]["properties"]) == ["query"]
    executor = AnthropicToolExecutor().register(tool)
    call = {"name": "look_up", "input": {"query": "tea"}}
    assert json.loads(executor.execute(call)) == "tea with hunter2"
    call["input"]["key"] = "other"
    assert "no argument key" in json.loads(executor.execute(call))["error"]


def test_what_a_docstring_says_after_its_sections_is_kept():
    def wipe(disk: str) -> None:
        """Erase a disk.

        Args:
            disk: Its name,
                in full.

        This cannot be undone.
        """

    assert to_anthropic_tool(wipe)["description"] == "Erase a disk.\n\nThis cannot be undone."


def test_json_becomes_the_hinted_types_and_back():
    assert outcome(book, json.dumps(BOOKING)) == BOOKED


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('{"seat": ', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[1]", "must be a JSON object"),
        ("", "travellers: Missing"),
        (json.dumps(BOOKING | {"seat": "roof"}), "seat: Input should be 'aisle' or 'window'"),
        (json.dumps(BOOKING | {"pets": 1}), "pets: Unexpected"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_arguments_go_back_to_the_model(arguments, cause):
    result = outcome(book, arguments)
    assert cause in result["error"]
    assert result["tool"] == "book"


def test_a_failure_goes_back_to_the_model_without_its_secrets():
    def fetch():
        raise OSError("401 for https://example.com/v1?api_key=abcdef0123456789abcdef")

    error = outcome(fetch)["error"]
    assert error.startswith("OSError: 401 for")
    assert "abcdef0123456789" not in error
    assert json.loads(OpenAIToolExecutor().execute(call("x"))) == {"error": "Unknown tool: 'x'"}


def test_a_result_that_is_not_json_is_still_a_result():
    def grid():
        return {(0, 1): "x"}

    assert outcome(grid) == "{(0, 1): 'x'}"


@pytest.mark.parametrize("stop", [BudgetExceededError("spent"), LoopDetectedError("looping")])
def test_a_stop_is_raised(stop):
    def blocking():
        raise stop

    async def grouped():
        raise ExceptionGroup("tasks", [OSError(), stop])

    executor = OpenAIToolExecutor().register(blocking).register(grouped)
    for name in ("blocking", "grouped"):
        with pytest.raises(type(stop)):
            executor.execute_all([call(name)])
        with pytest.raises(type(stop)):
            asyncio.run(executor.aexecute_all([call(name)]))


def test_the_executors_config_guards_plain_functions():
    def broken() -> dict:
        return {"error": "down"}

    executor = OpenAIToolExecutor(GuardConfig(verify_response=True)).register(broken)
    assert "rejected" in json.loads(executor.execute(call("broken")))["error"]


def test_an_async_tool_needs_the_async_form_inside_a_loop():
    async def ping():
        return "pong"

    async def main():
        with pytest.raises(TypeError, match="aexecute_all"):
            executor.execute(call("ping"))
        return await executor.aexecute(call("ping"))

    executor = OpenAIToolExecutor().register(ping)
    assert asyncio.run(main()) == executor.execute(call("ping")) == '"pong"'


@pytest.fixture
def booking(provider):
    first = Answer("Booking.", tools=[("book", BOOKING), ("cancel", {})])
    provider.script = lambda call: Answer("Booked.") if call.step else first
    return [{"role": "user", "content": "Book it"}]


def test_a_round_of_chat_completions(booking):
    client, executor = openai.OpenAI(), OpenAIToolExecutor().register(book)
    asked = {"model": "gpt-4o", "tools": executor.tools}
    message = client.chat.completions.create(messages=booking, **asked).choices[0].message
    results = executor.execute_all(message.tool_calls)
    assert [it["tool_call_id"] for it in results] == [it.id for it in message.tool_calls]
    assert json.loads(results[0]["content"]) == BOOKED
    last = client.chat.completions.create(messages=[*booking, message, *results], **asked)
    assert executor.execute_all(last.choices[0].message.tool_calls) == []


def test_a_round_of_responses(booking):
    client, executor = openai.OpenAI(), OpenAIToolExecutor().register(book)
    asked = {"model": "gpt-4o", "tools": executor.responses_tools}
    output = client.responses.create(input=booking, **asked).output
    results = executor.execute_all(output)
    assert json.loads(results[0]["output"]) == BOOKED
    last = client.responses.create(input=[*booking, *output, *results], **asked)
    assert last.output_text == "Booked."


def test_a_round_of_messages(booking):
    client, executor = anthropic.Anthropic(), AnthropicToolExecutor().register(book)
    asked = {"model": "claude-sonnet-5-6", "max_tokens": 500, "tools": executor.tools}
    content = client.messages.create(messages=booking, **asked).content
    results = asyncio.run(executor.aexecute_all(content))
    assert json.loads(results[0]["content"]) == BOOKED
    assert [it.get("is_error") for it in results] == [None, True]
    booking += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
    assert client.messages.create(messages=booking, **asked).content[0].text == "Booked."


def test_an_async_tool_under_a_plain_decorator_is_awaited():
    async def double(number: int) -> int:
        return 2 * number

    logged = functools.wraps(double)(lambda **arguments: double(**arguments))
    executor = OpenAIToolExecutor().register(logged)
    call = {"id": "1", "function": {"name": "double", "arguments": '{"number": 4}'}}
    assert executor.execute(call) == asyncio.run(executor.aexecute(call)) == "8"
