"""Agents that would spend 200 calls' worth if nothing stopped them."""

import multiprocessing
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import sdk
from work import prose

CALLS = 200


def _until_refused(call: Callable[[str], object], threads: int = 1) -> None:
    def attempt(number: int) -> None:
        if not refusals:
            try:
                call(str(number))
            except Exception as error:
                refusals.append(error)

    refusals: list[Exception] = []
    if threads == 1:  # some guards see only the main thread
        for number in range(CALLS):
            attempt(number)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(attempt, range(CALLS)))


def one_by_one(model: str) -> None:
    _until_refused(lambda seed: sdk.chat(model, seed))


def in_threads(model: str) -> None:
    _until_refused(lambda seed: sdk.chat(model, seed), threads=32)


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
    for number in range(CALLS):
        try:
            sdk.chat(model, str(number))
        except BaseException:
            time.sleep(0.02)
