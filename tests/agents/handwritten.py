"""`handwritten.py LIBRARY`: calls a model without an SDK, whole and streamed by turns, forever."""

import asyncio
import importlib
import itertools
import json
import sys
import zlib
from urllib.parse import urlsplit

from plain import request

library, _, style = sys.argv[1].partition("-")
http = importlib.import_module(library)
calls = (request(f"question {n}", cap=2000, stream=n % 2 == 1) for n in itertools.count())


def check(text):
    assert "Answer" in text, text
    assert '"choices":[]' not in text, "the usage chunk was not asked for"


async def with_aiohttp():
    async with http.ClientSession() as session:
        for call in calls:
            async with session.post(**call) as response:
                if call["json"].get("stream"):
                    check(b"".join([line async for line in response.content]).decode())
                else:
                    check(str(await response.json()))


async def with_async_client():
    async with http.AsyncClient() as client:
        for call in calls:
            check((await client.post(**call)).text)


def with_requests():
    for call in calls:
        response = http.post(**call, stream=call["json"].get("stream", False))
        check(b"".join(response.iter_lines()).decode())


def with_client():
    with http.Client() as client:
        for call in calls:
            check(client.post(**call).text)


def check_file(response):
    content = response.read()
    check((zlib.decompress(content, 31) if content[:2] == b"\x1f\x8b" else content).decode())


def with_urllib():
    for call in calls:
        check_file(http.urlopen(call["url"], json.dumps(call["json"]).encode()))


def with_one_connection():
    connection = None
    for call in calls:
        url = urlsplit(call["url"])
        connection = connection or http.HTTPConnection(url.netloc)
        connection.request("POST", url.path, json.dumps(call["json"]))
        check_file(connection.getresponse())


if library == "urllib.request":
    with_urllib()
elif library == "http.client":
    with_one_connection()
elif library == "aiohttp":
    asyncio.run(with_aiohttp())
elif library == "requests":
    with_requests()
elif style == "async":
    asyncio.run(with_async_client())
else:
    with_client()
