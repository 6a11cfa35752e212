"""Edge detection: a sharpness level and a luminance class for each cell, and border statistics.

Sharpness is the absolute second difference along x plus that along y, summed over Y, Cb and Cr.
Vignetting and soft shadows have a gradient but almost no second difference.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ..fixed import Ints
from .frame import CELL_SIZE, ColourFrame

LEVEL_COUNT = 3
"""Sharpness is compared with the edge threshold times 1, 2 and 4."""
NOISE_LIMITS = (4, 7)
"""The second and the third threshold are selected if the median sharpness exceeds these fractions
of the first, which have NOISE_LIMIT_FRACTION fraction bits. A higher threshold than the noise
needs would leave gaps in a faint or blurred outline."""
NOISE_LIMIT_FRACTION = 3
MID_LEVEL = 128
CLIPPED_LEVEL = 252
DARK_LIMIT = 32
"""A cell is dark below this luminance, and light at 256 minus this or above."""


class LumaClass(IntEnum):
    """Ordered by luminance. BLACK and WHITE are within `contrast` of 0 and of 255."""

    BLACK = 0
    LOW = 1
    HIGH = 2
    WHITE = 3


@dataclass(frozen=True)
class EdgeMap:
    levels: Ints
    """For each cell, the number of thresholds that its sharpness exceeds."""
    luma_classes: Ints
    noise_level: int
    """A cell is an edge if its level exceeds this. It is above 0 in a noisy frame."""
    foreground_classes: int
    """Bit n is set if LumaClass n is foreground regardless of edges."""
    has_uniform_border: bool
    has_clipped_border: bool
    """At least half of the border is pure white, as around a drawing or a scan."""


def get_border_cells[T: np.generic](cells: np.typing.NDArray[T]) -> np.typing.NDArray[T]:
    return np.concatenate([cells[0], cells[-1], cells[1:-1, 0], cells[1:-1, -1]])


def select_foreground_classes(border: Ints, contrast: int, is_noisy: bool) -> int:
    """On a dark or light background, luminance alone identifies some of the foreground.

    The far half of the range always does, which handles silhouettes that touch the border. Noise
    hides weak edges, so a noisy frame with a black or white border uses all the other classes.
    """

    def is_majority(cells: np.ndarray) -> bool:
        return 2 * int(np.count_nonzero(cells)) >= len(border)

    if is_majority(border < DARK_LIMIT):
        return 0b1110 if is_noisy and is_majority(border <= contrast) else 0b1100
    if is_majority(border >= 256 - DARK_LIMIT):
        return 0b0111 if is_noisy and is_majority(border >= 255 - contrast) else 0b0011
    return 0


def detect_edges(frame: ColourFrame, edge_threshold: int, contrast: int) -> EdgeMap:
    rows = frame.luma[0::2].astype(np.int16) + frame.luma[1::2]
    luma = rows[:, 0::2] + rows[:, 1::2] + 2 >> 2
    cells = luma[None]
    if frame.chroma is not None:
        cells = np.concatenate([cells, np.moveaxis(frame.expand_chroma(CELL_SIZE), 2, 0)])
    padded = np.pad(cells, ((0, 0), (1, 1), (1, 1)), "edge")
    along_x = abs(2 * cells - padded[:, 1:-1, :-2] - padded[:, 1:-1, 2:])
    along_y = abs(2 * cells - padded[:, :-2, 1:-1] - padded[:, 2:, 1:-1])
    sharpness = (along_x + along_y).sum(0, np.int16)

    thresholds = [edge_threshold << level for level in range(LEVEL_COUNT)]
    noise_level = sum(
        2 * int(np.count_nonzero(sharpness > edge_threshold * limit >> NOISE_LIMIT_FRACTION))
        > sharpness.size
        for limit in NOISE_LIMITS
    )
    border = get_border_cells(luma)
    foreground_classes = select_foreground_classes(border, contrast, noise_level > 0)
    is_high = luma >= MID_LEVEL
    is_extreme = np.where(is_high, 255 - luma, luma) <= contrast
    return EdgeMap(
        np.sum([sharpness > threshold for threshold in thresholds], 0, np.int8),
        2 * is_high.view(np.int8) + (is_high == is_extreme),
        noise_level,
        foreground_classes,
        bool(foreground_classes) or int(np.ptp(border)) <= 2 * contrast,
        2 * int(np.count_nonzero(border >= CLIPPED_LEVEL)) >= len(border),
    )
