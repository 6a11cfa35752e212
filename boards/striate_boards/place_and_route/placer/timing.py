"""The placer's estimate of each arc's delay, and the timing weights that it produces."""

import numpy as np
from scipy import sparse

from ..chip_database import Array
from ..netlist import Netlist
from ..timing_graph import TimingGraph

_WIRE_BASE_DELAY = 0.45
_WIRE_DELAY_PER_TILE = 0.07
_SHORT_WIRE_LENGTH = 5
_SHORT_WIRE_EXTRA_DELAY_PER_TILE = 0.06
"""Added for each of a wire's first _SHORT_WIRE_LENGTH tiles along each axis."""
_DAISY_CHAIN_BASE_DELAY = 1
_DAISY_CHAIN_DELAY_PER_TILE = 0.085
"""Per tile of the half perimeter of a net's loads, if the router daisy-chains them all."""
_DEDICATED_WIRE_DELAYS = {"FCI": 0, "DI": 0.13}
"""The carry input, and a flip-flop's input from the LUT in its slot, use no general routing."""

_TARGET_PATH_LENGTH = 0.85
"""Longer paths are weighted. It is below 1 because routing adds detours."""
_MAX_PATH_EXCESS = 0.25
_WEIGHT_GAIN = 6.0
_CRITICALITY_EXPONENT = 40


class TimingModel:
    """Gives weights to the arcs on long paths, so that placement shortens them.

    Delays and lengths have the units of `timing_graph`. Every `positions` parameter holds the
    fragments' positions.
    """

    def __init__(self, netlist: Netlist, graph: TimingGraph) -> None:
        self.graph = graph
        self._netlist = netlist
        nets, drivers, _, loads, load_pins = zip(*netlist.arcs, strict=True)
        self._nets, self._drivers, self._loads = map(np.array, (nets, drivers, loads))
        self._base_delays = np.array(
            [_DEDICATED_WIRE_DELAYS.get(pin, _WIRE_BASE_DELAY) for pin in load_pins]
        )
        self._is_routed = self._base_delays == _WIRE_BASE_DELAY
        self._driver_fragments = netlist.cell_fragments[self._drivers]
        self._load_fragments = netlist.cell_fragments[self._loads]
        self._weights = np.zeros(len(nets))
        self._select_critical_arcs(min_weight=0)

    def estimate_wire_delays(self, positions: Array) -> Array:
        distances = np.abs(
            positions.take(self._driver_fragments, 1) - positions.take(self._load_fragments, 1)
        )
        axis_delays = (
            _WIRE_DELAY_PER_TILE * distances
            + _SHORT_WIRE_EXTRA_DELAY_PER_TILE * np.minimum(distances, _SHORT_WIRE_LENGTH)
        )
        return self._base_delays + self._is_routed * (axis_delays[0] + axis_delays[1])

    def estimate_path_lengths(self, positions: Array) -> Array:
        """Return the length of the longest path through each arc."""
        return self.graph.find_path_lengths(self.estimate_wire_delays(positions))

    def estimate_daisy_chained_paths(self, positions: Array) -> tuple[Array, Array]:
        """Return, for each cell, the lengths of the longest paths through its inputs and outputs.

        The second length assumes that the router daisy-chains the loads of that cell's output.
        """
        delays = self.estimate_wire_delays(positions)
        load_positions = positions.take(self._load_fragments, 1)
        first_arcs = np.flatnonzero(np.diff(self._nets, prepend=-1))
        fanouts = np.diff([*first_arcs, len(delays)])
        high = np.maximum.reduceat(load_positions, first_arcs, 1)
        low = np.minimum.reduceat(load_positions, first_arcs, 1)
        half_perimeters = (high - low).sum(0).repeat(fanouts)
        chained_delays = _DAISY_CHAIN_BASE_DELAY + _DAISY_CHAIN_DELAY_PER_TILE * half_perimeters
        chained_paths = self.graph.find_path_lengths(delays, (chained_delays - delays).clip(0))

        input_paths, output_paths = np.zeros((2, len(self._netlist.cells)))
        np.maximum.at(input_paths, self._loads, self.graph.find_path_lengths(delays))
        np.maximum.at(output_paths, self._drivers, chained_paths)
        return input_paths, output_paths

    def _select_critical_arcs(self, min_weight: float) -> None:
        """Store the driver's fragment, the load's fragment and the weight of each critical arc."""
        arcs = np.flatnonzero(self._weights > min_weight)
        self._critical_arcs = (
            self._driver_fragments[arcs],
            self._load_fragments[arcs],
            self._weights[arcs],
        )

    def _accumulate_weights(self, criticality: Array, decay: float, min_weight: float) -> None:
        self._weights = decay * self._weights + _WEIGHT_GAIN * criticality * self._is_routed
        self._select_critical_arcs(min_weight)

    def update_weights(self, positions: Array) -> None:
        """Add weight to the arcs on every path that is longer than the target."""
        excess = self.estimate_path_lengths(positions) / _TARGET_PATH_LENGTH - 1
        self._accumulate_weights(excess.clip(0, _MAX_PATH_EXCESS), decay=0.96, min_weight=0.05)

    def weight_longest_paths(self, positions: Array) -> float:
        """Add weight only to the longest paths, even if they meet timing.

        Returns the length of the critical path.
        """
        path_lengths = self.estimate_path_lengths(positions)
        criticality = (path_lengths / path_lengths.max()) ** _CRITICALITY_EXPONENT
        self._accumulate_weights(criticality, decay=0.98, min_weight=0.1)
        return float(path_lengths.max())

    def get_critical_nets(self) -> tuple[sparse.csr_array, Array]:
        """Return the critical arcs as an incidence matrix of two-pin nets, and their weights."""
        drivers, loads, weights = self._critical_arcs
        pin_fragments = np.transpose([drivers, loads]).ravel()
        pin_count = len(pin_fragments)
        incidence = sparse.csr_array(
            (np.ones(pin_count), pin_fragments, np.arange(0, pin_count + 1, 2)),
            (len(weights), self._netlist.fragment_count),
        )
        return incidence, weights

    def get_stiffness(self) -> Array:
        """Return the sum of the weights of each fragment's critical arcs."""
        drivers, loads, weights = self._critical_arcs
        fragments = np.concatenate([loads, drivers])
        return np.bincount(fragments, np.tile(weights, 2), self._netlist.fragment_count)

    def add_forces(self, forces: Array, positions: Array, smoothing_length: float) -> None:
        """Add the force of the critical arcs on each fragment to `forces`."""
        drivers, loads, weights = self._critical_arcs
        offsets = positions.take(drivers, 1) - positions.take(loads, 1)
        load_forces = weights * offsets / (np.abs(offsets) + 2 * smoothing_length)
        for axis_forces, load_force in zip(forces, load_forces, strict=True):
            np.add.at(axis_forces, loads, load_force)
            np.subtract.at(axis_forces, drivers, load_force)
