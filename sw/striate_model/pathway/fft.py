"""The one-dimensional FFT: radix 2^2, decimation in frequency, with no scaling between stages."""

import numpy as np

from ..fixed import Ints, count_excess_bits, round_shift, sample_unit_circle

FFT_WIDTH = 26
"""The width of a sample's real and imaginary parts. Nothing overflows if every input sample's
modulus is at most 2**24.5."""
OPERAND_WIDTH = 17
"""The width to which a sample is truncated before it is multiplied by a twiddle factor."""
SHIFT_STEP = 2
"""That truncation drops a multiple of this many bits."""
TWIDDLE_FRACTION = 16


def make_twiddles(block_length: int) -> tuple[Ints, Ints]:
    """Return the real and imaginary twiddle factors that follow a pair of butterfly stages."""
    cosines, sines = sample_unit_circle(block_length, TWIDDLE_FRACTION)
    powers = np.outer([0, 2, 1, 3], np.arange(block_length // 4)).ravel()
    return cosines[powers], -sines[powers]


def make_bit_reversed_indices(size: int) -> Ints:
    """Return the bin numbers in the order in which the FFT core outputs them."""
    return np.arange(size).reshape([2] * (size.bit_length() - 1)).T.ravel()


def apply_twiddles(real: Ints, imag: Ints) -> None:
    """Multiply samples indexed [block, sample, line] by their twiddle factors, in place.

    Each sample is truncated to its OPERAND_WIDTH leading bits for the multipliers. A factor of 1 is
    bypassed, so a large constant input causes no rounding error in the other bins.
    """
    cosines, sines = make_twiddles(real.shape[1])
    indices = np.flatnonzero(sines)
    cosines, sines = cosines[indices, None], sines[indices, None]
    a, b = real[:, indices], imag[:, indices]
    shift = (count_excess_bits(OPERAND_WIDTH, a, b) + SHIFT_STEP - 1) // SHIFT_STEP * SHIFT_STEP
    a, b = a >> shift, b >> shift
    real[:, indices] = round_shift(a * cosines - b * sines, TWIDDLE_FRACTION) << shift
    imag[:, indices] = round_shift(a * sines + b * cosines, TWIDDLE_FRACTION) << shift


def compute_fft(real: Ints, imag: Ints) -> tuple[Ints, Ints]:
    """Return the real and imaginary parts of each column's transform, in natural order."""
    size, line_count = real.shape
    data = np.stack([real, imag])
    for stage in range(size.bit_length() - 1):
        stride = size >> stage + 1
        is_second_of_pair = stage % 2 == 1
        if is_second_of_pair:
            last_quarter = data.reshape(2, -1, 4, stride, line_count)[:, :, 3]
            last_quarter[:] = last_quarter[1], -last_quarter[0]  # multiply by -j
        first, second = np.moveaxis(data.reshape(2, -1, 2, stride, line_count), 2, 0)
        # The butterfly, in place: (first, second) becomes (first + second, first - second).
        first += second
        second[:] = first - 2 * second
        if is_second_of_pair and stride > 1:
            apply_twiddles(*data.reshape(2, -1, 4 * stride, line_count))
    order = make_bit_reversed_indices(size)
    return data[0, order], data[1, order]
