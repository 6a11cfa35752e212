"""Pooling, which reduces the first quarter of a template's rows to a signature of unit length."""

from math import isqrt

from ..fixed import Ints, compute_integer_sqrt

ROOT_FRACTION = 5
"""Fraction bits of the square root of a pool's sum."""
NORM_WIDTH = 17
"""The width of the normalised Euclidean norm, and of its reciprocal."""
SIGNATURE_FRACTION = 15
SIGNATURE_WIDTH = SIGNATURE_FRACTION + 1
SCALE_SHIFT = ROOT_FRACTION + 2 * NORM_WIDTH - 1 - SIGNATURE_FRACTION


def compute_signature(rows: Ints, pool_shape: tuple[int, int]) -> Ints:
    """Return the square root of each pool's sum plus the mean of those sums, at unit length.

    `pool_shape` is a pool's height and width. The result has SIGNATURE_FRACTION fraction bits.
    """
    height, width = pool_shape
    sums = rows.reshape(-1, height, rows.shape[1] // width, width).sum((1, 3)).ravel()
    sums += sums.sum() // len(sums)
    squared_norm = max(int(sums.sum()), 1)
    norm_shift = (2 * NORM_WIDTH - squared_norm.bit_length()) // 2  # brings the norm to NORM_WIDTH
    reciprocal = ((1 << 2 * NORM_WIDTH - 1) - 1) // isqrt(squared_norm << 2 * norm_shift)
    return compute_integer_sqrt(sums << 2 * ROOT_FRACTION) * reciprocal >> SCALE_SHIFT - norm_shift
