"""Where a request would have gone without us. If that cannot be known, it goes nowhere."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from itertools import pairwise
from pathlib import Path

from agentguard.errors import AgentGuardError
from agentguard.shim.addresses import EMPTY, split_origin
from agentguard.shim.providers import PROVIDERS, Provider
from agentguard.supervisor.gateway.client import Client, own_environment

# These load --env-file into the environment of what they run, below what is set already.
LAUNCHERS = {"node", "bun", "deno", "tsx", "uv"}
ENV_FILE_FLAGS = ("--env-file", "--env-file-if-exists")
TEMPLATES = (".example", ".sample", ".template", ".dist", ".bak")
LARGEST_ENV_FILE = 1024 * 1024


@dataclass(frozen=True, slots=True)
class Upstream:
    url: str
    source: str


class UnknownUpstreamError(AgentGuardError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"the gateway cannot tell which host a call is meant for: {cause}.")
        self.advice = (
            f"It was not sent. Name the host with --upstream {name}=URL, "
            f"or set {PROVIDERS[name].variable}."
        )


def overridden(name: str, url: str, environment: Mapping[str, str], override: str | None) -> str:
    """--upstream replaces what the run began with, and not what a program chose for its child."""
    provider = PROVIDERS[name]
    for variable in (provider.variable, *provider.aliases) if override else ():
        base = environment.get(variable, "").strip().rstrip("/")
        if override and base and f"{url.strip().partition('?')[0]}/".startswith(f"{base}/"):
            return rebased(split_origin(url)[1], base, override)
    return url


def rebased(target: str, old_base: str, new_base: str) -> str:
    """The URL under `new_base` for a path and query that a client built on `old_base`."""
    old_path = split_origin(old_base)[1]
    new_base, _, new_query = new_base.partition("?")
    new_base = new_base.rstrip("/")
    path, _, query = target.partition("?")
    if f"{path}/".startswith(f"{old_path}/"):
        path = path.removeprefix(old_path)
    elif split_origin(new_base)[1].endswith(old_path):
        new_base = new_base.removesuffix(old_path)  # as the client did, to reach a sibling of /v1
    query = "&".join(filter(None, (new_query, query)))
    return f"{new_base}/{path.removeprefix('/')}" + (f"?{query}" if query else "")


def starting_environment(command: Sequence[str]) -> dict[str, str]:
    """The user's, with the base URLs that `uv run --env-file` would add if ours were not there."""
    environment = own_environment(os.environ)
    found: dict[str, str] = {}
    if os.path.basename(command[0]) in LAUNCHERS:
        for path in _named_files(Client(environment, Path(), command)):
            with suppress(OSError, ValueError):
                found |= _read(path)
    wanted = {name for each in PROVIDERS.values() for name in (each.variable, *each.shadowed)}
    urls = {name: url for name, url in found.items() if name in wanted and split_origin(url)[0]}
    return urls | environment


def choose(name: str, route: str, client: Client, key: str) -> Upstream:
    """The upstream for a client whose environment names none, and that presents `key`."""
    provider = PROVIDERS[name]
    # An empty variable counts as set, so loaders leave it, and SDKs then take their default.
    upstream = None if route == EMPTY else _from_files(name, client, key)
    if upstream is None:
        _check_default(name, client, key)
        return Upstream(provider.default, "the default")
    if not split_origin(upstream.url)[0]:
        raise UnknownUpstreamError(name, f"{provider.variable} in {upstream.source} is no HTTP URL")
    return upstream


def _from_files(name: str, client: Client, key: str) -> Upstream | None:
    provider = PROVIDERS[name]
    named = _named_files(client)
    expected = [*reversed(named), client.folder / ".env"]
    files: dict[Path, dict[str, str]] = {}
    for path in dict.fromkeys([*expected, *_nearby_files(client)]):
        try:
            files[path] = _read(path)
        except (OSError, ValueError):
            if path in expected:
                raise UnknownUpstreamError(name, f"{path.name} cannot be read") from None
            continue
        if path in named and provider.variable in files[path]:
            return _upstream_in(path, files[path], provider)

    # A file that holds other keys, and not this one, is not what the program has loaded.
    for path, values in list(files.items()):
        keys = _keys_in(values)
        if path not in expected and keys and key not in keys:
            del files[path]
    holders = [path for path, values in files.items() if key in _keys_in(values)]
    if key in _keys_in(client.environment):
        holders = []

    answers: dict[Path, Upstream | None] = {}
    for path, values in files.items():
        if provider.variable in values or path in holders:
            answers[path] = _upstream_in(path, values, provider)
        if not values.get(provider.variable) and not provider.issued(key):
            for variable in filter(values.get, provider.shadowed):
                raise UnknownUpstreamError(name, f"{path.name} sets {variable}")
    # Files are layered, so one may hold the key and another the URL, if both are beside .env.
    urls = {path: answer for path, answer in answers.items() if answer}
    if not urls:
        return None
    path, first = next(iter(urls.items()))
    for other, answer in urls.items():
        if answer.url != first.url and other.parent == path.parent:
            raise UnknownUpstreamError(name, f"{path.name} and {other.name} name different ones")
    if path not in expected and (path not in holders or len(urls) < len(answers)):
        raise UnknownUpstreamError(name, f"it may have loaded {provider.variable} from {path.name}")
    return first


def _check_default(name: str, client: Client, key: str) -> None:
    """The program may have had a host of its own in mind, to use if the variable is unset."""
    provider = PROVIDERS[name]
    beats_profile = key.startswith("sk-ant-api") or key in _keys_in(client.environment)
    if name == "anthropic" and not beats_profile and _has_own_host(client):
        raise UnknownUpstreamError(name, "an Anthropic profile sets base_url")
    if provider.is_foreign(key):
        host = provider.default.split("/")[2]
        raise UnknownUpstreamError(name, f"its key does not look like one for {host}")


def _has_own_host(client: Client) -> bool:
    """Whether the active profile of Anthropic's SDKs has a base URL, which our variable beats."""
    get = client.environment.get
    configs = get("XDG_CONFIG_HOME") or Path(get("HOME", ""), ".config")
    folder = Path(get("ANTHROPIC_CONFIG_DIR") or Path(configs, "anthropic"))
    profile = get("ANTHROPIC_PROFILE")
    with suppress(OSError, ValueError):
        profile = profile or (folder / "active_config").read_text().strip()
    with suppress(OSError, ValueError, AttributeError):
        config = json.loads((folder / "configs" / f"{profile or 'default'}.json").read_bytes())
        return (config.get("base_url") or "").rstrip("/") not in (
            "",
            PROVIDERS["anthropic"].default,
        )
    return False


def _upstream_in(path: Path, values: Mapping[str, str], provider: Provider) -> Upstream | None:
    url = values.get(provider.variable, "").strip()
    return Upstream(url, path.name) if url else None


def _keys_in(values: Mapping[str, str]) -> set[str]:
    return {value for name, value in values.items() if value and name.endswith(("_KEY", "_TOKEN"))}


def _named_files(client: Client) -> list[Path]:
    """Those that the program is told to load. The last one wins."""
    get = client.environment.get
    names = [*get("UV_ENV_FILE", "").split(), get("DOTENV_CONFIG_PATH", "")]
    for word, following in pairwise([*client.command, ""]):
        flag, equals, value = word.partition("=")
        if flag in ENV_FILE_FLAGS:
            names.append(value if equals else following)
    return [client.folder / name for name in names if name]


def _nearby_files(client: Client) -> Iterator[Path]:
    """Those that loaders look for by themselves: beside the script, and in folders above."""
    yield from sorted(p for p in client.folder.glob(".env.*") if not p.name.endswith(TEMPLATES))
    scripts = [client.folder / word for word in client.command[1:]]
    starts = [script.parent for script in scripts if os.path.isfile(script)][:1]
    with suppress(OSError):
        starts += [client.folder, Path.cwd()]
    for start in starts:
        for folder in (start, *start.parents):
            yield Path(os.path.normpath(folder / ".env"))


def _read(path: Path) -> dict[str, str]:
    if not os.path.isfile(path):  # a secret manager's pipe would block
        return {}
    if path.stat().st_size > LARGEST_ENV_FILE:
        raise ValueError("too large")
    import logging

    from dotenv import dotenv_values

    logging.getLogger("dotenv.main").disabled = True  # a line that it skips is not ours to report
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    values = {name: value or "" for name, value in dotenv_values(stream=StringIO(text)).items()}
    for provider in PROVIDERS.values():
        setting = re.search(
            rf"(?m)^[^\w\n#]*(export )?{provider.variable}\b", text.replace("\0", "")
        )
        if setting and provider.variable not in values:
            raise ValueError("a base URL is in a form that only another loader reads")
    return values
