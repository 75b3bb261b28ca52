"""What the tools of a request can add to its cost.

A tool that runs at the provider has no bound in the request, so it is given a generous amount.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from agentguard.wire.values import Json, count, dig, load, objects, string

PREAMBLE_TOKENS = 1_000  # the provider's instructions on how to call tools
BUILT_IN_TOKENS = 2_500  # the definition of a tool that the request only names
TOOLSET_TOKENS = 10_000  # the same for a set of them
TOKENS_PER_USE = 30_000  # what one search, fetch or remote call may bring in
MOST_TOKENS = 120_000  # the same for all the uses in one call
DEFAULT_USES = 10

_DEFINED = ("function", "custom", "namespace", "toolspec", "cachepoint")
_RUN_BY_THE_AGENT = ("computer", "browser", "bash", "texteditor", "memory", "localshell", "apply")
# By a word in the tool's type: its fee as Usage.units names it, and its share of MOST_TOKENS.
_RUN_BY_THE_PROVIDER = {
    "toolsearch": (None, 0.1),
    "clock": (None, 0.1),
    "filesearch": ("file_search", 0.5),
    "search": ("web_search", 1.0),
    "grounding": ("web_search", 1.0),
    "interpreter": ("code_interpreter", 0.5),
    "codeexecution": (None, 0.5),
    "imagegeneration": ("image", 0.25),
}
_ONCE_A_CALL = ("code_interpreter", "image")


class Tools(NamedTuple):
    preamble_tokens: int = 0
    hosted_tokens: int = 0  # above zero if any tool runs at the provider
    units: Mapping[str, float] = {}


NO_TOOLS = Tools()


@lru_cache(maxsize=32)
def read_tools(definitions: bytes, most_uses: int = 0) -> Tools:
    """`definitions` is the list of tools in any API's spelling, or Bedrock's object around it."""
    value = load(definitions)
    listed = objects(dig(value, "tools") or value)
    preamble, hosted = PREAMBLE_TOKENS if listed else 0, 0
    units: dict[str, float] = {}
    for tool in listed:
        for kind in _kinds(tool):
            if kind.startswith(_DEFINED):
                continue
            preamble += TOOLSET_TOKENS if "toolset" in kind else BUILT_IN_TOKENS
            if _runs_in_the_agent(kind, tool):
                continue
            unit, share = next(
                (terms for word, terms in _RUN_BY_THE_PROVIDER.items() if word in kind), (None, 1.0)
            )
            uses = count(tool.get("max_uses")) or most_uses or DEFAULT_USES
            hosted = max(hosted, int(share * min(MOST_TOKENS, uses * TOKENS_PER_USE)))
            if unit:
                units[unit] = units.get(unit, 0) + (1 if unit in _ONCE_A_CALL else uses)
    return Tools(preamble, hosted, units)


def _kinds(tool: Json) -> list[str]:
    """Google and Bedrock give a tool's type as a key. Anthropic leaves it out for a plain one."""
    if "type" in tool or "name" in tool:
        names = [string(tool.get("type")) or "function"]
    else:
        names = [string(dig(value, "name")) if key == "systemTool" else key
                 for key, value in tool.items() if value is not None]  # fmt: skip
    return [name.lower().replace("_", "") for name in names]


def _runs_in_the_agent(kind: str, tool: Json) -> bool:
    if kind == "shell":
        return not string(dig(tool, "environment", "type")).startswith("container")
    return kind.startswith(_RUN_BY_THE_AGENT) or tool.get("execution") == "client"
