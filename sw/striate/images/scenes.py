"""Synthetic scenes with their ground truth, for the demo, the benchmarks and the tests.

`python -m striate.images.scenes DIR [KIND]` writes a scene set to a new directory.
"""

import argparse
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

from striate_model.errors import InputError
from striate_model.fixed import Floats, Frame, Mask
from striate_model.validation import check_argument

from ..detection.annotations import Annotation
from .page import Size
from .sprites import (
    LABELS,
    PART_LABELS,
    SPRITE_SIZE,
    UNKNOWN_LABELS,
    Sprite,
    draw_gallery_image,
    draw_sprite,
)

SCENE_KINDS = ("tray", "lit", "touching", "cluttered")
"""Separate objects on a plain surface; the same with uneven light and shadows; objects that overlap
slightly, in pairs; and separate objects on a busy background."""
NOISE_SIGMA = 2.0
_MIN_GAP = 8
"""The minimum distance in pixels between separate objects, and from an object to the border."""
_MAX_OVERLAP = 0.04
"""The fraction of a touching object's area that may cover other objects."""
_POSITION_ATTEMPT_COUNT = 1000
_LAYOUT_ATTEMPT_COUNT = 20
_PIXELS_PER_STROKE = 1200
_SHADOW_DEPTH = 0.3
_SHADOW_OFFSET = (5, 7)
_SHADOW_BLUR_RADIUS = 6

Random = np.random.Generator
Position = tuple[int, int]
"""The column and the row of a sprite's top left pixel."""


@dataclass(frozen=True, eq=False)
class SyntheticScene:
    image: Frame
    """The grey image."""
    annotations: list[Annotation]


def _draw_smooth_noise(random: Random, size: Size, period: int) -> Floats:
    width, height = size
    noise = random.normal(size=(height // period + 2, width // period + 2)).astype(np.float32)
    return np.array(Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC), float)


def _draw_clutter(random: Random, size: Size) -> Floats:
    """Return strokes and blotches of many sizes, like straw on gravel."""
    blotches = sum(12 * _draw_smooth_noise(random, size, period) for period in (8, 24, 80))
    canvas = Image.fromarray(np.clip(128 + blotches, 0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(canvas)
    for _ in range(size[0] * size[1] // _PIXELS_PER_STROKE):
        start = random.uniform(0, size)
        end = start + random.normal(0, 30, 2)
        draw.line([*start, *end], int(random.integers(75, 185)), int(random.integers(2, 8)))
    return np.array(canvas.filter(ImageFilter.GaussianBlur(1.2)), float)


def _warp_sprite(sprite: Sprite, rotation: float, scale: float) -> Sprite:
    """Return `sprite`, rotated anticlockwise and scaled, and cropped to its bounding box."""
    side = 2 * round(SPRITE_SIZE * scale * 0.6)  # holds every sprite at any rotation
    # Pillow maps output coordinates to input coordinates, with pixel edges at integers.
    step = np.exp(1j * np.radians(rotation)) / scale / 2
    origin = sprite.centre + (0.5 + 0.5j) - step * side * (1 + 1j)
    coefficients = (step.real, -step.imag, origin.real, step.imag, step.real, origin.imag)
    luma, coverage = (
        np.array(
            Image.fromarray(plane.astype(np.float32))
            .transform(
                (2 * side, 2 * side),
                Image.Transform.AFFINE,
                coefficients,
                Image.Resampling.BILINEAR,
            )
            .reduce(2),
            float,
        )
        for plane in (sprite.luma, sprite.coverage)
    )
    rows, columns = np.nonzero(coverage)
    box = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    centre = (side - 1) / 2 * (1 + 1j) - complex(columns.min(), rows.min())
    return Sprite(luma[box], coverage[box], centre, sprite.radius * scale)


def _find_position(
    random: Random, mask: Mask, is_occupied: Mask, is_touching: bool
) -> Position | None:
    """Return a random position at which `mask` touches an object or is separate, if one exists."""
    height, width = mask.shape
    limits = np.array([is_occupied.shape[1] - width, is_occupied.shape[0] - height]) - _MIN_GAP
    if limits.min() <= _MIN_GAP:
        return None
    min_overlap, max_overlap = (1, _MAX_OVERLAP * mask.sum()) if is_touching else (0, 0)
    for x, y in random.integers(_MIN_GAP, limits, (_POSITION_ATTEMPT_COUNT, 2)).tolist():
        overlap = np.count_nonzero(is_occupied[y : y + height, x : x + width] & mask)
        if min_overlap <= overlap <= max_overlap:
            return x, y
    return None


def _arrange_objects(
    random: Random, masks: list[Mask], size: Size, is_touching: bool
) -> list[Position]:
    """Return a position for each mask. With `is_touching`, every second mask touches another."""
    gap = 0 if is_touching else _MIN_GAP
    for _ in range(_LAYOUT_ATTEMPT_COUNT):
        is_occupied = np.zeros(size[::-1], bool)
        positions = []
        for index, mask in enumerate(masks):
            position = _find_position(random, mask, is_occupied, is_touching and index % 2 == 1)
            if position is None:
                break
            positions.append(position)
            dilated = ndimage.maximum_filter(np.pad(mask, gap), 2 * gap + 1)
            left, top = (coordinate - gap for coordinate in position)
            is_occupied[top : top + dilated.shape[0], left : left + dilated.shape[1]] |= dilated
        else:
            return positions
    raise InputError(
        f"{len(masks)} objects do not fit in size {size}: use fewer labels or a lower scale_range"
    )


def _light_scene(random: Random, image: Floats, coverage: Floats) -> Floats:
    """Add soft shadows beside the objects, and an illumination gradient."""
    silhouettes = Image.fromarray(np.rint(255 * coverage).astype(np.uint8))
    shadows = silhouettes.filter(ImageFilter.GaussianBlur(_SHADOW_BLUR_RADIUS))
    shadow_levels = np.array(shadows.rotate(0, translate=_SHADOW_OFFSET)) / 255 * (1 - coverage)
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in image.shape), indexing="ij")
    slope_x, slope_y = random.uniform(-0.15, 0.15, 2)
    illumination = 0.95 + slope_x * x + slope_y * y - 0.1 * (x**2 + y**2)
    return np.asarray(image * (1 - _SHADOW_DEPTH * shadow_levels) * illumination)


def generate_scene(
    seed: int,
    kind: str = "tray",
    labels: Sequence[str] | None = None,
    size: Size = (640, 480),
    scale_range: tuple[float, float] = (0.65, 1.1),
) -> SyntheticScene:
    """Return a scene of objects in random poses, relative to `draw_gallery_image`.

    `kind` is one of SCENE_KINDS. `labels` has an item per object, from LABELS or UNKNOWN_LABELS,
    and may be empty or repeat a label. The default is eight random items of LABELS.
    """
    check_argument(
        kind in SCENE_KINDS, f"kind must be one of {', '.join(SCENE_KINDS)}, not {kind!r}"
    )
    random = np.random.default_rng(seed)
    if labels is None:
        labels = random.choice(LABELS, 8, replace=False).tolist()
    if kind == "cluttered":
        image = _draw_clutter(random, size)
    else:
        image = np.full(size[::-1], random.uniform(110, 145))

    sprites = [draw_sprite(label) for label in labels]
    poses = [(random.uniform(0, 360), random.uniform(*scale_range)) for _ in labels]
    layers = [_warp_sprite(sprite, *pose) for sprite, pose in zip(sprites, poses, strict=True)]
    masks = [layer.coverage > 0 for layer in layers]
    positions = _arrange_objects(random, masks, size, kind == "touching")

    total_coverage = np.zeros(image.shape)
    annotations = []
    for label, layer, pose, (x, y) in zip(labels, layers, poses, positions, strict=True):
        height, width = layer.coverage.shape
        box = np.s_[y : y + height, x : x + width]
        image[box] += layer.luma - image[box] * layer.coverage
        total_coverage[box] = np.maximum(total_coverage[box], layer.coverage)
        centre = (x + layer.centre.real, y + layer.centre.imag)
        annotations.append(
            Annotation(label if label in LABELS else None, centre, layer.radius, *pose)
        )

    if kind == "lit":
        image = _light_scene(random, image, total_coverage)
    image += random.normal(0, NOISE_SIGMA, image.shape)
    return SyntheticScene(np.rint(image).clip(0, 255).astype(np.uint8), annotations)


def generate_tray(seed: int) -> SyntheticScene:
    """Return a tray of eleven flat parts of four kinds, and one part that is not enrolled."""
    labels = np.random.default_rng(seed).choice(PART_LABELS[::2], 11).tolist()
    return generate_scene(seed, "tray", [*labels, UNKNOWN_LABELS[0]], scale_range=(0.75, 0.85))


def save_scene_set(
    directory: Path, scenes: Iterable[SyntheticScene], labels: Iterable[str] = LABELS
) -> None:
    """Create `directory`, and write the gallery of `labels` and the `scenes` to it."""
    directory.mkdir()
    for label in labels:
        (directory / "gallery" / label).mkdir(parents=True)
        Image.fromarray(draw_gallery_image(label)).save(directory / "gallery" / label / "000.png")
    (directory / "scenes").mkdir()
    for index, scene in enumerate(scenes):
        path = directory / "scenes" / f"{index:03}.png"
        Image.fromarray(scene.image).save(path)
        fields = [annotation.to_json() for annotation in scene.annotations]
        path.with_suffix(".json").write_text(json.dumps(fields))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Write a synthetic scene set.")
    parser.add_argument("directory", type=Path, metavar="DIR", help="a new directory")
    parser.add_argument("kind", nargs="?", choices=SCENE_KINDS, default="tray")
    options = parser.parse_args(arguments)
    seeds = range(10)
    try:
        if options.kind == "tray":
            save_scene_set(options.directory, map(generate_tray, seeds), PART_LABELS)
        else:
            save_scene_set(options.directory, (generate_scene(i, options.kind) for i in seeds))
    except OSError as error:
        parser.exit(1, f"{error.filename}: {error.strerror}\n")


if __name__ == "__main__":
    main()
