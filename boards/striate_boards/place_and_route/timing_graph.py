"""The approximate timing analysis that guides the placer and the router.

Delays are in nanoseconds, for the slowest speed grade. A path's length is its delay as a fraction
of its clock's period. For a path between two clocks, that is the shorter period.
"""

import re
from collections.abc import Mapping

import numpy as np

from .chip_database import Array
from .jit import compile_kernel
from .netlist import (
    BLOCK_RAM,
    FLASH_CLOCK_PAD,
    FLIP_FLOP,
    LUT,
    MULTIPLIER,
    Json,
    Netlist,
    get_net,
)

_CARRY_DELAY = 0.0355
"""The mean of a slice's two LUTs, from the carry input to the carry output."""
_CARRY_ENTRY_DELAY = 0.447
_CARRY_SUM_DELAY = 0.443
_LUT_DELAY = 0.236
_COMBINATIONAL_MULTIPLIER_DELAY = 3.93
_CLOCK_TO_OUTPUT_DELAYS = {
    FLIP_FLOP: 0.525,
    MULTIPLIER: 0.74,
    BLOCK_RAM: 5.83,
    "IOLOGIC": 0.5,
    "SIOLOGIC": 0.5,
}
_REGISTERED_BLOCK_RAM_DELAY = 1.0
_SETUP_TIMES = {MULTIPLIER: 0.25, BLOCK_RAM: 0.34, FLASH_CLOCK_PAD: 9.0}
"""The flash's clock pad has no I/O register. This keeps the flip-flop that replaces it close."""
_SLICE_SETUP_TIMES = {"LSR": 0.42, "WRE": 0.39}
"""For a flip-flop's reset and a LUT RAM's write enable. A slice's other setup times are 0."""

_CONSTANT_CELL_NAMES = ("$PACKER_GND", "$PACKER_VCC")
_BLOCK_RAM_PORT_B_PIN = re.compile(r".*B\d*")
_WIDEST_BLOCK_RAM_PORT = 36
"""A port of this width uses the data pins of both ports. Port A writes, and port B reads."""


def _is_combinational_multiplier(cell: Json) -> bool:
    output_clock = cell["parameters"].get("REG_OUTPUT_CLK", "NONE")
    return bool(cell["type"] == MULTIPLIER and output_clock == "NONE")


def _get_clock_to_output_delay(cell: Json) -> float:
    if _is_combinational_multiplier(cell):
        return 0
    if cell["parameters"].get("REGMODE_A") == cell["parameters"].get("REGMODE_B") == "OUTREG":
        return _REGISTERED_BLOCK_RAM_DELAY
    return _CLOCK_TO_OUTPUT_DELAYS.get(cell["type"], 0)


def _get_input_delays(cell: Json, pin: str) -> dict[str, float]:
    """Return the delay from `pin` to each "output", "carry" output or "register" of `cell`."""
    if _is_combinational_multiplier(cell):
        return {"output": _COMBINATIONAL_MULTIPLIER_DELAY}
    if cell["type"] != LUT or pin.startswith("W"):  # W is a LUT RAM's write port
        return {"register": _SETUP_TIMES.get(cell["type"]) or _SLICE_SETUP_TIMES.get(pin, 0)}
    delays = {"output": _CARRY_SUM_DELAY if pin == "FCI" else _LUT_DELAY}
    if get_net(cell, "FCO"):
        delays["carry"] = _CARRY_DELAY if pin == "FCI" else _CARRY_ENTRY_DELAY
    return delays


def _get_clock_net(cell: Json, pin: str) -> int | None:
    """Return the clock that captures or launches the data on `pin`, or None if there is none."""
    if cell["type"] == LUT:
        return get_net(cell, "WCK") if pin.startswith("W") else None
    if cell["type"] == BLOCK_RAM:
        port_width = int(cell["parameters"].get("DATA_WIDTH_A", "0"), 2)
        if port_width == _WIDEST_BLOCK_RAM_PORT and pin.startswith(("DI", "DO")):
            return get_net(cell, "CLKA" if pin.startswith("DI") else "CLKB")
        return get_net(cell, "CLKB" if _BLOCK_RAM_PORT_B_PIN.fullmatch(pin) else "CLKA")
    return get_net(cell, "CLK") or get_net(cell, "CLK0")


@compile_kernel
def _find_longest_prefixes(starts: Array, ends: Array, delays: Array, vertex_count: int) -> Array:
    """Return the length of the longest path to each vertex, for topologically sorted edges."""
    lengths = np.zeros(vertex_count)
    for edge, delay in enumerate(delays):
        lengths[ends[edge]] = max(lengths[ends[edge]], lengths[starts[edge]] + delay)
    return lengths


@compile_kernel
def _propagate_maxima(starts: Array, ends: Array, values: Array, vertex_count: int) -> Array:
    """Return the largest of `values` on any path up to each topologically sorted edge."""
    vertex_maxima = np.zeros(vertex_count)
    maxima = np.empty_like(values)
    for edge, value in enumerate(values):
        maxima[edge] = max(value, vertex_maxima[starts[edge]])
        vertex_maxima[ends[edge]] = max(vertex_maxima[ends[edge]], maxima[edge])
    return maxima


def _sort_edges(starts: Array, ends: Array, vertex_count: int) -> Array:
    """Return the edges' indices in a topological order."""
    levels = np.zeros(vertex_count, int)
    while (levels[starts] >= levels[ends]).any():
        np.maximum.at(levels, ends, levels[starts] + 1)
    return np.argsort(levels[starts], kind="stable")


class TimingGraph:
    """Finds the longest path through each of a netlist's arcs.

    Each cell has a vertex for its outputs, and another for its carry output. One more vertex is the
    end of every path. An edge is an arc, together with one of the delays through its load.

    `clock_ratios` maps the number of each clock net to its frequency, as a multiple of `clock_mhz`.
    """

    def __init__(
        self, netlist: Netlist, clock_mhz: float, clock_ratios: Mapping[int, float]
    ) -> None:
        cells = netlist.cells
        self._arc_count = len(netlist.arcs)
        self._vertex_count = 2 * len(cells) + 1

        def get_clock_ratio(cell: int, pin: str) -> float:
            return clock_ratios.get(_get_clock_net(cells[cell], pin) or -1, 0)

        launch_delays = list(map(_get_clock_to_output_delay, cells))
        edges = [
            (
                index,
                2 * arc.driver + (arc.driver_pin == "FCO"),
                -1 if target == "register" else 2 * arc.load + (target == "carry"),
                launch_delays[arc.driver] + delay,
                get_clock_ratio(arc.driver, arc.driver_pin),
                get_clock_ratio(arc.load, arc.load_pin),
            )
            for index, arc in enumerate(netlist.arcs)
            if cells[arc.driver]["type"] != "TRELLIS_IO"
            and netlist.cell_names[arc.driver] not in _CONSTANT_CELL_NAMES
            for target, delay in _get_input_delays(cells[arc.load], arc.load_pin).items()
        ]
        columns: Array = np.array(edges).T
        columns[2] %= self._vertex_count
        starts, ends = columns[1:3].astype(int)
        columns = columns[:, _sort_edges(starts, ends, self._vertex_count)]
        self._arcs, self._starts, self._ends = columns[:3].astype(np.int32, order="C")
        self._cell_delays, launch_ratios, capture_ratios = columns[3:].copy()

        ratios = np.maximum(
            _propagate_maxima(self._starts, self._ends, launch_ratios, self._vertex_count),
            _propagate_maxima(*self._reverse_edges(capture_ratios), self._vertex_count)[::-1],
        )
        self._periods_per_nanosecond = np.where(ratios, ratios, 1) * clock_mhz / 1000

    def _reverse_edges(self, values: Array) -> tuple[Array, Array, Array]:
        return self._ends[::-1].copy(), self._starts[::-1].copy(), values[::-1].copy()

    def find_path_lengths(self, wire_delays: Array, extra_delays: Array | None = None) -> Array:
        """Return the length of the longest path through each arc, or 0 if it is not timed.

        Each arc's `extra_delays` lengthens only its own result.
        """
        starts, ends = self._starts, self._ends
        lengths = (self._cell_delays + wire_delays[self._arcs]) * self._periods_per_nanosecond
        prefixes = _find_longest_prefixes(starts, ends, lengths, self._vertex_count)
        suffixes = _find_longest_prefixes(*self._reverse_edges(lengths), self._vertex_count)
        lengths += prefixes[starts] + suffixes[ends]
        if extra_delays is not None:
            lengths += extra_delays[self._arcs] * self._periods_per_nanosecond
        path_lengths = np.zeros(self._arc_count)
        np.maximum.at(path_lengths, self._arcs, lengths)
        return path_lengths
