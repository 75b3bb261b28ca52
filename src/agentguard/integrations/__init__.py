"""Tools and budgets for the providers' SDKs. Nothing here imports an SDK."""

from agentguard.integrations.anthropic import (
    AnthropicToolExecutor,
    guard_anthropic_client,
    to_anthropic_tool,
)
from agentguard.integrations.openai import OpenAIToolExecutor, guard_openai_client, to_openai_tool

__all__ = [
    "AnthropicToolExecutor",
    "OpenAIToolExecutor",
    "guard_anthropic_client",
    "guard_openai_client",
    "to_anthropic_tool",
    "to_openai_tool",
]
