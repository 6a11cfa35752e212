"""The bilinear sampler."""

import numpy as np

from ..fixed import Frame, Ints, round_shift
from .figure import POSITION_FRACTION

SAMPLE_FRACTION = 9
SAMPLE_WIDTH = 8 + SAMPLE_FRACTION
_MARGIN = 2
"""The zero padding on each side, which holds all four neighbours of a point that is clamped."""


def sample_bilinear(image: Ints | Frame, gain: int, x: Ints, y: Ints) -> Ints:
    """Return samples of `image << gain`, which is zero outside its bounds, at (`x`, `y`).

    `x` and `y` have POSITION_FRACTION fraction bits. The result is unsigned, with SAMPLE_FRACTION.
    """
    height, width = image.shape
    stride = width + 2 * _MARGIN
    padded = np.zeros((height + 2 * _MARGIN, stride), x.dtype)
    padded[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = image << gain
    pixels = padded.ravel()
    column = (x >> POSITION_FRACTION).clip(-_MARGIN, width) + _MARGIN
    row = (y >> POSITION_FRACTION).clip(-_MARGIN, height) + _MARGIN
    fraction_mask = (1 << POSITION_FRACTION) - 1
    x_fraction = x & fraction_mask
    y_fraction = y & fraction_mask

    def interpolate_row(left_index: Ints) -> Ints:
        left = pixels[left_index]
        delta = (pixels[left_index + 1] - left) * x_fraction
        return (left << SAMPLE_FRACTION) + round_shift(delta, POSITION_FRACTION - SAMPLE_FRACTION)

    top_left_index = row * stride + column
    top = interpolate_row(top_left_index)
    bottom = interpolate_row(top_left_index + stride)
    return top + round_shift((bottom - top) * y_fraction, POSITION_FRACTION)
