import numpy as np
import pytest

from striate_model.map_format import REDUCED_FORMAT, MapFormat
from striate_model.pathway.pooling import SIGNATURE_FRACTION, compute_signature
from striate_model.reference import pathway as reference


def make_test_templates(size):
    """Return templates of noise, of the maximum value, of zeros, of ones, and of one impulse."""
    rows = np.zeros((5, size // 4, size), np.int64)
    rows[0] = np.random.default_rng(0).integers(0, 2**18, rows[0].shape)
    rows[1] = 2**18 - 1
    rows[3] = 1
    rows[4, 5, 9] = 200_000
    return rows


@pytest.mark.parametrize("map_format", [*map(MapFormat.from_frame_size, (32, 256)), REDUCED_FORMAT])
def test_model_is_near_the_reference(map_format):
    for rows in make_test_templates(map_format.size):
        actual = compute_signature(rows, map_format.pool_shape) / 2**SIGNATURE_FRACTION
        expected = reference.compute_signature(1.0 * rows, map_format)
        assert np.linalg.norm(actual - expected) < 5e-3
