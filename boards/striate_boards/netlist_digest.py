"""Print a digest of each configuration's netlist, to show that a refactoring changed no logic.

The digest depends on the exported port names and on every cell that can affect an output. It does
not depend on internal names, on the module hierarchy or on the order of independent statements.
"""

import argparse
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from amaranth import Value
from amaranth.hdl import _ir, _nir
from amaranth.lib import wiring
from numpy.typing import NDArray

from striate_hw.cores import CORES
from striate_hw.platform import SynthesisPlatform
from striate_hw.ports import FlatPorts
from striate_model.settings import CONFIGS

from .ecp5 import Ecp5
from .virtex4 import Virtex4

PLATFORMS: dict[str, SynthesisPlatform | None] = {
    "simulation": None,
    "export": SynthesisPlatform(),
    "ecp5": Ecp5(),
    "virtex4": Virtex4(),
}
_IGNORED_ATTRIBUTES = {"module_idx", "src_loc", "name"}
_TOP_CELL = 0

type Hashes = NDArray[np.uint64]


@dataclass
class _Node:
    """One cell: its type and parameters, and the (cell index, bit) that drives each input."""

    parameters: list[object] = field(default_factory=list)
    inputs: list[tuple[int, int]] = field(default_factory=list)


def _skip_wires(netlist: _nir.Netlist, net: _nir.Net) -> _nir.Net:
    """Return the driver of `net` behind any unconditional assignments, which are only wires."""
    while net.is_cell:
        cell = netlist.cells[net.cell]
        if not isinstance(cell, _nir.AssignmentList) or any(a.cond != 1 for a in cell.assignments):
            break
        bit, net = net.bit, cell.default[net.bit]
        for assignment in cell.assignments:
            if 0 <= bit - assignment.start < len(assignment.value):
                net = assignment.value[bit - assignment.start]
    return net


def _flatten_attribute(value: Any) -> Iterator[object]:
    """Yield the nets and the constants in an attribute of a cell, with the size of each group."""
    if isinstance(value, _nir.Assignment):
        value = (value.cond, value.start, value.value)
    elif isinstance(value, dict):
        value = sorted(value.items())
    if isinstance(value, list | tuple):
        yield len(value)
        for item in value:
            yield from _flatten_attribute(item)
    else:
        yield value


def _describe_cell(netlist: _nir.Netlist, cell: _nir.Cell) -> _Node:
    node = _Node([type(cell).__name__])
    for name, attribute in vars(cell).items():
        if name == "memory":
            node.inputs.append((attribute, 0))
        elif name == "transparent_for":
            node.inputs += [(port, 0) for port in attribute]
        elif name not in _IGNORED_ATTRIBUTES:
            for item in _flatten_attribute(attribute):
                if isinstance(item, _nir.Net):
                    net = _skip_wires(netlist, item)
                    item = "net" if net.is_cell else net.const
                    if net.is_cell:
                        node.inputs.append((net.cell, net.bit))
                node.parameters.append(item)
    return node


def _find_live_nodes(netlist: _nir.Netlist) -> dict[int, _Node]:
    """Return the cells that can affect an output, by index. A memory's inputs are its writers."""
    write_ports: dict[int, list[tuple[int, int]]] = {}
    for index, cell in enumerate(netlist.cells):
        if isinstance(cell, _nir.SyncWritePort):
            write_ports.setdefault(cell.memory, []).append((index, 0))
    nodes: dict[int, _Node] = {}
    pending = [_TOP_CELL]
    while pending:
        index = pending.pop()
        if index not in nodes:
            nodes[index] = node = _describe_cell(netlist, netlist.cells[index])
            node.inputs += write_ports.get(index, [])
            pending += {driver for driver, _ in node.inputs}
    return nodes


def _hash_text(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def _mix_bits(hashes: Hashes) -> Hashes:
    """Apply the finaliser of SplitMix64."""
    hashes = (hashes ^ hashes >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ hashes >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(hashes ^ hashes >> 31, np.uint64)


def _refine_hashes(nodes: dict[int, _Node]) -> Hashes:
    """Mix the hashes of each cell's drivers into its hash until no more cells are told apart.

    This is colour refinement. Two cells end with the same hash only if the logic that drives them
    is the same at every depth, through registers and memories too.
    """
    positions = {index: position for position, index in enumerate(nodes)}
    edges = [
        (positions[index], positions[driver], pin << 32 | bit)
        for index, node in nodes.items()
        for pin, (driver, bit) in enumerate(node.inputs)
    ]
    sinks, drivers, pins = np.array(edges).T
    pin_hashes = _mix_bits(pins.astype(np.uint64))
    hashes = np.array([_hash_text(repr(node.parameters)) for node in nodes.values()], np.uint64)
    while True:
        refined = _mix_bits(hashes)
        np.add.at(refined, sinks, _mix_bits(hashes[drivers] + pin_hashes))
        if len(np.unique(refined)) == len(np.unique(hashes)):
            return np.unique(refined)
        hashes = refined


def compute_netlist_digest(core: wiring.Component, platform: object = None) -> str:
    """Return 16 hexadecimal digits that identify the logic and the port names of `core`.

    Cells with equal inputs count once, as synthesis merges them.
    """
    top = FlatPorts(core)
    ports = [(name, Value.cast(getattr(top, name)), None) for name in top.signature.members]
    netlist = _ir.build_netlist(_ir.Fragment.get(top, platform), ports=ports)
    return hashlib.sha256(_refine_hashes(_find_live_nodes(netlist)).tobytes()).hexdigest()[:16]


def main() -> None:
    parser = argparse.ArgumentParser("python -m striate_boards.netlist_digest", description=__doc__)
    parser.add_argument("--core", choices=CORES, default="soc", help="default: soc")
    parser.add_argument("--config", choices=CONFIGS, action="append", help="default: all")
    parser.add_argument("--platform", choices=PLATFORMS, default="ecp5", help="default: ecp5")
    options = parser.parse_args()
    for config in options.config or CONFIGS:
        core = CORES[options.core](CONFIGS[config])
        print(f"{config:8}", compute_netlist_digest(core, PLATFORMS[options.platform]), flush=True)


if __name__ == "__main__":
    main()
