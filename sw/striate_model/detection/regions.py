"""Region proposals: the connected components of the pixels with a strong or a weak gradient.

Edge pixels are 8-connected, and smooth pixels are 4-connected. A component that does not touch the
frame's border is therefore a hole in exactly one other, whose moments include it.
"""

from typing import NamedTuple

import numpy as np

from ..fixed import Ints, Mask, round_shift
from .geometry import LOG_FRACTION, compute_logarithm, encode_logarithm
from .words import PROPOSAL, PROPOSAL_LOG_FRACTION, REGION, pack_words

MIN_REGION_AREA = 50
OUTER_RADIUS_LOG = encode_logarithm(2.2)
"""The ratio of a descriptor's outer radius to the region's RMS radius."""
MIN_LOG_RADIUS = 3 << PROPOSAL_LOG_FRACTION
MAX_LOG_RADIUS = (8 << PROPOSAL_LOG_FRACTION) - 1


class Components(NamedTuple):
    """One element per component of at least MIN_REGION_AREA pixels. Sums include its holes."""

    is_smooth: Mask
    touches_border: Mask
    area: Ints
    x_sum: Ints
    y_sum: Ints
    square_sum: Ints
    """The sum of the squared column and row indices."""

    def pack_regions(self) -> Ints:
        return pack_words(
            REGION, touches_border=self.touches_border, is_smooth=self.is_smooth, area=self.area
        )


def measure_components(is_edge: Mask) -> Components:
    from scipy import ndimage  # imported here, as commands that do not detect start faster

    edge_labels, edge_count = ndimage.label(is_edge, np.ones((3, 3)))
    smooth_labels, smooth_count = ndimage.label(~is_edge)
    labels = np.where(is_edge, edge_labels, smooth_labels + edge_count) - 1
    count = edge_count + smooth_count
    flat_labels = labels.ravel()
    rows, columns = np.indices(labels.shape).reshape(2, -1)
    terms = (None, columns, rows, columns**2 + rows**2)
    sums = np.stack([np.bincount(flat_labels, term, count) for term in terms], 1).astype(np.int64)
    touches_border = np.zeros(count, bool)
    touches_border[labels[[0, -1]]] = True
    touches_border[labels[:, [0, -1]]] = True

    # The pixel below a hole's last one belongs to the component that encloses it.
    last_pixels = np.zeros(count, np.int64)
    np.maximum.at(last_pixels, flat_labels, np.arange(labels.size))
    parents = np.full(count, -1)
    parents[~touches_border] = flat_labels[last_pixels[~touches_border] + labels.shape[1]]
    totals = sums.copy()
    ancestors = parents
    while (has_ancestor := ancestors >= 0).any():
        sums, ancestors = sums[has_ancestor], ancestors[has_ancestor]
        np.add.at(totals, ancestors, sums)
        ancestors = parents[ancestors]
    selected = np.flatnonzero(totals[:, 0] >= MIN_REGION_AREA)
    return Components(selected >= edge_count, touches_border[selected], *totals[selected].T)


def propose_regions(magnitudes: Ints, threshold: int) -> tuple[Ints, Ints]:
    """Return a REGION and a PROPOSAL for each component, in no particular order.

    A pixel is an edge if its magnitude is at least `threshold`.
    """
    components = measure_components(magnitudes >= threshold)
    _, _, area, x_sum, y_sum, square_sum = components
    spread = area * square_sum - x_sum**2 - y_sum**2
    log_radius = (compute_logarithm(spread) >> 1) - compute_logarithm(area) + OUTER_RADIUS_LOG
    log_radius = round_shift(log_radius, LOG_FRACTION - PROPOSAL_LOG_FRACTION)
    # A pixel's centre is half a pixel beyond its index, and the last shift rounds to nearest.
    x, y = (4 * total // area + 3 >> 1 for total in (x_sum, y_sum))
    log_radius = log_radius.clip(MIN_LOG_RADIUS, MAX_LOG_RADIUS)
    return components.pack_regions(), pack_words(PROPOSAL, x=x, y=y, log_radius=log_radius)
