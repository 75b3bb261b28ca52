"""Where agentguard keeps its files."""

import os
from collections.abc import Mapping
from pathlib import Path


def home(environ: Mapping[str, str] = os.environ) -> Path:
    """AGENTGUARD_HOME, or the user's data folder. Creates nothing."""
    if chosen := environ.get("AGENTGUARD_HOME"):
        return Path(os.path.expanduser(chosen)).absolute()
    from platformdirs import user_data_path

    return user_data_path("agentguard", appauthor=False)


def user_prices(environ: Mapping[str, str] = os.environ) -> Path:
    return home(environ) / "pricing.toml"
