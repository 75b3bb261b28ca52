"""`agentguard init`."""

from pathlib import Path

from agentguard.errors import ConfigError

STARTER = """\
# Limits for `agentguard run` in this folder and below. Flags and AGENTGUARD_* variables win over
# this file. Saving it tightens the limits of a running agent. "none" lifts a limit.

max-cost = 10                  # US dollars for one run
# max-tokens = "2M"
# max-calls = 500
# max-duration = "1h"
# idle-timeout = "10m"
# max-rate = 2                 # US dollars a minute

# on-limit = "ask"             # at a terminal, ask before stopping
# on-loop = "stop"             # or strict, warn, off
# allow-repeat = ["get_job_status"]

# pool = "team=50/day"         # one cap for every run that names it

# price.my-model = "2.50/10"   # US dollars per million input/output tokens
"""


def init_command() -> None:
    """Write a starter agentguard.toml in this folder."""
    from agentguard.config.files import FILE_NAME, find_file

    if existing := find_file(Path.cwd()):
        raise ConfigError(f"{existing} already holds the settings for this folder; edit it instead")
    try:
        with open(FILE_NAME, "x", encoding="utf-8") as file:
            file.write(STARTER)
    except OSError as error:
        raise ConfigError(f"cannot write {FILE_NAME}: {error.strerror}") from None
    print(f"Wrote {FILE_NAME}, with a cap of $10 a run.")
    print("Next: agentguard run -- python my_agent.py")
