"""Uses the SDKs in every style, and prints all that a program could notice about the replies."""

import asyncio
import re

import anthropic
import openai
import pydantic

HELLO = [{"role": "user", "content": "hello"}]
CHAT = {"model": "gpt-6.2-sol", "messages": HELLO}
RESPONSE = {"model": "gpt-6.2-sol", "input": "hello", "max_output_tokens": 1000}
MESSAGE = {"model": "claude-sonnet-5-6", "messages": HELLO, "max_tokens": 1000}
FAILING = {"messages": [{"role": "user", "content": "fail"}]}


class City(pydantic.BaseModel):
    name: str


def show(thing):
    print(type(thing), re.sub(r"(created\w*\W+)\d+", r"\1", repr(thing)))


def show_http(response):
    print(type(response), response.status_code, response.headers.get("content-encoding"))
    print(sorted(response.headers), response.request.url.path, response.http_version)


def endpoints(gpt, claude):
    return [(gpt.chat.completions, CHAT), (gpt.responses, RESPONSE), (claude.messages, MESSAGE)]


def observe(gpt, claude):
    show(gpt.chat.completions.parse(**CHAT, response_format=City).choices[0].message.parsed)
    show(gpt.responses.parse(**RESPONSE, text_format=City).output_parsed)
    for endpoint, request in endpoints(gpt, claude):
        show(endpoint.create(**request))
        show(list(endpoint.create(**request, stream=True)))
        with endpoint.stream(**request) as events:
            show(list(events))
        raw = endpoint.with_raw_response.create(**request)
        show_http(raw.http_response)
        show(raw.parse())
        print(raw.elapsed.total_seconds() > 0)
        for stream in (False, True):
            with endpoint.with_streaming_response.create(**request, stream=stream) as response:
                show_http(response.http_response)
                show(list(response.iter_lines()))
    for endpoint, request in [(gpt.chat.completions, CHAT), (claude.messages, MESSAGE)]:
        try:
            endpoint.create(**request | FAILING)
        except (openai.APIStatusError, anthropic.APIStatusError) as error:
            show(error)
            show_http(error.response)


async def observe_async(gpt, claude):
    show((await gpt.responses.parse(**RESPONSE, text_format=City)).output_parsed)
    for endpoint, request in endpoints(gpt, claude):
        show(await endpoint.create(**request))
        show([chunk async for chunk in await endpoint.create(**request, stream=True)])
        async with endpoint.stream(**request) as events:
            show([event async for event in events])
        show_http((await endpoint.with_raw_response.create(**request)).http_response)
        async with endpoint.with_streaming_response.create(**request, stream=True) as response:
            show([line async for line in response.iter_lines()])
    try:
        await gpt.chat.completions.create(**CHAT | FAILING)
    except openai.APIStatusError as error:
        show(error)


observe(openai.OpenAI(), anthropic.Anthropic())
asyncio.run(observe_async(openai.AsyncOpenAI(), anthropic.AsyncAnthropic()))
