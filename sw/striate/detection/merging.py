"""Merging the objects that overlapping tiles found into one list."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from striate_model.kernels import Complexes

from .result import DetectedObject
from .tiling import Tile

_MIN_VISIBLE_FRACTION = 0.85
"""A labelled object is left to another tile if less of its outline is inside this one."""
_MIN_UNKNOWN_CLEARANCE = 2.2
"""An unknown object may be a fragment if its centre is fewer RMS radii from a tile's cut side."""
_MIN_OVERLAP = 0.5
"""Two objects conflict if they share more than this fraction of the smaller one's area."""
_MAX_DUPLICATE_DISTANCE = 0.4
"""Two sightings are of one object if their centres, and their radii, differ by less than this
fraction of its radius."""
_RASTER_SIZE = 96


@dataclass(frozen=True, eq=False)
class Sighting:
    """An object, as one tile found it. Points are x + iy in the source image."""

    detected: DetectedObject
    tile_index: int
    visible_fraction: float
    """The fraction of the outline that the tile's sides do not cut off."""
    centre: complex
    outline: Complexes
    outer_radius: float


def make_sighting(detected: DetectedObject, tile: Tile, tile_index: int) -> Sighting | None:
    """Return None for an object in the tile's padding, or one that another tile shows better."""
    centre = complex(*detected.centre)
    outline = np.array(detected.outline) @ np.array([1, 1j])
    visible_fraction = float(np.mean(tile.measure_clearance(outline) >= 0))
    if detected.label is None:
        clearance = tile.measure_clearance(np.array([centre])).item()
        is_cut = clearance < _MIN_UNKNOWN_CLEARANCE * detected.radius
    else:
        is_cut = visible_fraction < _MIN_VISIBLE_FRACTION
    if is_cut or tile.is_padding(centre):
        return None
    outer_radius = float(abs(outline - centre).max())
    return Sighting(detected, tile_index, visible_fraction, centre, outline, outer_radius)


def _measure_overlap(first: Sighting, second: Sighting) -> float:
    """Return the fraction of the smaller outline's area that is inside the other outline."""
    smaller = min(first, second, key=lambda sighting: sighting.outer_radius)
    corner = smaller.centre - smaller.outer_radius * (1 + 1j)
    masks = {}
    for sighting in (first, second):
        vertices = (sighting.outline - corner) * _RASTER_SIZE / (2 * smaller.outer_radius)
        image = Image.new("1", (_RASTER_SIZE, _RASTER_SIZE))
        ImageDraw.Draw(image).polygon(vertices.view(float).tolist(), 1)
        masks[sighting] = np.asarray(image)
    return float((masks[first] & masks[second]).sum() / max(masks[smaller].sum(), 1))


def _is_duplicate(first: Sighting, second: Sighting) -> bool:
    difference = max(
        abs(first.centre - second.centre), abs(first.detected.radius - second.detected.radius)
    )
    return difference < _MAX_DUPLICATE_DISTANCE * second.detected.radius


def _get_priority(sighting: Sighting) -> tuple[bool, float]:
    """Labelled objects come first. A large unknown object precedes the details inside it."""
    detected = sighting.detected
    if detected.score is None:
        return False, detected.radius
    return True, detected.score * sighting.visible_fraction


def merge_sightings(sightings: Iterable[Sighting]) -> list[DetectedObject]:
    """Return the best sighting of each object.

    A sighting is dropped if it conflicts with a better one, unless its own tile found both objects.
    """
    tile_indices: dict[Sighting, set[int]] = {}  # the tiles that found each accepted object
    for sighting in sorted(sightings, key=_get_priority, reverse=True):
        neighbours = [
            accepted
            for accepted, indices in tile_indices.items()
            if abs(accepted.centre - sighting.centre)
            < accepted.outer_radius + sighting.outer_radius
            and sighting.tile_index not in indices
        ]
        duplicates = [accepted for accepted in neighbours if _is_duplicate(sighting, accepted)]
        if duplicates:
            nearest = min(duplicates, key=lambda accepted: abs(accepted.centre - sighting.centre))
            tile_indices[nearest].add(sighting.tile_index)
        elif all(_measure_overlap(sighting, accepted) <= _MIN_OVERLAP for accepted in neighbours):
            tile_indices[sighting] = {sighting.tile_index}
    return [sighting.detected for sighting in tile_indices]
