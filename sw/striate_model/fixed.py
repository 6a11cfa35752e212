"""Array types and fixed-point arithmetic shared by the bit-exact models."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Nibbles = NDArray[np.signedinteger]
"""Signed 4-bit values. Large arrays store one per byte."""
Floats = NDArray[np.float64]
Frame = NDArray[np.uint8]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Fixed:
    """A fixed-point array, whose real values are `raw * 2**exponent`."""

    raw: Ints
    exponent: float

    @property
    def values(self) -> Floats:
        return np.asarray(self.raw * 2.0**self.exponent)


def quantise_values(values: Floats, fraction_bits: int) -> Ints:
    """Round `values` to the nearest fixed-point numbers with `fraction_bits` fraction bits."""
    return np.rint(values * 2.0**fraction_bits).astype(np.int64)


def sample_unit_circle(angle_count: int, fraction_bits: int) -> tuple[Ints, Ints]:
    """Return the fixed-point cosines and sines of `angle_count` equally spaced angles from 0."""
    angles = 2 * np.pi * np.arange(angle_count) / angle_count
    cosines = quantise_values(np.cos(angles), fraction_bits)
    sines = quantise_values(np.sin(angles), fraction_bits)
    return cosines, sines


def round_shift(values: Ints, shift: int | Ints) -> Ints:
    """Shift right by `shift` bits, rounding to nearest. Ties round towards positive infinity."""
    return (values + ((1 << shift) >> 1)) >> shift


def saturate_signed(values: Ints, width: int) -> Ints:
    """Clamp `values` to the range of a signed integer of `width` bits."""
    return np.clip(values, -(1 << width - 1), (1 << width - 1) - 1)


def sign_extend(values: Ints, width: int) -> Ints:
    """Interpret the low `width` bits of each value as two's complement."""
    unused_bits = 64 - width
    return values << unused_bits >> unused_bits


def compute_integer_sqrt(values: Ints) -> Ints:
    """Return the floor of each square root. The result is exact for `values` below 2**52."""
    return np.sqrt(values).astype(np.int64)


def count_excess_bits(width: int, *arrays: Ints) -> Ints:
    """Return, per element, the smallest right shift that fits all `arrays` in signed `width`."""
    # Inverting the negative values leaves only the bits that differ from the sign.
    magnitude_bits = np.bitwise_or.reduce([array ^ (array >> 63) for array in arrays])
    _, bit_lengths = np.frexp(magnitude_bits >> width - 1)
    return np.asarray(bit_lengths, np.int64)


def compute_snr_db(values: Floats, reference: Floats) -> float:
    """Return the ratio of the energy of `reference` to that of `values - reference`, in decibels.

    The result is +inf if the arrays are equal, and otherwise -inf if `reference` is all zero.
    """
    error_energy = np.sum((values - reference) ** 2)
    signal_energy = np.sum(reference**2)
    if error_energy == 0:
        return np.inf
    if signal_energy == 0:
        return -np.inf
    return float(10 * np.log10(signal_energy / error_energy))
