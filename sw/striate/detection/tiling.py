"""Covering an image of any size with the detector's 640x480 frames.

The first tile holds the whole image. If that makes the gallery's objects too small, more levels of
overlapping tiles follow, each at up to about twice the previous zoom. An object that is too large
for one level's overlap is therefore large enough for the level before it.

A point is a complex number x + iy. In the source image it is measured from the middle of the first
pixel, and in a frame from that pixel's top left corner.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image

from striate_model.camera.frame_buffer import FRAME_HEIGHT, FRAME_WIDTH
from striate_model.fixed import Floats, Frame
from striate_model.kernels import Complexes

from ..images.page import Size
from .frames import SourceImage
from .padding import pad_to_frame

MIN_SCALE = 0.6
"""The smallest scale, relative to the enrolled images, that the tiles provide for."""
MAX_TILE_COUNT = 128
TILE_OVERLAP = 176
_RADIUS_MARGIN = 1.15
"""Tiles show the smallest object at this multiple of the size that the detector needs."""
_MAX_ZOOM = 2
"""The detector halves each frame, so a higher zoom would add no detail."""
_MAX_LEVEL_RATIO = 2.2
_ZOOM_STEP = 0.95


@dataclass(frozen=True)
class Tile:
    """A frame's location in the source image."""

    origin: complex
    """The source position of the frame's top left corner."""
    step: complex
    """The source displacement of one pixel along the frame's x axis."""
    size: Size
    """The part of the frame, at its top left, that is not padding."""
    cut_sides: tuple[bool, bool, bool, bool]
    """Whether the image continues beyond the left, top, right and bottom side."""

    def measure_clearance(self, points: Complexes) -> Floats:
        """Return each source point's distance from the nearest cut side; negative beyond it."""
        width, height = self.size
        positions = (points - self.origin) / self.step
        x, y = positions.real, positions.imag
        distances = abs(self.step) * np.array([x, y, width - x, height - y])
        return np.asarray(distances[list(self.cut_sides)].min(0, initial=np.inf))

    def is_padding(self, point: complex) -> bool:
        width, height = self.size
        position = (point - self.origin) / self.step
        return (width < FRAME_WIDTH and position.real > width) or (
            height < FRAME_HEIGHT and position.imag > height
        )


@dataclass(frozen=True)
class TilePlan:
    is_rotated: bool
    """Whether the image is turned 90 degrees anticlockwise before it is tiled."""
    size: Size
    """The source image's size, after that rotation."""
    zooms: list[float]
    """Frame pixels per source pixel, for each level."""
    is_undersampled: bool


def _scale_size(size: Size, zoom: float) -> Size:
    width, height = (max(math.floor(side * zoom + 1e-6), 1) for side in size)
    return width, height


def _list_offsets(length: int, tile_length: int) -> list[int]:
    """Return the evenly spaced starts of the fewest overlapping tiles that cover `length`."""
    slack = max(length - tile_length, 0)
    count = 1 + math.ceil(slack / (tile_length - TILE_OVERLAP))
    return [round(slack * index / max(count - 1, 1)) for index in range(count)]


def _list_corners(size: Size) -> list[tuple[int, int]]:
    width, height = size
    return list(product(_list_offsets(width, FRAME_WIDTH), _list_offsets(height, FRAME_HEIGHT)))


def _list_zooms(coarsest: float, finest: float) -> list[float]:
    if finest <= coarsest:
        return [coarsest]
    step_count = math.ceil(math.log(finest / coarsest, _MAX_LEVEL_RATIO))
    return [float(zoom) for zoom in np.geomspace(coarsest, finest, step_count + 1)]


def _get_fitting_zoom(size: Size) -> float:
    return min(FRAME_WIDTH / size[0], FRAME_HEIGHT / size[1])


def _count_tiles(size: Size, zooms: list[float]) -> int:
    return sum(
        len(_list_offsets(width, FRAME_WIDTH)) * len(_list_offsets(height, FRAME_HEIGHT))
        for width, height in (_scale_size(size, zoom) for zoom in zooms)
    )


def plan_tiles(size: Size, min_zoom: float) -> TilePlan:
    """Plan an image of `size`. Below `min_zoom`, an object of its enrolled size is too small."""
    is_rotated = min(_get_fitting_zoom(size), _MAX_ZOOM) < min(
        _get_fitting_zoom(size[::-1]), _MAX_ZOOM
    )
    size = size[::-1] if is_rotated else size
    required_zoom = min_zoom / MIN_SCALE
    coarsest = min(_get_fitting_zoom(size), max(_MAX_ZOOM, _RADIUS_MARGIN * required_zoom))
    # An image that is not reduced is one frame, unless objects of the enrolled size are too small.
    if coarsest >= (min_zoom if coarsest >= 1 else required_zoom):
        return TilePlan(is_rotated, size, [coarsest], is_undersampled=False)
    finest = min(_RADIUS_MARGIN * required_zoom, _MAX_ZOOM)
    while _count_tiles(size, _list_zooms(coarsest, finest)) > MAX_TILE_COUNT:
        finest *= _ZOOM_STEP
    zooms = _list_zooms(coarsest, finest)
    is_undersampled = zooms[-1] < max(min(required_zoom, _MAX_ZOOM), min_zoom)
    return TilePlan(is_rotated, size, zooms, is_undersampled)


def list_tiles(plan: TilePlan) -> list[Tile]:
    """Return the tiles in the order of `render_frames`."""
    # The rotated image's top left corner is the source image's top right corner.
    corner, direction = (plan.size[1], 1j) if plan.is_rotated else (0, 1 + 0j)
    origin = corner - (0.5 + 0.5j)
    tiles = []
    for zoom in plan.zooms:
        width, height = _scale_size(plan.size, zoom)
        size = (min(width, FRAME_WIDTH), min(height, FRAME_HEIGHT))
        step = direction / zoom
        for x, y in _list_corners((width, height)):
            cut_sides = (x > 0, y > 0, x + FRAME_WIDTH < width, y + FRAME_HEIGHT < height)
            tiles.append(Tile(origin + step * complex(x, y), step, size, cut_sides))
    return tiles


def render_frames(source: SourceImage, plan: TilePlan) -> Iterator[Frame]:
    """Yield each tile's 640x480 luminance."""
    image = source.image.convert("L")
    if plan.is_rotated:
        image = image.transpose(Image.Transpose.ROTATE_90)
    for zoom in plan.zooms:
        size = _scale_size(plan.size, zoom)
        # The box omits a fraction of a pixel, so that both axes have exactly the same zoom.
        right, bottom = (
            image_side * min(side / zoom / source_side, 1)
            for image_side, side, source_side in zip(image.size, size, plan.size, strict=True)
        )
        level = image.resize(size, Image.Resampling.LANCZOS, (0, 0, right, bottom), reducing_gap=3)
        pixels = np.asarray(level)
        for x, y in _list_corners(size):
            yield pad_to_frame(pixels[y : y + FRAME_HEIGHT, x : x + FRAME_WIDTH])
