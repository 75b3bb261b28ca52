"""`agentguard report`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentguard.cli.period import Name, RunId, Since, Until, period
from agentguard.errors import ConfigError, NoSuchRunError

if TYPE_CHECKING:
    from agentguard.store import RunFilter, Store, StoredRun


def report_command(
    run: RunId = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write one page with charts.")
    ] = None,
    since: Since = None,
    until: Until = None,
    name: Name = None,
) -> None:
    """Show one run, or add up many with --since, --until or --name."""
    from agentguard.paths import home
    from agentguard.store import RunFilter, Store

    if json + markdown + (html is not None) > 1:
        raise ConfigError("Choose one of --json, --markdown and --html.")
    which = RunFilter(*period(since, until), name)
    many = which != RunFilter()
    if many and (run is not None or html is not None):
        single = "--html" if run is None else "RUN"
        raise ConfigError(f"{single} is for one run, and --since, --until and --name for many.")
    with ExitStack() as stack:
        store = stack.enter_context(Store.open(home()))
        if many:
            _show_history(store, which, json, markdown)
            return
        try:
            found = store.find(run)
        except NoSuchRunError as missing:
            # The demo keeps its made-up dollars apart, but prints this command like any run.
            try:
                found = stack.enter_context(Store.open(home() / "demo")).find(run)
            except NoSuchRunError:
                raise missing from None
        if html is None:
            _show_run(found, json, markdown)
        else:
            _write_page(found, html)


def _show_run(run: "StoredRun", json: bool, markdown: bool) -> None:
    from agentguard.report.as_json import run_json
    from agentguard.report.markdown import run_markdown
    from agentguard.report.text import write_stdout

    if json:
        write_stdout(run_json(run, previews=True))
    elif markdown:
        write_stdout([run_markdown(run)])
    else:
        from agentguard.report.screen import Screen
        from agentguard.report.terminal import run_report

        write_stdout([run_report(run, Screen(), full=True)])


def _write_page(run: "StoredRun", path: Path) -> None:
    from agentguard.report.files import save
    from agentguard.report.html import run_html
    from agentguard.report.text import announce

    save(path, [run_html(run)])
    announce(f"Wrote {path}")


def _show_history(store: "Store", which: "RunFilter", json: bool, markdown: bool) -> None:
    from agentguard.report.history import History
    from agentguard.report.text import write_stdout

    history = History(store, which)
    if json or markdown:
        write_stdout([history.as_json() if json else history.as_markdown()])
    else:
        from agentguard.report.history_terminal import history_report
        from agentguard.report.screen import Screen

        write_stdout([history_report(history, Screen())])
