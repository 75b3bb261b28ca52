"""`agentguard list`."""

from typing import Annotated

import typer

from agentguard.cli.period import Name, Since, Until, period

LATEST = 20


def list_command(
    since: Since = None,
    until: Until = None,
    name: Name = None,
    all_: Annotated[bool, typer.Option("--all", help=f"Not only the latest {LATEST}.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print all as a JSON array.")] = False,
) -> None:
    """List runs, the latest first."""
    from agentguard.paths import home
    from agentguard.report.as_json import runs_json
    from agentguard.report.text import write_stdout
    from agentguard.store import RunFilter, Store

    which = RunFilter(*period(since, until), name)
    filtered = which != RunFilter()
    with Store.open(home()) as store:
        if json:
            write_stdout(runs_json(store.runs(which)))
        elif runs := list(store.runs(which, None if all_ or filtered else LATEST)):
            from agentguard.report.history_terminal import run_list
            from agentguard.report.screen import Screen

            write_stdout(run_list(runs, sum(store.endings(which).values()), Screen()))
        else:
            print("No runs match." if filtered else "No runs yet. Try: agentguard run -- COMMAND")
