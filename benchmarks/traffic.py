"""Measures the decoders on recorded provider traffic, and times them.

    python benchmarks/traffic.py traffic.jsonl.gz [bedrock-streams.jsonl.gz]

Each line of a file is one exchange: `method`, `url`, `request_body`, `status`, `content_type`,
`response_body` or `response_body_base64`, and optionally the `expected` token counts.
"""

import argparse
import base64
import gzip
import json
import time
import timeit
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from agentguard import wire
from agentguard.budget.inputs import InputMemory
from agentguard.engine.meter import ASSUMED_MAX_OUTPUT
from agentguard.pricing import PriceBook
from agentguard.wire.model import Kind, Reply, Request

Exchange = dict[str, Any]
CHAT_URL = "https://api.openai.com/v1/chat/completions"


def exchanges(path: Path) -> Iterator[Exchange]:
    with gzip.open(path) as lines:
        yield from map(json.loads, lines)


def reply_bytes(exchange: Exchange) -> bytes:
    if "response_body_base64" in exchange:
        return base64.b64decode(exchange["response_body_base64"])
    return exchange["response_body"].encode()


def decode(exchange: Exchange) -> tuple[Request, Reply] | None:
    body = exchange["request_body"].encode()
    request = wire.read_request(exchange["method"], exchange["url"], body)
    if request is None:
        return None
    reader = wire.ReplyReader(request, exchange["content_type"] or "")
    reader.feed(reply_bytes(exchange))
    return request, reader.reply()


class Scores:
    """For each question, how often it was asked and how often the answer was yes."""

    def __init__(self) -> None:
        self.asked: Counter[str] = Counter()
        self.passed: Counter[str] = Counter()

    def add(self, question: str, passed: bool) -> None:
        self.asked[question] += 1
        self.passed[question] += passed


def score(recorded: Iterable[Exchange]) -> Scores:
    scores, prices, memory = Scores(), PriceBook(), InputMemory()
    for exchange in recorded:
        decoded = decode(exchange)
        scores.add("recognised", decoded is not None)
        request, reply = decoded or (None, Reply())
        usage = reply.usage if reply.complete else None
        if expected := exchange.get("expected"):
            wanted = (expected["input_tokens"], expected["output_tokens"])
            found = usage and (usage.input_tokens, usage.output_tokens)
            scores.add("tokens as expected", found == wanted)
        if request is None or request.kind is not Kind.CALL or exchange["status"] != 200:
            continue
        scores.add("usage found in a successful reply", usage is not None)
        if usage is None:
            continue
        bounds = {"first call": InputMemory().bound(request), "with memory": memory.bound(request)}
        memory.learn(request, reply)
        group = "provider-side tools" if request.prompt.tool_tokens else "no provider-side tool"
        for when, bound in bounds.items():
            scores.add(f"input within its bound, {group}, {when}", usage.input_tokens <= bound)
            covered = _is_covered(request, reply, bound, prices)
            if covered is not None:
                scores.add(f"cost within its reservation, {group}, {when}", covered)
    return scores


def _is_covered(request: Request, reply: Reply, bound: int, prices: PriceBook) -> bool | None:
    """None for a model with no price."""
    now = time.time()
    price = prices.find(request.model, request.host, now)
    if price is None or reply.usage is None:
        return None
    upfront, per_token = price.ceiling(request, bound, request.tier)
    cap = request.output_cap
    if cap is None:
        cap = price.max_output_tokens or ASSUMED_MAX_OUTPUT
    cost = sum(
        (prices.find(usage.model or reply.model or "", request.host, now) or price).cost(usage)
        for usage in (reply.usage, *reply.extra_usage)
    )
    return cost <= upfront + per_token * cap * request.choices


def _microseconds(job: Callable[[], object], runs: int) -> float:
    return min(timeit.repeat(job, number=runs, repeat=7)) / runs * 1e6


def time_request(kilobytes: int) -> float:
    """One step of an agent: the history is known, and the last message is new."""
    history = [
        {"role": "user", "content": f"{n} " + "Some words of an earlier turn. " * 31}
        for n in range(kilobytes)
    ]
    body = json.dumps({"model": "gpt-4o", "messages": [*history, {"role": "user", "content": "@"}]})
    head, tail = body.encode().split(b"@")
    runs = max(2, 500 // kilobytes)
    bodies = iter([b"%b%d%b" % (head, n, tail) for n in range(7 * runs + 1)])
    memory = InputMemory()
    first = wire.read_request("POST", CHAT_URL, next(bodies))
    reader = wire.ReplyReader(first)
    reader.feed(b'{"usage": {"prompt_tokens": %d, "completion_tokens": 9}}' % (len(body) // 4))
    memory.learn(first, reader.reply())
    return _microseconds(
        lambda: memory.bound(wire.read_request("POST", CHAT_URL, next(bodies))), runs
    )


def time_stream(chunks: int) -> float:
    body = b'{"model": "gpt-4o", "stream": true, "messages": []}'
    request = wire.read_request("POST", CHAT_URL, body)
    choice = {"index": 0, "delta": {"content": " word"}, "logprobs": None, "finish_reason": None}
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}
    event = b"data: %b\n\n" % json.dumps(chunk | {"choices": [choice]}).encode()

    def read() -> None:
        reader = wire.ReplyReader(request, "text/event-stream")
        for _ in range(chunks):
            reader.feed(event)
        reader.reply()

    return _microseconds(read, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recordings", nargs="*", type=Path)
    for path in parser.parse_args().recordings:
        print(path.name)
        scores = score(exchanges(path))
        for question, asked in sorted(scores.asked.items()):
            passed = scores.passed[question]
            print(f"  {question:<66}{passed:>5} of {asked:<5}{passed / asked:>7.1%}")
    print("time")
    for kilobytes in (1, 100, 1_000, 10_000):
        print(f"  read and bound a {kilobytes:,} KB request: {time_request(kilobytes):,.0f} µs")
    for chunks in (2_000, 20_000):
        print(f"  read a stream of {chunks:,} chunks: {time_stream(chunks):,.0f} µs")


if __name__ == "__main__":
    main()
