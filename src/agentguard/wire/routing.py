"""Decides which API a request is for, if any."""

import re
from functools import lru_cache
from urllib.parse import parse_qsl, unquote, urlsplit

from agentguard.wire.api import Api, Endpoint
from agentguard.wire.apis import APIS
from agentguard.wire.model import Prompt, Request
from agentguard.wire.prompts import TEMPLATE_TOKENS
from agentguard.wire.values import TOO_DEEP, UnreadableError

_PROVIDER_HOSTS = (
    r"(^|\.)(api\.openai\.com|openai\.azure\.com|services\.ai\.azure\.com|api\.anthropic\.com"
    r"|(generativelanguage|claude|([\w-]+-)?aiplatform)\.googleapis\.com"
    r"|(bedrock[\w-]*|aws-external-anthropic)\.[\w-]+\.(amazonaws\.com|api\.aws)"
    r"|api\.cohere\.(com|ai)|openrouter\.ai|api\.(groq\.com|mistral\.ai|x\.ai|deepseek\.com|together\.(xyz|ai)))$"
)
_AZURE_DEPLOYMENT = r"/openai/deployments/([^/]+)/"


def read_request(
    method: str, url: str, body: bytes, *, content_type: str = "", signed: bool = False
) -> Request | None:
    """None for what is not billable. The method "WS" stands for one client frame."""
    for api, endpoint in _candidates(method.upper(), url):
        try:
            request = api.read(endpoint, body)
        except (UnreadableError, RecursionError) as error:
            if not _may_be_a_call(api, endpoint, body, content_type):
                continue
            reason = TOO_DEEP if isinstance(error, RecursionError) else str(error)
            request = _unreadable(endpoint, body, reason)
        if request:
            request.editable &= not signed
            request.is_deployment = endpoint.is_deployment
            request.websocket = api.method == "WS"
            return request
    return None


@lru_cache(maxsize=256)
def _candidates(method: str, url: str) -> list[tuple[Api, Endpoint]]:
    try:
        address = urlsplit(url)
    except ValueError:
        return []
    host = re.sub(r"^.*@|\.?(:80|:443)?$", "", address.netloc.lower())
    path = address.path.rstrip("/").replace("%3A", ":")
    query = dict(parse_qsl(address.query))
    deployment = re.search(_AZURE_DEPLOYMENT, path)
    named = deployment[1] if deployment else ""
    if method == "WS":
        named = query.get("model") or query.get("deployment") or named
    is_provider = bool(re.search(_PROVIDER_HOSTS, host))
    stream = query.get("stream", "").lower() == "true"
    is_deployment = bool(deployment) or ".azure" in host
    candidates = []
    for api in APIS:
        if api.method == method and (found := re.search(f"(?:{api.path})$", path)):
            model = unquote(found.groupdict().get("model") or named)
            endpoint = Endpoint(api.name, host, path, model, is_provider, stream, is_deployment)
            candidates.append((api, endpoint))
    return candidates


def _may_be_a_call(api: Api, endpoint: Endpoint, body: bytes, content_type: str) -> bool:
    if api.method == "WS":
        return False
    meant_as_json = body[:64].lstrip().startswith(b"{") and "form" not in content_type
    names_model = bool(endpoint.model) or b'"model"' in body
    return api.distinctive or endpoint.is_provider or (meant_as_json and names_model)


def _unreadable(endpoint: Endpoint, body: bytes, reason: str) -> Request:
    """The provider may read what we cannot, so it counts as a call, with a token for each byte."""
    named = re.search(rb'"model"\s*:\s*"([^"\\]{1,200})"', body)
    return Request(
        endpoint.api,
        endpoint.host,
        endpoint.model or (named[1].decode(errors="replace") if named else ""),
        body,
        stream=endpoint.path.endswith(("-stream", ":streamGenerateContent"))
        or bool(re.search(rb'"stream"\s*:\s*true', body)),
        prompt=Prompt(loose_tokens=len(body) + TEMPLATE_TOKENS),
        unreadable=reason,
    )
