"""The descriptor of a proposal: the low angular harmonics of a log-polar map of edge orientations.

Each sample is a complex number with twice its gradient's direction, so it is the same on a dark and
on a light background. A band is the sum of two rings. Rotating the object by an angle multiplies
harmonic k, which is the FFT's bin k + 2, by exp(-j k angle).

A descriptor is indexed [k, lane, real or imaginary]. Lane b holds band b's harmonic k. Lane 8 + b
holds the conjugate of its harmonic -k, or zero if k is 0.
"""

import numpy as np

from ..fixed import Ints, quantise_values, round_shift, sample_unit_circle
from ..pathway.fft import compute_fft
from .geometry import (
    ANGLE_BITS,
    LOG_FRACTION,
    POSITION_FRACTION,
    compute_vector,
    encode_logarithm,
)
from .gradients import DIRECTION_BITS
from .pyramid import GradientPyramid, select_level
from .words import (
    PROPOSAL,
    PROPOSAL_LOG_FRACTION,
    PROPOSAL_POSITION_FRACTION,
    WEIGHTS,
    unpack_words,
)

RING_ANGLE_COUNT = 64
BAND_COUNT = 8
RINGS_PER_BAND = 2
HARMONIC_COUNT = 8
HARMONIC_OFFSET = 2
DESCRIPTOR_SHAPE = (HARMONIC_COUNT, 2 * BAND_COUNT, 2)
VALUE_BITS = 4
MAX_VALUE = (1 << VALUE_BITS - 1) - 1
RING_LOG_STEP = 44
RING_LOG_OFFSETS = RING_LOG_STEP * np.arange(BAND_COUNT * RINGS_PER_BAND)[::-1] + RING_LOG_STEP // 2
"""The distance of each ring below the proposal's logarithmic radius, from the innermost."""
RING_LOG_LIMIT = encode_logarithm(24)
"""A ring is sampled at the finest level at which its radius is below this."""
BAND_WEIGHTS = quantise_values(np.exp2(np.arange(BAND_COUNT) * RING_LOG_STEP / 2**LOG_FRACTION), 4)
"""Proportional to the square root of the radius."""
ORIENTATION_COSINES, ORIENTATION_SINES = sample_unit_circle(1 << DIRECTION_BITS - 1, 5)
SAMPLE_SHIFT = 7
TARGET_SUM = 400
"""A descriptor is scaled so that the absolute values would have this sum before saturation."""
SCALING_FRACTION = 16
MIN_SUM = 512
"""A smaller sum of absolute values is scaled as this one is, which limits amplified noise."""


def compute_harmonics(pyramid: GradientPyramid, proposals: Ints, weights: Ints) -> Ints:
    """Return each proposal's unscaled descriptor. `weights` has a WEIGHTS for each magnitude."""
    fields = unpack_words(PROPOSAL, proposals[:, None, None])
    log_radii = fields["log_radius"] << LOG_FRACTION - PROPOSAL_LOG_FRACTION
    log_radii = log_radii - RING_LOG_OFFSETS[:, None]
    angles = (np.arange(RING_ANGLE_COUNT) << ANGLE_BITS) // RING_ANGLE_COUNT
    x, y = (
        (fields[name] << POSITION_FRACTION - PROPOSAL_POSITION_FRACTION) + offset
        for name, offset in zip("xy", compute_vector(log_radii, angles), strict=True)
    )
    samples = pyramid.sample_gradients(x, y, select_level(log_radii, RING_LOG_LIMIT))
    amplitudes = unpack_words(WEIGHTS, weights)["descriptor"][samples.magnitude]
    amplitudes *= BAND_WEIGHTS.repeat(RINGS_PER_BAND)[:, None]
    orientations = samples.direction % len(ORIENTATION_COSINES)
    real, imag = (
        round_shift(amplitudes * table[orientations], SAMPLE_SHIFT)
        .reshape(-1, RINGS_PER_BAND, RING_ANGLE_COUNT)
        .sum(1)
        .T
        for table in (ORIENTATION_COSINES, ORIENTATION_SINES)
    )
    bins = np.stack(compute_fft(real, imag), -1).reshape(RING_ANGLE_COUNT, -1, BAND_COUNT, 2)
    harmonics = np.arange(HARMONIC_COUNT)
    conjugates = bins[HARMONIC_OFFSET - harmonics] * np.array([1, -1])
    conjugates[0] = 0
    return np.concatenate([bins[HARMONIC_OFFSET + harmonics], conjugates], 2).swapaxes(0, 1)


def quantise_descriptors(harmonics: Ints) -> Ints:
    """Scale each descriptor, and saturate its values to MAX_VALUE."""
    sums = abs(harmonics).sum((1, 2, 3), keepdims=True)
    gains = (TARGET_SUM << SCALING_FRACTION) // np.maximum(sums, MIN_SUM)
    return round_shift(harmonics * gains, SCALING_FRACTION).clip(-MAX_VALUE, MAX_VALUE)
