"""Estimates of the remaining delay and cost from a track to a tile, which guide the search."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from ..chip_database import LUT_SITE_NAME, Array, ChipDatabase
from .graph import NOT_A_TRACK, RoutingGraph

RADIUS = 18
"""The table covers this many tiles in each direction. The smallest die is 50 tiles high."""
DELAY = 0
COST = 1
DELAY_PER_TILE = 50
COST_PER_TILE = 75
"""The slopes beyond RADIUS, which are those of the longest tracks."""

_WINDOW_RADIUS = RADIUS + 3
_MIN_WEIGHT = 1e-3
"""Added to every edge, because a sparse matrix omits an edge of weight 0."""


def _find_lut_input_tracks(graph: RoutingGraph, x: int, y: int) -> Array:
    """Return the tracks that can drive a terminal wire of the tile at (`x`, `y`)."""
    wires = graph.wires
    terminals = np.flatnonzero((wires["x"] == x) & (wires["y"] == y) & wires["is_terminal"])
    sources = np.concatenate(
        [graph.edge_wires[slice(*graph.first_edges[wire : wire + 2])] for wire in terminals]
    )
    return np.unique(sources[wires["track"][sources] != NOT_A_TRACK])


def compute_lookahead(database: ChipDatabase, graph: RoutingGraph) -> Array:
    """Return the least delay and the least cost from each track to the inputs of a logic tile.

    The indices are the track, its x and y from that tile plus RADIUS, and DELAY or COST. Every
    tile has the same tracks, so the table comes from the tile nearest the device's centre.
    """
    sites = np.array([site[:2] for site in database.list_sites(LUT_SITE_NAME)])
    centre = sites[np.abs(2 * sites - database.shape).sum(1).argmin()]
    wires = graph.wires
    offsets = np.array([wires["x"], wires["y"]], np.int16) - centre[:, None].astype(np.int16)
    distances = np.abs(offsets).max(0)
    window = np.flatnonzero((distances <= _WINDOW_RADIUS) & (wires["track"] != NOT_A_TRACK))
    targets = np.searchsorted(window, _find_lut_input_tracks(graph, *centre))

    edges = sparse.csr_array(
        (graph.edge_classes, graph.edge_wires, graph.first_edges), (len(wires), len(wires))
    )[window][:, window]
    weights = {
        DELAY: graph.base_delays[edges.data],
        COST: wires["base_cost"][window][edges.indices],
    }
    is_in_table = distances[window] <= RADIUS
    tracks = window[is_in_table]
    table = np.full((wires["track"].max() + 1, 2 * RADIUS + 1, 2 * RADIUS + 1, 2), np.inf, "f4")
    for column, edge_weights in weights.items():
        matrix = sparse.csr_array(
            (edge_weights + _MIN_WEIGHT, edges.indices, edges.indptr), edges.shape
        )
        totals = dijkstra(matrix.T, indices=targets, min_only=True)
        table[wires["track"][tracks], *(offsets[:, tracks] + RADIUS), column] = totals[is_in_table]

    # A cell's output, or a track that the window lacks or cannot use, gets its tile's best value.
    return np.where(np.isfinite(table), table, table.min(0))
