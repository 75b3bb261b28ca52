"""Flags, then AGENTGUARD_* variables, then a file, become one Settings."""

import os
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from agentguard import paths
from agentguard.config.files import find_file, read_file
from agentguard.config.keys import KEYS, field_name, parse_value, spelling, unknown_key
from agentguard.errors import ConfigError
from agentguard.record import Limits
from agentguard.settings import LoopSettings, Settings
from agentguard.units import did_you_mean, shown

__all__ = ["load_settings"]

_VARIABLES = {f"AGENTGUARD_{key.upper().replace('-', '_')}": key for key in KEYS}
_OTHER_VARIABLES = ("AGENTGUARD_HOME", "AGENTGUARD_CONFIG")


def load_settings(
    flags: Mapping[str, object],
    *,
    environ: Mapping[str, str] = os.environ,
    cwd: Path | None = None,
) -> Settings:
    """`flags` holds raw values by key, and "config". None or an empty list means not given."""
    cwd = cwd or _current_folder()
    given = {spelling(key): value for key, value in flags.items() if value not in (None, [], ())}
    file = _choose_file(given.pop("config", environ.get("AGENTGUARD_CONFIG")), cwd)
    in_file = read_file(file) if file else {}
    layers = (
        _read_stored_prices(paths.user_prices(environ)),
        in_file,
        _read_variables(environ),
        _read_flags(given),
    )
    values: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            name = field_name(key)
            if isinstance(value, dict | frozenset) and name in values:
                value = values[name] | value
            values[name] = cwd / value if isinstance(value, Path) else value
    if "pool-url" in given and values["pool_url"] and not values.get("pool"):
        raise ConfigError("--pool-url needs a pool to hold, such as --pool team=50/day")
    limits = replace(Settings().limits, **_take(values, Limits))
    loops = LoopSettings(**_take(values, LoopSettings))
    values.update(config_file=file, file_values=in_file)
    return Settings(limits=limits, loops=loops, **values)


def _current_folder() -> Path:
    try:
        return Path.cwd()
    except OSError as error:
        raise ConfigError(f"cannot read the current folder: {error.strerror}") from None


def _choose_file(named: object, cwd: Path) -> Path | None:
    if named is None:
        return find_file(cwd.absolute())
    if not str(named).strip():
        raise ConfigError("--config or AGENTGUARD_CONFIG is empty; give the path of a TOML file")
    return cwd / os.path.expanduser(str(named))


def _read_stored_prices(path: Path) -> dict[str, Any]:
    if not os.path.exists(path):
        return {}  # without the import, which every run would wait for
    from agentguard.pricing.entries import read_prices

    return {"price": read_prices(path)}


def _read_variables(environ: Mapping[str, str]) -> dict[str, Any]:
    values = {}
    for name in environ:
        if name in _VARIABLES:
            values[_VARIABLES[name]] = parse_value(_VARIABLES[name], environ[name], name)
        elif name.upper().startswith("AGENTGUARD_") and name not in _OTHER_VARIABLES:
            known = [v.removeprefix("AGENTGUARD_") for v in (*_VARIABLES, *_OTHER_VARIABLES)]
            hint = did_you_mean(name.upper().removeprefix("AGENTGUARD_"), known)
            hint = hint.replace("mean ", "mean AGENTGUARD_")
            raise ConfigError(f"unknown variable {shown(name)} in the environment{hint}")
    return values


def _read_flags(given: Mapping[str, object]) -> dict[str, Any]:
    for key in given.keys() - KEYS.keys():
        raise unknown_key(key, "among the options")
    return {key: parse_value(key, value, f"--{key}") for key, value in given.items()}


def _take(values: dict[str, Any], group: type[Limits | LoopSettings]) -> dict[str, Any]:
    return {field.name: values.pop(field.name) for field in fields(group) if field.name in values}
