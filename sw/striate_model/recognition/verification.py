"""Verification: block matching of gradient patches, at each candidate's rotation."""

import numpy as np

from ..fixed import Ints, Nibbles, quantise_values, round_shift
from ..pathway.figure import POSITION_FRACTION
from ..pathway.sampler import SAMPLE_FRACTION, sample_bilinear
from .normalisation import CROP_SIZE, GRID_FRACTION
from .rotation import ANGLE_COUNT
from .shortlist import DISTANCE_FRACTION

PATCH_SIZE = 32
SAMPLED_SIZE = PATCH_SIZE + 2
"""The Sobel operator needs one more sample on each side."""
PATCH_SPACING = 35 / 32
"""The distance between a patch's samples in crop pixels, so that it spans 3.5 RMS radii."""
BLOCK_SIZE = 4
BLOCK_COUNT = PATCH_SIZE // BLOCK_SIZE
CENTRAL_BLOCKS = range(2, 6)
SEARCH_RADIUS = 2
GRADIENT_WIDTH = 4
GRADIENT_SHIFT = 6
MAX_GRADIENT = (1 << GRADIENT_WIDTH - 1) - 1
"""A Sobel response's magnitude is rounded to a multiple of 2**GRADIENT_SHIFT, and clamped."""
CENTRAL_ENERGY_FLOOR = 256
"""Added to the central blocks' energy, so that noise on a uniform surface is not a mismatch."""

_ANGLES = 2 * np.pi * np.arange(ANGLE_COUNT) / ANGLE_COUNT
STEPS = quantise_values(PATCH_SPACING * np.array([np.cos(_ANGLES), np.sin(_ANGLES)]), GRID_FRACTION)
"""The x and y of the step along a patch's row, for each angle."""
_CODES = round_shift(np.arange(1024), GRADIENT_SHIFT).clip(0, MAX_GRADIENT).astype(np.int8)


def sample_patches(crop: Ints, angles: Ints, is_photo: bool) -> Ints:
    """Return the coded gradients at each angle, indexed [angle, x or y, row, column].

    A photo has no background around it, so its patch is a quarter smaller and stays in the crop.
    """
    steps = STEPS[:, angles, None, None]
    step_x, step_y = steps - (steps >> 2) if is_photo else steps
    centre = CROP_SIZE - 1 << GRID_FRACTION - 1
    columns = np.arange(SAMPLED_SIZE)
    rows = columns[:, None]
    x = centre - ((SAMPLED_SIZE - 1) * (step_x - step_y) >> 1) + columns * step_x - rows * step_y
    y = centre - ((SAMPLED_SIZE - 1) * (step_y + step_x) >> 1) + columns * step_y + rows * step_x
    shift = POSITION_FRACTION - GRID_FRACTION
    pixels = (sample_bilinear(crop, 0, x << shift, y << shift) >> SAMPLE_FRACTION).astype(np.int16)
    smoothed = pixels[:, :-2] + 2 * pixels[:, 1:-1] + pixels[:, 2:]
    differences = pixels[:, 2:] - pixels[:, :-2]
    along_x = smoothed[..., 2:] - smoothed[..., :-2]
    along_y = differences[..., :-2] + 2 * differences[..., 1:-1] + differences[..., 2:]
    responses = np.stack([along_x, along_y], 1)
    codes = np.take(_CODES, np.abs(responses))
    return np.asarray(np.multiply(np.sign(responses).astype(np.int8), codes))


def _sum_blocks(values: Ints) -> Ints:
    """Add up both gradients over each block of [patch, x or y, row, column] int8 magnitudes."""
    pixels = (values[:, 0] + values[:, 1]).reshape(-1, BLOCK_COUNT, BLOCK_SIZE, PATCH_SIZE)
    rows = pixels[:, :, 0] + pixels[:, :, 1] + pixels[:, :, 2] + pixels[:, :, 3]  # at most 112
    columns = rows.astype(np.int16).reshape(-1, BLOCK_COUNT, BLOCK_COUNT, BLOCK_SIZE)
    return np.asarray(columns[..., 0] + columns[..., 1] + columns[..., 2] + columns[..., 3])


def compare_patches(queries: Ints, entries: Nibbles) -> tuple[Ints, Ints]:
    """Return each pair's mismatch over the whole patch, and over its central blocks.

    Each block contributes its minimum sum of absolute differences over all displacements. The total
    is divided by the sum of both patches' magnitudes, so it is from 0 to about 1.
    """
    padded = np.pad(entries, ((0, 0), (0, 0), *[(SEARCH_RADIUS, SEARCH_RADIUS)] * 2))
    differences = np.minimum.reduce(
        [
            _sum_blocks(abs(queries - padded[..., y : y + PATCH_SIZE, x : x + PATCH_SIZE]))
            for y, x in np.ndindex(2 * SEARCH_RADIUS + 1, 2 * SEARCH_RADIUS + 1)
        ]
    )
    energies = _sum_blocks(abs(queries) + abs(entries))

    def divide_sums(blocks: slice, floor: int) -> Ints:
        difference, energy = (
            sums[:, blocks, blocks].sum((1, 2)) for sums in (differences, energies)
        )
        ratios = (difference << DISTANCE_FRACTION) // (energy + floor)
        return np.asarray(np.minimum(ratios, (1 << DISTANCE_FRACTION) - 1))

    central = slice(CENTRAL_BLOCKS.start, CENTRAL_BLOCKS.stop)
    return divide_sums(slice(None), 1), divide_sums(central, CENTRAL_ENERGY_FLOOR)
