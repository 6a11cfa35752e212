"""Normalisation: the object resampled to a fixed position, size and brightness.

Three grids of samples are taken from the frame:

1. A coarse grid over the mask's bounding square measures the object and its background.
2. A finer one refines the mask with those means, and measures the centroid and the RMS radius.
3. A grid of 4 RMS radii, averaged 2x2, is the crop. No later stage reads the frame.
"""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from ..fixed import Ints, Mask
from ..pathway.figure import POSITION_FRACTION
from ..pathway.sampler import SAMPLE_FRACTION, sample_bilinear
from ..settings import Kind
from .edges import DARK_LIMIT
from .frame import CELL_SIZE, NEUTRAL_CHROMA, ColourFrame
from .segmentation import Segmentation

GRID_FRACTION = 12
"""Fraction bits of positions and lengths, in pixels."""
COARSE_GRID_SIZE = 24
FINE_GRID_SIZE = 48
CROP_SIZE = 40
CROP_RADII = 2
"""Half the crop's side, in RMS radii."""
BOUNDS_MARGIN = 5
"""Pixels from the centre of the mask's outermost cells to the edge of the first two grids."""
OBJECT_LEVEL = 128
"""The object's mean luminance in the crop, whose background is 0."""
MIN_GAIN_LEVEL = 96
"""A darker object gets the gain of this mean luminance, which limits amplified noise."""
MIN_LIGHT_LEVEL = 64
"""The lower bound on the luminance by which colour is divided."""
INK_LEVEL = 88
"""On pure white, an object whose mean is below this is ink, and the frame is inverted.
A silhouette then has the same crop in either polarity. The mean excludes light samples."""
RECIPROCAL_FRACTION = 14
GAIN_FRACTION = 7
NO_CHROMA = -128
"""The `blue` and `red` of a grey frame, whose object may have any colour."""


@dataclass(frozen=True)
class Colour:
    """The object's mean colour. Chroma is relative to the background's, and has 7 fraction bits."""

    blue: int
    red: int
    luma: int
    relative_luma: int
    """The ratio of `luma` to the background's luminance, with 6 fraction bits."""


@dataclass(frozen=True)
class Measurement:
    """The normaliser's result. Lengths are in pixels, with GRID_FRACTION fraction bits."""

    kind: Kind
    x: int
    y: int
    radius: int
    colour: Colour
    background: int
    """The mean luminance around the object."""
    bounds: tuple[int, int, int, int]
    """The mask's leftmost and rightmost column and its top and bottom row, in cells."""


@dataclass(frozen=True)
class _Samples:
    origin: tuple[int, int]
    step: int
    luma: Ints
    chroma: Ints
    is_masked: Mask
    is_interior: Mask
    is_background: Mask

    def compute_means(self, selected: Mask) -> tuple[int, int, int]:
        """Return the rounded-down mean Y, Cb and Cr of the selected samples, or black."""
        count = int(np.count_nonzero(selected))
        if not count:
            return 0, NEUTRAL_CHROMA, NEUTRAL_CHROMA
        blue, red = (self.chroma[selected].sum(0) // count).tolist()
        return int(self.luma[selected].sum()) // count, blue, red

    def refine_mask(self, background: int, contrast: int) -> Mask:
        """Exclude the samples at the mask's rim that are nearer the background than the object."""
        differs = abs(self.luma - background) >= contrast >> 1
        return np.asarray(self.is_masked & (self.is_interior | differs))


def _sample_grid(
    frame: ColourFrame,
    segmentation: Segmentation,
    x: int,
    y: int,
    half_side: int,
    size: int,
    polarity: int = 0,
) -> _Samples:
    """Sample a grid of `size` points per side, which extends `half_side` from (`x`, `y`).

    The luminance is bilinear, and the masks and the chroma are nearest-neighbour. Positions are
    clamped to the frame. A `polarity` of 255 inverts the luminance.
    """
    step = 2 * half_side // size
    origin = (x - half_side + (step >> 1), y - half_side + (step >> 1))
    positions, pixels, is_inside = [], [], []
    for first, side in zip(origin, frame.luma.shape[::-1], strict=True):
        axis = first + step * np.arange(size)
        nearest = axis + (1 << GRID_FRACTION - 1) >> GRID_FRACTION
        positions.append(axis.clip(0, side - 1 << GRID_FRACTION))
        pixels.append(nearest.clip(0, side - 1))
        is_inside.append(nearest == pixels[-1])
    columns, rows = (axis << POSITION_FRACTION - GRID_FRACTION for axis in positions)
    luma = sample_bilinear(frame.luma, 0, columns, rows[:, None]) >> SAMPLE_FRACTION ^ polarity
    cells = np.ix_(pixels[1] // CELL_SIZE, pixels[0] // CELL_SIZE)
    mask = segmentation.mask[cells]
    return _Samples(
        origin,
        step,
        luma,
        frame.get_chroma()[cells[0] // 2, cells[1] // 2].astype(np.int64),
        mask & is_inside[0] & is_inside[1][:, None],
        segmentation.interior[cells],
        ~mask,
    )


def _measure_moments(samples: _Samples, selected: Mask) -> tuple[int, int, int]:
    """Return the centroid and the RMS radius of the selected samples."""
    rows, columns = np.nonzero(selected)
    count = max(len(rows), 1)
    sum_x, sum_y = int(columns.sum()), int(rows.sum())
    spread = count * int(columns @ columns + rows @ rows) - sum_x**2 - sum_y**2
    x, y, radius = (samples.step * total // count for total in (sum_x, sum_y, isqrt(spread)))
    return samples.origin[0] + x, samples.origin[1] + y, radius


def _compute_colour(
    means: tuple[int, int, int], background: tuple[int, int, int], is_grey: bool
) -> Colour:
    """Return the object's Colour. Dividing by the light level makes it independent of exposure."""
    luma = means[0]
    reciprocal = (1 << RECIPROCAL_FRACTION) // max(background[0], luma, MIN_LIGHT_LEVEL)
    blue, red = (
        NO_CHROMA
        if is_grey
        else min(max((inside * reciprocal >> 7) - (outside * reciprocal >> 7), -127), 127)
        for inside, outside in zip(means[1:], background[1:], strict=True)
    )
    return Colour(blue, red, luma, (luma << 6) // max(background[0], MIN_LIGHT_LEVEL))


def normalise_object(frame: ColourFrame, segmentation: Segmentation) -> tuple[Measurement, Ints]:
    """Return the measurement, and the CROP_SIZE x CROP_SIZE crop."""
    left, right, top, bottom = bounds = segmentation.get_bounds()
    is_photo = segmentation.kind is Kind.PHOTO
    x, y = (2 * total + 1 << GRID_FRACTION - 1 for total in (left + right, top + bottom))
    extents = (right - left, bottom - top)
    half_side = (min(extents) + 1 if is_photo else max(extents) + BOUNDS_MARGIN) << GRID_FRACTION

    coarse = _sample_grid(frame, segmentation, x, y, half_side, COARSE_GRID_SIZE)
    background = coarse.compute_means(coarse.is_background)
    is_paper = segmentation.may_be_ink & (coarse.luma >= 256 - DARK_LIMIT)
    level = coarse.compute_means(coarse.is_masked & ~is_paper)[0]
    surrounding_luma = background[0]
    contrast = abs(level - background[0])
    polarity = 255 if segmentation.may_be_ink and level < INK_LEVEL else 0
    background = (background[0] ^ polarity, background[1], background[2])

    fine = _sample_grid(frame, segmentation, x, y, half_side, FINE_GRID_SIZE, polarity)
    selected = fine.refine_mask(background[0], contrast)
    means = fine.compute_means(selected)
    radius = half_side // CROP_RADII
    if not is_photo:
        x, y, radius = _measure_moments(fine, selected)
    kind = segmentation.kind if selected.any() else Kind.BLANK

    grid = _sample_grid(frame, segmentation, x, y, CROP_RADII * radius, 2 * CROP_SIZE, polarity)
    gain = (1 << RECIPROCAL_FRACTION) // max(means[0], MIN_GAIN_LEVEL)
    values = OBJECT_LEVEL + ((grid.luma - means[0]) * gain >> GAIN_FRACTION)
    # A lighter background would otherwise draw a bright rim around the object.
    is_unclamped = grid.is_interior | (background[0] <= means[0])
    values = values.clip(0, np.where(is_unclamped, 255, OBJECT_LEVEL))
    values *= grid.refine_mask(background[0], contrast) & (kind is not Kind.BLANK)
    crop = values.reshape(CROP_SIZE, 2, CROP_SIZE, 2).sum((1, 3)) >> 2
    colour = _compute_colour(means, background, frame.chroma is None)
    return Measurement(kind, x, y, radius, colour, surrounding_luma, bounds), crop
