"""The many spellings of a model's name, and what a host's name tells."""

import re
from urllib.parse import unquote

_BEDROCK_VENDOR = re.compile(
    r"(?:[a-z-]{2,6}\.)?(?:ai21|amazon|anthropic|cohere|deepseek|google|meta|minimax|mistral"
    r"|moonshot(?:ai)?|nvidia|openai|qwen|writer|xai|zai)\.(?=[a-z])"
)
_DATE = re.compile(r"[-_](?:20\d\d-?\d\d-?\d\d|latest)$|:latest$")
_REVISION = re.compile(r"-(?:00\d|[01]\d[0-3]\d)$")  # gemini-2.0-flash-001, gpt-4-0613
_HOSTED = re.compile(
    r"claude|gemini|grok|gpt-\d|\bo\d\b|v\d+:\d+$|^(?:ft|openai|azure|groq|together|fireworks):"
    r"|/.*:(?:nitro|floor|online|thinking|extended|exacto|beta)$"
)
OLLAMA_PORT = "11434"


def wire_name(model: str) -> str:
    """Without the resource path that Google or an ARN puts in front."""
    name = unquote(model).strip().lower()
    if name.startswith(("arn:", "models/", "publishers/", "projects/")):
        return name.rpartition("/")[2]
    return name


def plain_name(name: str) -> str:
    """As the model's maker spells it, without a router's, Bedrock's or Vertex's additions."""
    if tuned := re.match(r"ft:([^:]+)|([^/]+?)\.ft-", name):  # OpenAI's spelling, or Azure's
        return f"ft:{tuned[1] or tuned[2]}"
    name = name.rpartition("/")[2]
    if vendor := _BEDROCK_VENDOR.match(name):
        name = re.sub(r"-v\d+(:\w+)*$", "", name[vendor.end() :])
    return re.sub(r"(-v\d)?@", "-", name.removesuffix("@default"))


def undated(name: str) -> str:
    return _DATE.sub("", name)


def spellings(model: str) -> list[str]:
    """The names under which an entry covers this model, the most exact first."""
    name = wire_name(model)
    plain = plain_name(name)
    anywhere = re.sub(r"^[a-z-]+\.(?=[a-z0-9]+\.)", "", name) if is_bedrock_id(name) else name
    general = [_REVISION.sub("", undated(each)) for each in (name, plain)]
    dashed = general[1].replace(".", "-") if plain.startswith("claude") else plain
    return list(dict.fromkeys([model.strip().lower(), name, anywhere, plain, *general, dashed]))


def is_bedrock_id(name: str) -> bool:
    return _BEDROCK_VENDOR.match(name) is not None


def split_host(host: str) -> tuple[str, str]:
    """(name, port)"""
    match = re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", host)
    name, port = match.groups() if match else (host, "")
    return name.strip("[]").rstrip(".").lower(), port


def is_loopback(hostname: str) -> bool:
    return bool(re.fullmatch(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0", hostname))


def is_vertex(hostname: str) -> bool:
    return "aiplatform." in hostname and hostname.endswith(".googleapis.com")


def is_regional(hostname: str, name: str) -> bool:
    """An endpoint that keeps data in one region, for which newer models cost more."""
    if is_vertex(hostname):
        return "claude" in name and hostname != "aiplatform.googleapis.com"
    return hostname.endswith(".api.openai.com")


def looks_free(name: str, host: str) -> bool:
    """Ollama's port, its name:tag models on this machine, or OpenRouter's free models."""
    hostname, port = split_host(host)
    if hostname == "openrouter.ai":
        return name.endswith(":free")
    if name.endswith((":cloud", "-cloud")):
        return False
    if port == OLLAMA_PORT:
        return True
    is_tagged = re.fullmatch(r"[\w./-]+:[\w.-]+", name) and not _HOSTED.search(name)
    return bool(is_tagged) and is_loopback(hostname)
