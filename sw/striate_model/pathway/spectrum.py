"""The 2-D FFT, its modulus and the modulus's inverse FFT, as four passes of one forward FFT.

1. The rows, two at a time as the real and the imaginary part.
2. Columns 0 to size/2, followed by the modulus.
3. The columns of the modulus, two at a time. The modulus is real and point-symmetric, so its
   forward and inverse transforms are equal.
4. The rows, one at a time, in the order that the next stage requires.

Between passes, each value is stored in a short floating-point format. A pass aligns its input to
the largest exponent that the previous pass wrote (its block exponent), so the scale adapts to each
frame.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..fixed import (
    Ints,
    compute_integer_sqrt,
    count_excess_bits,
    round_shift,
    saturate_signed,
    sign_extend,
)
from ..map_format import MapFormat
from .fft import compute_fft

INPUT_GUARD_BITS = 7
"""Zero bits that are appended to an input value before its ring's right shift."""
OUTPUT_DROPPED_BITS = 3
"""Low bits of the FFT's output that hold only its rounding noise, and are not stored."""
MANTISSA_WIDTH = 16
EXPONENT_WIDTH = 4
ALIGN_GUARD_BITS = 8
"""Zero bits that are appended to a stored mantissa before it is aligned."""
MODULUS_WIDTH = 14
MODULUS_DROPPED_BITS = MANTISSA_WIDTH - MODULUS_WIDTH
ROOT_GUARD_BITS = 11
"""Zero bits that are appended to a modulus before its square root is taken."""
NOISE_BITS = 7
"""A modulus that fits in this many bits, a few millionths of the peak, is rounding noise, and its
square root is set to zero. Symmetric and smooth images have many bins that are exactly zero, whose
noise the square root would amplify."""
INVERSE_WIDTH = 17
LOW_MANTISSA_WIDTH = 7
"""The width of each mantissa of the low-frequency bins, which are stored with their phase."""


@dataclass(frozen=True)
class StoredComplex:
    """Complex values in the format between passes: two mantissas that share a left shift."""

    real: Ints
    imag: Ints
    shift: Ints

    @classmethod
    def from_fft_output(cls, real: Ints, imag: Ints) -> StoredComplex:
        real, imag = real >> OUTPUT_DROPPED_BITS, imag >> OUTPUT_DROPPED_BITS
        shift = count_excess_bits(MANTISSA_WIDTH, real, imag)
        return cls(real >> shift, imag >> shift, shift)

    @property
    def block_exponent(self) -> int:
        return int(self.shift.max())

    def split_real_spectra(self) -> tuple[Ints, Ints]:
        """Separate the spectra of real lines that were transformed in pairs.

        The values are indexed [bin, pair]. Returns the real and the imaginary part of twice each
        line's spectrum, aligned to the block exponent and indexed [line, bin].
        """
        real = _align_mantissas(self.real, self.shift).T
        imag = _align_mantissas(self.imag, self.shift).T
        negative_bins = -np.arange(real.shape[1])
        mirrored_real, mirrored_imag = real[:, negative_bins], imag[:, negative_bins]
        shape = (2 * len(real), -1)
        return (
            np.stack([real + mirrored_real, imag + mirrored_imag], 1).reshape(shape),
            np.stack([imag - mirrored_imag, mirrored_real - real], 1).reshape(shape),
        )


@dataclass(frozen=True)
class Modulus:
    """Columns 0 to size/2 of the modulus or its square root: unsigned mantissas and left shifts."""

    mantissa: Ints
    shift: Ints
    bins: StoredComplex
    """The complex spectrum from which the modulus was computed."""


def pack_low_bins(bins: StoredComplex, map_format: MapFormat) -> Ints:
    """Return a word per low-frequency bin: from bit 0, its two short mantissas and their shift."""
    dropped_bits = MANTISSA_WIDTH - LOW_MANTISSA_WIDTH
    region = np.s_[map_format.low_rows, : map_format.low_shape[1]]
    real = (bins.real[region] >> dropped_bits) % (1 << LOW_MANTISSA_WIDTH)
    imag = (bins.imag[region] >> dropped_bits) % (1 << LOW_MANTISSA_WIDTH)
    shift = bins.shift[region]
    return np.asarray(real | imag << LOW_MANTISSA_WIDTH | shift << 2 * LOW_MANTISSA_WIDTH)


def unpack_low_bins(words: Ints) -> NDArray[np.complex128]:
    """Decode the words of `pack_low_bins`, with each mantissa at the middle of its interval."""
    real = sign_extend(words, LOW_MANTISSA_WIDTH) + 0.5
    imag = sign_extend(words >> LOW_MANTISSA_WIDTH, LOW_MANTISSA_WIDTH) + 0.5
    return np.asarray((real + 1j * imag) * 2.0 ** (words >> 2 * LOW_MANTISSA_WIDTH))


def _align_mantissas(mantissa: Ints, shift: Ints) -> Ints:
    """Scale every mantissa to the largest `shift`, with ALIGN_GUARD_BITS more low bits."""
    return np.asarray(mantissa << ALIGN_GUARD_BITS >> shift.max() - shift)


def compute_modulus(values: Ints, row_shifts: Ints, take_root: bool) -> tuple[Modulus, list[int]]:
    """Run passes 1 and 2 on `values`, with each row shifted right by its entry in `row_shifts`.

    Returns the modulus, or its square root with `take_root`, and the two passes' block exponents.
    """
    rows = (values << INPUT_GUARD_BITS >> row_shifts[:, None]).T
    row_spectra = StoredComplex.from_fft_output(*compute_fft(rows[:, 0::2], rows[:, 1::2]))
    column_count = len(values) // 2 + 1
    real, imag = (part[:, :column_count] for part in row_spectra.split_real_spectra())
    bins = StoredComplex.from_fft_output(*compute_fft(real, imag))
    magnitude = compute_integer_sqrt(bins.real**2 + bins.imag**2)
    if take_root:
        magnitude[magnitude >> NOISE_BITS == 0] = 0
        mantissa = compute_integer_sqrt(magnitude << ROOT_GUARD_BITS + (bins.shift & 1))
        shift = bins.shift >> 1
    else:
        mantissa = magnitude >> MODULUS_DROPPED_BITS
        shift = bins.shift
    return Modulus(mantissa, shift, bins), [row_spectra.block_exponent, int(shift.max())]


def invert_modulus(modulus: Modulus, rows: Ints) -> tuple[Ints, list[int]]:
    """Run passes 3 and 4. Return the rows with the indices `rows`, and the two block exponents."""
    size, column_count = modulus.mantissa.shape
    columns = _align_mantissas(modulus.mantissa << 1, modulus.shift)
    columns = np.pad(columns, ((0, 0), (0, 1)))  # to an even number of columns
    column_spectra = StoredComplex.from_fft_output(*compute_fft(columns[:, 0::2], columns[:, 1::2]))

    # The transform of half of a row's spectrum, with its first and last bin halved, has half the
    # row as its real part. Row 0 is always included: it has the peak, which sets the output scale.
    computed_rows = np.append(0, rows)
    lines = np.zeros((2, size, len(computed_rows)), np.int64)
    lines[:, :column_count] = [
        part[:column_count, computed_rows] for part in column_spectra.split_real_spectra()
    ]
    lines[:, [0, size // 2]] >>= 1
    real, imag = compute_fft(*lines)
    exponent = StoredComplex.from_fft_output(real[:, 0], imag[:, 0]).block_exponent
    rounded = round_shift(real[:, 1:].T, OUTPUT_DROPPED_BITS - 1 + exponent)
    return saturate_signed(rounded, INVERSE_WIDTH), [column_spectra.block_exponent, exponent]


def compute_modulus_exponent(
    input_exponent: float, block_exponents: list[int], take_root: bool
) -> float:
    """Return the exponent of a Modulus's `mantissa << shift`, given that of the core's input."""
    exponent = (
        input_exponent
        - INPUT_GUARD_BITS
        + block_exponents[0]
        - ALIGN_GUARD_BITS
        - 1  # split_real_spectra doubles its result
        + 2 * OUTPUT_DROPPED_BITS
    )
    return (exponent - ROOT_GUARD_BITS) / 2 if take_root else exponent + MODULUS_DROPPED_BITS


def compute_inverse_exponent(
    modulus_exponent: float, block_exponents: list[int], size: int
) -> float:
    """Return the exponent of the inverse, given the modulus's and the four block exponents."""
    exponent_per_pass = OUTPUT_DROPPED_BITS - ALIGN_GUARD_BITS - 1 - (size.bit_length() - 1)
    return modulus_exponent + sum(block_exponents[1:]) + 2 * exponent_per_pass


def get_spectrum_block_count(size: int) -> int:
    """Return the number of RAM blocks of `size` words: one per stored column, and one spare."""
    return size // 2 + 2


def get_first_modulus_block(size: int) -> int:
    """Return the index of the modulus's first block. The blocks below it are free after pass 2."""
    return get_spectrum_block_count(size) // 2
