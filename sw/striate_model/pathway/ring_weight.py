"""The ring weights. Each is a mantissa and a right shift, so inner rings keep their precision."""

import numpy as np

from ..fixed import Ints, quantise_values, round_shift
from ..map_format import MapFormat

MANTISSA_FRACTION = 16
MANTISSA_WIDTH = MANTISSA_FRACTION + 1
SHIFT_WIDTH = 4
MAX_SHIFT = (1 << SHIFT_WIDTH) - 1


def make_ring_table(map_format: MapFormat, power: float) -> tuple[Ints, Ints]:
    """Return the mantissas and the right shifts of the weights (radius / outer radius) ** `power`.

    A mantissa is at most 1, with MANTISSA_FRACTION fraction bits.
    """
    weights = map_format.ring_radii**power
    shifts = np.minimum(-np.log2(weights), MAX_SHIFT).astype(np.int64)
    return quantise_values(weights * 2.0**shifts, MANTISSA_FRACTION), shifts


def apply_ring_weights(rings: Ints, mantissas: Ints) -> Ints:
    """Multiply each row of `rings` by its mantissa. The FFT applies the shift to its input."""
    return round_shift(rings * mantissas[:, None], MANTISSA_FRACTION)
