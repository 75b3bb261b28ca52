"""`agentguard watch`."""

import time

from agentguard.cli.period import RunId

REFRESH_SECONDS = 0.5


def watch_command(run: RunId = None) -> None:
    """Follow a live run from another terminal. Ctrl-C ends the view, not the run."""
    from agentguard.paths import home
    from agentguard.report.live import following
    from agentguard.report.screen import Screen
    from agentguard.report.terminal import run_report
    from agentguard.report.text import write_stdout
    from agentguard.store import Store

    with following() as show:
        while True:
            began = time.monotonic()
            with Store.open(home()) as store:
                found = store.find(run, prefer_running=True)
                if not found.running:
                    report = run_report(found, Screen(), full=True)
                    break
                run = found.record.id
                show(found)
            # A very long run is slower to add up, and its agent needs the processor more.
            time.sleep(max(REFRESH_SECONDS, 4 * (time.monotonic() - began)))
    write_stdout([report])
