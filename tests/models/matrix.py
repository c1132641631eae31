"""Keeps a few cases of a wide test in the quick suite."""

import pytest


def slow_but(cases, *quick):
    """For `parametrize`. A tuple is several arguments."""
    cases = list(cases)
    assert all(each in cases for each in quick)
    return [
        pytest.param(*x if type(x) is tuple else [x], marks=[pytest.mark.slow] * (x not in quick))
        for x in cases
    ]
