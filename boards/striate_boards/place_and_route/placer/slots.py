"""The occupancy of the device's slots. A slot is one LUT and one flip-flop, and two are a slice.

The flip-flops of a tile must share a clock and a reset, and the two of a slice must share an
enable. Those nets and their polarities are a flip-flop's control set.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..chip_database import Array
from ..jit import compile_kernel
from ..netlist import (
    FLIP_FLOP,
    LOGIC_CELL_TYPES,
    LUT,
    RAM_WRITE_PORT,
    SLOTS_PER_TILE,
    Json,
    Netlist,
    get_net,
)
from .layout import Layout

EMPTY = -1
LOCKED = -2
"""The occupant of a site that a macro uses, or that is not in a logic tile."""

LUT_SITE = 0
FLIP_FLOP_SITE = 1
CLOCK_ID = 0
ENABLE_ID = 1


class SlotMap(NamedTuple):
    """Slots are numbered by x, then y, then index in the tile. `slot ^ 1` is in the same slice."""

    occupants: Array
    """Indexed by [slot, LUT_SITE or FLIP_FLOP_SITE]: a node, EMPTY or LOCKED."""
    control_sets: Array
    """Indexed by [slot, CLOCK_ID or ENABLE_ID]. Both are EMPTY if the slot has no flip-flop."""
    first_slots: Array
    """The first slot of each node, or EMPTY if it has not been placed."""
    width: int
    height: int


def create_slot_map(netlist: Netlist, layout: Layout) -> SlotMap:
    is_logic_slot = layout.is_logic_tile.ravel().repeat(SLOTS_PER_TILE)
    occupants = np.where(is_logic_slot, EMPTY, LOCKED).astype(np.int32)[:, None].repeat(2, 1)
    first_slots = np.full(netlist.node_count, EMPTY, np.int32)
    return SlotMap(occupants, np.full_like(occupants, EMPTY), first_slots, *layout.shape)


def _get_control_keys(flip_flop: Json) -> tuple[object, object]:
    """Return what `flip_flop` must share with its tile, and what it must share with its slice."""
    parameters = flip_flop["parameters"]
    tile_key = (
        get_net(flip_flop, "CLK"),
        get_net(flip_flop, "LSR"),
        parameters["CLKMUX"],
        parameters["LSRMUX"],
        parameters.get("SRMODE") == "ASYNC",
    )
    return tile_key, (get_net(flip_flop, "CE"), parameters["CEMUX"])


def list_control_sets(netlist: Netlist) -> Array:
    """Return the control set of each cell, as in SlotMap."""
    identifiers: dict[object, int] = {}
    control_sets = np.full((len(netlist.cells), 2), EMPTY, np.int32)
    for index in np.flatnonzero(netlist.cell_types == FLIP_FLOP).tolist():
        keys = _get_control_keys(netlist.cells[index])
        control_sets[index] = [identifiers.setdefault(key, len(identifiers)) for key in keys]
    return control_sets


@compile_kernel
def get_first_slot(slot_map: SlotMap, x: int, y: int) -> int:
    return (x * slot_map.height + y) * SLOTS_PER_TILE


@compile_kernel
def accepts_control_set(control_sets: Array, slot: int, clock_id: int, enable_id: int) -> bool:
    """Return whether a flip-flop with this control set may replace the one in `slot`."""
    if clock_id == EMPTY:
        return True
    for mask in range(1, SLOTS_PER_TILE):
        other_clock_id = control_sets[slot ^ mask, CLOCK_ID]
        if other_clock_id != EMPTY and other_clock_id != clock_id:
            return False
    other_enable_id = control_sets[slot ^ 1, ENABLE_ID]
    return bool(other_enable_id == EMPTY) or bool(other_enable_id == enable_id)


def list_bel_names(netlist: Netlist, slot_map: SlotMap) -> Iterator[tuple[int, str]]:
    """Yield the index of every logic cell, and nextpnr's name for the site that it occupies."""
    cells = np.flatnonzero(np.isin(netlist.cell_types, LOGIC_CELL_TYPES))
    tile_offsets, slot_offsets = np.divmod(netlist.cell_slots[cells], SLOTS_PER_TILE)
    tiles, slots = np.divmod(
        slot_map.first_slots[netlist.cell_nodes[cells]] + slot_offsets, SLOTS_PER_TILE
    )
    xs, ys = np.divmod(tiles, slot_map.height)
    for cell, x, y, slot in np.transpose([cells, xs + tile_offsets, ys, slots]).tolist():
        site_names = {LUT: f"K{slot % 2}", FLIP_FLOP: f"FF{slot % 2}", RAM_WRITE_PORT: "RAMW"}
        site_name = site_names[netlist.cells[cell]["type"]]
        yield cell, f"X{x}/Y{y}/SLICE{'ABCD'[slot // 2]}.{site_name}"
