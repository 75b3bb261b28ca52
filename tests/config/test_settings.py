import subprocess
import sys
from dataclasses import fields
from decimal import Decimal

import pytest

from agentguard.config import load_settings
from agentguard.config.keys import KEYS, field_name
from agentguard.errors import ConfigError
from agentguard.record import Limits
from agentguard.settings import LoopSettings, PoolSpec, Settings

USD = 10**9


@pytest.fixture
def load(tmp_path):
    (tmp_path / ".git").mkdir()

    def load(flags=None, *, file=None, name="agentguard.toml", cwd=tmp_path, **environ):
        if file is not None:
            (tmp_path / name).write_bytes(file.encode() if isinstance(file, str) else file)
        environ["AGENTGUARD_HOME"] = str(tmp_path / "home")
        return load_settings(flags or {}, environ=environ, cwd=cwd)

    return load


def test_every_field_has_a_key():
    names = {field.name for group in (Settings, Limits, LoopSettings) for field in fields(group)}
    assert names - {"limits", "loops", "config_file", "file_values"} == set(map(field_name, KEYS))


def test_flags_that_are_not_given_leave_the_defaults(load):
    assert load({"max-cost": None, "price": [], "config": None}) == Settings()


def test_flags_win_over_variables_which_win_over_the_file(load):
    settings = load(
        {"max-cost": "1", "strict": False},
        file="max-cost = 3\nmax-calls = 30\nmax-tokens = '3k'\nstrict = true",
        AGENTGUARD_MAX_COST="2",
        AGENTGUARD_MAX_CALLS="20",
    )
    assert settings.limits == Limits(max_cost=USD, max_calls=20, max_tokens=3000)
    assert not settings.strict


def test_none_lifts_a_limit(load):
    assert load({"max-cost": "none"}, file="max-cost = 3").limits.max_cost is None


def test_prices_and_tools_add_up_across_sources(load, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/pricing.toml").write_text('[price]\na = "1/1"\nb = "1/1"')
    settings = load(
        {"price": ["c=3/3"], "allow-repeat": ["poll"]},
        file='allow-repeat = ["wait"]\n[price]\nb = "2/2"\nc = "2/2"',
        AGENTGUARD_PRICE="d=4/4, e=$5/$5",
    )
    inputs = {model: entry["input"] for model, entry in settings.prices.items()}
    assert inputs == {"a": 1, "b": 2, "c": 3, "d": 4, "e": 5}
    assert settings.loops.allow_repeat == {"poll", "wait"}


def test_a_dot_in_an_unquoted_model_name_is_part_of_the_name(load):
    file = '[price]\ngpt-5.1-codex = "3/4"\n[price.gpt-4.1]\ninput = 1\noutput = 2.5'
    assert load(file=file).prices == {
        "gpt-4.1": {"input": 1, "output": Decimal("2.5")},
        "gpt-5.1-codex": {"input": 3, "output": 4},
    }


def test_pool_and_upstream(load):
    settings = load({"pool": "team=$50/Week", "upstream": ["openai=http://localhost:1/v1"]})
    assert settings.pool == PoolSpec("team", 50 * USD, "week")
    assert settings.upstreams == {"openai": "http://localhost:1/v1"}


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("agentguard.toml", b"\xef\xbb\xbfmax-cost = 5\r\n"),
        ("agentguard.toml", 'max_cost = "$5"'),
        ("agentguard.toml", "[agentguard]\nmax-cost = 5"),
        ("agentguard.toml", "[tool.agentguard]\nmax-cost = 5"),
        ("pyproject.toml", "[project]\nname = 'x'\n[tool.agentguard]\nmax-cost = 5"),
    ],
)
def test_files_as_people_save_them(load, name, file):
    assert load(file=file, name=name).limits.max_cost == 5 * USD


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("max-cots = 5", "'max-cots' in .*agentguard.toml; did you mean max-cost"),
        ("max-cost = 0", "max-cost in .*agentguard.toml: 0 is zero"),
        ("max-cost = false", "False is not an amount"),
        ("max-cost = $5", "line 1.*quotes"),
        ("max-cost = 1,50", "not valid TOML"),
        ("max-cost: 5", "key = value"),
        ("max-cost = 5\nmax_cost = 50", "set twice"),
        ("max-cost = 5\n[agentguard]\nmax-cost = 50", "set twice"),
        ("[limits]\nmax-cost = 5", "unknown key 'limits'"),
        ('[price]\nm = "1/2"\nmax-cost = 5', "is a setting, not a model"),
        ("[price.m]\ninput = 1\noutput = 2\nmax-cost = 5", "unknown key 'max-cost'"),
        ("[price.m]\ninput = 1", "both input and output"),
        ('price = ["m=IN/OUT"]', "'IN' is not an amount"),
        ('price = ["gpt-*=1/2"]', "wildcard"),
        ("on-loop = 'halt'", "not one of stop, strict"),
        ("similarity-threshold = 92", "up to 1"),
        ("pool = 'team=50'", "NAME=USD/PERIOD"),
        ("max-cost = 5".encode("utf-16"), "not UTF-8"),
        ("a = " + "[" * 5000, "nested|not valid"),
        ("#" * 5_000_000, "larger than 4 MB"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_faulty_file_names_the_cause(load, file, message):
    with pytest.raises(ConfigError, match=message):
        load(file=file)


@pytest.mark.parametrize("header", ["agentguard", "tools.agentguard", "tool.agent-guard"])
def test_a_misspelt_header_in_pyproject_is_not_passed_over(load, header):
    with pytest.raises(ConfigError, match=r"should be \[tool.agentguard\]"):
        load(file=f"[{header}]\nmax-cost = 1", name="pyproject.toml")


def test_a_broken_pyproject_that_is_not_about_us_is_left_alone(load):
    assert load(file="[project", name="pyproject.toml") == Settings()


def test_faulty_variables(load):
    with pytest.raises(ConfigError, match="did you mean AGENTGUARD_MAX_COST"):
        load(AGENTGUARD_MAXCOST="1")
    with pytest.raises(ConfigError, match="AGENTGUARD_MAX_COST: it is empty"):
        load(AGENTGUARD_MAX_COST="")


@pytest.mark.parametrize("left", ["", "--", "0", "python", "bash.50"])
def test_what_a_shell_leaves_of_a_dollar_amount_is_explained(load, left):
    with pytest.raises(ConfigError, match=r"--max-cost: .*shell"):
        load({"max-cost": left})


@pytest.mark.parametrize("key", ["pool-url", "pool", "max-cost", "upstream", "price"])
@pytest.mark.parametrize(
    "url",
    ["redis://:hunter2@host:port", "redis://:hunter2/x@host", ":hunter2@h", "x://hunter2?a=b/c"],
)
def test_no_error_repeats_a_password(load, key, url):
    with pytest.raises(ConfigError) as raised:
        load({"pool": "team=1/day", key: url})
    assert "hunter2" not in str(raised.value)


def test_the_file_is_found_from_a_subfolder_and_its_paths_are_relative_to_it(load, tmp_path):
    (below := tmp_path / "src/agent").mkdir(parents=True)
    settings = load({"junit-xml": "j.xml"}, file="report-json = 'r.json'", cwd=below)
    assert (settings.report_json, settings.junit_xml) == (tmp_path / "r.json", below / "j.xml")
    (below / ".git").mkdir()
    assert load(cwd=below).config_file is None


def test_a_named_file_replaces_the_search_and_must_exist(load):
    load(file="max-calls = 7", name="ci.toml")
    settings = load(file="max-cost = 1", AGENTGUARD_CONFIG="ci.toml")
    assert settings.limits == Limits(max_cost=10 * USD, max_calls=7)
    with pytest.raises(ConfigError, match=r"cannot read .*absent\.toml"):
        load({"config": "absent.toml"})


def test_file_values_are_only_those_that_it_sets(tmp_path):
    (tmp_path / "agentguard.toml").write_text("max-cost = 2\nmax-calls = 'none'")
    settings = load_settings({"quiet": True}, environ={"AGENTGUARD_HOME": "none"}, cwd=tmp_path)
    assert settings.file_values == {"max-cost": 2 * USD, "max-calls": None}


def test_settings_load_without_the_heavy_libraries(guard):
    source = "import sys, agentguard.config as c; c.load_settings({}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", source], env=guard.env, cwd=guard.cwd)
    assert not {b"pydantic", b"genai_prices", b"tomllib", b"agentguard.wire"} & set(loaded.split())
