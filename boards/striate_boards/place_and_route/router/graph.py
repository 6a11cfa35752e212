"""The routing graph: a vertex for each wire of the device, and an edge for each pip."""

import re
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..chip_database import Array, ChipDatabase
from ..jit import compile_kernel

_TRACK_NAME = re.compile(r"[HV]0([0126])[A-Z]\d{4}")
"""A track is a general-purpose wire. The digit is its span in tiles."""
_CLOCK_NETWORK_PREFIXES = ("G_", "L_", "R_")
_TRACK_COSTS = {"0": 150, "1": 200, "2": 250, "6": 450}
"""The cost of occupying a track, by its span, in the units of delay: picoseconds."""
_PIN_WIRE_COST = 60

_IS_PERMUTATION_FLAG = 0x4000
PERMUTATION_COUNT = 3
NOT_A_TRACK = 0
NONE = -1

WIRE = np.dtype(
    [
        ("x", np.uint8),
        ("y", np.uint8),
        ("track", np.uint8),  # an index for the track's name, or NOT_A_TRACK
        ("is_terminal", np.bool_),  # it leads to a cell's input, and to no track
        ("base_cost", np.int16),
        ("net_count", np.int16),  # more than 1 if the wire is overused
        ("history_cost", np.float32),  # grows in each iteration that overuses the wire
        ("tree_node", np.int32),  # its node in the tree of the net being routed, or NONE
        ("search_id", np.int32),  # the search that set the next three fields
        ("path_cost", np.float32),
        ("previous_wire", np.int32),
        ("pip_class", np.int16),
        ("cone_index", np.int16),  # its index in the current sink's input cone, or NONE
    ],
    align=True,
)
"""A wire and the router's state for it, which share a cache line."""


class Permutation(IntEnum):
    """The exchange of a LUT's inputs that a pip makes. nextpnr then reorders the truth table."""

    NONE = 0
    WITHIN_PAIR = 1
    """A with B, or C with D, which a carry chain allows."""
    ANY = 2


class Pips(NamedTuple):
    """Every pip outside the clock network."""

    sources: Array
    sinks: Array
    classes: Array
    """The timing class times PERMUTATION_COUNT, plus the Permutation."""
    tiles: Array


class RoutingGraph(NamedTuple):
    """A wire's edges are those from `first_edges[wire]` up to `first_edges[wire + 1]`.

    A terminal wire's edges lead backwards, to the wires that can drive it. Any other wire's edges
    lead forwards, and omit the terminal wires, so a search does not enter every tile on its way.
    """

    wires: Array
    first_edges: Array
    edge_wires: Array
    edge_classes: Array
    base_delays: Array
    """The delay of each class of pip, in picoseconds."""
    load_delays: Array
    """The delay that each class of pip gains for each pip that its source drives."""


def map_wire_names(database: ChipDatabase, function: Callable[[str], int]) -> Array:
    """Return the result of `function` on the name of each of the device's wires."""
    values = [np.fromiter(map(function, names), np.int32) for names in database.wire_names]
    return np.concatenate([values[tile_type] for tile_type in database.tile_types])


def _classify_pips(pips: Array) -> Array:
    flags = pips["permutation_flags"]
    is_across_pairs = (flags >> 1 ^ flags >> 3) & 1  # the high bits of the two inputs' indices
    permutations = np.where(flags & _IS_PERMUTATION_FLAG, 1 + is_across_pairs, Permutation.NONE)
    return (pips["timing_class"] * PERMUTATION_COUNT + permutations).astype(np.int16)


def list_pips(database: ChipDatabase) -> Pips:
    is_clock_wire = map_wire_names(database, lambda name: name.startswith(_CLOCK_NETWORK_PREFIXES))
    groups = []
    for tile_type, pips in enumerate(database.pips):
        tiles = np.flatnonzero(database.tile_types == tile_type).astype(np.int16)[:, None]
        sources = database.get_wires(tiles, pips["source_offset"], pips["source"])
        sinks = database.get_wires(tiles, pips["sink_offset"], pips["sink"])
        is_included = (is_clock_wire[sources] | is_clock_wire[sinks]) == 0
        columns = np.broadcast_arrays(sources, sinks, _classify_pips(pips), tiles)
        groups.append([column[is_included] for column in columns])
    return Pips(*map(np.concatenate, zip(*groups, strict=True)))


def _create_wires(database: ChipDatabase) -> Array:
    track_indices: dict[str, int] = {}

    def get_track(name: str) -> int:
        if not _TRACK_NAME.fullmatch(name):
            return NOT_A_TRACK
        return track_indices.setdefault(name, len(track_indices) + 1)

    wires = np.zeros(database.first_wires[-1], WIRE)
    tiles = np.arange(len(database.tile_types)).repeat(np.diff(database.first_wires))
    wires["y"], wires["x"] = np.divmod(tiles, database.shape[0])
    wires["track"] = map_wire_names(database, get_track)
    costs = [_PIN_WIRE_COST, *(_TRACK_COSTS[name[2]] for name in track_indices)]
    wires["base_cost"] = np.take(costs, wires["track"])
    wires["tree_node"] = wires["cone_index"] = NONE
    return wires


@compile_kernel
def _find_terminal_wires(is_track: Array, pips: Pips) -> Array:
    reaches_track = is_track.copy()
    has_changed = True
    while has_changed:
        has_changed = False
        for source, sink in zip(pips.sources, pips.sinks):  # noqa: B905 (Numba has no `strict`)
            if reaches_track[sink] and not reaches_track[source]:
                reaches_track[source] = has_changed = True
    return ~reaches_track


@compile_kernel
def _group_edges(is_terminal: Array, pips: Pips) -> tuple[Array, Array, Array]:
    """Return the three arrays of edges of a RoutingGraph, by a counting sort."""
    first_edges = np.zeros(len(is_terminal) + 1, np.int32)
    for pip, sink in enumerate(pips.sinks):
        first_edges[sink if is_terminal[sink] else pips.sources[pip]] += 1
    for wire in range(len(is_terminal)):
        first_edges[wire + 1] += first_edges[wire]

    edge_wires = np.empty_like(pips.sinks)
    edge_classes = np.empty_like(pips.classes)
    for pip, sink in enumerate(pips.sinks):
        source = pips.sources[pip]
        start, end = (sink, source) if is_terminal[sink] else (source, sink)
        first_edges[start] -= 1
        edge_wires[first_edges[start]] = end
        edge_classes[first_edges[start]] = pips.classes[pip]
    return first_edges, edge_wires, edge_classes


def build_routing_graph(database: ChipDatabase, pips: Pips) -> RoutingGraph:
    wires = _create_wires(database)
    wires["is_terminal"] = is_terminal = _find_terminal_wires(wires["track"] != NOT_A_TRACK, pips)
    timings = database.get_pip_timings().repeat(PERMUTATION_COUNT)
    return RoutingGraph(
        wires,
        *_group_edges(is_terminal, pips),
        base_delays=timings["max_base"].astype(np.float32),
        load_delays=timings["max_per_load"].astype(np.float32),
    )
