"""The wires at the ends of each arc of a placed netlist."""

import re
from collections import defaultdict

import numpy as np

from ..chip_database import Array, ChipDatabase
from ..netlist import LUT, RAM_WRITE_PORT, Json, Netlist, get_bel, is_dsp_control_pin
from .graph import NONE, Permutation
from .trees import ARC, Nets

_SHARED_DSP_PIN_COUNT = 4
_LUT_PERMUTATIONS = {"LOGIC": Permutation.ANY, "CCU2": Permutation.WITHIN_PAIR}
_WIRE_PATTERNS = {
    (LUT, "FCI"): "FCI[A-D]?1?",
    (LUT, "FCO"): "FC[IO][A-D]?1?",
    (LUT, "WD"): "WD[01][AB]",
    **{
        (RAM_WRITE_PORT, f"{letter}{slot}"): f"{letter}{4 + slot}"
        for letter in "ABCD"
        for slot in (0, 1)
    },
    ("TRELLIS_IO", "O"): "PADDI[A-D]",
    ("TRELLIS_IO", "I"): "PADDO[A-D]",
    ("TRELLIS_IO", "T"): "PADDT[A-D]",
}
"""The pins whose wire is not named after the pin, with at most a letter or a digit for the site."""


class PinWires:
    """Finds the wire of a placed cell's pin, by the wire's name."""

    def __init__(self, database: ChipDatabase) -> None:
        self._database = database
        self._first_wires = database.first_wires.tolist()
        self._tile_types = database.tile_types.tolist()
        self._relative_wires: dict[tuple[int, str, str], tuple[int, int]] = {}

    def _find_relative_wire(self, cell: Json, pin: str, tile: int, site: str) -> tuple[int, int]:
        """Return the offset from `tile` to the tile of the pin's wire, and its index there."""
        database = self._database
        pattern = _WIRE_PATTERNS.get((cell["type"], pin), f"{pin}[A-D0-7]?")
        pins = database.get_bel_pins(tile, site)
        pins = pins[pins["is_output"] == (cell["port_directions"].get(pin) == "output")]
        names = [
            database.get_wire_name(wire)
            for wire in database.get_wires(tile, pins["offset"], pins["wire"])
        ]
        _, index = min(
            (len(name), index)
            for index, name in enumerate(names)
            if re.fullmatch(f"J?{pattern}_[A-Z0-9]+", name)
        )
        (offset_x, offset_y), wire_index, _, _ = pins[index].item()
        return offset_y * database.shape[0] + offset_x, wire_index

    def get_wire(self, cell: Json, pin: str) -> int:
        """Return the pin's wire, or NONE for a clock, which nextpnr routes."""
        if pin.startswith("CLK"):
            return NONE
        x, y, site = get_bel(cell)
        tile = y * self._database.shape[0] + x
        key = self._tile_types[tile], site, pin
        if key not in self._relative_wires:
            self._relative_wires[key] = self._find_relative_wire(cell, pin, tile, site)
        tile_offset, wire_index = self._relative_wires[key]
        return int(self._first_wires[tile + tile_offset] + wire_index)


def _get_max_permutation(cell: Json) -> Permutation:
    if cell["type"] != LUT:
        return Permutation.NONE
    return _LUT_PERMUTATIONS.get(cell["parameters"].get("MODE", "LOGIC"), Permutation.NONE)


def _assign_dsp_pins(netlist: Netlist) -> dict[tuple[int, str], str]:
    """Return the pin to which nextpnr will move each (cell, pin) that four multipliers share.

    In the order of the sites, a net takes the pin that it already has in that group of multipliers,
    or else its own pin if that is free, or else the first free pin.
    """
    connections = []
    for arc in netlist.arcs:
        if is_dsp_control_pin(netlist.cells[arc.load], arc.load_pin):
            x, y, site = get_bel(netlist.cells[arc.load])
            group = x - int(site[-1]), y, arc.load_pin[:-1]  # a site's name ends with its offset
            connections.append((x, arc.load_pin, group, arc))

    assigned_pins = {}
    pins_by_group: dict[tuple[int, int, str], dict[int, str]] = defaultdict(dict)
    for _, pin, group, arc in sorted(connections):
        pins = pins_by_group[group]
        candidates = [pin, *(f"{pin[:-1]}{index}" for index in range(_SHARED_DSP_PIN_COUNT))]
        free_pin = next((name for name in candidates if name not in pins.values()), pin)
        assigned_pins[arc.load, pin] = pins.setdefault(arc.net, free_pin)
    return assigned_pins


def list_nets(database: ChipDatabase, netlist: Netlist) -> tuple[Nets, Array]:
    """Return the nets to route, and the index in `netlist.arcs` of each of their arcs."""
    get_wire = PinWires(database).get_wire
    cells = netlist.cells
    sources = {
        net: get_wire(cells[cell], pin)
        for net, (cell, pin) in netlist.drivers.items()
        if net in netlist.loads
    }
    dsp_pins = _assign_dsp_pins(netlist)
    rows = [
        (sources[net], get_wire(cells[load], dsp_pins.get((load, pin), pin)))
        for net, _, _, load, pin in netlist.arcs
    ]
    arc_sources, arc_sinks = np.array(rows, np.int32).T
    arc_indices = np.flatnonzero(arc_sources != NONE)
    arc_indices = arc_indices[np.argsort(arc_sources[arc_indices], kind="stable")]

    arcs = np.zeros(len(arc_indices), ARC)
    arcs["sink"] = arc_sinks[arc_indices]
    arcs["node"] = NONE
    arcs["max_permutation"] = [
        _get_max_permutation(cells[netlist.arcs[index].load]) for index in arc_indices.tolist()
    ]
    net_sources, first_arcs = np.unique(arc_sources[arc_indices], return_index=True)
    return Nets(net_sources, np.append(first_arcs, len(arcs)), arcs), arc_indices
