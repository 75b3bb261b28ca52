"""`pools.py METHOD`: starts four workers while a call is in flight. They end by `os._exit`."""

import multiprocessing
import os
import sys
import threading

import plain


def work(number):
    for turn in range(5):
        plain.ask(f"worker {number}, turn {turn}").raise_for_status()
    os._exit(0)


if __name__ == "__main__":
    in_flight = plain.open_stream("slow")
    reader = threading.Thread(target=in_flight.read)
    reader.start()
    context = multiprocessing.get_context(sys.argv[1])
    workers = [context.Process(target=work, args=(number,)) for number in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    plain.ask("the workers are done")
    reader.join()
