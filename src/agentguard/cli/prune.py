"""`agentguard prune`."""

from typing import Annotated

import typer

from agentguard.cli.period import Name, moment


def prune_command(
    older_than: Annotated[
        str,
        typer.Option(metavar="WHEN", help="Runs that ended before then: 30d or 2027-01-31."),
    ],
    name: Name = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
) -> None:
    """Delete the records of old runs. Live runs and pools are left alone."""
    from agentguard.paths import home
    from agentguard.report.words import local_time, plural
    from agentguard.store import Store

    before = moment("--older-than", older_than)
    with Store.open(home(), write=True) as store:
        runs = plural(store.prune(before, name, dry_run=dry_run), "run")
    print(
        f"{'Would delete' if dry_run else 'Deleted'} {runs} that ended before {local_time(before)}."
    )
