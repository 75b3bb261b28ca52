"""Python runs this at start-up, because `agentguard run` puts its folder on PYTHONPATH."""

import os
import sys

# Private, since the agent may have another package named agentguard.
PACKAGE = "_agentguard_shim"


def _boot() -> None:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    try:
        if PACKAGE not in sys.modules:
            package = sys.modules[PACKAGE] = type(sys)(PACKAGE)
            package.__path__ = [os.path.dirname(folder)]
            __import__(PACKAGE + ".start", fromlist=["start"]).start(folder)
    finally:
        _run_the_users_own()


def _run_the_users_own() -> None:
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
        sys.modules["sitecustomize"] = ours


_boot()
