"""Where a request would have gone without us. If that cannot be known, it goes nowhere."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from itertools import pairwise
from pathlib import Path

from agentguard.errors import AgentGuardError
from agentguard.shim.addresses import EMPTY, split_origin
from agentguard.shim.providers import PROVIDERS
from agentguard.supervisor.gateway.client import Client, own_environment

# These load --env-file into the environment of what they run, below what is set already.
LAUNCHERS = {"node", "bun", "deno", "tsx", "uv"}
ENV_FILE_FLAGS = ("--env-file", "--env-file-if-exists")
TEMPLATES = (".example", ".sample", ".template", ".dist", ".bak")
LARGEST_ENV_FILE = 1024 * 1024

Files = Mapping[Path, Mapping[str, str]]  # the likeliest first


@dataclass(frozen=True, slots=True)
class Upstream:
    url: str
    source: str


class UnknownUpstreamError(AgentGuardError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"the gateway cannot tell which host a call is meant for: {cause}.")
        self.cause = cause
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


def versioned(url: str) -> str:
    """Vercel's SDK adds /v1 to Anthropic's own base URL, which it cannot tell behind ours."""
    default = PROVIDERS["anthropic"].default
    return re.sub(rf"^{re.escape(default)}(?=/(messages|files|skills)\b)", f"{default}/v1", url)


def starting_environment(command: Sequence[str]) -> dict[str, str]:
    """The user's, with the base URLs that `uv run --env-file` would add if ours were not there."""
    environment = own_environment()
    found: dict[str, str] = {}
    if os.path.basename(command[0]) in LAUNCHERS:
        for path in _named_files(Client(environment, Path(), command)):
            with suppress(OSError, ValueError):
                found |= _read(path)
    wanted = {name for each in PROVIDERS.values() for name in (each.variable, *each.shadowed)}
    urls = {name: url for name, url in found.items() if name in wanted and split_origin(url)[0]}
    return urls | environment


def choose(name: str, route: str, client: Client, key: str | None) -> Upstream:
    """The upstream for a client whose environment names none.

    `key` is the one that it presents. None stands for the one that it is likely to present.
    """
    provider = PROVIDERS[name]
    named = _named_files(client)
    expected = [*reversed(named), client.folder / ".env"]
    # An empty variable counts as set, so loaders leave it, and SDKs then take their default.
    files = {} if route == EMPTY else _read_all(name, expected, _nearby_files(client))
    if key is None:
        key = next(filter(None, map(provider.key_in, [client.environment, *files.values()])), "")
    told = [path for path in reversed(named) if provider.variable in files.get(path, ())]
    path = told[0] if told else _file_in_force(name, files, expected, client, key)
    url = files[path][provider.variable].strip() if path else ""
    if not (path and url):
        _check_default(name, client, key)
        return Upstream(provider.default, "the default")
    if not split_origin(url)[0]:
        raise UnknownUpstreamError(name, f"{provider.variable} in {path.name} is no HTTP URL")
    return Upstream(url, path.name)


def _file_in_force(
    name: str, files: Files, expected: Sequence[Path], client: Client, key: str
) -> Path | None:
    """The file that the base URL would have come from. The key shows which ones were loaded."""
    provider = PROVIDERS[name]
    loaded = {
        path: values
        for path, values in files.items()
        if path in expected or key in _keys_in(values) or not _keys_in(values)
    }
    urls = {path: url for path, values in loaded.items() if (url := values.get(provider.variable))}
    if not urls:
        for path, values in loaded.items() if not provider.issued(key) else ():
            for variable in filter(values.get, provider.shadowed):
                raise UnknownUpstreamError(name, f"{path.name} sets {variable}")
        return None

    first = next(iter(urls))
    holders = [path for path, values in loaded.items() if key in _keys_in(values)]
    for other, url in urls.items():
        # A file further up yields to .env, unless the key can only have come from there.
        is_rival = other.parent == first.parent or holders == [other]
        if url != urls[first] and is_rival:
            raise UnknownUpstreamError(name, f"{first.name} and {other.name} name different ones")
    if first not in expected and (holders != [first] or key in _keys_in(client.environment)):
        raise UnknownUpstreamError(
            name, f"it may have loaded {provider.variable} from {first.name}"
        )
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


def _read_all(name: str, expected: Sequence[Path], nearby: Iterable[Path]) -> Files:
    files = {}
    for path in dict.fromkeys([*expected, *nearby]):
        try:
            files[path] = _read(path)
        except (OSError, ValueError):
            if path in expected:
                raise UnknownUpstreamError(name, f"{path.name} cannot be read") from None
    return files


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
