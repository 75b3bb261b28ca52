import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest

from agentguard.errors import ConfigError
from agentguard.pricing.entries import parse_prices, read_prices
from agentguard.pricing.stored import store_price

RATES = parse_prices("m=7/8.5")["m"]


def test_it_shows_rates_with_their_source(guard):
    listed = guard.cli("prices").stdout
    assert "claude-opus-5-6" in listed and "gemini-4-argon" in listed
    shown = guard.cli("prices", "gpt-4o-2024-08-06", "dall-e-3").stdout
    assert "priced as gpt-4o\nSource: genai-prices" in shown
    assert "Source: agentguard 20" in shown
    assert not guard.home.exists()


def test_an_unknown_model_gets_the_line_that_prices_it(guard):
    result = guard.cli("prices", "[red]x")
    assert result.exit_code == 125
    assert "agentguard prices set '[red]x' IN/OUT" in result.stderr


@pytest.mark.parametrize("words", [["m", "7/8.5"], ["m=7/8.5"]])
def test_set_stores_a_private_override(guard, words):
    assert "Source: override" in guard.cli("prices", "set", *words).stdout
    assert read_prices(guard.home / "pricing.toml") == {"m": RATES}
    assert (guard.home / "pricing.toml").stat().st_mode & 0o077 == 0


def test_set_says_when_the_config_file_wins(guard):
    (guard.cwd / "agentguard.toml").write_text('price.m = "1/1"')
    assert "wins over it" in guard.cli("prices", "set", "m=2/2").stderr


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# m = 1", "# m = 1\n\n[price.m]\ninput = 7.0\noutput = 8.5\n"),
        ("[price]\nam = '1/2'\nM = '1/2' # why\n", "[price]\nam = '1/2'\nM = \"7/8.5\" # why\n"),
        (
            "\ufeff[price.m]#a\r\n#input=0\r\naudio-input=3\r\ninput = 1 # b\r\noutput=2\r\n",
            "\ufeff[price.m]#a\r\n#input=0\r\naudio-input=3\r\ninput = 7.0 # b\r\noutput=8.5\r\n",
        ),
        (
            "price.m = {output = 2, input = 1, call = 3}",
            "price.m = {output = 8.5, input = 7.0, call = 3}",
        ),
        (
            "[price.m]\ncall = 3\n[price.n]\ninput = 1\noutput = 2\n",
            "[price.m]\ninput = 7.0\noutput = 8.5\ncall = 3\n[price.n]\ninput = 1\noutput = 2\n",
        ),
    ],
)
def test_set_changes_nothing_but_the_rates(tmp_path, before, after):
    (path := tmp_path / "pricing.toml").write_bytes(before.encode())
    store_price(path, "m", RATES)
    assert path.read_bytes() == after.encode()


@pytest.mark.parametrize("text", ["[price", "price = { n = '1/2' }"])
def test_a_file_that_cannot_be_edited_is_left_as_it_is(tmp_path, text):
    (path := tmp_path / "pricing.toml").write_text(text)
    with pytest.raises(ConfigError, match=r"pricing\.toml"):
        store_price(path, "m", RATES)
    assert path.read_text() == text


def test_edits_at_once_through_a_link_all_arrive(tmp_path):
    (link := tmp_path / "pricing.toml").symlink_to(tmp_path / "dotfiles.toml")
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: store_price(link, f'a/"m.{n}', RATES), range(16)))
    assert link.is_symlink()
    assert len(read_prices(link)) == 16


def test_the_table_is_compiled_once_where_python_saves_no_bytecode(guard, tmp_path):
    installed = Path(find_spec("genai_prices").origin).parent
    copy = tmp_path / "site" / "genai_prices"
    shutil.copytree(installed, copy, ignore=shutil.ignore_patterns("__pycache__"))
    env = {"PYTHONPATH": copy.parent, "PYTHONDONTWRITEBYTECODE": 1}
    saved = []
    for _ in range(2):
        assert guard.cli("prices", "gpt-4o", env=env).exit_code == 0
        (table,) = tmp_path.rglob("data.*.pyc")
        saved.append(table.stat().st_mtime_ns)
    assert saved[0] == saved[1] and table.is_relative_to(guard.env["HOME"])
