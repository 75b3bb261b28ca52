"""The decoders against recordings of real providers."""

import runpy

import pytest
from support import ROOT

DATA = ROOT.parent / "shared" / "data"


def scores(name):
    if not (DATA / name).exists():
        pytest.skip(f"the recordings in {name} are not distributed with the project")
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "traffic.py"))
    result = benchmark["score"](benchmark["exchanges"](DATA / name))
    return {question: result.passed[question] / asked for question, asked in result.asked.items()}


def test_recorded_calls_are_counted_to_the_token_and_covered_by_their_reservation():
    shares = scores("traffic.jsonl.gz")

    assert shares["recognised"] == shares["tokens as expected"] == 1
    for when in ("first call", "with memory"):
        assert shares[f"cost within its reservation, no provider-side tool, {when}"] >= 0.99
        assert shares[f"input within its bound, no provider-side tool, {when}"] >= 0.99


def test_every_recorded_bedrock_stream_is_metered():
    shares = scores("bedrock-streams.jsonl.gz")
    assert shares["recognised"] == shares["usage found in a successful reply"] == 1
