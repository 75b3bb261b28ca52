"""Chooses the command, and turns whatever goes wrong into a message and an exit code."""

import os
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from agentguard.errors import AgentGuardError
from agentguard.report.text import announce, write_stderr

# Each is the function NAME_command, or the group NAME_app, in the module cli/NAME.py.
COMMANDS = ("run", "report", "list", "watch", "replay", "init", "prices", "prune", "doctor", "demo")
# Options end where the agent's command begins, with or without `--`.
WRAPPERS = {"run", "doctor"}
OUR_FAILURE = 125


def main() -> NoReturn:
    arguments = sys.argv[1:] or ["--help"]
    try:
        code = _app(arguments[0])(arguments, prog_name="agentguard", standalone_mode=False)
    except AgentGuardError as error:
        announce(f"error: {error}")
        code = error.exit_code
    except typer.TyperException as error:
        command = f" {arguments[0]}" if arguments[0] in COMMANDS else ""
        announce(f"error: {error.format_message()} See agentguard{command} --help.")
        code = OUR_FAILURE
    except (KeyboardInterrupt, typer.Abort):
        code = 130
    except BrokenPipeError:
        os._exit(141)  # as if by SIGPIPE; a normal exit would try to flush again
    except Exception:
        import traceback

        write_stderr(traceback.format_exc())
        announce("error: agentguard itself failed. Please report the trace above.")
        code = OUR_FAILURE
    sys.exit(code or 0)


def _app(chosen: str) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_agentguard)
    # Only the chosen command is loaded: every run waits for this.
    for name in [chosen] if chosen in COMMANDS else COMMANDS:
        module = import_module(f"agentguard.cli.{name}")
        if group := getattr(module, f"{name}_app", None):
            app.add_typer(group, name=name)
        else:
            settings = {"allow_interspersed_args": name not in WRAPPERS}
            app.command(name, context_settings=settings)(getattr(module, f"{name}_command"))
    return app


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
