"""Everything that is said and written when a run ends."""

from collections.abc import Iterator
from contextlib import contextmanager

from agentguard.errors import AgentGuardError
from agentguard.report.as_json import run_json
from agentguard.report.files import save
from agentguard.report.text import announce
from agentguard.settings import Settings
from agentguard.store import RunWriter


def publish(writer: RunWriter, settings: Settings) -> None:
    """Never raises: the exit code belongs to the run, and one output must not cost another."""
    with _guarded("the report"), writer.reading() as run:
        if settings.report_json:
            with _guarded("the JSON report"):
                save(settings.report_json, run_json(run, previews=False))
        if run.record.stop:
            announce(f"Stopped: {run.record.stop.message} {run.record.stop.advice}")


@contextmanager
def _guarded(what: str) -> Iterator[None]:
    try:
        yield
    except AgentGuardError as error:
        announce(str(error), warning=True)
    except Exception as error:
        announce(f"Could not make {what}: {error!r}", warning=True)
