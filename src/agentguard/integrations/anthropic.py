"""Tools and budgets for the Anthropic SDK."""

from collections.abc import Iterable
from typing import Any

from agentguard.integrations.clients import guard_client as guard_anthropic_client
from agentguard.tools.executor import Outcome, ToolExecutor, part
from agentguard.tools.functions import Function
from agentguard.tools.schema import Description, describe

__all__ = ["AnthropicToolExecutor", "guard_anthropic_client", "to_anthropic_tool"]


def to_anthropic_tool(fn: Function) -> Any:
    """The function as an entry of `tools` in Messages."""
    return _tool(describe(fn))


class AnthropicToolExecutor(ToolExecutor):
    """Runs the tool_use blocks of `response.content`. The results make one user message."""

    @property
    def tools(self) -> list[Any]:
        return [_tool(each) for each in self._described()]

    def _calls_in(self, items: Iterable[Any]) -> list[Any]:
        return [block for block in items if part(block, "type") == "tool_use"]

    def _read(self, call: Any) -> tuple[str, object]:
        return part(call, "name"), part(call, "input")

    def _answer(self, call: Any, outcome: Outcome) -> dict[str, Any]:
        block = {"type": "tool_result", "tool_use_id": part(call, "id"), "content": outcome.content}
        return block | {"is_error": True} if outcome.failed else block


def _tool(tool: Description) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.text, "input_schema": tool.parameters}
