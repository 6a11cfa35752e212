"""An enrolled object, separated from its background, and its views at other sizes and angles.

Positions are complex numbers, x + jy, and pixel n covers the positions from n to n + 1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..fixed import Floats, Frame, Mask
from ..recognition.frame import CELL_SIZE
from ..recognition.segmentation import Segmentation
from ..settings import Kind

Points = NDArray[np.complex128]
_SQUARE = np.ones((3, 3), bool)
_SEARCH_MARGIN = 4
"""The distance in pixels from the segmentation's mask within which the object may continue."""
_BACKGROUND_SIGMA = 6
_MIN_CONTRAST = 10
_MIN_FAINT_CONTRAST = 5
_MIN_SHARP_SLOPE = 2.5
_MIN_SHARP_RATIO = 0.3
"""A slope below this fraction of the contrast belongs to a shadow."""
_MAX_SHADOW_DARKNESS = 0.45
_CORE_DEPTH = 0.5
"""The object's core is the part at this fraction of its greatest depth, or deeper."""
_CORE_PERCENTILE = 10
_TEXTURE_SIGMA = 1.5
"""This blur removes fine light texture, such as print, from a dark object."""
_MIN_PART_FRACTION = 0.05
_MIN_HOLE_AREA = 8
_MIN_VISIBLE_FRACTION = 0.3
"""If luminance shows less of the segmentation's interior, the object differs only in colour."""


def list_positions(mask: Mask) -> Points:
    rows, columns = np.nonzero(mask)
    return np.asarray(columns + 0.5 + 1j * (rows + 0.5))


def get_values[T: np.generic](image: NDArray[T], positions: Points) -> NDArray[T]:
    return np.asarray(image[positions.imag.astype(int), positions.real.astype(int)])


def compute_slopes(image: Floats) -> Points:
    """Return the Sobel gradient in grey levels per pixel."""
    return np.asarray((ndimage.sobel(image, 1) + 1j * ndimage.sobel(image, 0)) / 8)


def extrapolate_image(weighted: Floats, weights: Floats, sigma: float) -> Floats:
    """Return the local mean of an image from its product with `weights`; far away, its mean."""
    prior = 1e-6
    total = ndimage.gaussian_filter(weighted, sigma) + prior * weighted.sum() / weights.sum()
    return np.asarray(total / (ndimage.gaussian_filter(weights, sigma) + prior))


@dataclass(frozen=True, eq=False)
class Cutout:
    weighted: Floats
    """The object's luminance times `opacity`."""
    opacity: Floats

    @cached_property
    def _moments(self) -> tuple[complex, float, float]:
        positions = list_positions(self.opacity > 0)
        weights = get_values(self.opacity, positions)
        centre = complex(np.average(positions, weights=weights))
        distances = abs(positions - centre)
        rms_radius = float(np.sqrt(np.average(distances**2, weights=weights)))
        return centre, rms_radius, float(distances.max())

    @property
    def centre(self) -> complex:
        return self._moments[0]

    @property
    def radius(self) -> float:
        return self._moments[1]

    def render_view(self, radius: float, angle: float = 0, shift: complex = 0) -> Cutout:
        """Return the object at an RMS radius and an angle, in a square with a margin.

        The square's side is a multiple of 16, and the centroid is `shift` from its centre.
        """
        factor = radius / self.radius * np.exp(1j * angle)
        side = 16 * int((2.4 * self._moments[2] * abs(factor) + 48) // 16)
        inverse = 1 / factor
        origin = self.centre - (side / 2 * (1 + 1j) + shift - 0.5 - 0.5j) * inverse - 0.5 - 0.5j
        matrix = [[inverse.real, inverse.imag], [-inverse.imag, inverse.real]]
        sigma = np.sqrt(max(0.25 * abs(inverse) ** 2 - 0.2, 0))
        weighted, opacity = (
            ndimage.affine_transform(
                ndimage.gaussian_filter(image, sigma),
                matrix,
                (origin.imag, origin.real),
                (side, side),
                order=1,
                mode="grid-constant",
            )
            for image in (self.weighted, self.opacity)
        )
        return Cutout(weighted, opacity)


def _select_parts(candidates: Mask, mask: Mask) -> Mask:
    """Return the large components of `candidates` that overlap `mask`."""
    labels, count = ndimage.label(candidates, _SQUARE)
    areas = np.bincount(labels[mask], minlength=count + 1)
    areas[0] = 0
    return np.asarray((areas > _MIN_PART_FRACTION * areas.max())[labels])


def _fill_false_holes(shape: Mask, contrast: Floats, noise: float) -> Mask:
    """Fill each hole that is tiny, or that does not show the background."""
    labels, _ = ndimage.label(ndimage.binary_fill_holes(shape) & ~shape)
    areas = np.bincount(labels.ravel())
    is_false = np.bincount(labels.ravel(), contrast.ravel()) > (1.5 * noise + 2) * areas
    is_false |= areas < _MIN_HOLE_AREA
    is_false[0] = False
    return np.asarray(shape | is_false[labels])


def _find_shadows(shape: Mask, luma: Floats, background: Floats) -> Mask:
    """Return the pixels that are only a little darker than the background, for an object whose
    core is not. A light object keeps them, since they could be its own."""
    depth = ndimage.distance_transform_edt(shape)
    darkness = background - luma
    contrast = ndimage.gaussian_filter(np.abs(darkness), _TEXTURE_SIGMA)
    core_contrast = np.percentile(contrast[depth >= _CORE_DEPTH * depth.max()], _CORE_PERCENTILE)
    limit = np.minimum(core_contrast / 2, _MAX_SHADOW_DARKNESS * background)
    return np.asarray((darkness > 0) & (darkness < limit))


def _refine_mask(luma: Floats, mask: Mask) -> Cutout:
    """Separate the object at the resolution of pixels, with its holes and its thin parts."""
    is_near = ndimage.binary_dilation(mask, _SQUARE, _SEARCH_MARGIN)
    is_background = ~is_near if not is_near.all() else ~mask
    background = extrapolate_image(
        luma * is_background, is_background.astype(float), _BACKGROUND_SIGMA
    )
    contrast = abs(luma - background)
    noise = float(np.median(contrast[is_background]))
    min_contrast = max(_MIN_CONTRAST, 4 * noise)
    opacity = contrast / np.maximum(ndimage.maximum_filter(contrast, 5), 2 * min_contrast)
    is_distinct = opacity > 0.5

    # A faint area belongs to the object if sharp edges enclose it. A shadow has none.
    slopes = np.abs(compute_slopes(luma))
    is_faint = contrast > max(_MIN_FAINT_CONTRAST, 3 * noise)
    is_sharp = (
        is_near & is_faint & (slopes > np.maximum(_MIN_SHARP_SLOPE, _MIN_SHARP_RATIO * contrast))
    )
    enclosed = ndimage.binary_fill_holes(ndimage.binary_closing(is_distinct | is_sharp, _SQUARE))
    is_inside = ndimage.binary_erosion(enclosed, _SQUARE) & ndimage.binary_erosion(is_faint)
    shape = _fill_false_holes(_select_parts(is_distinct | is_inside, mask), contrast, noise)
    shape = _select_parts(shape & ~_find_shadows(shape, luma, background), mask)
    shape = _fill_false_holes(shape, contrast, noise)
    if shape.sum() < _MIN_VISIBLE_FRACTION * ndimage.binary_erosion(mask, _SQUARE).sum() + 1:
        return Cutout(luma * mask, mask.astype(float))
    opacity = np.where(ndimage.binary_erosion(shape), 1, opacity * is_faint)
    opacity *= ndimage.binary_dilation(shape)
    return Cutout(np.maximum(luma - (1 - opacity) * background, 0) * (opacity > 0), opacity)


def cut_out_object(luma: Frame, segmentation: Segmentation) -> Cutout:
    """Return the segmented object, or the whole frame if the segmentation found none."""
    image = luma.astype(np.float64)
    mask = segmentation.mask.repeat(CELL_SIZE, 0).repeat(CELL_SIZE, 1)
    if segmentation.kind is not Kind.FIGURE or mask.all():
        return Cutout(image, np.ones(luma.shape))
    return _refine_mask(image, mask)
