"""Segmentation: the largest connected component of the area that edges enclose."""

from dataclasses import dataclass

import numpy as np

from ..fixed import Ints, Mask
from ..settings import Kind
from .edges import LEVEL_COUNT, EdgeMap

MARGIN_CELLS = 4
"""A component within this many cells of a side of the frame touches that side."""
MIN_AREA = 12
"""Smaller components, in cells, are ignored."""
TOUCHING_SHIFT = 3
"""The area of a component that touches a side is shifted right by this."""
CLUTTER_SHIFT = 6
"""The right shift for clutter, which is a component that touches two sides of a non-uniform
border."""


@dataclass(frozen=True)
class Segmentation:
    kind: Kind
    mask: Mask
    """The object's cells. All are set for Kind.PHOTO, and none for Kind.BLANK."""
    interior: Mask
    """The cells of `mask` that are too far inside it to contain background."""
    may_be_ink: bool = False
    """The background is pure white, so the object may be a drawing or a silhouette."""

    def to_levels(self) -> Ints:
        """Return 0 for each cell outside the mask, 1 at its rim and 2 inside."""
        return np.asarray(self.mask.astype(np.int64) + self.interior)

    def get_bounds(self) -> tuple[int, int, int, int]:
        """Return the mask's first and last column, then its first and last row; zeros if empty."""
        if not self.mask.any():
            return 0, 0, 0, 0
        columns = np.flatnonzero(self.mask.any(0))
        rows = np.flatnonzero(self.mask.any(1))
        return int(columns[0]), int(columns[-1]), int(rows[0]), int(rows[-1])


def _combine_neighbours(plane: Mask, operator: np.ufunc, square: bool) -> Mask:
    """Combine each cell's 3x3 square or cross. Cells outside the frame are clear."""
    padded = np.zeros((plane.shape[0] + 2, plane.shape[1] + 2), bool)
    padded[1:-1, 1:-1] = plane
    rows = operator(operator(padded[:, :-2], padded[:, 1:-1]), padded[:, 2:])
    vertical = rows if square else padded[:, 1:-1]
    return np.asarray(operator(operator(vertical[:-2], vertical[2:]), rows[1:-1]))


def dilate_plane(plane: Mask, square: bool = False) -> Mask:
    return _combine_neighbours(plane, np.logical_or, square)


def erode_plane(plane: Mask, square: bool = False) -> Mask:
    return _combine_neighbours(plane, np.logical_and, square)


def _label_components(plane: Mask) -> tuple[np.ndarray, int]:
    """Label 4-connected components from 1, in the raster order of their first cells."""
    from scipy import ndimage  # imported here, as commands that do not segment start faster

    labels, count = ndimage.label(plane)
    return labels, count


def _fill_holes(barrier: Mask) -> Mask:
    labels, _ = _label_components(np.pad(~barrier, 1, constant_values=True))
    return np.asarray(labels[1:-1, 1:-1] != 1)


def _select_component(core: Mask, has_uniform_border: bool) -> tuple[Kind, Mask]:
    labels, count = _label_components(core)
    areas = np.bincount(labels.ravel(), minlength=count + 1)
    side_counts = np.zeros(count + 1, int)
    for lines in (labels, labels.T):
        side_counts[lines[:MARGIN_CELLS]] += 1
        side_counts[lines[-MARGIN_CELLS:]] += 1
    is_clutter = (side_counts >= 2) & (not has_uniform_border)
    shifts = np.where(is_clutter, CLUTTER_SHIFT, np.where(side_counts, TOUCHING_SHIFT, 0))
    scores = np.where(areas >= MIN_AREA, areas << CLUTTER_SHIFT >> shifts, 0)
    scores[0] = 0
    best = int(scores.argmax())
    kind = Kind.BLANK if not best else Kind.PHOTO if is_clutter[best] else Kind.FIGURE
    return kind, labels == best


def segment_frame(edges: EdgeMap, full_frame: bool) -> Segmentation:
    """Return the mask of the frame's object.

    With `full_frame`, a frame whose border is not uniform is a photo, whatever it contains.
    Otherwise, if the best component is clutter, the frame is segmented again with the next edge
    threshold: a faint line, such as the edge of a sheet of paper, may have enclosed the object.
    """
    result = _segment_at_level(edges, edges.noise_level, full_frame)
    if result.kind is Kind.PHOTO and not full_frame and edges.noise_level < LEVEL_COUNT - 1:
        return _segment_at_level(edges, edges.noise_level + 1, full_frame)
    return result


def _segment_at_level(edges: EdgeMap, level: int, full_frame: bool) -> Segmentation:
    foreground = (edges.foreground_classes >> edges.luma_classes & 1).astype(bool)
    filled = _fill_holes(dilate_plane(edges.levels > level) | foreground)
    # The first erosion undoes the dilation, and the second removes the edge's outer half.
    region = erode_plane(erode_plane(filled), square=True)
    # A third detaches lines, such as a sheet's edge. Strong edges keep thin objects connected.
    core = erode_plane(region) | foreground | region & (edges.levels == LEVEL_COUNT)
    kind, component = _select_component(core, edges.has_uniform_border)
    if full_frame and not edges.has_uniform_border:
        kind = Kind.PHOTO
    if kind is not Kind.FIGURE:
        plane = np.full(core.shape, kind is Kind.PHOTO)
        return Segmentation(kind, plane, plane)
    mask = dilate_plane(component, square=True) & (region | foreground)
    interior = erode_plane(component, square=True)
    return Segmentation(kind, mask, interior, edges.has_clipped_border)
