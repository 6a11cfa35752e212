"""Selection of the test cases that CI has time for."""

import pytest


def mark_slow_except(values, *quick_values):
    """Return `values` as test parameters, all marked `slow` except `quick_values`."""
    return [
        value if value in quick_values else pytest.param(value, marks=pytest.mark.slow)
        for value in values
    ]
