"""`spender.py SDK SCENARIO`: does ever new work, in one of many ways, until it is stopped."""

import asyncio
import os
import random
import signal
import string
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from sdks import SDKS

CAP = 2000


def new_text(words=8):
    return " ".join("".join(random.choices(string.ascii_lowercase, k=7)) for _ in range(words))


def sequential(sdk, cap=CAP):
    while True:
        sdk.ask([new_text()], cap)


def threads(sdk, cap=CAP):
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(sequential, [sdk] * 32, [cap] * 32))


def tasks(sdk):
    async def work():
        while True:
            await sdk.ask_async([new_text()], CAP)

    async def all_work():
        await asyncio.gather(*(work() for _ in range(120)))

    asyncio.run(all_work())


def forks(sdk):
    sdk.ask([new_text()], CAP)
    os.fork()
    os.fork()
    sequential(type(sdk)())  # a client's connections cannot be shared with a fork


def scrubbed_child(sdk):
    needed = {k: v for k, v in os.environ.items() if k.endswith(("_BASE_URL", "_API_KEY"))}
    subprocess.run([sys.executable, __file__, sys.argv[1], "sequential"], env=needed)


def streams(sdk):
    while True:
        list(sdk.stream([new_text()], CAP))


def abandoned_streams(sdk):
    while True:
        for _ in sdk.stream([new_text()], CAP):
            break


def no_output_cap(sdk):
    sequential(sdk, cap=None)


def huge_output_cap(sdk):
    sequential(sdk, cap=128_000)


def uncapped_threads(sdk):
    threads(sdk, cap=None)


def growing_history(sdk):
    history = []
    while True:
        history.append(new_text(words=500))
        history.append(sdk.ask(history, CAP))


def stubborn(sdk):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while True:
        with suppress(BaseException):
            sequential(sdk)
        time.sleep(0.01)


if __name__ == "__main__":
    globals()[sys.argv[2]](SDKS[sys.argv[1]]())
