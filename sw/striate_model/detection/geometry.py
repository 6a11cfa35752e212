"""The detector's frame, and the number formats of positions, angles and lengths.

The detector reads only the half-size frame, and its pixel is the unit of length. Pixel n covers the
positions from n to n + 1. Angles increase from the x axis towards the y axis, which points down.
"""

from typing import NamedTuple

import numpy as np

from ..camera.frame_buffer import FRAME_HEIGHT, FRAME_WIDTH
from ..fixed import Frame, Ints, quantise_values, round_shift, sample_unit_circle

HALF_WIDTH = FRAME_WIDTH // 2
HALF_HEIGHT = FRAME_HEIGHT // 2
POSITION_FRACTION = 6
ANGLE_BITS = 11
"""An angle is a fraction of a turn."""
LOG_FRACTION = 8
"""Fraction bits of the base-2 logarithm of a length."""
UNIT_FRACTION = 12
MANTISSA_FRACTION = 10
LOG_MANTISSA_BITS = 5
"""The number of bits after its leading one that determine a value's logarithm."""

COSINES, SINES = sample_unit_circle(1 << ANGLE_BITS, UNIT_FRACTION)
MANTISSAS = quantise_values(np.exp2(np.linspace(0, 1, 1 << LOG_FRACTION, False)), MANTISSA_FRACTION)
"""The power of two of each fraction."""
LOG_MANTISSAS = quantise_values(
    np.log2(1 + (np.arange(1 << LOG_MANTISSA_BITS) + 0.5) / (1 << LOG_MANTISSA_BITS)), LOG_FRACTION
)


class Pose(NamedTuple):
    """The centroid, the rotation from the enrolled image, and the RMS radius of an object."""

    x: int
    y: int
    angle: int
    log_radius: int


def halve_image(image: Frame) -> Frame:
    """Return the rounded mean of each 2x2 block of an image whose sides are even."""
    rows = image[0::2].astype(np.uint16) + image[1::2]
    return np.asarray(rows[:, 0::2] + rows[:, 1::2] + 2 >> 2, np.uint8)


def compute_length(log_length: Ints) -> Ints:
    """Return the length, with POSITION_FRACTION fraction bits, of each logarithm from 0 up."""
    exponent, fraction = np.divmod(log_length, 1 << LOG_FRACTION)
    return np.asarray(MANTISSAS[fraction] << exponent >> MANTISSA_FRACTION - POSITION_FRACTION)


def compute_vector(log_length: Ints, angle: Ints) -> tuple[Ints, Ints]:
    """Return the x and the y, with POSITION_FRACTION fraction bits, of polar coordinates."""
    length = compute_length(log_length)
    index = angle % (1 << ANGLE_BITS)
    return (
        round_shift(length * COSINES[index], UNIT_FRACTION),
        round_shift(length * SINES[index], UNIT_FRACTION),
    )


def compute_logarithm(values: Ints) -> Ints:
    """Return the base-2 logarithm, with LOG_FRACTION fraction bits, of each of 1 to 2**53."""
    exponent = np.frexp(values)[1].astype(np.int64) - 1
    mantissa = (values << LOG_MANTISSA_BITS >> exponent) - (1 << LOG_MANTISSA_BITS)
    return np.asarray((exponent << LOG_FRACTION) + LOG_MANTISSAS[mantissa])


def encode_logarithm(length: float) -> int:
    """Return the nearest logarithm of a constant or of an enrolled length."""
    return round(float(np.log2(length)) * (1 << LOG_FRACTION))
