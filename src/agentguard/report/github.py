"""What a run gives to GitHub Actions: names and numbers only."""

import os
from decimal import Decimal
from pathlib import Path

from agentguard.money import NANOS_PER_USD
from agentguard.report import words
from agentguard.report.files import save
from agentguard.report.markdown import run_markdown
from agentguard.report.text import plain, write_stderr
from agentguard.store import StoredRun


def outputs(run: StoredRun) -> dict[str, str]:
    """What does not apply, or is not known, is empty."""
    record, cost = run.record, run.spend.cost
    return {
        "run_id": record.id,
        "stop_reason": record.stop.reason.value if record.stop else "",
        "cost_usd": "" if cost is None else f"{Decimal(cost) / NANOS_PER_USD:f}",
        "unpriced_calls": str(run.spend.unpriced),
    }


def annotate(run: StoredRun) -> None:
    if stop := run.record.stop:
        message = plain(f"{' '.join(words.verdict(run.record))} {stop.advice}").strip()
        # The runner decodes %0A and the like, and reads commands from stderr too.
        write_stderr(f"::error title=agentguard ({stop.reason})::{message.replace('%', '%25')}\n")


def set_outputs(run: StoredRun) -> None:
    if path := os.environ.get("GITHUB_OUTPUT"):
        save(Path(path), [f"{name}={value}\n" for name, value in outputs(run).items()], append=True)


def add_summary(run: StoredRun) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        save(Path(path), ["\n", run_markdown(run)], append=True)
