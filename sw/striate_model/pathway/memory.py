"""The associative memory.

It stores nine bits per value: an 8-bit mantissa, and a bit that selects a fine or a coarse step.
An overlap is computed as 1 - distance**2 / 2. For unit vectors that equals their inner product, but
it is much less sensitive to their rounding, and it is exactly 1 for equal signatures.
"""

import numpy as np

from ..fixed import Ints, round_shift
from .pooling import SIGNATURE_FRACTION

MANTISSA_WIDTH = 8
FINE_DROPPED_BITS = 4
"""The number of a signature value's low bits that are below the fine step."""
COARSE_SHIFT = 3
"""The coarse step is the fine step shifted left by this."""
OVERLAP_FRACTION = 2 * (SIGNATURE_FRACTION - FINE_DROPPED_BITS) + 1


def _round_to_stored_precision(signature: Ints) -> Ints:
    """Return the values that the memory stores for `signature`, in fine steps."""
    max_mantissa = (1 << MANTISSA_WIDTH) - 1
    fine = round_shift(signature, FINE_DROPPED_BITS)
    coarse = np.minimum(round_shift(signature, FINE_DROPPED_BITS + COARSE_SHIFT), max_mantissa)
    return np.where(fine <= max_mantissa, fine, coarse << COARSE_SHIFT)


def compute_overlaps(query: Ints, entries: Ints) -> Ints:
    """Return the overlap of `query` with each row of `entries`, or 0 where either is all zero.

    The result has OVERLAP_FRACTION fraction bits.
    """
    query = _round_to_stored_precision(query)
    entries = _round_to_stored_precision(entries)
    squared_distances = ((entries - query) ** 2).sum(1)
    return np.where(entries.any(1) & query.any(), (1 << OVERLAP_FRACTION) - squared_distances, 0)
