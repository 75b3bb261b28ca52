"""`agentguard doctor`."""

import sys
from typing import Annotated

import typer

from agentguard.config import load_settings
from agentguard.errors import AgentGuardError, ConfigError
from agentguard.record import EXIT_CODES, StopReason


def doctor_command(
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND", hidden=True)] = None,
    upstream: Annotated[
        list[str] | None, typer.Option(metavar="PROVIDER=URL", help="As for run.")
    ] = None,
    gateway: Annotated[bool | None, typer.Option(help="As for run.", show_default=False)] = None,
    config: Annotated[str | None, typer.Option(metavar="PATH", help="As for run.")] = None,
) -> None:
    """Say what a run would see of a command, without running it."""
    if sys.platform == "win32":
        raise AgentGuardError("doctor, like run, needs Linux or macOS.")
    settings = load_settings({"upstream": upstream, "gateway": gateway, "config": config})
    if not command:
        raise ConfigError("name a command, as in: agentguard doctor -- python my_agent.py")

    from agentguard.doctor import diagnose
    from agentguard.report.doctor import diagnosis_view
    from agentguard.report.text import write_stdout

    diagnosis = diagnose(command, settings)
    write_stdout([diagnosis_view(diagnosis)])
    if diagnosis.gap:
        raise typer.Exit(EXIT_CODES[StopReason.UNMONITORED])
