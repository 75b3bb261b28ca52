"""Assertions that many acceptance tests share."""

import pytest


def assert_report_equals_bill(result, provider):
    report, charges = result.report, provider.charges
    assert report["cost_usd"] == pytest.approx(float(provider.bill), abs=1e-9 * len(charges))
    assert sorted(
        (call["model"], call["input_tokens"], call["output_tokens"], call["estimated"])
        for call in report["calls"]
    ) == sorted((each.model, each.input_tokens, each.output_tokens, False) for each in charges)
    assert report["input_tokens"] == sum(charge.input_tokens for charge in charges)
    assert report["output_tokens"] == sum(charge.output_tokens for charge in charges)


def assert_stopped(result, reason, exit_code):
    assert (result.exit_code, result.report["stop_reason"]) == (exit_code, reason)
    assert result.report["exit_code"] == exit_code


def assert_finished(result):
    assert (result.exit_code, result.report["stop_reason"]) == (0, None)
    assert "Traceback" not in result.stderr


def flat(text):
    """Text without the line breaks that fitting it to the terminal added."""
    return " ".join(text.split())
