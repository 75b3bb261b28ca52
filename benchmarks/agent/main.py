"""The agent: it runs the functions in this folder that the benchmark names on a socket."""

import os
import pkgutil
import sys
from multiprocessing.connection import Client


def main() -> None:
    sys.path.insert(0, os.path.dirname(__file__))  # which `python -I` and some runners leave out
    with Client(sys.argv[1]) as benchmark:
        while True:
            try:
                function, arguments = benchmark.recv()
            except EOFError:
                return
            benchmark.send(pkgutil.resolve_name(function)(*arguments))


if __name__ == "__main__":
    main()
