"""What `agentguard run` would see of a command, found without running it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from agentguard.doctor import sdks
from agentguard.doctor.commands import Program, identify, probe
from agentguard.masking import mask
from agentguard.settings import Settings
from agentguard.shim import BOOT_FOLDER
from agentguard.shim.addresses import own_value, parse, split_origin
from agentguard.shim.children import guarded_environment
from agentguard.shim.providers import PROVIDERS
from agentguard.supervisor.coverage import GATEWAY_USERS, past_gateway, skipping_flag
from agentguard.supervisor.gateway import Gateway
from agentguard.supervisor.gateway.client import Client, own_environment
from agentguard.supervisor.gateway.upstreams import UnknownUpstreamError, choose, overridden
from agentguard.supervisor.listener import Listener


@dataclass(frozen=True, slots=True)
class Diagnosis:
    program: str
    shim: str
    sdks: list[tuple[str, str, str]]  # name, version, route
    upstreams: list[tuple[str, str]]  # provider, where its calls go
    gap: str | None  # what a run would name in its report


def diagnose(command: Sequence[str], settings: Settings) -> Diagnosis:
    with closing(Listener()) as listener:
        gateway = Gateway(command, settings.upstreams, [listener.path])
        gateway.socket.close()  # its addresses are only read
        given = gateway.environment if settings.gateway else own_environment()
        environment = guarded_environment(given, BOOT_FOLDER, [listener.path], None)
        program = identify(command, environment)
        seen = probe(program, environment, list(sdks.PYTHON))

    upstreams = list(_upstreams(gateway, command, seen.environment)) if settings.gateway else []
    missing = past_gateway(seen.environment)
    routed = {name for name, provider in PROVIDERS.items() if provider.variable not in missing}
    if seen.python is None:
        return _without_python(program, routed, missing, upstreams)
    found = [
        (name, version, sdks.PYTHON[name].route(seen.has_shim, routed))
        for name, version in seen.versions.items()
    ]
    if seen.has_shim:
        return Diagnosis(seen.python, "Taken.", found, upstreams, None)
    flag = skipping_flag(program.words)
    cause = f"{flag} makes Python skip it" if flag else "this Python did not run it"
    gap = "Only calls that come through the gateway would be seen."
    return Diagnosis(seen.python, f"Not taken: {cause}.", found, upstreams, gap)


def _without_python(
    program: Program, routed: set[str], missing: list[str], upstreams: list[tuple[str, str]]
) -> Diagnosis:
    name = Path(program.words[0]).name
    shim = f"Not for {name} itself. Python processes that it starts take it."
    found = [
        (package, version, sdks.NODE[package].route(False, routed))
        for package, version in sdks.node_versions(program.words[1:])
    ]
    gap = None
    if missing and name in GATEWAY_USERS:
        gap = f"{name} would run without the gateway in {', '.join(missing)}."
    return Diagnosis(program.words[0], shim, found, upstreams, gap)


def _upstreams(
    gateway: Gateway, command: Sequence[str], environment: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    client = Client(own_environment(environment), Path.cwd(), command)
    for name, provider in PROVIDERS.items():
        address = environment.get(provider.variable, "")
        override = gateway.addresses.overrides.get(name)
        if (parsed := parse(address)) is None:
            yield name, f"none: {_why_not_routed(name, client.environment)}"
        elif own := own_value(address):
            url = overridden(name, own, gateway.environment, override)
            yield name, _shown(url, provider.variable if url == own else "--upstream")
        elif override:
            yield name, _shown(override, "--upstream")
        else:
            try:
                upstream = choose(name, parsed[2], client, None)
                yield name, _shown(upstream.url, upstream.source)
            except UnknownUpstreamError as error:
                yield name, f"unknown, so calls would be refused: {error.cause}"


def _why_not_routed(name: str, environment: Mapping[str, str]) -> str:
    provider = PROVIDERS[name]
    advice = f"To name a host, add --upstream {name}=URL"
    for variable in filter(environment.get, provider.shadowed):
        return f"{provider.variable} is left unset, as it would hide {variable}. {advice}"
    if provider.is_foreign(provider.key_in(environment)):
        return f"the key is for a host that {provider.variable} does not name. {advice}"
    return f"{provider.variable} is cleared, replaced or no HTTP URL"


def _shown(url: str, source: str) -> str:
    origin, rest = split_origin(url.strip())
    scheme, _, host = origin.partition("//")
    path = rest.partition("?")[0].rstrip("/")
    return mask(f"{scheme}//{host.rpartition('@')[2]}{path} ({source})")
