"""The shortlist: the entries that are nearest to the query in signature and colour."""

import numpy as np

from ..fixed import Ints
from ..pathway.memory import OVERLAP_FRACTION
from .normalisation import NO_CHROMA

SHORTLIST_LENGTH = 16
DISTANCE_FRACTION = 10
"""Fraction bits of every distance between a query and an entry."""
CHROMA_WEIGHT = 12
LUMA_WEIGHT = 2
MAX_LUMA_DIFFERENCE = 40
"""Bounds the luminance term, so that a change of lighting or polarity cannot outweigh shape."""
MAX_COLOUR_DISTANCE = (1 << DISTANCE_FRACTION) - 1
COLOUR_COST_SHIFT = 6


def compute_colour_distances(query: Ints, entries: Ints) -> Ints:
    """Return the distance from `query` to each of `entries`, with DISTANCE_FRACTION fraction bits.

    Each colour is the fields of a `Colour`, in order, along the last axis. The luminance term is
    the smaller of the absolute and the relative difference: the first is invariant to the
    background, and the second to the exposure. Chroma counts only if both frames were in colour.
    """
    blue, red, luma, relative_luma = np.moveaxis(abs(entries - query), -1, 0)
    luma_difference = np.minimum(np.minimum(luma, 2 * relative_luma), MAX_LUMA_DIFFERENCE)
    has_chroma = (query[..., 0] != NO_CHROMA) & (entries[..., 0] != NO_CHROMA)
    distances = CHROMA_WEIGHT * (blue + red) * has_chroma + LUMA_WEIGHT * luma_difference
    return np.asarray(np.minimum(distances, MAX_COLOUR_DISTANCE))


def compute_costs(overlaps: Ints, colour_distances: Ints) -> Ints:
    return (1 << OVERLAP_FRACTION) - overlaps + (colour_distances << COLOUR_COST_SHIFT)


def select_shortlist(costs: Ints) -> Ints:
    """Return the indices of the lowest costs, in order. The lower index wins a tie."""
    return np.argsort(costs, kind="stable")[:SHORTLIST_LENGTH]
