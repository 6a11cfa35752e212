"""Reading input images, and resizing them to the hardware's frame."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from striate_model.errors import InputError
from striate_model.fixed import Frame
from striate_model.pathway.figure import encode_figure_rules, get_border_pixels, measure_border
from striate_model.recognition.frame import CELL_SIZE, CHROMA_BLOCK_SIZE, MIN_SIDE, ColourFrame
from striate_model.settings import Build, FigureRules

from .decoding import PixelSource, read_first_page
from .page import Page, Size
from .samples import RangeEstimator
from .transparency import remove_transparency

FRAME_SIZE = Build().size
Box = tuple[slice, slice]
"""The rows and the columns of a rectangle in a frame."""
FULL_FRAME_BOX: Box = np.s_[0:FRAME_SIZE, 0:FRAME_SIZE]


@dataclass(frozen=True, eq=False)
class ResizedImage:
    """A source image, resized and padded to the hardware's frame."""

    frame: Frame
    """The luminance, padded to 256x256."""
    box: Box = FULL_FRAME_BOX
    """The part of `frame` that is not padding."""
    axis_scales: tuple[float, float] = (1, 1)
    """Frame pixels per source pixel, in x and in y."""
    origin: tuple[float, float] = (0, 0)
    """The position (x, y) of the source image's top left corner in `frame`."""
    chroma: Frame | None = None
    """Cb and Cr for each 4x4 block of `box`, or None for a grey image."""

    @property
    def colour_frame(self) -> ColourFrame:
        return ColourFrame(self.frame[self.box], self.chroma)

    @property
    def scale_factor(self) -> float:
        """The geometric mean of `axis_scales`."""
        return math.sqrt(math.prod(self.axis_scales))

    def map_to_source(self, x: float, y: float) -> tuple[float, float]:
        """Convert frame coordinates to source coordinates. Pixel centres are at integers."""
        origin_x, origin_y = self.origin
        scale_x, scale_y = self.axis_scales
        return (x + 0.5 - origin_x) / scale_x - 0.5, (y + 0.5 - origin_y) / scale_y - 0.5


@dataclass(frozen=True, eq=False)
class SourceWithDepth:
    """An image or a sequence, and the bit depth of any samples whose file does not declare one."""

    source: Any
    bit_depth: int


ImageSource = PixelSource | ResizedImage | SourceWithDepth

FIT_MODES = ("pad", "crop")
FILTER_SIDE = 240
"""The longest side of a padded image for the filters, which leaves a margin of background."""
_MAX_ENLARGEMENT = 4


def attach_bit_depth(source: Any, bit_depth: int | None) -> Any:
    """Return `source` with `bit_depth`, or unchanged if that is None or `source` is no image.

    The depth is attached to each value of a mapping.
    """
    if bit_depth is None or source is None or isinstance(source, Real):
        return source
    if isinstance(source, Mapping):
        return {name: attach_bit_depth(value, bit_depth) for name, value in source.items()}
    return SourceWithDepth(source, bit_depth)


def detach_bit_depth(source: Any) -> tuple[Any, int | None]:
    """Return the arguments from which `attach_bit_depth` made `source`."""
    if isinstance(source, SourceWithDepth):
        return source.source, source.bit_depth
    return source, None


def get_image_name(source: ImageSource) -> str:
    """Return the path of a file, or "picture" for an image in memory."""
    source, _ = detach_bit_depth(source)
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "picture"


def read_image(
    source: ImageSource, mode: str = "L", infer_depth: bool = True
) -> tuple[Image.Image, Size]:
    """Return the upright image as 8-bit grey ("L") or "RGB", and its original size.

    The image is reduced if it exceeds MAX_IMAGE_SIDE. Transparent pixels become black, or white
    behind a dark object. Without `infer_depth`, an ambiguous bit depth raises InputError.
    """
    pixel_source, bit_depth = detach_bit_depth(source)
    estimator = RangeEstimator(bit_depth)
    if isinstance(pixel_source, ResizedImage):
        pixel_source = pixel_source.frame
    page = read_first_page(pixel_source, get_image_name(source), is_reducible=True)
    return render_page(page, mode, estimator, infer_depth), page.size


def render_page(
    page: Page, mode: str, estimator: RangeEstimator, infer_depth: bool = True
) -> Image.Image:
    """Return the opaque image of `page`, as `read_image` does. `estimator` is updated."""
    page.measure_range(estimator)
    image = page.render_image(mode, estimator, infer_depth)
    return remove_transparency(image, mode) if page.has_alpha else image


def _check_fit(fit: str) -> None:
    if fit not in FIT_MODES:
        raise InputError(f"fit must be {' or '.join(FIT_MODES)}, not {fit!r}")


def _crop_square(image: Image.Image, original_size: Size) -> Image.Image:
    """Resize the original image's central square to the frame."""
    margin_x, margin_y = (
        (original_side - min(original_size)) / 2 * (side / original_side)
        for side, original_side in zip(image.size, original_size, strict=True)
    )
    box = (margin_x, margin_y, image.width - margin_x, image.height - margin_y)
    return image.resize((FRAME_SIZE, FRAME_SIZE), Image.Resampling.LANCZOS, box)


def pad_frame(pixels: Frame) -> tuple[Frame, Box]:
    """Centre `pixels` in a frame, and return the frame and the box that they occupy.

    The padding has their background level, or is black if their border is not uniform.
    """
    rules = encode_figure_rules(FigureRules(), len(get_border_pixels(pixels)))
    background, _, is_uniform = measure_border(pixels, rules)
    frame = np.full((FRAME_SIZE, FRAME_SIZE), background if is_uniform else 0, np.uint8)
    height, width = pixels.shape
    top = (FRAME_SIZE - height) // 2
    left = (FRAME_SIZE - width) // 2
    box = np.s_[top : top + height, left : left + width]
    frame[box] = pixels
    return frame, box


def load_frame(source: ImageSource, fit: str = "pad", infer_depth: bool = True) -> Frame:
    """Return the 256x256 grey frame for the filters and the paper's stages.

    `pad` shrinks an image of any other size to at most FILTER_SIDE pixels per side, and pads it.
    `crop` keeps the central square. `infer_depth` is passed to `read_image`.
    """
    _check_fit(fit)
    image, original_size = read_image(source, infer_depth=infer_depth)
    if fit == "crop" or image.size == (FRAME_SIZE, FRAME_SIZE):
        return np.array(_crop_square(image, original_size))
    scale = min(FILTER_SIDE / max(original_size), 1)
    width, height = (max(round(side * scale), 1) for side in original_size)
    resized = image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3)
    frame, _ = pad_frame(np.array(resized))
    return frame


def _resize_for_recognition(
    image: Image.Image, original_size: Size
) -> tuple[Image.Image, tuple[float, float]]:
    """Return an image of a size that the video port accepts, and its scale in x and in y.

    A large image is shrunk to fit the frame. A small one is enlarged by 2 or by 4, since
    segmentation works on cells of 2x2 pixels.
    """
    longest_side = max(original_size)
    if longest_side > FRAME_SIZE:
        width, height = (
            max(round(side * FRAME_SIZE / longest_side / CELL_SIZE), 1) * CELL_SIZE
            for side in original_size
        )
        resized = image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3)
    else:
        largest_power_of_two = 2 ** ((FRAME_SIZE // longest_side).bit_length() - 1)
        factor = min(largest_power_of_two, _MAX_ENLARGEMENT)
        resized = image.resize(
            (factor * image.width, factor * image.height), Image.Resampling.BICUBIC
        )
    axis_scales = (resized.width / original_size[0], resized.height / original_size[1])

    # Extend each side to at least MIN_SIDE, then truncate it to a whole number of cells.
    pixels = np.array(resized)
    padding = [(0, max(MIN_SIDE - side, 0)) for side in pixels.shape[:2]]
    pixels = np.pad(pixels, [*padding, (0, 0)], "edge")
    height, width = (side // CELL_SIZE * CELL_SIZE for side in pixels.shape[:2])
    return Image.fromarray(pixels[:height, :width]), axis_scales


def _extract_chroma(image: Image.Image) -> Frame | None:
    """Return the subsampled Cb and Cr of an RGB image, or None if it is grey."""
    red, green, blue = image.split()
    if red == green == blue:
        return None
    return np.array(image.convert("YCbCr").reduce(CHROMA_BLOCK_SIZE))[..., 1:].copy()


def fit_image(source: ImageSource, fit: str = "pad", mirror: bool = False) -> ResizedImage:
    """Return the recogniser's frame: `pad` keeps the whole image, `crop` its central square."""
    _check_fit(fit)
    if isinstance(source, ResizedImage):
        return source
    original, original_size = read_image(source, "RGB")
    original_width, original_height = original_size
    if mirror:
        original = ImageOps.mirror(original)
    if fit == "crop":
        scale = FRAME_SIZE / min(original_size)
        image, axis_scales = _crop_square(original, original_size), (scale, scale)
        frame, box = np.array(image.convert("L")), FULL_FRAME_BOX
        origin = (
            (FRAME_SIZE - original_width * scale) / 2,
            (FRAME_SIZE - original_height * scale) / 2,
        )
    else:
        image, axis_scales = _resize_for_recognition(original, original_size)
        frame, box = pad_frame(np.array(image.convert("L")))
        rows, columns = box
        origin = (columns.start, rows.start)
    return ResizedImage(frame, box, axis_scales, origin, _extract_chroma(image))
