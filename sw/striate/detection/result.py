"""The result of searching one image. Positions and lengths are in the source image's pixels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from striate_model.kernels import Complexes

type Point = tuple[float, float]
_DISC_OUTLINE = np.sqrt(2) * np.exp(2j * np.pi * np.arange(32) / 32)
"""The outline of a disc whose RMS radius is 1."""


def list_vertices(points: Complexes) -> tuple[Point, ...]:
    return tuple(zip(points.real.tolist(), points.imag.tolist(), strict=True))


def make_disc_outline(centre: Point, radius: float) -> tuple[Point, ...]:
    """Return the outline of the disc that has this RMS `radius`."""
    return list_vertices(complex(*centre) + radius * _DISC_OUTLINE)


@dataclass(frozen=True)
class DetectedObject:
    """An enrolled object, or a separate object that matches no entry.

    For the latter, only `centre`, `radius` and `outline` apply, and the other fields are None.
    """

    label: str | None
    centre: Point
    """The centroid: x, then y, from the middle of the first pixel."""
    radius: float
    """The root-mean-square radius."""
    rotation: float | None = None
    """Degrees anticlockwise from the entry's image, from 0 to 360."""
    scale: float | None = None
    """The ratio of the object's size to its size in the entry's image."""
    score: float | None = None
    """The agreement of the image's edges with the entry's, from 0 to 1."""
    entry: int | None = None
    """The index of the gallery's entry."""
    outline: tuple[Point, ...] = field(default=(), repr=False)
    """The vertices (x, y) of the entry's outline in this pose, or else of a circle."""

    def to_json(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "centre": self.centre,
            "rotation": self.rotation,
            "scale": self.scale,
            "score": self.score,
            "radius": self.radius,
            "entry": self.entry,
        }


@dataclass(frozen=True)
class Scene:
    """The objects in one image. Iteration and `len` apply to `objects`."""

    objects: list[DetectedObject]
    """The labelled objects by descending score, then the others."""
    cycles: int | None = None
    """RTL clock cycles, summed over the image's tiles. The models have none."""
    tile_count: int = 1
    """The number of 640x480 frames that the detector searched."""
    is_undersampled: bool = False
    """Whether the gallery's smallest objects may be too small to find, even in the finest tiles."""

    def __iter__(self) -> Iterator[DetectedObject]:
        return iter(self.objects)

    def __len__(self) -> int:
        return len(self.objects)

    def count_labels(self) -> Counter[str | None]:
        """Return the number of objects with each label. The key None counts unknown objects."""
        return Counter(detected.label for detected in self.objects)

    def to_json(self) -> dict[str, Any]:
        return {
            "cycles": self.cycles,
            "objects": [detected.to_json() for detected in self.objects],
        }
