"""Detailed placement: simulated annealing of a legal placement, by local swaps."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..chip_database import Array
from ..jit import compile_kernel, to_int64
from ..netlist import SLOTS_PER_TILE
from .global_placement import Placement
from .slots import (
    CLOCK_ID,
    EMPTY,
    ENABLE_ID,
    FLIP_FLOP_SITE,
    LOCKED,
    LUT_SITE,
    SlotMap,
    accepts_control_set,
    get_first_slot,
)

_SWAP_DISTANCE_SIGMAS = (1, 1, 2, 4)
"""Each swap's displacement is normally distributed with one of these deviations, in tiles."""
_DISPLACEMENT_COUNT = 4096
"""Swaps select among this many random displacements, which is faster than drawing each."""

_FIRST_TEMPERATURE = 0.8
_LAST_TEMPERATURE = 0.05
_TEMPERATURE_COUNT = 40
_SWAPS_PER_NODE = 20
"""At each temperature, and in each iteration for timing."""

_TIMING_ITERATION_COUNT = 120
_TIMING_TEMPERATURE = 0.02

_MAX_NET_SIZE = 16
"""Nets with more pins are ignored, because one swap has little effect on their length."""
_TILE_COST_WEIGHT = 10
"""A node's cost for occupying a tile is this multiple of the tile's congestion cost. Nets have the
most weight in congested regions, so logic would otherwise move back into those regions."""


class _CostModel(NamedTuple):
    """The weighted half-perimeter wirelength, plus a cost for each node's tile."""

    first_pins: Array
    """For each net, followed by the number of pins."""
    pin_nodes: Array
    pin_x_offsets: Array
    net_costs: Array
    """Each net's cost per tile in x and in y."""
    first_nets: Array
    """For each node, its first index in `node_nets`."""
    node_nets: Array
    tile_costs: Array


def _create_cost_model(placement: Placement) -> _CostModel:
    netlist, wirelength = placement.netlist, placement.wirelength
    critical_nets, timing_weights = placement.timing.get_critical_nets()
    incidence = sparse.vstack([wirelength.incidence, critical_nets], "csr")
    is_included = np.diff(incidence.indptr) <= _MAX_NET_SIZE
    incidence = incidence[is_included]
    net_costs = np.hstack([wirelength.net_costs, [timing_weights] * 2])[:, is_included]
    pin_nodes = netlist.fragment_nodes[incidence.indices].astype(np.int32)
    nets_by_node = sparse.csr_array(
        (incidence.data, pin_nodes, incidence.indptr), (incidence.shape[0], netlist.node_count)
    ).tocsc()
    return _CostModel(
        first_pins=incidence.indptr.astype(np.int32),
        pin_nodes=pin_nodes,
        pin_x_offsets=netlist.fragment_offsets[incidence.indices].astype(np.int8),
        net_costs=net_costs.T.astype(np.float32, order="C"),
        first_nets=nets_by_node.indptr.astype(np.int32),
        node_nets=nets_by_node.indices.astype(np.int32),
        tile_costs=_TILE_COST_WEIGHT * wirelength.congestion_cost.sum(0),
    )


@compile_kernel
def _move_node(model: _CostModel, positions: Array, node: int, x: int, y: int) -> float:
    """Set a node's row of `positions`, and return the rise in cost."""
    old_x, old_y = positions[node, 0], positions[node, 1]
    rise = model.tile_costs[x, y] - model.tile_costs[old_x, old_y]
    for index in range(model.first_nets[node], model.first_nets[node + 1]):
        net = model.node_nets[index]
        # The bounding box of the net's other pins.
        min_x = min_y = 255
        max_x = max_y = -1
        for pin in range(model.first_pins[net], model.first_pins[net + 1]):
            other = model.pin_nodes[pin]
            if other != node:
                pin_x, pin_y = positions[other, 0] + model.pin_x_offsets[pin], positions[other, 1]
                min_x, max_x = min(min_x, pin_x), max(max_x, pin_x)
                min_y, max_y = min(min_y, pin_y), max(max_y, pin_y)
        if max_x >= 0:
            rise_x = max(min_x - x, x - max_x, 0) - max(min_x - old_x, old_x - max_x, 0)
            rise_y = max(min_y - y, y - max_y, 0) - max(min_y - old_y, old_y - max_y, 0)
            rise += rise_x * model.net_costs[net, 0] + rise_y * model.net_costs[net, 1]
    positions[node, 0], positions[node, 1] = x, y
    return float(rise)


@compile_kernel
def _select_swapped_sites(
    slot_map: SlotMap, node: int, source: int, target: int
) -> tuple[int, int]:
    """Return the range of site types that a swap exchanges, which is empty if it is illegal.

    It exchanges the site that `node` occupies, or both if either slot has a node with both.
    """
    occupants, control_sets = slot_map.occupants, slot_map.control_sets
    first_site = LUT_SITE if occupants[source, LUT_SITE] == node else FLIP_FLOP_SITE
    last_site = FLIP_FLOP_SITE if occupants[source, FLIP_FLOP_SITE] == node else LUT_SITE
    if occupants[target, LUT_SITE] == occupants[target, FLIP_FLOP_SITE] > EMPTY:
        first_site, last_site = LUT_SITE, FLIP_FLOP_SITE
    for slot, other_slot in ((source, target), (target, source)):
        if occupants[slot, first_site] == LOCKED or occupants[slot, last_site] == LOCKED:
            return 0, 0
        if last_site == FLIP_FLOP_SITE and not accepts_control_set(
            control_sets, other_slot, control_sets[slot, CLOCK_ID], control_sets[slot, ENABLE_ID]
        ):
            return 0, 0
    return first_site, last_site + 1


@compile_kernel
def _try_swaps(
    model: _CostModel,
    slot_map: SlotMap,
    positions: Array,
    nodes: Array,
    displacements: Array,
    max_rises: Array,
) -> None:
    """Move each of `nodes` by its x, y and slot in `displacements`, if the cost allows it."""
    occupants, control_sets, first_slots, width, height = slot_map
    moves = np.empty((4, 2), np.int64)  # a node, and the slot to which it moves
    for index, node in enumerate(nodes):
        source_x, source_y = to_int64(positions[node, 0]), to_int64(positions[node, 1])
        x, y = source_x + displacements[index, 0], source_y + displacements[index, 1]
        if not (0 <= x < width and 0 <= y < height):
            continue
        source = to_int64(first_slots[node])
        target = get_first_slot(slot_map, x, y) + displacements[index, 2]
        first_site, end_site = _select_swapped_sites(slot_map, node, source, target)

        rise = 0.0
        move_count = 0
        for slot, new_slot, new_x, new_y in (
            (source, target, x, y),
            (target, source, source_x, source_y),
        ):
            previous_occupant = EMPTY
            for site in range(first_site, end_site):
                occupant = occupants[slot, site]
                if occupant != EMPTY and occupant != previous_occupant:
                    rise += _move_node(model, positions, occupant, new_x, new_y)
                    moves[move_count, 0], moves[move_count, 1] = occupant, new_slot
                    move_count += 1
                previous_occupant = occupant

        if rise > max_rises[index]:
            for move in range(move_count):
                is_from_source = moves[move, 1] == target
                positions[moves[move, 0], 0] = source_x if is_from_source else x
                positions[moves[move, 0], 1] = source_y if is_from_source else y
            continue
        for move in range(move_count):
            first_slots[moves[move, 0]] = moves[move, 1]
        for site in range(first_site, end_site):
            occupants[source, site], occupants[target, site] = (
                occupants[target, site],
                occupants[source, site],
            )
        if end_site > FLIP_FLOP_SITE:
            for column in (CLOCK_ID, ENABLE_ID):
                control_sets[source, column], control_sets[target, column] = (
                    control_sets[target, column],
                    control_sets[source, column],
                )


def _anneal_nodes(
    placement: Placement,
    slot_map: SlotMap,
    nodes: Array,
    temperature: float,
    random: np.random.Generator,
) -> None:
    """Try swaps for `nodes`. A rise c in cost has the probability exp(-c / temperature)."""
    # Neighbouring nodes share nets, so this order makes the best use of the CPU's cache.
    nodes = nodes[np.argsort(slot_map.first_slots[nodes])]
    model = _create_cost_model(placement)
    positions = placement.positions.T.astype(np.int16, order="C")

    offsets = random.normal(size=(_DISPLACEMENT_COUNT, 2)) * random.choice(
        _SWAP_DISTANCE_SIGMAS, (_DISPLACEMENT_COUNT, 1)
    )
    offsets = np.rint(offsets).astype(np.int64)
    offsets = offsets[offsets.any(1)]
    choices = np.column_stack([offsets, random.integers(SLOTS_PER_TILE, size=len(offsets))])
    for _ in range(_SWAPS_PER_NODE):
        displacements = choices.take(random.integers(len(choices), size=len(nodes)), 0)
        max_rises = random.exponential(temperature, len(nodes))
        _try_swaps(model, slot_map, positions, nodes, displacements, max_rises)
    placement.positions[:] = positions.T


def _list_movable_nodes(slot_map: SlotMap) -> Array:
    return np.unique(slot_map.occupants[slot_map.occupants > EMPTY])


def refine_wirelength(placement: Placement, slot_map: SlotMap, random: np.random.Generator) -> None:
    """Anneal every node that is not a macro or a block, updating the weights as it cools."""
    nodes = _list_movable_nodes(slot_map)
    for temperature in np.geomspace(_FIRST_TEMPERATURE, _LAST_TEMPERATURE, _TEMPERATURE_COUNT):
        placement.update_weights()
        _anneal_nodes(placement, slot_map, nodes, temperature, random)


def refine_timing(placement: Placement, slot_map: SlotMap, random: np.random.Generator) -> None:
    """Anneal only the nodes on the longest paths.

    Shortening one path can lengthen another, so the state with the shortest critical path is
    restored at the end.
    """
    state = (placement.positions, slot_map.occupants, slot_map.control_sets, slot_map.first_slots)
    movable_nodes = _list_movable_nodes(slot_map)
    best_path_length = np.inf
    for _ in range(_TIMING_ITERATION_COUNT):
        path_length = placement.timing.weight_longest_paths(placement.fragment_positions)
        if path_length < best_path_length:
            best_path_length = path_length
            best_state = [array.copy() for array in state]
        critical_nets, _ = placement.timing.get_critical_nets()
        critical_nodes = placement.netlist.fragment_nodes[critical_nets.indices]
        nodes = movable_nodes[np.isin(movable_nodes, critical_nodes)]
        _anneal_nodes(placement, slot_map, nodes, _TIMING_TEMPERATURE, random)
    for array, best_array in zip(state, best_state, strict=True):
        array[:] = best_array
