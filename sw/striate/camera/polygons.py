"""Reduces the number of vertices in an outline."""

import numpy as np

from striate_model.fixed import Floats
from striate_model.kernels import Complexes


def _select_vertices(points: Complexes, tolerance: float) -> list[complex]:
    """Return the vertices that an open path keeps, except for its last one."""
    offsets = points - points[0]
    chord = offsets[-1]
    fractions = (offsets / chord).real.clip(0, 1) if chord else 0
    distances = np.abs(offsets - fractions * chord)
    index = int(distances.argmax())
    if distances[index] <= tolerance:
        return [points[0]]
    parts = (points[: index + 1], points[index:])
    return [point for part in parts for point in _select_vertices(part, tolerance)]


def simplify_polygon(vertices: Floats, tolerance: float) -> Floats:
    """Return the rows (x, y) of a closed polygon that the Douglas-Peucker algorithm keeps.

    Every other vertex is within `tolerance` of the result.
    """
    points = vertices @ np.array([1, 1j])
    selected = np.array(_select_vertices(np.append(points, points[0]), tolerance))
    return np.column_stack([selected.real, selected.imag])
