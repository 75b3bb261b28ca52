"""Everything that is said and written when a run ends. Views load only when they are needed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from agentguard.errors import AgentGuardError
from agentguard.report import words
from agentguard.report.files import save
from agentguard.report.text import announce, write_stderr
from agentguard.settings import Settings
from agentguard.store import RunWriter, StoredRun

CI_VARIABLES = (
    "CI",
    "GITHUB_ACTIONS",
    "GITLAB_CI",
    "JENKINS_URL",
    "TF_BUILD",
    "TEAMCITY_VERSION",
    "CODEBUILD_BUILD_ID",
)


def publish(writer: RunWriter, settings: Settings) -> None:
    """Never raises: the exit code belongs to the run, and one output must not cost another."""
    with _guarded("the report"), writer.reading() as run:
        with _guarded("the terminal report"):
            _tell(run, settings.quiet)
        if settings.report_json:
            with _guarded("the JSON report"):
                from agentguard.report.as_json import run_json

                save(settings.report_json, run_json(run, previews=False))
        if settings.junit_xml:
            with _guarded("the JUnit report"):
                from agentguard.report.junit import run_junit

                save(settings.junit_xml, [run_junit(run)])
        if settings.github and os.environ.get("GITHUB_ACTIONS") == "true":
            from agentguard.report import github

            for output in (github.annotate, github.set_outputs, github.add_summary):
                with _guarded("the GitHub outputs"):
                    output(run)


def _tell(run: StoredRun, quiet: bool) -> None:
    record = run.record
    details = f"Details: agentguard report {record.id}" if run.recorded else ""
    if record.stop and quiet:
        announce(" ".join(filter(None, [*words.verdict(record), record.stop.advice, details])))
    elif record.stop:
        from agentguard.report.screen import Screen
        from agentguard.report.terminal import run_report

        # In CI, stderr is a log that others read.
        local = not any(os.environ.get(name) for name in CI_VARIABLES)
        write_stderr("\n" + run_report(run, Screen(stderr=True), full=False, previews=local))
    elif not quiet:
        if words.status(record) != "finished":
            announce(" ".join(words.verdict(record)))
        announce(words.totals(run))
        for caveat in words.caveats(run, most=1, closing=True):
            announce(f"{caveat.label}: {caveat.text}")
        if details and (run.spend.calls or run.spend.failed):
            announce(details)


@contextmanager
def _guarded(what: str) -> Iterator[None]:
    try:
        yield
    except AgentGuardError as error:
        announce(str(error), warning=True)
    except Exception as error:
        announce(f"Could not make {what}: {error!r}", warning=True)
