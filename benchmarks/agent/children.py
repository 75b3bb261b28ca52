"""Python processes that the agent starts."""

import subprocess
import sys
import time


def run(source: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", source], check=True)
    return time.perf_counter() - began
