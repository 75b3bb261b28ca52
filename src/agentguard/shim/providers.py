"""The variables by which programs find a provider, and what its keys look like."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

SHORTEST_SECRET = 20  # letters and digits in a row; a placeholder is made of words


class Provider:
    def __init__(
        self,
        variable: str,
        default: str,
        aliases: tuple[str, ...],
        shadowed: tuple[str, ...],
        keys: tuple[str, ...],
        key_marks: tuple[str, ...],
    ) -> None:
        self.variable = variable  # the one that the official SDKs read
        self.default = default
        self.aliases = aliases  # what LiteLLM and LangChain read as well
        self.shadowed = shadowed  # some clients read these only if `variable` is unset
        self.keys = keys
        self.key_marks = key_marks

    def issued(self, key: str) -> bool:
        return any(mark in key for mark in self.key_marks)

    def is_foreign(self, key: str) -> bool:
        """A real key, though not this provider's, so it is meant for another host."""
        longest = max(map(len, key.replace("_", "-").replace(".", "-").split("-")))
        return longest >= SHORTEST_SECRET and not self.issued(key)

    def key_in(self, environment: Mapping[str, str]) -> str:
        return next(filter(None, map(environment.get, self.keys)), "")


PROVIDERS = {
    "openai": Provider(
        "OPENAI_BASE_URL",
        "https://api.openai.com/v1",
        aliases=("OPENAI_API_BASE",),
        shadowed=("OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"),
        keys=("OPENAI_API_KEY",),
        key_marks=("sk-proj-", "sk-svcacct-", "sk-admin-", "T3BlbkFJ"),
    ),
    "anthropic": Provider(
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        aliases=("ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
        shadowed=(),
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        key_marks=("sk-ant-",),
    ),
    "gemini": Provider(
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        aliases=("GEMINI_API_BASE",),
        shadowed=(),
        keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        key_marks=("AIza", "AQ."),
    ),
}
