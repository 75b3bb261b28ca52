"""The task and the one tool that every framework's agent gets."""

import asyncio
import hashlib
import sys

TASK = "Find out who rang the bell."
MAX_STEPS = 500  # out of the way, so that agentguard is what stops a runaway


def read_page(number: int) -> str:
    """Read one page of the book.

    Args:
        number: The number of the page.
    """
    digest = hashlib.sha512(str(number).encode()).digest()
    letters = "".join(chr(ord("a") + byte % 26) for byte in digest[:48])
    return " ".join(letters[start : start + 6] for start in range(0, 48, 6))


def run_named(functions):
    """Run the function that the first argument names, with the other arguments."""
    outcome = functions[sys.argv[1]](*sys.argv[2:])
    if asyncio.iscoroutine(outcome):
        asyncio.run(outcome)
