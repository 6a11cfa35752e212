"""Sobel gradients in polar form, and the statistics from which the noise is estimated.

A gradient's code has its direction in the low bits, and its logarithmic magnitude above them.
Pixels outside an image repeat the nearest one inside.
"""

import numpy as np

from ..fixed import Floats, Frame, Ints, quantise_values

DIRECTION_BITS = 5
MAGNITUDE_BITS = 4
CODE_BITS = DIRECTION_BITS + MAGNITUDE_BITS
MAGNITUDES_PER_OCTAVE = 2.5
SOBEL_GAIN = 8
TANGENT_FRACTION = 8
NOISE_THRESHOLDS = (1, 3, 4, 6, 8, 12, 16, 24)
"""Values of the absolute response to [1 -2 1] along both axes, which edges along an axis, ramps
and smooth shading do not excite."""


def decode_magnitude(magnitude: Floats | Ints) -> Floats:
    """Return the slope in grey levels per pixel at the centre of each code from 1 up."""
    return np.asarray(np.exp2((magnitude - 1) / MAGNITUDES_PER_OCTAVE - 0.5))


ENERGY_THRESHOLDS = quantise_values(
    (SOBEL_GAIN * decode_magnitude(np.arange(0.5, (1 << MAGNITUDE_BITS) - 1))) ** 2, 0
)
"""The magnitude is the number of these that the squared Sobel response reaches."""
TANGENTS = quantise_values(
    np.tan((np.arange(4) + 0.5) * 2 * np.pi / (1 << DIRECTION_BITS)), TANGENT_FRACTION
)
"""The boundaries between the directions of the first octant."""


def encode_gradients(along_x: Ints, along_y: Ints) -> Ints:
    """Return the code of each Sobel response."""
    quarter_turn = 1 << DIRECTION_BITS - 2
    size_x, size_y = abs(along_x), abs(along_y)
    smaller = np.minimum(size_x, size_y) << TANGENT_FRACTION
    larger = np.maximum(size_x, size_y)
    direction = np.sum([smaller > larger * tangent for tangent in TANGENTS.tolist()], 0)
    direction = np.where(size_y > size_x, quarter_turn - direction, direction)
    direction = np.where(along_x < 0, 2 * quarter_turn - direction, direction)
    direction = np.where(along_y < 0, -direction, direction) & (1 << DIRECTION_BITS) - 1
    magnitude = np.searchsorted(ENERGY_THRESHOLDS, along_x**2 + along_y**2, "right")
    return np.asarray(magnitude << DIRECTION_BITS | direction)


def _apply_kernel(image: Frame, vertical: tuple[int, ...], horizontal: tuple[int, ...]) -> Ints:
    height, width = image.shape
    padded = np.pad(image, 1, "edge").astype(np.int32)
    rows = sum(weight * padded[index : index + height] for index, weight in enumerate(vertical))
    columns = np.asarray(rows)
    return np.asarray(
        sum(weight * columns[:, index : index + width] for index, weight in enumerate(horizontal))
    )


def compute_gradients(image: Frame) -> Ints:
    """Return the code of each pixel."""
    return encode_gradients(
        _apply_kernel(image, (1, 2, 1), (-1, 0, 1)), _apply_kernel(image, (-1, 0, 1), (1, 2, 1))
    )


def count_noisy_pixels(image: Frame) -> list[int]:
    """Return the number of pixels that reach each of NOISE_THRESHOLDS."""
    response = abs(_apply_kernel(image, (1, -2, 1), (1, -2, 1)))
    return [int(np.count_nonzero(response >= threshold)) for threshold in NOISE_THRESHOLDS]
