"""A script and a check that these tests share."""

import itertools

from support import Answer
from support.checks import assert_finished, assert_report_equals_bill


def read(page, **size):
    return Answer(tools=[("read_page", {"number": page})], **size)


def reads_three_pages(call):
    return read(call.step) if call.step < 3 else Answer("The keeper rang it.")


def assert_metered_and_unchanged(guard, provider, command):
    result = guard.run("--max-cost 1 --strict", command)
    assert_finished(result)
    assert_report_equals_bill(result, provider)
    provider.calls.clear()
    provider.numbers = itertools.count(1)
    unguarded = guard.spawn(command).wait()
    assert (unguarded.exit_code, unguarded.stdout) == (0, result.stdout)
    assert result.stdout and provider.charges
    return result
