"""Tools and budgets for the OpenAI SDK."""

from collections.abc import Iterable
from typing import Any

from agentguard.integrations.clients import guard_client as guard_openai_client
from agentguard.tools.executor import Outcome, ToolExecutor, part
from agentguard.tools.functions import Function
from agentguard.tools.schema import Description, describe

__all__ = ["OpenAIToolExecutor", "guard_openai_client", "to_openai_tool"]


def to_openai_tool(fn: Function) -> Any:
    """The function as an entry of `tools` in Chat Completions."""
    return {"type": "function", "function": _function(describe(fn))}


class OpenAIToolExecutor(ToolExecutor):
    """Runs `message.tool_calls` from Chat Completions, or `response.output` from Responses."""

    @property
    def tools(self) -> list[Any]:
        return [{"type": "function", "function": _function(each)} for each in self._described()]

    @property
    def responses_tools(self) -> list[Any]:
        return [{"type": "function", **_function(it), "strict": False} for it in self._described()]

    def _calls_in(self, items: Iterable[Any]) -> list[Any]:
        return [it for it in items if _is_response_item(it) or _chat_function(it)]

    def _read(self, call: Any) -> tuple[str, object]:
        function = call if _is_response_item(call) else _chat_function(call)
        return part(function, "name"), part(function, "arguments")

    def _answer(self, call: Any, outcome: Outcome) -> dict[str, Any]:
        if _is_response_item(call):
            call_id = part(call, "call_id")
            return {"type": "function_call_output", "call_id": call_id, "output": outcome.content}
        return {"tool_call_id": part(call, "id"), "role": "tool", "content": outcome.content}


def _function(tool: Description) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.text, "parameters": tool.parameters}


def _is_response_item(item: Any) -> bool:
    return bool(part(item, "type") == "function_call")


def _chat_function(call: Any) -> Any:
    return part(call, "function") or part(call, "custom")
