"""`agentguard run`. It parses with argparse: typer would load pydantic before the agent starts."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from agentguard.config import load_settings
from agentguard.errors import AgentGuardError, ConfigError
from agentguard.units import did_you_mean

# Values stay text here: config reads flags, variables and files with the same parsers.
OPTIONS = {
    "limits": {
        "--max-cost USD|none": "The hard cap. Default: 10.",
        "--max-tokens N": "Input and output tokens, such as 500k.",
        "--max-calls N": "Requests that reach a provider.",
        "--max-duration TIME": "Wall time, such as 1h30m.",
        "--idle-timeout TIME": "Time with no model traffic.",
        "--max-rate USD": "Spend within any one minute.",
        "--pool NAME=USD/PERIOD": "A cap shared across runs: team=50/day.",
        "--pool-url URL": "Keep the pool in Redis or Valkey.",
    },
    "stopping": {
        "--on-loop MODE": "stop (default), strict, warn or off.",
        "--allow-repeat TOOL": "Let this tool repeat, as in polling.",
        "--on-limit MODE": "stop (default), or ask at the terminal.",
        "--allow-raise": "Let edits of the config file raise limits.",
        "--kill-after TIME": "Grace before KILL. Default: 5s.",
    },
    "metering": {
        "--price MODEL=IN/OUT": "USD per million tokens.",
        "--cost-per-call USD": "For models that have no price.",
        "--strict": "Exit 121 if anything goes unseen.",
        "--allow-unmetered": "Let batches and the like past the cap.",
        "--upstream PROVIDER=URL": "Where the gateway forwards.",
        "--gateway": "Guard non-Python programs. Default: on.",
    },
    "output": {
        "--report-json PATH": "Write the report as JSON.",
        "--junit-xml PATH": "Write the report as JUnit XML.",
        "--github": "GitHub Actions outputs. Default: on.",
        "--name LABEL": "A label to find the run by.",
        "--quiet": "Print nothing but a stop.",
    },
    "settings": {"--config PATH": "Default: agentguard.toml."},
}
REPEATABLE = ("--allow-repeat", "--price", "--upstream")
ON_BY_DEFAULT = ("--gateway", "--github")


def run_command() -> NoReturn:
    """Run an agent under a hard cap, and stop it if it loops."""
    flags = _parse(sys.argv[sys.argv.index("run") + 1 :])
    command = flags.pop("command")
    command = command[1:] if command[:1] == ["--"] else command
    if sys.platform == "win32":
        raise AgentGuardError("run needs Linux or macOS. On Windows, use WSL or the library.")
    settings = load_settings(flags)
    if not command:
        raise ConfigError("name a command, as in: agentguard run -- python my_agent.py")

    from agentguard.supervisor.launch import supervise, was_interrupted_by
    from agentguard.supervisor.signals import die_of_interrupt

    record = supervise(command, settings)
    if was_interrupted_by(record, signal.SIGINT):
        die_of_interrupt()
    # Everything is written. Tearing the interpreter down would only keep the user waiting.
    os._exit(125 if record.exit_code is None else record.exit_code)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "--max-cost: expected" in message:
            message += ". If you typed $5, the shell swallowed it: leave out the $"
        raise ConfigError(f"{message}. See agentguard run --help.")


def _parse(arguments: Sequence[str]) -> dict[str, list[str]]:
    parser = _Parser(
        prog="agentguard run",
        usage="%(prog)s [OPTIONS] -- COMMAND...",
        description=run_command.__doc__,
        allow_abbrev=False,
        formatter_class=lambda prog: argparse.HelpFormatter(prog, max_help_position=30, width=80),
    )
    known = []
    for title, options in OPTIONS.items():
        group = parser.add_argument_group(title)
        for usage, help in options.items():
            flag, _, metavar = usage.partition(" ")
            known.append(flag)
            if metavar:
                action = "append" if flag in REPEATABLE else "store"
                group.add_argument(flag, action=action, metavar=metavar, help=help)
            elif flag in ON_BY_DEFAULT:
                group.add_argument(flag, action=argparse.BooleanOptionalAction, help=help)
            else:
                group.add_argument(flag, action="store_const", const=True, help=help)
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    flags, unknown = parser.parse_known_args(arguments)
    for word in unknown:
        flag = word.partition("=")[0]  # its value may be a secret
        raise ConfigError(f"unknown option {flag}{did_you_mean(flag, known)}")
    return vars(flags)
