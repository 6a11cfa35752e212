"""nextpnr's packed netlist as arrays, with cells clustered into the nodes that the placer moves."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from .chip_database import Array

type Json = dict[str, Any]

LUT = "TRELLIS_COMB"
FLIP_FLOP = "TRELLIS_FF"
RAM_WRITE_PORT = "TRELLIS_RAMW"
LOGIC_CELL_TYPES = (LUT, FLIP_FLOP, RAM_WRITE_PORT)
MULTIPLIER = "MULT18X18D"
BLOCK_RAM = "DP16KD"
FLASH_CLOCK_PAD = "USRMCLK"
"""The cell that drives the configuration flash's clock."""

COPIED_NET_ATTRIBUTE = "COPIED_NET"
"""On a cell that the placer adds, the number of the net whose value it outputs."""

SLOTS_PER_TILE = 8
"""A slot is one LUT and one flip-flop. Two adjacent slots form a slice."""

_LUT_RAM_CELL_NAME = re.compile(r"(.*)\$(DPRAM_COMB|RAMW_BLOCK|RAMW_SLICE)(\d?)")
_RAM_WRITE_PORT_SLOT = 4
"""A LUT RAM has its four storage LUTs in slots 0 to 3, and its write port in the next slice."""
_CLOCK_PIN = re.compile(r"CLK|WCK")
_DSP_CONTROL_PIN = re.compile(r"(CE|RST)\d")


class Arc(NamedTuple):
    """A connection from a net's driver to one of its loads. A cell is given by its index."""

    net: int
    driver: int
    driver_pin: str
    load: int
    load_pin: str


def get_net(cell: Json, pin: str) -> int | None:
    """Return the number of the net on `pin`, or None if the pin is unconnected."""
    return next(iter(cell["connections"].get(pin, ())), None)


def _get_bel_name(cell: Json) -> str:
    return str(cell["attributes"].get("NEXTPNR_BEL") or cell["attributes"].get("BEL", ""))


def get_bel(cell: Json) -> tuple[int, int, str]:
    """Return the x, the y and the name of a placed cell's site."""
    x, y, name = _get_bel_name(cell).split("/")
    return int(x[1:]), int(y[1:]), name


def is_dsp_control_pin(cell: Json, pin: str) -> bool:
    """Return whether `pin` is one of the enables and resets that four multipliers share."""
    return cell["type"] == MULTIPLIER and bool(_DSP_CONTROL_PIN.fullmatch(pin))


class Netlist:
    """The cells of a packed module, clustered into nodes and divided into fragments.

    A node is a group of cells that moves as one: a carry chain, a LUT RAM, a block or a single LUT,
    together with the flip-flops that its LUTs drive directly. Any other cell is a node by itself.
    Carry chains and LUT RAMs are macros. A macro starts at a tile's first slot, so two macros never
    share a tile, and it continues through the tiles to the right.

    A fragment is the part of a node that is in one tile. Nets connect fragments, and fragments
    occupy area.

    Attributes
    ----------
    cells, cell_names, cell_types
        nextpnr's JSON object, name and type for each cell.
    drivers, loads
        For each net number, the (cell index, pin) of its driver and of its loads. Clock pins are
        not counted as loads.
    arcs
        An Arc for each load of each driven net, grouped by net.
    cell_nodes, cell_slots, cell_fragments
        For each cell, its node, its slot relative to the node's first slot, and its fragment.
    leader_cells, node_types
        For each node, the index and the type of a representative cell in its first tile.
    macro_tile_counts
        For each node, its width in tiles if it is a macro, and otherwise 0.
    block_nodes
        For each type of block, the indices of its nodes.
    fixed_positions
        The [x, y] of each node that nextpnr has already placed, such as an I/O buffer.
    fragment_nodes, fragment_offsets
        For each fragment, its node and its x relative to that node.
    fragment_areas
        Three rows, with the fraction of a tile's LUTs, of its flip-flops and of its one macro
        position that each fragment occupies.
    pin_fragments, net_sizes
        The fragments on each net that connects different nodes, concatenated, and the number of
        fragments on each of those nets.
    """

    def __init__(self, module: Json) -> None:
        self.cells: list[Json] = list(module["cells"].values())
        self.cell_names: list[str] = list(module["cells"])
        self.cell_types = np.array([cell["type"] for cell in self.cells])
        self.drivers: dict[int, tuple[int, str]] = {}
        self.loads: dict[int, list[tuple[int, str]]] = defaultdict(list)
        for index, cell in enumerate(self.cells):
            for pin, nets in cell["connections"].items():
                for net in nets:
                    if cell["port_directions"][pin] == "output":
                        self.drivers[net] = index, pin
                    elif not _CLOCK_PIN.match(pin):
                        self.loads[net].append((index, pin))
        self.arcs = [
            Arc(net, *driver, *load)
            for net, driver in self.drivers.items()
            for load in self.loads.get(net, ())
        ]

        cell_leaders, self.cell_slots = self._cluster_cells()
        self.leader_cells, self.cell_nodes = np.unique(cell_leaders, return_inverse=True)
        self.node_types = self.cell_types[self.leader_cells]
        self.block_nodes = {
            block_type: np.flatnonzero(self.node_types == block_type)
            for block_type in (MULTIPLIER, BLOCK_RAM)
        }

        is_macro = np.bincount(self.cell_nodes, self.cell_types == LUT) > 1
        tile_counts = np.where(is_macro[self.cell_nodes], self.cell_slots // SLOTS_PER_TILE + 1, 0)
        self.macro_tile_counts = np.zeros(self.node_count, int)
        np.maximum.at(self.macro_tile_counts, self.cell_nodes, tile_counts)

        self._find_fragments(is_macro)
        self._find_external_nets()
        self.fixed_positions = {
            int(self.cell_nodes[index]): get_bel(cell)[:2]
            for index, cell in enumerate(self.cells)
            if _get_bel_name(cell)
        }

    @property
    def node_count(self) -> int:
        return len(self.leader_cells)

    @property
    def fragment_count(self) -> int:
        return len(self.fragment_nodes)

    def _cluster_cells(self) -> tuple[Array, Array]:
        """Return, for each cell, the index of its node's leader cell and its slot in that node."""
        leaders = np.arange(len(self.cells))
        slots = np.zeros(len(self.cells), int)
        ram_leaders: dict[str, int] = {}
        for index, (name, cell) in enumerate(zip(self.cell_names, self.cells, strict=True)):
            if match := _LUT_RAM_CELL_NAME.fullmatch(name):
                ram_name, role, number = match.groups()
                first_slot = _RAM_WRITE_PORT_SLOT if role.startswith("RAMW") else 0
                leaders[index] = ram_leaders.setdefault(ram_name, index)
                slots[index] = first_slot + int(number or 0)
            elif get_net(cell, "FCO") and not get_net(cell, "FCI"):  # the start of a carry chain
                current = index
                while carry_loads := self.loads.get(get_net(self.cells[current], "FCO") or -1):
                    ((next_cell, _),) = carry_loads
                    leaders[next_cell] = index
                    slots[next_cell] = slots[current] + 1
                    current = next_cell

        # The DI pin is the direct connection from the LUT in the same slot.
        for index in np.flatnonzero(self.cell_types == FLIP_FLOP).tolist():
            if net := get_net(self.cells[index], "DI"):
                lut, _ = self.drivers[net]
                leaders[index] = leaders[lut]
                slots[index] = slots[lut]
        return leaders, slots

    def _find_fragments(self, is_macro: Array) -> None:
        cell_keys = np.stack([self.cell_nodes, self.cell_slots // SLOTS_PER_TILE], 1)
        fragment_keys, self.cell_fragments = np.unique(cell_keys, axis=0, return_inverse=True)
        self.fragment_nodes, self.fragment_offsets = fragment_keys.T
        lut_areas, flip_flop_areas = (
            np.bincount(self.cell_fragments, self.cell_types == cell_type) / SLOTS_PER_TILE
            for cell_type in (LUT, FLIP_FLOP)
        )
        self.fragment_areas = np.array([lut_areas, flip_flop_areas, is_macro[self.fragment_nodes]])

    def _find_external_nets(self) -> None:
        cell_fragments = self.cell_fragments.tolist()
        fragment_nodes = self.fragment_nodes.tolist()
        nets = [
            {cell_fragments[cell] for cell, _ in (driver, *self.loads.get(net, ()))}
            for net, driver in self.drivers.items()
        ]
        nets = [net for net in nets if len({fragment_nodes[fragment] for fragment in net}) > 1]
        self.pin_fragments = np.array([fragment for net in nets for fragment in net])
        self.net_sizes = np.array([len(net) for net in nets])

    def get_fragment_positions(self, node_positions: Array) -> Array:
        """Return the fragments' positions. Both arrays have a row of x and a row of y."""
        positions = node_positions.take(self.fragment_nodes, 1)
        positions[0] += self.fragment_offsets
        return positions
