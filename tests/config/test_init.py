import re

import pytest

from agentguard.config import load_settings


def test_the_starter_loads_and_so_does_each_example_in_it(guard):
    assert guard.cli("init").exit_code == 0
    path = guard.cwd / "agentguard.toml"
    assert load_settings({}, environ=guard.env, cwd=guard.cwd).config_file == path
    path.write_text(re.sub(r"(?m)^# (?=\S+ = )", "", path.read_text()))
    settings = load_settings({}, environ=guard.env, cwd=guard.cwd)
    assert settings.limits.max_calls and settings.pool and settings.prices


@pytest.mark.parametrize("name", ["agentguard.toml", "pyproject.toml", "../agentguard.toml"])
def test_it_neither_overwrites_nor_shadows_the_users_settings(guard, name):
    (path := guard.cwd / name).write_text(theirs := "[tool.agentguard]\nmax-cost = 1 # mine\n")
    before = list(guard.cwd.iterdir())
    result = guard.cli("init")
    assert result.exit_code == 125
    assert path.name in result.stderr
    assert (path.read_text(), list(guard.cwd.iterdir())) == (theirs, before)
