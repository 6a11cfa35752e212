"""The 5x5 LoG filter. Its kernel has the symmetries of a square, so it has six distinct weights."""

import numpy as np

from ..fixed import Floats, Ints, quantise_values, round_shift, saturate_signed
from ..validation import check_argument
from .sampler import SAMPLE_FRACTION

WEIGHT_WIDTH = 18
WEIGHT_FRACTION = 13
LOG_WIDTH = 18
LOG_FRACTION = 6
ROUNDED_BITS = WEIGHT_FRACTION + SAMPLE_FRACTION - LOG_FRACTION
RADIUS = 2


def _list_symmetric_offsets(a: int, b: int) -> list[tuple[int, int]]:
    """Return the distinct offsets that mirroring and transposing map (`a`, `b`) to."""
    return sorted({(x * i, y * j) for x, y in ((a, b), (b, a)) for i in (1, -1) for j in (1, -1)})


TAP_CLASSES = [_list_symmetric_offsets(a, b) for a in range(RADIUS + 1) for b in range(a + 1)]
"""The offsets that share each weight: the classes of (0,0), (1,0), (1,1), (2,0), (2,1), (2,2)."""


def log_weights(kernel: Floats) -> list[int]:
    """Return the six weights of a 5x5 `kernel`, with WEIGHT_FRACTION fraction bits.

    The core multiplies each weight by the mean of its class's pixels, so a weight is the sum of
    its class's taps.
    """
    check_argument(kernel.shape == (5, 5), f"log_kernel must be 5x5, not {kernel.shape}")
    check_argument(
        np.allclose(kernel, kernel.T) and np.allclose(kernel, kernel[::-1]),
        "log_kernel must be unchanged by mirroring and by transposing",
    )
    class_sums = np.array(
        [sum(kernel[y + RADIUS, x + RADIUS] for x, y in taps) for taps in TAP_CLASSES]
    )
    weights = quantise_values(class_sums, WEIGHT_FRACTION)
    limit = 1 << WEIGHT_WIDTH - WEIGHT_FRACTION - 1
    check_argument(
        np.array_equal(weights, saturate_signed(weights, WEIGHT_WIDTH)),
        f"each set of symmetric taps of log_kernel must sum to between -{limit} and {limit}, "
        f"not {max(class_sums, key=abs):g}",
    )
    return [int(weight) for weight in weights]


def correlate_tap_classes(padded: Ints, weights: list[int]) -> Ints:
    """Return the sum of each weight times its class's mean, at all but the outer RADIUS pixels.

    Each mean is rounded down. The result has WEIGHT_FRACTION more fraction bits than `padded`.
    """
    height, width = (length - 2 * RADIUS for length in padded.shape)
    total = np.zeros((height, width), padded.dtype)
    for weight, taps in zip(weights, TAP_CLASSES, strict=True):
        class_sum = sum(padded[RADIUS + y :, RADIUS + x :][:height, :width] for x, y in taps)
        total += weight * (class_sum >> len(taps).bit_length() - 1)
    return total


def log_filter(samples: Ints, weights: list[int]) -> Ints:
    """Filter a square of `samples` with the result of `log_weights`.

    The first and last rows are replicated, and columns wrap. The result has LOG_FRACTION fraction
    bits, and saturates at LOG_WIDTH bits.
    """
    padded = np.pad(samples, ((RADIUS, RADIUS), (0, 0)), "edge")
    padded = np.pad(padded, ((0, 0), (RADIUS, RADIUS)), "wrap")
    total = correlate_tap_classes(padded, weights)
    return saturate_signed(round_shift(total, ROUNDED_BITS), LOG_WIDTH)
