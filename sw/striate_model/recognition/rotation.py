"""Rotation by phase correlation of the log-polar spectrum's low bins."""

import numpy as np

from ..fixed import Ints, Nibbles, sample_unit_circle, sign_extend
from ..pathway.spectrum import LOW_MANTISSA_WIDTH

PHASE_WIDTH = 4
"""Bits of each part of a phase: the top of a bin's mantissa, whose exponent is discarded."""
ANGLE_COUNT = 256
"""The number of angle steps in a full rotation."""
COARSE_STEP = 4
FINE_OFFSETS = range(1 - COARSE_STEP, COARSE_STEP + 1)
TWIDDLE_FRACTION = 6
COSINES, SINES = sample_unit_circle(ANGLE_COUNT, TWIDDLE_FRACTION)


def convert_to_degrees(angle: int) -> float:
    """Return the anticlockwise degrees, from 0 to 360, of a clockwise angle in steps."""
    return -angle % ANGLE_COUNT * 360 / ANGLE_COUNT


def extract_phases(low_words: Ints) -> Ints:
    """Return [column, row, real or imaginary] from the low bins' [row, column] words."""
    parts = [
        low_words.T >> offset + LOW_MANTISSA_WIDTH - PHASE_WIDTH
        for offset in (0, LOW_MANTISSA_WIDTH)
    ]
    return sign_extend(np.stack(parts, -1), PHASE_WIDTH)


def estimate_rotations(query: Ints, entries: Nibbles) -> Ints:
    """Return the clockwise angle, in steps, from each of the `entries`' phases to the query's.

    Half a rotation negates only the odd harmonics, so one sum tests two opposite angles.
    """
    # Each mantissa represents the middle of its quantisation interval.
    query_real, query_imag = np.moveaxis(2 * query + 1, -1, 0)
    entry_real, entry_imag = np.moveaxis(2 * entries.astype(np.int64) + 1, -1, 0)
    real = (query_real * entry_real + query_imag * entry_imag).sum(2)[:, None] >> 2
    imag = (query_imag * entry_real - query_real * entry_imag).sum(2)[:, None] >> 2

    def find_peaks(angles: Ints) -> Ints:
        indices = angles[..., None] * np.arange(len(query)) % ANGLE_COUNT
        terms = real * COSINES[indices] - imag * SINES[indices]
        even, odd = terms[..., 0::2].sum(2), terms[..., 1::2].sum(2)
        best = (even + abs(odd)).argmax(1, keepdims=True)
        peaks = np.take_along_axis(angles + ANGLE_COUNT // 2 * (odd < 0), best, 1)
        return np.asarray(peaks % ANGLE_COUNT)

    coarse = find_peaks(np.arange(0, ANGLE_COUNT // 2, COARSE_STEP)[None])
    return find_peaks(coarse + np.array(FINE_OFFSETS))[:, 0]
