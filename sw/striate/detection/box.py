"""Enrolling one object out of a scene.

A gallery stores only a frame, which must show one object with background around it. The box's
object is therefore cut out, and composited on a uniform backdrop that contrasts with its outline.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy import ndimage

from striate_model.errors import InputError
from striate_model.fixed import Floats, Frame, Mask
from striate_model.recognition.frame import CELL_SIZE
from striate_model.validation import check_argument, to_finite_float

from ..images.io import (
    FRAME_SIZE,
    ImageSource,
    ResizedImage,
    fit_image,
    get_image_name,
    read_image,
)
from ..images.page import Size
from .matting import find_object

MIN_BOX_SIDE = 8
_MARGIN_FRACTION = 0.1
_MIN_MARGIN = 16
_MIN_UNENLARGED_SIDE = 40
_MIN_RIM_CONTRAST = 40
_OFFSET_COST = 0.0005
"""The fraction of the rim that must gain contrast to justify each grey level of offset."""
_BACKDROP_RANGE = (5, 245)
"""The recogniser would take a dark object on pure white for a drawing, and invert it."""
_FEATHER_SIGMA = 0.6
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])

Rectangle = tuple[int, int, int, int]
"""The left, top, right and bottom edge, in pixels."""


def check_box(box: Sequence[float]) -> Rectangle:
    """Return the pixels that `box`, which is (x, y, width, height), touches."""
    is_valid = isinstance(box, Sequence | np.ndarray) and len(box) == 4
    check_argument(is_valid, f"box must be four numbers (x, y, width, height), not {box!r}")
    names = ("x", "y", "width", "height")
    x, y, width, height = (
        to_finite_float(f"box's {name}", value) for name, value in zip(names, box, strict=True)
    )
    check_argument(min(x, y) >= 0, f"box's x and y must be at least 0, not {x:g} and {y:g}")
    check_argument(
        min(width, height) >= MIN_BOX_SIDE,
        f"box's width and height must be at least {MIN_BOX_SIDE} pixels, "
        f"not {width:g} and {height:g}",
    )
    return math.floor(x), math.floor(y), math.ceil(x + width), math.ceil(y + height)


def _resample_rectangle(
    image: Image.Image, source_size: Size, edges: Floats, size: Size
) -> Image.Image:
    """Resize the source's part within `edges` to `size`. `image` may be a reduction of it."""
    x_ratio, y_ratio = np.divide(image.size, source_size)
    left, top, right, bottom = np.multiply(edges, (x_ratio, y_ratio) * 2).tolist()
    box = (left, top, min(right, image.width), min(bottom, image.height))
    return image.resize(size, Image.Resampling.LANCZOS, box, reducing_gap=3)


def _crop_with_margin(
    image: Image.Image, source_size: Size, rectangle: Rectangle
) -> tuple[Frame, Mask, Mask, float]:
    """Return the box with a margin, masks of the source's and the box's pixels, and the zoom."""
    start, stop = np.reshape(rectangle, (2, 2))
    longest_side = (stop - start).max()
    margin = max(_MARGIN_FRACTION * longest_side, _MIN_MARGIN)
    if longest_side >= _MIN_UNENLARGED_SIDE:  # `fit_image` would enlarge and blur a smaller frame
        margin = max(margin, (FRAME_SIZE // 2 + CELL_SIZE - longest_side) / 2)
    zoom = float(min(FRAME_SIZE / (longest_side + 2 * margin), 1))
    # The origin is a whole pixel, so that a small box is copied without resampling.
    origin = np.floor(start - margin)
    size = np.minimum(np.ceil((stop + margin - origin) * zoom / CELL_SIZE) * CELL_SIZE, FRAME_SIZE)
    first = np.ceil(-origin * zoom).clip(0).astype(int)
    last = np.minimum(np.floor((source_size - origin) * zoom), size).astype(int)
    edges = (origin + np.array([first, last]) / zoom).clip(0).ravel()
    pixels = np.asarray(_resample_rectangle(image, source_size, edges, (last - first).tolist()))
    padding = list(zip(first, size.astype(int) - last, strict=True))
    pixels = np.pad(pixels, [*padding[::-1], (0, 0)], "edge")

    x, y = (np.arange(side) + 0.5 for side in size)
    centres = np.dstack(np.meshgrid(x, y)) / zoom + origin
    is_valid = ((centres >= 0) & (centres <= source_size)).all(2)
    is_in_box = ((centres >= start) & (centres <= stop)).all(2)
    return pixels, is_valid, is_in_box, zoom


def _select_backdrop(rim_levels: Floats, background: Floats) -> Floats:
    """Return `background`, made lighter or darker if the object's rim lacks contrast with it."""
    offsets = np.arange(-255, 256)
    levels = background @ _LUMA_WEIGHTS + offsets
    faint_fractions = (abs(rim_levels - levels[:, None]) < _MIN_RIM_CONTRAST).mean(1)
    costs = faint_fractions + _OFFSET_COST * abs(offsets)
    is_allowed = (levels >= _BACKDROP_RANGE[0]) & (levels <= _BACKDROP_RANGE[1])
    return np.asarray(background + offsets[is_allowed][costs[is_allowed].argmin()]).clip(0, 255)


def _composite_object(pixels: Frame, mask: Mask, background: Floats) -> Frame:
    """Return the masked object on a uniform backdrop."""
    rim = ndimage.binary_erosion(mask) & ~ndimage.binary_erosion(mask, iterations=2)
    backdrop = _select_backdrop(pixels[rim if rim.any() else mask] @ _LUMA_WEIGHTS, background)
    coverage = ndimage.gaussian_filter(mask.astype(float), _FEATHER_SIGMA)[..., None]
    return np.asarray(np.rint(coverage * pixels + (1 - coverage) * backdrop), np.uint8)


def fit_box(
    source: ImageSource, box: Sequence[float], fit: str = "pad", mirror: bool = False
) -> ResizedImage:
    """Return the frame to enrol for `box`, which is (x, y, width, height) in `source`.

    With the `fit` mode `pad`, the frame shows the box's object alone. With `crop`, it is the box's
    central square. Its `scale_factor` is relative to the source's pixels.
    """
    rectangle = left, top, right, bottom = check_box(box)
    image, source_size = read_image(source, "RGB")
    name = get_image_name(source)
    check_argument(
        right <= source_size[0] and bottom <= source_size[1],
        f"{name}: the box ends at ({right}, {bottom}), "
        f"outside the {source_size[0]}x{source_size[1]} image",
    )
    if fit == "crop":
        side = min(right - left, bottom - top)
        centre = np.array([left + right, top + bottom]) / 2
        edges = np.concatenate([centre - side / 2, centre + side / 2])
        square = _resample_rectangle(image, source_size, edges, (FRAME_SIZE, FRAME_SIZE))
        pixels, zoom = np.asarray(square), FRAME_SIZE / side
    else:
        pixels, is_valid, is_in_box, zoom = _crop_with_margin(image, source_size, rectangle)
        selection = find_object(pixels, is_valid, is_in_box)
        if selection is None:
            raise InputError(
                f"{name}: the box {left},{top},{right - left},{bottom - top} contains no whole "
                "object that is separate from its background; enclose one on a plain surface"
            )
        pixels = _composite_object(pixels, *selection)
    fitted = fit_image(pixels, fit, mirror)
    scale_x, scale_y = fitted.axis_scales
    return replace(fitted, axis_scales=(zoom * scale_x, zoom * scale_y))
