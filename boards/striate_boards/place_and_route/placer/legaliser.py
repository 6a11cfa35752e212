"""Legalisation: assigning every LUT and flip-flop to a slot."""

from enum import IntEnum

import numpy as np

from striate_model.validation import check_argument

from ..chip_database import Array
from ..jit import compile_kernel
from ..netlist import (
    FLIP_FLOP,
    LOGIC_CELL_TYPES,
    LUT,
    RAM_WRITE_PORT,
    SLOTS_PER_TILE,
    Json,
    get_net,
)
from .global_placement import Placement, Schedule
from .slots import (
    CLOCK_ID,
    EMPTY,
    ENABLE_ID,
    FLIP_FLOP_SITE,
    LOCKED,
    LUT_SITE,
    SlotMap,
    accepts_control_set,
    create_slot_map,
    get_first_slot,
    list_control_sets,
)

_RELAXATION_SCHEDULE = Schedule(
    iteration_count=40, density_weight=(6, 6), site_weight=(1, 1), smoothing_length=(0.6, 0.6)
)


class _Priority(IntEnum):
    """The order in which nodes other than macros are legalised, from the highest value down."""

    PLAIN_FLIP_FLOP = 0
    LUT = 1
    HAS_ENABLE = 2
    HAS_RESET = 3


def _get_priority(cell: Json) -> _Priority:
    if cell["type"] != FLIP_FLOP:
        return _Priority.LUT
    if get_net(cell, "LSR"):
        return _Priority.HAS_RESET
    return _Priority.HAS_ENABLE if get_net(cell, "CE") else _Priority.PLAIN_FLIP_FLOP


def _list_offsets_by_distance(width: int, height: int) -> Array:
    offsets = np.mgrid[-width:width, -height:height].reshape(2, -1).T
    return offsets[np.argsort((offsets**2).sum(1), kind="stable")]


@compile_kernel
def _find_free_run(is_free: Array, offsets: Array, position: Array, tile_count: int) -> Array:
    """Return the x and y of the nearest `tile_count` free tiles in a row, or no values."""
    width, height = is_free.shape
    for offset in offsets:
        x = round(position[0]) + offset[0]
        y = round(position[1]) + offset[1]
        if (
            0 <= x <= width - tile_count
            and 0 <= y < height
            and is_free[x : x + tile_count, y].all()
        ):
            return np.array([x, y])
    return np.zeros(0, np.int64)


def _place_macros(
    placement: Placement, slot_map: SlotMap, nodes: Array, control_sets: Array
) -> None:
    """Place each macro in the nearest run of tiles that has no other, and lock its sites."""
    netlist = placement.netlist
    is_free = placement.layout.is_logic_tile.copy()
    offsets = _list_offsets_by_distance(*is_free.shape)
    for node in nodes.tolist():
        tile_count = netlist.macro_tile_counts[node]
        position = _find_free_run(is_free, offsets, placement.positions[:, node], tile_count)
        check_argument(
            len(position),
            f"the device has no run of {tile_count} free tiles for a carry chain or LUT RAM",
        )
        x, y = position
        is_free[x : x + tile_count, y] = False
        slot_map.first_slots[node] = get_first_slot(slot_map, x, y)
        placement.fix_nodes(node, position)

    cells = np.flatnonzero(np.isin(netlist.cell_nodes, nodes))
    tile_offsets, slot_offsets = np.divmod(netlist.cell_slots[cells], SLOTS_PER_TILE)
    slots = slot_map.first_slots[netlist.cell_nodes[cells]] + slot_offsets
    slots += tile_offsets * get_first_slot(slot_map, 1, 0)
    cell_types = netlist.cell_types[cells]
    slot_map.occupants[slots[cell_types == LUT], LUT_SITE] = LOCKED
    slot_map.occupants[slots[cell_types != LUT], FLIP_FLOP_SITE] = LOCKED
    # A LUT RAM's write port makes both flip-flops of its slice unusable.
    slot_map.occupants[slots[cell_types == RAM_WRITE_PORT] + 1, FLIP_FLOP_SITE] = LOCKED
    slot_map.control_sets[slots[cell_types == FLIP_FLOP]] = control_sets[
        cells[cell_types == FLIP_FLOP]
    ]


@compile_kernel
def _find_slot(slot_map: SlotMap, first_slot: int, has_lut: bool, control_set: Array) -> int:
    """Return a tile's best legal slot for a LUT, a flip-flop or a pair, or EMPTY.

    To keep empty slots and slices available, a flip-flop prefers a slice that has a flip-flop, and
    a LUT prefers a slot that has one.
    """
    occupants = slot_map.occupants
    clock_id, enable_id = control_set[CLOCK_ID], control_set[ENABLE_ID]
    has_flip_flop = clock_id != EMPTY
    best_slot = EMPTY
    for slot in range(first_slot, first_slot + SLOTS_PER_TILE):
        if (
            (not has_lut or occupants[slot, LUT_SITE] == EMPTY)
            and (not has_flip_flop or occupants[slot, FLIP_FLOP_SITE] == EMPTY)
            and accepts_control_set(slot_map.control_sets, slot, clock_id, enable_id)
        ):
            if occupants[slot ^ has_flip_flop, FLIP_FLOP_SITE] != EMPTY:
                return slot
            if best_slot == EMPTY:
                best_slot = slot
    return best_slot


@compile_kernel
def _place_single_slot_nodes(
    slot_map: SlotMap,
    offsets: Array,
    nodes: Array,
    positions: Array,
    has_lut: Array,
    control_sets: Array,
) -> None:
    """Move each of `nodes` to the nearest legal slot. The last three arrays cover all the nodes."""
    for node in nodes:
        for offset in offsets:
            x = round(positions[0, node]) + offset[0]
            y = round(positions[1, node]) + offset[1]
            if not (0 <= x < slot_map.width and 0 <= y < slot_map.height):
                continue
            first_slot = get_first_slot(slot_map, x, y)
            slot = _find_slot(slot_map, first_slot, has_lut[node], control_sets[node])
            if slot != EMPTY:
                slot_map.first_slots[node] = slot
                positions[0, node], positions[1, node] = x, y
                if has_lut[node]:
                    slot_map.occupants[slot, LUT_SITE] = node
                if control_sets[node, CLOCK_ID] != EMPTY:
                    slot_map.occupants[slot, FLIP_FLOP_SITE] = node
                    slot_map.control_sets[slot, CLOCK_ID] = control_sets[node, CLOCK_ID]
                    slot_map.control_sets[slot, ENABLE_ID] = control_sets[node, ENABLE_ID]
                break
        else:
            return


def legalise_placement(placement: Placement, random: np.random.Generator) -> SlotMap:
    """Fix every node at a legal position, with the most constrained groups first.

    The order is the blocks, the macros from the widest, and then the other nodes by _Priority.
    A short gradient descent before each group of logic adapts the movable nodes to the fixed ones.
    """
    netlist = placement.netlist
    slot_map = create_slot_map(netlist, placement.layout)
    cell_control_sets = list_control_sets(netlist)
    nodes = random.permutation(np.flatnonzero(np.isin(netlist.node_types, LOGIC_CELL_TYPES)))
    is_macro = netlist.macro_tile_counts[nodes] > 0
    macros, other_nodes = nodes[is_macro], nodes[~is_macro]

    placement.fix_blocks()
    placement.run_gradient_descent(_RELAXATION_SCHEDULE)
    macros = macros[np.argsort(-netlist.macro_tile_counts[macros], kind="stable")]
    _place_macros(placement, slot_map, macros, cell_control_sets)

    priorities = np.zeros(netlist.node_count, int)
    np.maximum.at(priorities, netlist.cell_nodes, list(map(_get_priority, netlist.cells)))
    control_sets = np.full((netlist.node_count, 2), EMPTY, np.int32)
    np.maximum.at(control_sets, netlist.cell_nodes, cell_control_sets)
    has_lut = netlist.node_types == LUT
    offsets = _list_offsets_by_distance(*placement.layout.shape)
    for priority in sorted(_Priority, reverse=True):
        placement.run_gradient_descent(_RELAXATION_SCHEDULE)
        group = other_nodes[priorities[other_nodes] == priority]
        _place_single_slot_nodes(
            slot_map, offsets, group, placement.positions, has_lut, control_sets
        )
        unplaced_count = np.count_nonzero(slot_map.first_slots[group] == EMPTY)
        check_argument(
            unplaced_count == 0,
            f"the device has no free slot with a compatible control set for {unplaced_count} cells",
        )
        placement.is_movable[group] = False
    return slot_map
