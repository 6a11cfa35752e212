"""Blob proposals: the extrema of differences of Gaussians, at three scales in each level."""

import numpy as np

from ..fixed import Floats, Frame, Ints, Mask, quantise_values, round_shift
from .geometry import LOG_FRACTION, compute_logarithm
from .words import PROPOSAL, PROPOSAL_LOG_FRACTION, PROPOSAL_POSITION_FRACTION, pack_words

BLOB_LEVELS = (1, 2, 3)
SCALES_PER_OCTAVE = 3
SIGMAS = np.exp2(np.arange(-1, SCALES_PER_OCTAVE + 2) / SCALES_PER_OCTAVE)
OUTER_RADIUS_SIGMAS = 5.5
KERNEL_RADIUS = 6
KERNEL_FRACTION = 10
BLUR_FRACTION = 4
"""Fraction bits after the vertical pass, after the horizontal pass, and of a response."""
RESPONSE_BITS = 10
MIN_RESPONSE = 1 << BLUR_FRACTION
STRENGTH_FRACTION = 3
STRENGTH_OFFSET = 44
MAX_STRENGTH = 63
POSITION_STEPS = {1: 1, 2: 3, 3: 5}
"""A third of each level's pixel, in a proposal's units."""
LOG_RADIUS_STEP = 2
"""A third of the interval between scales, in a proposal's units."""
SCALE_RADII = OUTER_RADIUS_SIGMAS * np.sqrt(SIGMAS[1:-2] * SIGMAS[2:-1])
"""The outer radius, in the level's pixels, for each of the three inner differences."""
SCALE_LOG_RADII = quantise_values(np.log2(SCALE_RADII), PROPOSAL_LOG_FRACTION)


def make_gaussian_kernels() -> Floats:
    """Return a row for each of SIGMAS. A pixel's own area supplies a variance of 0.1."""
    offsets = np.arange(-KERNEL_RADIUS, KERNEL_RADIUS + 1)
    kernels = np.exp(-(offsets**2) / (2 * (SIGMAS[:, None] ** 2 - 0.1)))
    return np.asarray(kernels / kernels.sum(1, keepdims=True))


def _quantise_kernels() -> Ints:
    kernels = quantise_values(make_gaussian_kernels(), KERNEL_FRACTION)
    kernels[:, KERNEL_RADIUS] += (1 << KERNEL_FRACTION) - kernels.sum(1)
    return kernels


KERNELS = _quantise_kernels()


def compute_responses(image: Frame) -> Ints:
    """Return the absolute differences between successive blurs, indexed [scale, row, column]."""
    from scipy.ndimage import correlate1d  # imported here, as other commands start faster

    blurs = []
    for kernel in KERNELS:
        rows = correlate1d(image, kernel, 0, np.int32, "nearest")
        rows = round_shift(rows, KERNEL_FRACTION - BLUR_FRACTION)
        blurs.append(round_shift(correlate1d(rows, kernel, 1, mode="nearest"), KERNEL_FRACTION))
    differences: Ints = np.diff(blurs, axis=0)
    return np.abs(differences).clip(0, (1 << RESPONSE_BITS) - 1)


def find_peaks(responses: np.ndarray, min_response: float) -> tuple[Ints, Ints, Ints]:
    """Return the scale, row and column of each peak, in the order of row, column and scale.

    A peak has 26 neighbours, none of which is larger. It exceeds those above it and to its left, so
    that a straight edge is not a line of peaks.
    """
    maxima = responses
    for _ in range(3):
        pair_maxima = np.maximum(maxima[:-2], maxima[1:-1])
        maxima = np.maximum(pair_maxima, maxima[2:]).transpose(1, 2, 0)
    centres = responses[1:-1, 1:-1, 1:-1]
    is_peak: Mask = (centres == maxima) & (centres >= min_response)
    is_peak &= (centres > responses[1:-1, :-2, 1:-1]) & (centres > responses[1:-1, 1:-1, :-2])
    row, column, scale = np.nonzero(is_peak.transpose(1, 2, 0))
    return scale + 1, row + 1, column + 1


def _estimate_offset(before: Ints, peak: Ints, after: Ints) -> Ints:
    """Return the vertex of the parabola through three values, in thirds of a step: -1, 0 or 1."""
    rise, fall = peak - before, peak - after
    is_after, is_before = rise > 2 * fall, fall > 2 * rise
    return is_after.astype(np.int64) - is_before


def propose_blobs(image: Frame, level: int) -> Ints:
    """Return a PROPOSAL for each peak in the image of `level`, in the order of `find_peaks`.

    The strength is the logarithm of the response times the square root of the radius.
    """
    responses = compute_responses(image)
    indices = np.array(find_peaks(responses, MIN_RESPONSE))
    peaks = responses[*indices].astype(np.int64)
    scale_offset, y_offset, x_offset = (
        _estimate_offset(responses[*indices - step], peaks, responses[*indices + step])
        for step in np.eye(3, dtype=int)[..., None]
    )
    scale, row, column = indices
    x, y = (
        (2 * index + 1 << level + PROPOSAL_POSITION_FRACTION - 1) + offset * POSITION_STEPS[level]
        for index, offset in ((column, x_offset), (row, y_offset))
    )
    log_radius = SCALE_LOG_RADII[scale - 1] + (level << PROPOSAL_LOG_FRACTION)
    log_radius += scale_offset * LOG_RADIUS_STEP
    strength = compute_logarithm(peaks) >> LOG_FRACTION - STRENGTH_FRACTION
    strength += log_radius >> PROPOSAL_LOG_FRACTION - STRENGTH_FRACTION + 1
    strength = (strength - STRENGTH_OFFSET).clip(0, MAX_STRENGTH)
    return pack_words(PROPOSAL, x=x, y=y, log_radius=log_radius, strength=strength)
