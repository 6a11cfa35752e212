"""Separating the object in a box from its background, its shadow and its neighbours."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from striate_model.fixed import Floats, Frame, Ints, Mask

_SURROUND_SIGMA = 2.3
"""Sharpness is the gradient's magnitude minus its mean under this blur. Shadows have little."""
_EDGE_THRESHOLDS = (3.5, 9)
"""The hysteresis thresholds on sharpness, as multiples of its median magnitude in the margin."""
_MIN_SHARPNESS_NOISE = 0.12
_GAP_RADIUS = 2
"""Gaps in an outline are closed if they are up to twice this wide."""
_MIN_CONTRAST = 5
_MIN_TRIMMED_CONTRAST = 60
_MIN_RELATIVE_CONTRAST = 0.25
"""Where an object has at least the former contrast, parts below this fraction of it are removed."""
_MIN_SHADOW_RATIO = 0.55
"""A pixel that is darker than this fraction of the background is not a shadow."""
_MAX_GAP_LENGTH = 16
"""The distance that the background may reach into a narrow gap between parts of the object."""
_MAX_RIM_WIDTH = 5
_BOX_TOLERANCE = 3
"""An object may extend this many pixels beyond its box, because its edges are blurred."""
_MIN_CONTAINMENT = 0.9
"""The minimum fraction of the object's area that is inside the box."""
_MIN_AREA_FRACTION = 0.02
"""The object's minimum area, as a fraction of the box's."""
_EROSION_DEPTHS = (0, 1, 2, 3)
_SQUARE = np.ones((3, 3), bool)

Pixels = NDArray[np.float32]
"""Indexed [row, column, channel]."""


def _find_sharp_edges(pixels: Pixels, is_margin: Mask) -> Mask:
    magnitudes = ndimage.gaussian_gradient_magnitude(pixels, 1, axes=(0, 1)).max(2)
    sharpness = magnitudes - ndimage.gaussian_filter(magnitudes, _SURROUND_SIGMA)
    noise = max(np.median(abs(sharpness[is_margin])), _MIN_SHARPNESS_NOISE)
    is_weak, is_strong = (sharpness > threshold * noise for threshold in _EDGE_THRESHOLDS)
    return np.asarray(ndimage.binary_propagation(is_strong, _SQUARE, is_weak))


def _fit_illumination(pixels: Pixels, is_sample: Mask) -> tuple[Floats, float]:
    """Return a quadratic surface that ignores outliers among the samples, and its typical error."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in is_sample.shape), indexing="ij")
    basis = np.dstack([np.ones_like(x), x, y, x * x, x * y, y * y])
    terms, values = basis[is_sample], pixels[is_sample]
    errors = abs(values - np.median(values, 0)).max(1)
    for term_count in (3, 3, 6, 6):
        is_inlier = errors <= 3 * np.median(errors)
        coefficients = np.linalg.lstsq(terms[is_inlier, :term_count], values[is_inlier])[0]
        errors = abs(values - terms[:, :term_count] @ coefficients).max(1)
    return basis @ coefficients, float(np.median(errors))


def _find_background(pixels: Pixels, is_valid: Mask, is_margin: Mask) -> Mask:
    """Return the pixels that no sharp edge separates from the margin's dominant surface."""
    smooth = ndimage.gaussian_filter(pixels, 1, axes=(0, 1))
    surface, error = _fit_illumination(smooth, is_margin)
    tolerance = max(_MIN_CONTRAST, 6 * error)
    is_foreground = (smooth > surface + tolerance) | (
        smooth < _MIN_SHADOW_RATIO * surface - tolerance
    )
    barrier = _find_sharp_edges(pixels, is_margin) | is_foreground.any(2)
    is_open = is_valid & (ndimage.distance_transform_edt(~barrier) > _GAP_RADIUS)
    labels, _ = ndimage.label(is_open)
    is_seed = is_margin & (abs(smooth - surface).max(2) <= tolerance)
    seed_counts, margin_counts = (
        np.bincount(labels.ravel(), plane.ravel()) for plane in (is_seed, is_margin)
    )
    return np.asarray((4 * seed_counts > margin_counts)[labels] & is_open)


def _extend_background(pixels: Pixels, is_background: Mask, is_valid: Mask) -> Mask:
    """Grow the background up to the middle of each edge."""
    weights = is_background[..., None].astype(np.float32)
    sums = ndimage.gaussian_filter(np.dstack([pixels * weights, weights]), 2, axes=(0, 1))
    nearest = ndimage.distance_transform_edt(~is_background, None, False, True)
    sums = sums[tuple(nearest)]
    smooth = ndimage.gaussian_filter(pixels, 0.7, axes=(0, 1))
    contrast = abs(smooth - sums[..., :-1] / sums[..., -1:]).max(2)
    is_outside_edge = is_valid & (contrast < ndimage.maximum_filter(contrast, 5) / 2)
    is_identical = is_valid & (contrast < _MIN_CONTRAST)
    is_background = ndimage.binary_dilation(is_background, None, _MAX_GAP_LENGTH, is_identical)
    is_similar = is_identical | is_outside_edge
    return np.asarray(ndimage.binary_dilation(is_background, None, _MAX_RIM_WIDTH, is_similar))


def _split_components(foreground: Mask, erosion_depth: int) -> Ints:
    """Label the components that remain after an erosion, and grow them back over `foreground`."""
    labels, _ = ndimage.label(ndimage.distance_transform_edt(foreground) > erosion_depth, _SQUARE)
    while (is_reached := (labels == 0) & foreground & ((grown := _grow_labels(labels)) > 0)).any():
        labels[is_reached] = grown[is_reached]
    return np.asarray(labels)


def _grow_labels(labels: Ints) -> Ints:
    return np.asarray(ndimage.maximum_filter(labels, 3))


def _select_object(foreground: Mask, is_in_box: Mask) -> Mask | None:
    """Return the box's main component. Erosion detaches any neighbour that it touches."""
    is_near_box = ndimage.binary_dilation(is_in_box, _SQUARE, _BOX_TOLERANCE)
    centrality = ndimage.distance_transform_edt(is_in_box)
    best_mask, best_containment = None, _MIN_CONTAINMENT
    for erosion_depth in _EROSION_DEPTHS:
        labels = _split_components(foreground, erosion_depth)
        areas, inner_areas, weights = (
            np.bincount(labels.ravel(), ((labels > 0) * plane).ravel())
            for plane in (1, is_near_box, centrality)
        )
        containments = inner_areas / areas.clip(1)
        index = (weights * containments**2).argmax()
        is_large = inner_areas[index] >= _MIN_AREA_FRACTION * is_in_box.sum()
        if is_large and containments[index] > best_containment:
            best_mask, best_containment = (labels == index) & is_near_box, containments[index]
        if best_containment == 1:
            break
    return best_mask


def _trim_faint_parts(mask: Mask, contrast: Floats) -> Mask:
    """Remove the outer parts that are much fainter than the object, such as creases."""
    lower_quartile = np.percentile(contrast[mask], 25)
    if lower_quartile < _MIN_TRIMMED_CONTRAST:
        return mask
    # The opening excludes the thin faint lines between an object's dark and light parts.
    is_faint = ndimage.binary_opening(contrast < _MIN_RELATIVE_CONTRAST * lower_quartile, _SQUARE)
    labels, _ = ndimage.label(~ndimage.binary_propagation(~mask, mask=is_faint), _SQUARE)
    return np.asarray(labels == np.bincount(labels[labels > 0]).argmax())


def find_object(image: Frame, is_valid: Mask, is_in_box: Mask) -> tuple[Mask, Floats] | None:
    """Return the object's mask and the background's colour, or None if they are not separable.

    `image` is RGB, and `is_valid` marks its pixels that are not padding.
    """
    is_grey = (image == image[..., :1]).all()
    pixels = (image[..., :1] if is_grey else image).astype(np.float32)
    # A box may have no margin where it reaches the source image's border.
    is_margin = is_valid & ~ndimage.binary_erosion(is_in_box & is_valid, _SQUARE, 2)
    is_background = _find_background(pixels, is_valid, is_margin)
    if not is_background.any():
        return None
    is_background = _extend_background(pixels, is_background, is_valid)
    mask = _select_object(is_valid & ~is_background, is_in_box)
    if mask is None:
        return None
    background = np.median(image[is_background], 0)
    return _trim_faint_parts(mask, abs(image - background).max(2)), background
