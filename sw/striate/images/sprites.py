"""Procedural objects for synthetic scenes: flat parts, textured tokens and printed cards.

No object has a rotational symmetry, so each pose is unique.
"""

import zlib
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from striate_model.fixed import Floats, Frame
from striate_model.validation import check_argument

SPRITE_SIZE = 176
_SUPERSAMPLING = 2
_CANVAS_SIZE = SPRITE_SIZE * _SUPERSAMPLING
_PIXELS_PER_UNIT = 1.4
_DARK_LEVEL = 35
_LIGHT_LEVEL = 225
_MARK_COUNT = 26

# Each shape is (x0, y0, x1, y1, ...) in a square of 100 units. Two points are opposite corners of
# an ellipse's bounding box, and more points are the vertices of a polygon. A part is its grey
# level, the shapes that are filled, and the shapes that are then cut out.
type _Shapes = list[tuple[int, ...]]
_PARTS: dict[str, tuple[int, _Shapes, _Shapes]] = {
    "bracket": (_LIGHT_LEVEL, [(18, 8, 42, 8, 42, 66, 78, 66, 78, 92, 18, 92)], []),
    "cam": (
        _DARK_LEVEL,
        [(10, 20, 72, 82), (48, 21, 96, 36, 68, 66)],
        [(30, 62, 48, 62, 48, 90, 30, 90)],
    ),
    "crank": (
        _DARK_LEVEL,
        [(6, 22, 58, 22, 58, 60, 94, 60, 94, 78, 38, 78, 38, 40, 6, 40), (2, 12, 38, 50)],
        [],
    ),
    "fork": (
        _LIGHT_LEVEL,
        [(22, 6, 78, 6, 78, 54, 60, 62, 60, 96, 40, 96, 40, 62, 22, 54)],
        [(39, 0, 90, 0, 90, 18, 61, 18, 61, 40, 39, 40)],
    ),
    "hammer": (
        _DARK_LEVEL,
        [(18, 8, 66, 8, 90, 30, 60, 34, 58, 96, 40, 96, 42, 34, 18, 34)],
        [],
    ),
    "hook": (
        _LIGHT_LEVEL,
        [(18, 36, 82, 96), (62, 4, 82, 4, 82, 66, 62, 66)],
        [(37, 54, 62, 78), (10, 20, 62, 20, 62, 66, 37, 66, 10, 52)],
    ),
    "latch": (
        _DARK_LEVEL,
        [(6, 30, 70, 30, 96, 72, 66, 72, 66, 52, 30, 52, 30, 80, 6, 80)],
        [],
    ),
    "spanner": (
        _LIGHT_LEVEL,
        [(2, 26, 48, 72), (36, 39, 92, 42, 92, 60, 36, 60), (80, 40, 100, 62)],
        [(0, 28, 28, 42, 22, 58, -6, 46)],
    ),
    "unknown-part-1": (
        _LIGHT_LEVEL,
        [(50, 4, 62, 36, 96, 30, 70, 58, 82, 94, 48, 72, 10, 88, 30, 54, 8, 22, 40, 32)],
        [],
    ),
    "unknown-part-2": (_DARK_LEVEL, [(8, 84, 40, 10, 94, 76, 50, 66)], []),
}

PART_LABELS = tuple(label for label in _PARTS if not label.startswith("unknown"))
LABELS = (
    *PART_LABELS,
    *(f"token-{number}" for number in range(1, 9)),
    *(f"card-{number}" for number in range(1, 9)),
)
UNKNOWN_LABELS = ("unknown-part-1", "unknown-token", "unknown-part-2", "unknown-card")
"""Objects of the same families that are never enrolled."""


@dataclass(frozen=True, eq=False)
class Sprite:
    """An object without a background."""

    luma: Floats
    """The grey level, multiplied by `coverage`."""
    coverage: Floats
    """The fraction of each pixel that the object covers."""
    centre: complex
    """The centroid x + iy, from the middle of the first pixel."""
    radius: float
    """The RMS radius."""


def _draw_shapes(canvas: Image.Image, shapes: _Shapes, level: int) -> None:
    draw = ImageDraw.Draw(canvas)
    for shape in shapes:
        coordinates = [
            _CANVAS_SIZE / 2 + _SUPERSAMPLING * _PIXELS_PER_UNIT * (value - 50) for value in shape
        ]
        if len(coordinates) == 4:
            draw.ellipse(coordinates, level)
        else:
            draw.polygon(coordinates, level)


def _make_token_shape(random: np.random.Generator) -> tuple[int, ...]:
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    harmonics = np.arange(2, 6)[:, None]
    phases = random.uniform(0, 2 * np.pi, harmonics.shape)
    amplitudes = random.uniform(0.03, 0.11, harmonics.shape)
    radii = 38 * (1 + (amplitudes * np.cos(harmonics * angles + phases)).sum(0))
    points = radii * np.exp(1j * angles) + (50 + 50j)
    return tuple(np.rint(points.view(float)).astype(int).tolist())


def _draw_print(random: np.random.Generator) -> Image.Image:
    """Return random dark and light marks on a shaded background."""
    shading = random.uniform(0, 50, (5, 5)) + random.choice([30, 175])
    canvas = Image.fromarray(shading.astype(np.uint8))
    canvas = canvas.resize((_CANVAS_SIZE, _CANVAS_SIZE), Image.Resampling.BICUBIC)
    for extent in np.geomspace(22, 5, _MARK_COUNT):
        centre = random.uniform(20, 80, 2)
        if random.random() < 0.4:
            half_sides = extent * random.uniform(0.4, 0.8, 2)
            points: Floats = np.array([centre - half_sides, centre + half_sides])
        else:
            points = centre + random.uniform(-extent, extent, (4, 2))
        shape = tuple(np.rint(points).astype(int).ravel().tolist())
        _draw_shapes(canvas, [shape], int(random.integers(35, 216)))
    return canvas.filter(ImageFilter.GaussianBlur(_SUPERSAMPLING / 2))


@cache
def draw_sprite(label: str) -> Sprite:
    """Return an item of LABELS or UNKNOWN_LABELS, upright in a square of SPRITE_SIZE pixels."""
    check_argument(
        label in LABELS + UNKNOWN_LABELS, f"label must be one of {', '.join(LABELS)}, not {label!r}"
    )
    random = np.random.default_rng(zlib.crc32(label.encode()))
    mask = Image.new("L", (_CANVAS_SIZE, _CANVAS_SIZE))
    if label in _PARTS:
        level, filled_shapes, cut_shapes = _PARTS[label]
        _draw_shapes(mask, filled_shapes, 255)
        _draw_shapes(mask, cut_shapes, 0)
        luma = np.full((SPRITE_SIZE, SPRITE_SIZE), float(level))
    else:
        card_shape = (17, 10, 83, 10, 83, 90, 17, 90)
        _draw_shapes(mask, [card_shape if "card" in label else _make_token_shape(random)], 255)
        luma = np.array(_draw_print(random).reduce(_SUPERSAMPLING), float)

    coverage = np.array(mask.reduce(_SUPERSAMPLING)) / 255
    rows, columns = np.indices(coverage.shape)
    points = columns + 1j * rows
    centre = complex(np.average(points, weights=coverage))
    radius = float(np.sqrt(np.average(abs(points - centre) ** 2, weights=coverage)))
    return Sprite(luma * coverage, coverage, centre, radius)


def draw_gallery_image(label: str) -> Frame:
    """Return a grey image of the object `label` alone, on a contrasting background."""
    sprite = draw_sprite(label)
    is_light = sprite.luma.sum() > 128 * sprite.coverage.sum()
    background = 5 if is_light else 245
    return np.rint(sprite.luma + background * (1 - sprite.coverage)).astype(np.uint8)
