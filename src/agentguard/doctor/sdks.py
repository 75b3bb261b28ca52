"""The SDKs that doctor looks for, and the route by which each one's calls are seen."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Sdk:
    providers: str = ""  # those whose base URL variable it reads
    with_shim: str = "shim"  # "" if it calls from a program of its own

    def route(self, has_shim: bool, routed: set[str]) -> str:
        if has_shim and self.with_shim:
            return self.with_shim
        if reached := [name for name in self.providers.split() if name in routed]:
            return f"gateway ({', '.join(reached)})"
        return "not covered"


_OPENAI, _ANTHROPIC, _GEMINI = Sdk("openai"), Sdk("anthropic"), Sdk("gemini")
_GRPC = Sdk(with_shim="not metered over gRPC; refused under a cost cap")

PYTHON = {
    "openai": _OPENAI,
    "anthropic": _ANTHROPIC,
    "google-genai": _GEMINI,
    "litellm": Sdk("openai anthropic"),
    "openai-agents": _OPENAI,
    "claude-agent-sdk": Sdk("anthropic", with_shim=""),
    "pydantic-ai-slim": Sdk("openai anthropic"),
    "langchain-openai": _OPENAI,
    "langchain-anthropic": _ANTHROPIC,
    "smolagents": _OPENAI,
    "crewai": _OPENAI,
    **dict.fromkeys(("boto3", "mistralai", "groq", "ollama"), Sdk()),
    **dict.fromkeys(("xai-sdk", "google-generativeai", "google-cloud-aiplatform"), _GRPC),
}
NODE = {
    **dict.fromkeys(("openai", "@openai/agents", "@ai-sdk/openai", "@langchain/openai"), _OPENAI),
    "@anthropic-ai/sdk": _ANTHROPIC,
    "@anthropic-ai/claude-agent-sdk": _ANTHROPIC,
    "@ai-sdk/anthropic": _ANTHROPIC,
    "@langchain/anthropic": _ANTHROPIC,
    "@google/genai": _GEMINI,
    **dict.fromkeys(("@ai-sdk/google", "@google/generative-ai", "groq-sdk", "ollama"), Sdk()),
    **dict.fromkeys(("@anthropic-ai/bedrock-sdk", "@anthropic-ai/vertex-sdk"), Sdk()),
    **dict.fromkeys(("@aws-sdk/client-bedrock-runtime", "@mistralai/mistralai"), Sdk()),
}


def node_versions(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The packages that Node would find from the first file among the arguments."""
    script = next(filter(os.path.isfile, arguments), "script")
    places = [*Path(script).resolve().parents, Path.cwd()]  # npm runs the project's own scripts
    folders = [place / "node_modules" for place in places]
    folders += map(Path, filter(None, os.environ.get("NODE_PATH", "").split(os.pathsep)))
    for name in NODE:
        for folder in folders:
            with suppress(OSError, ValueError, KeyError):
                yield (
                    name,
                    str(json.loads((folder / name / "package.json").read_bytes())["version"]),
                )
                break
