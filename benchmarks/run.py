"""Measure agentguard beside its peers, and print the tables as Markdown.

Each peer is installed from PyPI into an environment of its own under .envs/, and talks only to a
provider on loopback. Exits 1 if something could not be measured; a missed target is only printed.
"""

import argparse
import importlib
import os
import platform
import signal
import sys
import time
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # for its harness

from rig.guards import OPENAI, PEERS
from rig.page import Page

SECTIONS = (
    "overspend",
    "latency",
    "streams",
    "threads",
    "startup",
    "library",
    "memory",
    "commands",
)


def describe_machine() -> str:
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return (
        f"Measured on {time.strftime('%Y-%m-%d')}: {next(names, platform.machine())}, "
        f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GB, "
        f"{platform.system()}, Python {platform.python_version()}, {OPENAI.replace('==', ' ')}. "
        f"The load average was {os.getloadavg()[0]:.1f} at the start."
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="only these")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rounds")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that contenders are ended too
    page = Page(options.scale, left_out=set(PEERS) - set(options.peers))
    page.say(describe_machine())
    page.say(
        "The contenders stay alive together and take short turns, in a shuffled order. A figure is "
        "the median over those rounds, with the quartiles in brackets; an added time is the median "
        "of the differences within a round. A guard gets no figure unless its own record agrees "
        "with the provider's."
    )
    for name in options.sections or SECTIONS:
        began = time.monotonic()
        importlib.import_module(f"sections.{name}").measure(page)
        print(f"({name} took {time.monotonic() - began:.0f} s)", file=sys.stderr)
    page.print_targets()
    return int(page.has_failures)


if __name__ == "__main__":
    sys.exit(main())
