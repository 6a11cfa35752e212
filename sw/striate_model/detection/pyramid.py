"""The gradients at four resolutions, and the map of the cells that accepted objects cover."""

from typing import NamedTuple

import numpy as np

from ..fixed import Frame, Ints, Mask
from .geometry import LOG_FRACTION, POSITION_FRACTION, halve_image
from .gradients import DIRECTION_BITS, compute_gradients

LEVEL_COUNT = 4
"""Level 0 is the half-size frame, and each level halves the previous one."""
CELL_SHIFT = 2
"""The base-2 logarithm of the side of a cell of the coverage map, in pixels."""


class Samples(NamedTuple):
    direction: Ints
    """Undefined for a sample that is not visible."""
    magnitude: Ints
    """0 for a sample that is not visible."""
    is_visible: Mask
    """The position is inside the frame, and its cell is not covered."""
    is_covered: Mask
    """The position is inside the frame, and its cell is covered."""


def reduce_frame(frame: Frame) -> list[Frame]:
    """Return the image of each level. The sides of `frame` must be multiples of 8."""
    images = [frame]
    while len(images) < LEVEL_COUNT:
        images.append(halve_image(images[-1]))
    return images


def select_level(log_length: Ints, log_limit: int) -> Ints:
    """Return the finest level at which a length is below a limit, or else the coarsest."""
    return np.asarray(((log_length - log_limit >> LOG_FRACTION) + 1).clip(0, LEVEL_COUNT - 1))


class GradientPyramid:
    def __init__(self, frame: Frame) -> None:
        self.height, self.width = frame.shape
        self.images = reduce_frame(frame)
        self.levels = [compute_gradients(image) for image in self.images]
        self.coverage = np.zeros((self.height >> CELL_SHIFT, self.width >> CELL_SHIFT), bool)
        self._codes = np.concatenate([codes.ravel() for codes in self.levels]).astype(np.int16)
        self._level_offsets = np.cumsum([0, *(codes.size for codes in self.levels)])

    def _locate_pixels(self, x: Ints, y: Ints) -> tuple[Ints, Ints, Mask]:
        column, row = x >> POSITION_FRACTION, y >> POSITION_FRACTION
        is_inside = (column >= 0) & (column < self.width) & (row >= 0) & (row < self.height)
        return column * is_inside, row * is_inside, is_inside

    def sample_gradients(self, x: Ints, y: Ints, level: Ints | int) -> Samples:
        """Return the pixel of `level` that contains each position."""
        column, row, is_inside = self._locate_pixels(x, y)
        is_covered = is_inside & self.coverage[row >> CELL_SHIFT, column >> CELL_SHIFT]
        is_visible = is_inside & ~is_covered
        index = (row >> level) * (self.width >> level) + (column >> level)
        codes = self._codes[self._level_offsets[level] + index]
        direction = codes & (1 << DIRECTION_BITS) - 1
        return Samples(direction, (codes >> DIRECTION_BITS) * is_visible, is_visible, is_covered)

    def cover_cells(self, x: Ints, y: Ints) -> None:
        """Mark the cell of each position that is inside the frame."""
        column, row, is_inside = self._locate_pixels(x, y)
        self.coverage[row[is_inside] >> CELL_SHIFT, column[is_inside] >> CELL_SHIFT] = True
