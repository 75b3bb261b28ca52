"""Views of a run's record: terminal, JSON, Markdown, JUnit and HTML."""

from agentguard.report.ending import publish
from agentguard.report.text import announce

__all__ = ["announce", "publish"]
