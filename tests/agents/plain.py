"""Hand-written model calls, for tests where an SDK would only add its import time."""

import os
import threading

import httpx2

client = httpx2.Client(timeout=None, limits=httpx2.Limits(max_connections=None))


def request(prompt="hello", api="chat", cap=1000, stream=False, **fields):
    """The `url` and `json` of one call. A `cap` of None asks for all that the model can write."""
    root = os.environ["OPENAI_BASE_URL"].removesuffix("/v1")
    messages = [{"role": "user", "content": str(prompt)}]
    if api == "gemini":
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        body = {"contents": [{"role": "user", "parts": [{"text": str(prompt)}]}]}
        if cap:
            body["generationConfig"] = {"maxOutputTokens": cap}
        return {"url": f"{root}/v1beta/models/gemini-4-argon:{method}", "json": body | fields}
    path, body = {
        "chat": ("chat/completions", {"messages": messages, "max_completion_tokens": cap}),
        "responses": ("responses", {"input": messages, "max_output_tokens": cap}),
        "messages": ("messages", {"messages": messages, "max_tokens": cap or 128_000}),
    }[api]
    model = "claude-sonnet-5-6" if api == "messages" else "gpt-6.2-sol"
    body = {"model": model, "stream": stream, **body, **fields}
    return {"url": f"{root}/v1/{path}", "json": {k: v for k, v in body.items() if v}}


def ask(*args, **kwargs):
    """One call, read to its end."""
    return client.post(**request(*args, **kwargs))


def open_stream(*args, **kwargs):
    """A streamed call of which nothing has been read yet."""
    built = client.build_request("POST", **request(*args, stream=True, **kwargs))
    return client.send(built, stream=True)


def in_threads(count, work):
    threads = [threading.Thread(target=work, args=(number,)) for number in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def say(*words):
    """One write, so that lines from several threads and processes stay whole."""
    os.write(1, " ".join(map(str, words)).encode() + b"\n")
