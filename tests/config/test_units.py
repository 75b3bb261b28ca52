from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentguard.errors import ConfigError
from agentguard.units import format_duration, parse_count, parse_duration, parse_money

seeded = settings(derandomize=True, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("parse", "typed", "value"),
    [
        (parse_money, "$5", 5 * 10**9),
        (parse_money, " 0.50 USD ", 5 * 10**8),
        (parse_money, 0.1, 10**8),
        (parse_money, 1e-7, 100),
        (parse_money, "1_000", 10**12),
        (parse_count, "100k", 100_000),
        (parse_count, "1.5M", 1_500_000),
        (parse_count, "1_000_000", 10**6),
        (parse_count, "1,000,000", 10**6),
        (parse_count, 1e6, 10**6),
        (parse_duration, "90", 90),
        (parse_duration, "1h30m", 5400),
        (parse_duration, "1 hour 30 min", 5400),
        (parse_duration, "250ms", 0.25),
        (parse_duration, 1.5, 1.5),
    ],
)
def test_values_as_people_type_them(parse, typed, value):
    assert parse(typed) == value


@pytest.mark.parametrize("parse", [parse_money, parse_count, parse_duration])
@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (0, "zero"),
        ("0.0", "zero"),
        (-1, "negative"),
        ("", "empty"),
        (True, "True is not"),
        (float("nan"), "nan is not"),
        (float("inf"), "inf is not"),
        ("1,50", "1,50"),
        ("5x", "is not"),
        ([5], "is not"),
        ("1e99", "the most"),
        ("9" * 10_000, "too long"),
    ],
    ids=lambda value: str(value)[:10],
)
def test_a_bad_value_names_its_cause(parse, typed, cause):
    with pytest.raises(ConfigError, match=cause):
        parse(typed)


@pytest.mark.parametrize(
    ("parse", "typed"), [(parse_money, "1,500"), (parse_count, "2.5"), (parse_duration, "1h30")]
)
def test_an_ambiguous_value_is_refused(parse, typed):
    with pytest.raises(ConfigError):
        parse(typed)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (0.25, "0.25s"), (45, "45s"), (59.99, "1m"), (5400, "1h30m"), (90_000, "1d1h")],
)
def test_durations_are_shown_briefly(seconds, text):
    assert format_duration(seconds) == text


@seeded
@given(st.floats(0.1, 10**7))
def test_a_shown_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.05)


@seeded
@given(st.text("0123456789.,_$ -+ekmhsd") | st.text() | st.floats() | st.integers())
def test_any_input_gives_a_positive_number_or_a_config_error(typed):
    for parse in (parse_money, parse_count, parse_duration):
        with suppress(ConfigError):
            assert 0 < parse(typed) < float("inf")
