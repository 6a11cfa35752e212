import numpy as np
import pytest

from striate_model.fixed import quantise_values
from striate_model.pathway.memory import OVERLAP_FRACTION, compute_overlaps
from striate_model.pathway.pooling import SIGNATURE_FRACTION


def make_random_signatures(count, length):
    values = np.random.default_rng(0).random((count, length)) ** 4
    return quantise_values(
        values / np.linalg.norm(values, axis=1, keepdims=True), SIGNATURE_FRACTION
    )


def test_overlaps_approximate_inner_products():
    entries = make_random_signatures(20, 512)
    actual = compute_overlaps(entries[3], entries) / 2**OVERLAP_FRACTION
    assert actual == pytest.approx(entries @ entries[3] / 4**SIGNATURE_FRACTION, abs=2e-3)
    assert actual[3] == 1
