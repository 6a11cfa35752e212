"""Initial placement: spreading the nodes out from the centre of the device, with restarts."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from striate_hw.dsp.multipliers import BLOCK, SIDE
from striate_tools.external import ToolError

from ..netlist import Netlist
from .global_placement import Placement, Schedule
from .layout import Layout
from .timing import TimingModel

_RESTART_COUNT = 2
"""The wirelength varies by about 10% between restarts, so the better of two is used."""
_ANCHORED_SCHEDULE = Schedule(
    iteration_count=150,
    density_weight=(0.01, 0.1),
    site_weight=(0.0005, 0.0005),
    smoothing_length=(20, 8),
    updates_weights=False,
)
_SPREADING_SCHEDULE = Schedule(
    iteration_count=500,
    density_weight=(0.1, 1),
    site_weight=(0.0005, 0.005),
    smoothing_length=(8, 2),
    updates_weights=False,
)

_LANE_NAME = re.compile(r".*\.array\.lane_(\d+)")
_ARRAY_BLOCK_ORIGINS = (
    (4, 58),
    (40, 58),
    (76, 58),
    (76, 34),
    (76, 10),
    (40, 10),
    (4, 10),
    (30, 34),
)
"""The first (x, y) of each block of the multiplier array. Every block extends along a row of
multiplier sites, and consecutive blocks are adjacent."""
_ANCHORED_DEVICE_SHAPE = (127, 96)
"""The origins are for the 85F. A smaller device holds too few blocks for their order to matter."""
_SITE_GROUP_PITCH = 9
_LANE_ROW_PITCH = 2
"""The lanes of one column of an array block start in one group of sites, this many tiles apart."""


def find_array_lanes(cell_names: Sequence[str], lane_count: int) -> dict[int, int]:
    """Return the index in `cell_names` of each of the multiplier array's `lane_count` lanes."""
    matches = (_LANE_NAME.fullmatch(name) for name in cell_names)
    lanes = {int(match[1]): index for index, match in enumerate(matches) if match}
    if len(lanes) != lane_count:
        raise ToolError(
            f"{len(lanes)} cells of the netlist match {_LANE_NAME.pattern}, not {lane_count}"
        )
    return lanes


def _anchor_array_lanes(placement: Placement, lane_count: int) -> list[int]:
    """Fix the array's multipliers in lane order, and return their nodes.

    Without these anchors, the array's columns interleave and their wires cross.
    """
    netlist = placement.netlist
    nodes: list[int] = []
    if placement.layout.shape != _ANCHORED_DEVICE_SHAPE:
        return nodes
    for lane, cell in find_array_lanes(netlist.cell_names, lane_count).items():
        block, lane_in_block = divmod(lane, BLOCK)
        row, column = divmod(lane_in_block, SIDE)
        x, y = _ARRAY_BLOCK_ORIGINS[block]
        node = netlist.cell_nodes[cell]
        placement.fix_nodes(node, (x + _SITE_GROUP_PITCH * column + _LANE_ROW_PITCH * row, y))
        nodes.append(node)
    return nodes


def run_initial_placement(
    netlist: Netlist,
    layout: Layout,
    timing: TimingModel,
    lane_count: int,
    random: np.random.Generator,
    write_log: Callable[[str], object],
) -> Placement:
    """Return the placement with the least wirelength from several random restarts."""

    def run_restart(number: int) -> Placement:
        centre = np.array(layout.shape)[:, None] / 2
        positions = centre + random.normal(size=(2, netlist.node_count))
        placement = Placement(netlist, layout, timing, positions, random)
        anchored_nodes = _anchor_array_lanes(placement, lane_count)
        placement.run_gradient_descent(_ANCHORED_SCHEDULE)
        placement.is_movable[anchored_nodes] = True
        placement.run_gradient_descent(_SPREADING_SCHEDULE)
        write_log(f"initial placement {number}: {placement.format_summary()}")
        return placement

    restarts = map(run_restart, range(1, _RESTART_COUNT + 1))
    return min(restarts, key=Placement.estimate_wirelength)
