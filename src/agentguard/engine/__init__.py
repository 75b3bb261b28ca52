"""Events in, verdicts out. The engine does no I/O and reads no clock."""

from agentguard.engine.call import Line, Message
from agentguard.engine.core import Engine

__all__ = ["Engine", "Line", "Message"]
