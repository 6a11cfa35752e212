"""An analytical placer for the ECP5.

nextpnr's placers model neither routing congestion nor the few rows that contain multipliers and
block RAMs. docs/figures.md compares the results on a large configuration.

The phases, in order:

1. Clustering (`Netlist`) groups the cells that must stay together into nodes.
2. Initial placement (`initial_placement`) spreads the nodes from the centre of the device several
   times, and selects the result with the least wirelength.
3. Global placement (`global_placement`) moves all the nodes by gradient descent. Its cost is the
   sum of the wirelength model (`wirelength`), the density model (`density`) and the timing weights
   (`timing`).
4. Buffering and register replication (`netlist_transforms`) split the slow, high-fanout nets.
   Global placement then continues on the new netlist.
5. Legalisation (`legaliser`) fixes the blocks, then the carry chains and LUT RAMs, and then the
   remaining logic.
6. Detailed placement (`detailed_placement`) anneals the legal placement for wirelength and then
   for the critical paths.

`layout` describes the device. Positions and lengths are in tiles.
"""

from collections.abc import Callable, Mapping

import numpy as np

from ..netlist import FLASH_CLOCK_PAD, Json, Netlist
from ..timing_graph import TimingGraph
from .detailed_placement import refine_timing, refine_wirelength
from .global_placement import Placement, Schedule
from .initial_placement import run_initial_placement
from .layout import Layout
from .legaliser import legalise_placement
from .netlist_transforms import remove_unused_carry_outputs, split_slow_nets
from .slots import SlotMap, list_bel_names
from .timing import TimingModel

_BEL_NAME_FORMAT = "X{}/Y{}/{}"
_COARSE_SCHEDULE = Schedule(
    iteration_count=1600,
    density_weight=(1, 3.5),
    site_weight=(0.005, 0.4),
    smoothing_length=(2, 0.7),
)
_FINE_SCHEDULE = Schedule(
    iteration_count=800,
    density_weight=(3.5, 7),
    site_weight=(0.4, 3),
    smoothing_length=(0.7, 0.5),
)


def _set_bel_attributes(placement: Placement, slot_map: SlotMap) -> None:
    netlist = placement.netlist
    bel_names = dict(list_bel_names(netlist, slot_map))
    for block_type, sites in placement.assigned_sites.items():
        cells = netlist.leader_cells[netlist.block_nodes[block_type]]
        for cell, site in zip(cells, sites, strict=True):
            bel_names[cell] = _BEL_NAME_FORMAT.format(
                *placement.layout.block_sites[block_type][site]
            )
    for cell, bel_name in bel_names.items():
        netlist.cells[cell]["attributes"]["BEL"] = bel_name


def place_module(
    module: Json,
    layout: Layout,
    clock_mhz: float,
    clock_ratios: Mapping[int, float],
    lane_count: int,
    seed: int,
    write_log: Callable[[str], object],
) -> Placement:
    """Place nextpnr's packed `module`, by setting the `BEL` attribute of its cells.

    This also adds and removes cells. `clock_ratios` maps the number of each clock net to its
    frequency, as a multiple of `clock_mhz`. `lane_count` is the number of multipliers in the
    design's multiplier array. `write_log` receives a line after each phase.
    """

    def create_timing_model(netlist: Netlist) -> TimingModel:
        return TimingModel(netlist, TimingGraph(netlist, clock_mhz, clock_ratios))

    random = np.random.default_rng(seed)
    for cell in module["cells"].values():
        if cell["type"] == FLASH_CLOCK_PAD:
            cell["attributes"]["BEL"] = _BEL_NAME_FORMAT.format(*layout.flash_clock_site)
    remove_unused_carry_outputs(module)
    netlist = Netlist(module)
    coarse = run_initial_placement(
        netlist, layout, create_timing_model(netlist), lane_count, random, write_log
    )
    coarse.run_gradient_descent(_COARSE_SCHEDULE)
    write_log(f"coarse global placement: {coarse.format_summary()}")

    cell_positions = split_slow_nets(module, coarse)
    netlist = Netlist(module)
    write_log(f"added {len(netlist.cells) - len(coarse.netlist.cells):,} drivers to slow nets")
    placement = Placement(
        netlist,
        layout,
        create_timing_model(netlist),
        cell_positions[:, netlist.leader_cells],
        random,
    )
    placement.wirelength.congestion_cost = coarse.wirelength.congestion_cost
    placement.run_gradient_descent(_FINE_SCHEDULE)
    write_log(f"fine global placement: {placement.format_summary()}")

    slot_map = legalise_placement(placement, random)
    write_log(f"legalisation: {placement.format_summary()}")

    refine_wirelength(placement, slot_map, random)
    write_log(f"detailed placement for wirelength: {placement.format_summary()}")
    refine_timing(placement, slot_map, random)
    write_log(f"detailed placement for timing: {placement.format_summary()}")

    _set_bel_attributes(placement, slot_map)
    return placement
