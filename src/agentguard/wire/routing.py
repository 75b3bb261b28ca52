"""Decides which API a request is for, if any."""

import re
from functools import lru_cache
from urllib.parse import parse_qs, unquote, urlsplit

from agentguard.wire.api import Api, Endpoint
from agentguard.wire.apis import APIS
from agentguard.wire.model import Prompt, Request
from agentguard.wire.prompts import TEMPLATE_TOKENS
from agentguard.wire.values import UnreadableError, WrongShapeError

_PROVIDER_HOSTS = (
    r"(^|\.)(api\.openai\.com|openai\.azure\.com|services\.ai\.azure\.com|api\.anthropic\.com"
    r"|(generativelanguage|claude|([\w-]+-)?aiplatform)\.googleapis\.com"
    r"|(bedrock[\w-]*|aws-external-anthropic)\.[\w-]+\.(amazonaws\.com|api\.aws)"
    r"|openrouter\.ai|api\.(groq\.com|mistral\.ai|x\.ai|deepseek\.com|together\.(xyz|ai)))$"
)
_AZURE_DEPLOYMENT = r"/openai/deployments/([^/]+)/"


def read_request(
    method: str, url: str, body: bytes, *, content_type: str = "", signed: bool = False
) -> Request | None:
    """None for what is not billable. The method "WS" stands for one client frame."""
    for api, endpoint in _candidates(method, url, content_type):
        try:
            request = api.read(endpoint, body)
        except UnreadableError as error:
            request = _unreadable(api, endpoint, body, error)
        if request:
            request.editable &= not signed
            request.websocket = api.method == "WS"
            return request
    return None


@lru_cache(maxsize=256)
def _candidates(method: str, url: str, content_type: str) -> list[tuple[Api, Endpoint]]:
    try:
        address = urlsplit(url)
    except ValueError:
        return []
    host, path, query = address.hostname or "", address.path.rstrip("/"), parse_qs(address.query)
    deployment = re.search(_AZURE_DEPLOYMENT, path)
    named = (
        deployment[1] if deployment else (query.get("model") or query.get("deployment") or [""])[0]
    )
    is_provider = bool(re.search(_PROVIDER_HOSTS, host))
    candidates = []
    for api in APIS:
        if api.method == method.upper() and (found := re.search(f"(?:{api.path})$", path)):
            model = unquote(found.groupdict().get("model") or named)
            endpoint = Endpoint(api.name, host, path, model, is_provider, content_type)
            candidates.append((api, endpoint))
    return candidates


def _unreadable(
    api: Api, endpoint: Endpoint, body: bytes, error: UnreadableError
) -> Request | None:
    """The provider may read what we cannot, so it counts as a call, with a token for each byte."""
    claims_json = body and ("json" in endpoint.content_type or not endpoint.content_type)
    may_be_a_call = claims_json and not isinstance(error, WrongShapeError)
    if api.method == "WS" or not (api.distinctive or endpoint.is_provider or may_be_a_call):
        return None
    named = re.search(rb'"model"\s*:\s*"([^"\\]{1,200})"', body)
    return Request(
        api.name,
        endpoint.host,
        endpoint.model or (named[1].decode(errors="replace") if named else ""),
        body,
        prompt=Prompt(loose_tokens=len(body) + TEMPLATE_TOKENS),
        unreadable=str(error),
    )
