import pytest


def quick_first(count, cases):
    """Parameters of which `make test` runs the first `count`, and `make test-all` every one."""
    return [
        pytest.param(*case if isinstance(case, tuple) else [case], marks=pytest.mark.matrix)
        if index >= count
        else case
        for index, case in enumerate(cases)
    ]
