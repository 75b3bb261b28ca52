"""Views of a run's record: terminal, JSON, Markdown, JUnit and HTML."""

from typing import TYPE_CHECKING

from agentguard.report.text import announce

if TYPE_CHECKING:
    from agentguard.settings import Settings
    from agentguard.store import RunWriter

__all__ = ["announce", "publish"]


def publish(writer: "RunWriter", settings: "Settings") -> None:
    """Say and write everything that is due at the end of a run. Never raises."""
    from agentguard.report import ending  # late, so that the agent starts without it

    ending.publish(writer, settings)
