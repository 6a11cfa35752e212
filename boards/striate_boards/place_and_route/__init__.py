"""Placement and routing of a netlist that nextpnr has packed, for any ECP5."""

from collections.abc import Callable, Mapping

from .chip_database import load_chip_database
from .equivalence import check_equivalence, extract_logic
from .netlist import Json
from .placer import place_module
from .placer.layout import Layout
from .router import route_module


def place_and_route_module(
    module: Json,
    device: str,
    clock_mhz: float,
    clock_ratios: Mapping[int, float],
    lane_count: int,
    seed: int,
    write_log: Callable[[str], object],
) -> bool:
    """Add a placement and routes to `module`, and return whether it could be routed.

    `device` is a name such as `LFE5U-85F`. The later parameters are those of `place_module`. Raises
    ToolError if the placer's edits have changed the module's logic.
    """
    database = load_chip_database(device)
    layout = Layout.from_database(database)
    original_logic = extract_logic(module)
    placement = place_module(module, layout, clock_mhz, clock_ratios, lane_count, seed, write_log)
    check_equivalence(original_logic, module)
    write_log("equivalence check: the placer's edits keep the logic the same")

    timing = placement.timing
    wire_delays = timing.estimate_wire_delays(placement.fragment_positions)
    return route_module(module, database, placement.netlist, timing.graph, wire_delays, write_log)
