"""The typer application. `run` is in it only to be listed: app.py calls it directly."""

from importlib import import_module
from typing import Annotated

import typer

from agentguard.errors import ConfigError

# Each is the function NAME_command, or the group NAME_app, in the module cli/NAME.py.
COMMANDS = ("run", "report", "list", "watch", "replay", "init", "prices", "prune", "doctor", "demo")


def dispatch(arguments: list[str]) -> int | None:
    chosen = arguments[0] if arguments[0] in COMMANDS else None
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_agentguard)
    for name in [chosen] if chosen else COMMANDS:
        module = import_module(f"agentguard.cli.{name}")
        if group := getattr(module, f"{name}_app", None):
            app.add_typer(group, name=name)
        else:
            # doctor's options end where the agent's command begins, with or without `--`.
            settings = {"allow_interspersed_args": name != "doctor"}
            app.command(name, context_settings=settings)(getattr(module, f"{name}_command"))
    try:
        code: int | None = app(arguments, prog_name="agentguard", standalone_mode=False)
    except typer.TyperException as error:
        command = f"agentguard {chosen}" if chosen else "agentguard"
        raise ConfigError(f"{error.format_message()} See {command} --help.") from None
    except typer.Abort:
        raise KeyboardInterrupt from None
    except SystemExit as ending:
        if isinstance(ending.__context__, BrokenPipeError):  # typer would exit 1, as for a failure
            raise ending.__context__ from None
        raise
    return code


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"agentguard {version('agentguard-supervisor')}")
        raise typer.Exit


def _agentguard(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A hard cost cap, loop detection and a final stop for unedited AI agents.

    Start with: agentguard run --max-cost 1 -- python my_agent.py
    """
