import numpy as np
import pytest

from striate_model.pathway.log_filter import LOG_FRACTION, log_filter, log_weights
from striate_model.pathway.sampler import SAMPLE_FRACTION
from support import frames
from support.streams import SIZE

IDENTITY = np.pad([[1.0]], 2)


def test_identity_kernel_preserves_the_image():
    pixels = frames.make_noise_image(SIZE).astype(np.int64)
    result = log_filter(pixels << SAMPLE_FRACTION, log_weights(IDENTITY))
    assert np.array_equal(result, pixels << LOG_FRACTION)


def test_large_gain_saturates():
    white = np.full((SIZE, SIZE), 255 << SAMPLE_FRACTION)
    assert (log_filter(white, log_weights(15 * IDENTITY)) == 2**17 - 1).all()


@pytest.mark.parametrize(
    ("kernel", "message"),
    [(np.eye(3), "5x5"), (np.eye(5), "mirroring"), (16 * IDENTITY, "between -16 and 16")],
)
def test_unsupported_kernels_are_rejected(kernel, message):
    with pytest.raises(ValueError, match=message):
        log_weights(kernel)
