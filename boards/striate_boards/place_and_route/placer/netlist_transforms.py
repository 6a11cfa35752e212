"""The placer's two changes to the packed netlist. Neither alters its logical function."""

import re
from collections import defaultdict
from copy import deepcopy
from itertools import count

import numpy as np

from ..chip_database import Array
from ..netlist import COPIED_NET_ATTRIBUTE, FLIP_FLOP, LUT, Json, get_net, is_dsp_control_pin
from .global_placement import Placement

_MAX_LOW_FANOUT = 6
"""A net with more loads than this tends to be routed as a daisy chain."""
_MAX_BRANCH_HALF_PERIMETER = 40
"""The limit on the width plus the height of a branch's bounding box, in tiles."""
_MIN_SLOW_PATH = 0.9
"""A net is split if daisy-chaining it would make a path this fraction of the clock period."""
_MAX_REPLICATED_INPUT_PATH = 0.55
"""A flip-flop is replicated only if the paths into it are below this fraction of the period."""
_CARRY_OUT_LUT_NAME = re.compile(r"\$nextpnr_CCU2C_\d+\$CCU2_COMB0")
_BUFFER_LUT = {
    "type": LUT,
    "parameters": {"INITVAL": "1111111100000000"},  # F = D
    "attributes": {},
    "port_directions": {"D": "input", "F": "output"},
}


def remove_unused_carry_outputs(module: Json) -> None:
    """Delete the slice that nextpnr appends to a carry chain, if its outputs have no loads."""
    cells = module["cells"]
    used_nets = {
        net
        for cell in cells.values()
        for pin, nets in cell["connections"].items()
        if cell["port_directions"][pin] == "input"
        for net in nets
    }
    for first_name in [name for name in cells if _CARRY_OUT_LUT_NAME.fullmatch(name)]:
        second_name = first_name.removesuffix("0") + "1"
        first, second = cells[first_name], cells[second_name]
        if not used_nets & {get_net(first, "F"), get_net(second, "F"), get_net(second, "FCO")}:
            del cells[first_name], cells[second_name]


def _partition_nodes(nodes: Array, node_positions: Array) -> list[Array]:
    """Bisect `nodes` along the longer side of their bounding box, until every branch is small."""
    positions = node_positions[:, nodes]
    side_lengths = np.ptp(positions, axis=1)
    if side_lengths.sum() <= _MAX_BRANCH_HALF_PERIMETER or len(nodes) <= _MAX_LOW_FANOUT:
        return [nodes]
    sorted_nodes = nodes[positions[side_lengths.argmax()].argsort(kind="stable")]
    return [
        branch
        for half in np.array_split(sorted_nodes, 2)
        for branch in _partition_nodes(half, node_positions)
    ]


def _replicate_register(flip_flop: Json, output_net: int) -> Json:
    """Return a copy of `flip_flop` that drives `output_net`.

    The copy cannot share a slot with the LUT that drives the original, so its input comes from
    general routing, on pin M.
    """
    input_net = get_net(flip_flop, "DI") or get_net(flip_flop, "M")
    replica = deepcopy(flip_flop)
    replica["connections"] |= {"M": [input_net], "DI": [], "Q": [output_net]}
    replica["port_directions"] |= {"M": "input", "DI": "input"}
    replica["parameters"]["SD"] = "0 "  # selects M
    return replica


def _make_buffer(input_net: int, output_net: int) -> Json:
    return deepcopy(_BUFFER_LUT) | {"connections": {"D": [input_net], "F": [output_net]}}


def split_slow_nets(module: Json, placement: Placement) -> Array:
    """Divide each slow, high-fanout net into compact branches, and add a driver for each branch.

    The new driver is a replica of the net's flip-flop if the paths into that flip-flop are short,
    and otherwise a LUT that buffers the net. Returns the position of every cell of the modified
    `module`, in order.
    """
    netlist = placement.netlist
    fragment_positions = placement.fragment_positions
    input_paths, output_paths = placement.timing.estimate_daisy_chained_paths(fragment_positions)
    unused_nets = count(1 + max(*netlist.drivers, *netlist.loads))
    added_positions = []
    for net, (driver, driver_pin) in netlist.drivers.items():
        loads = netlist.loads.get(net, [])
        is_logic_output = driver_pin in ("F", "Q")
        is_slow = output_paths[driver] >= _MIN_SLOW_PATH
        if not (is_logic_output and is_slow and len(loads) > _MAX_LOW_FANOUT):
            continue

        # A node stays on one branch, because its flip-flops must share their control nets.
        loads_by_node = defaultdict(list)
        for cell, pin in loads:
            if pin != "DI" and not is_dsp_control_pin(netlist.cells[cell], pin):
                loads_by_node[netlist.cell_nodes[cell]].append((cell, pin))
        if not loads_by_node:
            continue
        branches = _partition_nodes(np.array(list(loads_by_node)), placement.positions)
        if len(branches) == 1:
            continue

        can_replicate = (
            netlist.cell_types[driver] == FLIP_FLOP
            and input_paths[driver] < _MAX_REPLICATED_INPUT_PATH
        )
        for branch in branches:
            branch_net = next(unused_nets)
            name = f"branch_{branch_net}_of_{net}"
            if can_replicate:
                module["cells"][name] = _replicate_register(netlist.cells[driver], branch_net)
            else:
                module["cells"][name] = _make_buffer(net, branch_net)
            module["cells"][name]["attributes"][COPIED_NET_ATTRIBUTE] = str(net)
            module["netnames"][name] = {"bits": [branch_net], "attributes": {}}
            added_positions.append(placement.positions[:, branch].mean(1))
            for node in branch:
                for cell, pin in loads_by_node[node]:
                    netlist.cells[cell]["connections"][pin] = [branch_net]
    return np.column_stack([fragment_positions[:, netlist.cell_fragments], *added_positions])
