"""Synthetic objects made of ellipses and polygons, so that the demo needs no image files."""

import numpy as np
from PIL import Image, ImageDraw

from striate_model.fixed import Frame

from .io import FRAME_SIZE

# Each part is (grey level, x0, y0, x1, y1, ...) on a 100x100 canvas. Two points are opposite
# corners of an ellipse's bounding box; more points are the vertices of a polygon.
OBJECTS: dict[str, list[tuple[int, ...]]] = {
    "arrow": [(230, 8, 42, 58, 42, 58, 22, 94, 50, 58, 78, 58, 58, 8, 58)],
    "boat": [
        (150, 8, 66, 92, 66, 76, 86, 22, 86),
        (245, 48, 8, 48, 66, 16, 62),
        (200, 52, 22, 82, 62, 52, 66),
    ],
    "cup": [(170, 56, 32, 92, 70), (0, 64, 41, 83, 61), (225, 14, 20, 68, 20, 62, 82, 20, 82)],
    "face": [
        (210, 18, 10, 82, 90),
        (50, 32, 34, 44, 46),
        (50, 56, 34, 68, 46),
        (80, 34, 64, 66, 64, 50, 76),
    ],
    "fish": [
        (190, 66, 50, 94, 28, 88, 50, 94, 72),
        (220, 8, 30, 74, 70),
        (40, 20, 42, 27, 49),
        (140, 34, 32, 50, 16, 56, 34),
    ],
    "house": [
        (220, 22, 46, 78, 46, 78, 88, 22, 88),
        (140, 12, 46, 50, 12, 88, 46),
        (70, 30, 62, 44, 62, 44, 88, 30, 88),
        (90, 56, 56, 70, 56, 70, 70, 56, 70),
    ],
    "key": [
        (200, 30, 45, 94, 45, 94, 68, 86, 68, 86, 55, 78, 55, 78, 64, 70, 64, 70, 55, 30, 55),
        (235, 6, 32, 42, 68),
        (0, 15, 42, 31, 58),
    ],
    "moon": [(240, 14, 12, 90, 88), (0, 38, 10, 104, 76)],
    "star": [(235, 50, 6, 61, 37, 94, 38, 68, 58, 77, 90, 50, 71, 23, 90, 32, 58, 6, 38, 39, 37)],
    "tree": [
        (120, 44, 70, 56, 70, 56, 94, 44, 94),
        (190, 50, 28, 84, 74, 16, 74),
        (225, 50, 6, 72, 44, 28, 44),
    ],
}
UNKNOWN_OBJECT: list[tuple[int, ...]] = [(215, 58, 4, 24, 56, 46, 56, 38, 96, 78, 40, 55, 40)]
"""An object that is not in OBJECTS, for queries that must be rejected."""

_CANVAS_CENTRE = 50
_PIXELS_PER_CANVAS_UNIT = 1.7
_SUPERSAMPLING = 4
"""Images are rendered this many times larger and then reduced, for antialiasing."""
_SCRATCH_COUNT = 12
_SPECK_COUNT = 150
_CLUTTER_MARGIN = 4
_CLUTTER_LEVELS = (150, 256)


def draw_object(parts: list[tuple[int, ...]]) -> Frame:
    """Return a 256x256 grey frame with the object upright and centred, about 150 pixels wide."""
    canvas = Image.new("L", (FRAME_SIZE * _SUPERSAMPLING, FRAME_SIZE * _SUPERSAMPLING))
    draw = ImageDraw.Draw(canvas)
    for grey_level, *coordinates in parts:
        pixel_coordinates = [
            (FRAME_SIZE / 2 + _PIXELS_PER_CANVAS_UNIT * (value - _CANVAS_CENTRE)) * _SUPERSAMPLING
            for value in coordinates
        ]
        if len(coordinates) == 4:
            draw.ellipse(pixel_coordinates, grey_level)
        else:
            draw.polygon(pixel_coordinates, grey_level)
    return np.array(canvas.reduce(_SUPERSAMPLING))


def warp_image(
    frame: Frame, degrees: float, scale: float, shift: tuple[float, float] = (0, 0)
) -> Frame:
    """Rotate a square frame anticlockwise and scale it about its centre, then shift it (x, y)."""
    size = len(frame)
    angle = np.radians(degrees)
    # Pillow needs the inverse transform, from output coordinates to input coordinates.
    inverse = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) / scale
    offset = size / 2 - inverse @ (size / 2 + np.array(shift))
    coefficients = np.column_stack([inverse / _SUPERSAMPLING, offset]).ravel().tolist()
    supersampled = Image.fromarray(frame).transform(
        (size * _SUPERSAMPLING, size * _SUPERSAMPLING),
        Image.Transform.AFFINE,
        coefficients,
        Image.Resampling.BICUBIC,
    )
    return np.array(supersampled.reduce(_SUPERSAMPLING))


def add_scratches(frame: Frame, seed: int = 0) -> Frame:
    """Return `frame` with bright random lines and specks on its black background."""
    random = np.random.default_rng(seed)
    canvas = Image.new("L", frame.shape[::-1])
    draw = ImageDraw.Draw(canvas)
    coordinate_range = (_CLUTTER_MARGIN, len(frame) - _CLUTTER_MARGIN)
    for endpoints in random.integers(*coordinate_range, (_SCRATCH_COUNT, 4)).tolist():
        draw.line(endpoints, fill=int(random.integers(*_CLUTTER_LEVELS)), width=2)
    for centre in random.integers(*coordinate_range, (_SPECK_COUNT, 2)).tolist():
        draw.circle(centre, radius=1, fill=int(random.integers(*_CLUTTER_LEVELS)))
    return np.where(frame > 0, frame, np.array(canvas))
