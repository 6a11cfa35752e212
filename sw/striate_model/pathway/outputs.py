"""Converts settings to the hardware's tables, and a stage's raw output to a scaled image."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..fixed import Fixed, Ints
from ..map_format import MapFormat
from ..settings import Settings, Stage, get_size_bits
from .compact_gabor import make_compact_bank
from .figure import encode_figure_rules
from .gabor import compute_energy_exponent
from .gabor_bank import Bank, make_gabor_bank
from .log_filter import LOG_FRACTION, log_weights
from .pooling import SIGNATURE_FRACTION
from .ring_weight import MAX_SHIFT, make_ring_table
from .sampler import SAMPLE_FRACTION
from .spectrum import compute_inverse_exponent, compute_modulus_exponent


@dataclass(frozen=True)
class Tables:
    """The settings in the hardware's number formats."""

    map_format: MapFormat
    settings: Settings
    rules: dict[str, int]
    log_weights: list[int]
    ring_mantissas: Ints
    ring_shifts: Ints
    bank: Bank


@lru_cache(maxsize=8)
def make_tables(settings: Settings, map_format: MapFormat) -> Tables:
    size = 1 << get_size_bits(map_format.size)
    make_bank = make_compact_bank if map_format.has_compact_gabor else make_gabor_bank
    return Tables(
        map_format,
        settings,
        encode_figure_rules(settings.rules, border_length=4 * size - 4),
        log_weights(np.array(settings.log_kernel)),
        *make_ring_table(map_format, settings.ring_power),
        make_bank(settings.gabor_kernel, settings.orientations),
    )


def _mirror_rows(half: Ints) -> Ints:
    """Return a point-symmetric square, given its rows 0 to size/2."""
    return np.concatenate([half, half[-2:0:-1, -np.arange(half.shape[1])]])


def make_stage_output(
    stage: Stage, raw: Ints, tables: Tables, standalone: bool, gain: int, block_exponents: list[int]
) -> Fixed:
    """Return a stage's complete output with its exponent, given the integers that the core outputs.

    `gain` is the frame's block exponent, and `block_exponents` are those of the FFT's passes. With
    `standalone`, the stage's input was the image instead of the previous stage's output.
    """
    sample_exponent = -SAMPLE_FRACTION - gain
    log_exponent = -LOG_FRACTION - gain
    match stage:
        case Stage.FIGURE | Stage.LOGPOLAR:
            return Fixed(raw, sample_exponent)
        case Stage.LOG:
            return Fixed(raw, log_exponent)
        case Stage.WEIGHTED:
            return Fixed(raw << MAX_SHIFT - tables.ring_shifts[:, None], log_exponent - MAX_SHIFT)
        case Stage.TEMPLATE if standalone:
            return Fixed(raw, compute_energy_exponent(sample_exponent + 1, tables.bank.fraction))
        case Stage.SIGNATURE:
            return Fixed(raw, -SIGNATURE_FRACTION)
    input_exponent = sample_exponent if standalone else log_exponent
    exponent = compute_modulus_exponent(
        input_exponent, block_exponents, tables.settings.root_spectrum
    )
    if stage is Stage.SPECTRUM:
        return Fixed(_mirror_rows(raw.T).T, exponent)
    exponent = compute_inverse_exponent(exponent, block_exponents, tables.map_format.size)
    if stage is Stage.INVERSE:
        return Fixed(_mirror_rows(raw), exponent)
    return Fixed(_mirror_rows(raw), compute_energy_exponent(exponent, tables.bank.fraction))
