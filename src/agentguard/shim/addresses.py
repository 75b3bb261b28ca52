"""Turns the base URLs in an environment into addresses at the gateway, and back.

    https://example.com/v1  <->  http://127.0.0.1:PORT/agentguard/SIGNATURE/openai/ROUTE/v1

ROUTE is the origin in hex, or a word that says why there is none. The signature is made with the
run's secret, so an address cannot be guessed, nor altered to lead to another host.
"""

from __future__ import annotations

import os

from .providers import PROVIDERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

GATEWAY = "_AGENTGUARD_GATEWAY"  # "ORIGIN SECRET", then "PROVIDER=HEX" for each --upstream
LOOPBACK = "http://127.0.0.1:"
MARK = "agentguard"

EMPTY = "empty"
UNSET = "unset"
KEYLESS = "keyless"  # unset, and so was the provider's key

PROXIES = ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy")
EXEMPTIONS = ("NO_PROXY", "no_proxy")
EXEMPT = "127.0.0.1,agentguard.invalid"  # the second name tells our entry from the user's

BASE_URLS = {
    variable: name
    for name, provider in PROVIDERS.items()
    for variable in (provider.variable, *provider.aliases)
}
REWRITTEN = (*BASE_URLS, *EXEMPTIONS)
CONSULTED = {*REWRITTEN, *PROXIES}.union(*(p.shadowed + p.keys for p in PROVIDERS.values()))


class Addresses:
    def __init__(self, setting: str) -> None:
        self.setting = setting
        self.origin, self._secret, *overrides = setting.split()
        pairs = (override.split("=") for override in overrides)
        self.overrides = {name: _from_hex(url) for name, url in pairs}

    @classmethod
    def create(cls, port: int, overrides: Mapping[str, str]) -> Addresses:
        pairs = (f"{name}={_to_hex(url)}" for name, url in overrides.items())
        return cls(" ".join([f"{LOOPBACK}{port}", os.urandom(16).hex(), *pairs]))

    def signature(self, provider: str, route: str) -> str:
        from _blake2 import blake2b  # hashlib would load OpenSSL

        signed = os.fsencode(f"{provider}/{route}")
        return blake2b(signed, key=self._secret.encode(), digest_size=16).hexdigest()

    def leading_to(self, provider: str, url: str) -> str:
        """The address for a base URL. What is no HTTP URL, or is an address already, is kept."""
        origin, rest = split_origin(url)
        if not origin or origin == self.origin:
            return url
        return self._address(provider, _to_hex(origin), rest)

    def route(self, environment: dict[str, str]) -> None:
        """Point a child's environment at the gateway."""
        environment[GATEWAY] = self.setting
        for variable, name in BASE_URLS.items():
            value = environment.get(variable)
            if value and not value.startswith(self.origin + "/"):
                value = own_value(value)  # it may be the address of a run around ours
            if value and value.strip():
                environment[variable] = self.leading_to(name, value)
            elif variable == PROVIDERS[name].variable:
                environment.pop(variable, None)
                value = self._stand_in(name, value, environment)
                if value is not None:
                    environment[variable] = value
        if any(environment.get(proxy) for proxy in PROXIES):
            # Clients differ in which spelling wins, so a new one could hide the user's.
            for variable in [each for each in EXEMPTIONS if environment.get(each)] or EXEMPTIONS:
                theirs = environment.get(variable, "")
                if theirs != "*" and EXEMPT not in theirs:
                    environment[variable] = f"{theirs},{EXEMPT}" if theirs else EXEMPT

    def _stand_in(self, name: str, blank: str | None, environment: Mapping[str, str]) -> str | None:
        """An address for a variable that names no host, unless it would hide the real one."""
        provider = PROVIDERS[name]
        key = provider.key_in(environment)
        if name not in self.overrides:
            if any(environment.get(variable) for variable in provider.shadowed):
                return blank
            if provider.is_foreign(key) and not (blank is None and _in_dotenv(provider.variable)):
                return blank
        route = EMPTY if blank is not None else UNSET if key else KEYLESS
        return self._address(name, route, split_origin(provider.default)[1])

    def _address(self, provider: str, route: str, rest: str) -> str:
        return f"{self.origin}/{MARK}/{self.signature(provider, route)}/{provider}/{route}{rest}"


def split_origin(url: str) -> tuple[str, str]:
    """An HTTP URL up to the end of its host, and the rest. Anything else has no origin."""
    if not url.lstrip().lower().startswith(("http://", "https://")):
        return "", url
    end = _end_of_part(url, url.index("//") + 2)
    return url[:end], url[end:]


def parse(url: str) -> tuple[str, str, str, str] | None:
    """The signature, provider, route and rest of an address at any run's gateway."""
    parts = url.split("/", 6)
    if not url.startswith(LOOPBACK) or len(parts) < 7 or parts[3] != MARK:
        return None
    end = _end_of_part(parts[6], 0)
    return parts[4], parts[5], parts[6][:end], parts[6][end:]


def own_value(value: str) -> str | None:
    """What a base URL was before it became an address."""
    parsed = parse(value)
    if parsed is None:
        return value
    *_, route, rest = parsed
    if route in (EMPTY, UNSET, KEYLESS):
        return "" if route == EMPTY else None
    try:
        return _from_hex(route) + rest
    except ValueError:
        return value


def own_values(environment: Mapping[str, str]) -> dict[str, str | None]:
    """The variables that `route` changed, each as the user had it."""
    own: dict[str, str | None] = {}
    for variable, name in BASE_URLS.items():
        if parsed := parse(environment.get(variable, "")):
            # If a launcher has loaded a key since, our address may have kept out the base URL
            # that goes with it. The address stays, and the gateway looks for that URL.
            key = PROVIDERS[name].key_in(environment) if parsed[2] == KEYLESS else ""
            if key and (PROVIDERS[name].is_foreign(key) or _in_dotenv(variable)):
                continue
            own[variable] = own_value(environment[variable])
    for variable in EXEMPTIONS:
        if (value := environment.get(variable, "")).endswith(EXEMPT):
            own[variable] = value[: -len(EXEMPT) - 1] or None
    return own


def _in_dotenv(variable: str) -> bool:
    try:
        if not os.path.isfile(".env"):  # a secret manager's pipe would block
            return False
        with open(".env", "rb") as file:
            lines = [line.lstrip() for line in file]
    except OSError:
        return False
    return any(variable.encode() in line and not line.startswith(b"#") for line in lines)


def _end_of_part(url: str, start: int) -> int:
    return next((at for at in range(start, len(url)) if url[at] in "/?# \t\r\n"), len(url))


def _to_hex(text: str) -> str:
    return os.fsencode(text).hex()


def _from_hex(digits: str) -> str:
    return os.fsdecode(bytes.fromhex(digits))
