"""Runs in the agent's interpreter, in the place of its script. It imports no SDK."""

import contextlib
import json
import os
import platform
import sys


def main() -> None:
    versions = {}
    if sys.version_info >= (3, 8):  # noqa: UP036
        from importlib import metadata

        for name in sys.argv[1:]:
            with contextlib.suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
    answer = {
        "python": f"Python {platform.python_version()} at {sys.executable}",
        # Wrapping this is the last step of the shim's start.
        "has_shim": os.putenv.__module__.startswith("_agentguard_shim"),
        "versions": versions,
    }
    print("agentguard-probe:" + json.dumps(answer))


if __name__ == "__main__":
    main()
