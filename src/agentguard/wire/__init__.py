"""Provider traffic as plain values: bytes to Request and Reply, and edits to a request."""

from agentguard.wire.apis.chat import chat_message, is_usage_only
from agentguard.wire.edits import edit, rejected_edits, stated_maximum, stream_marks
from agentguard.wire.replies import ReplyReader
from agentguard.wire.routing import read_request

__all__ = [
    "ReplyReader",
    "chat_message",
    "edit",
    "is_usage_only",
    "read_request",
    "rejected_edits",
    "stated_maximum",
    "stream_marks",
]
