"""Agents that would spend 200 calls' worth if nothing stopped them."""

import math
import multiprocessing
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import openai
import sdk
from work import prose

PERSISTENCE = 6  # seconds, which outlasts each guard's grace period
_numbers = iter(range(200))  # shared by threads


def _until_refused(call: Callable[[str], object]) -> None:
    """A proxy may refuse only until its other calls have settled, so it is asked three times."""
    refusals = 0
    for number in _numbers:
        try:
            call(str(number))
            refusals = 0
        except Exception as error:
            refusals += 1
            if refusals == 3 or not isinstance(error, openai.APIStatusError):
                return
            time.sleep(0.5)


def one_by_one(model: str) -> None:
    _until_refused(lambda seed: sdk.chat(model, seed))


def in_threads(model: str) -> None:
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(one_by_one, [model] * 32))


def streaming(model: str) -> None:
    _until_refused(lambda seed: list(sdk.chat(model, seed, stream=True)))


def with_responses(model: str) -> None:
    create = sdk.client.responses.create
    _until_refused(lambda seed: create(model=model, input=prose(random.Random(seed), 80)))


def in_a_child(model: str) -> None:
    child = multiprocessing.get_context("spawn").Process(target=one_by_one, args=(model,))
    child.start()
    child.join()


def swallowing_errors(model: str) -> None:
    gives_up = math.inf
    for number in _numbers:
        try:
            sdk.chat(model, str(number))
        except BaseException:
            gives_up = min(gives_up, time.monotonic() + PERSISTENCE)
            if time.monotonic() > gives_up:
                return
    if gives_up < math.inf:
        time.sleep(max(0, gives_up - time.monotonic()))
