"""The wirelength model, with its estimate of routing congestion."""

import numpy as np
from scipy import ndimage, sparse

from ..chip_database import Array
from ..jit import compile_kernel
from ..netlist import Netlist
from .layout import Layout

CONGESTION_BLUR_SIGMA = 2.5
"""Routing demand and congestion cost are smoothed with a Gaussian of this many tiles."""

_DOUBLE_FORCE_LENGTH = 60
"""A wire of this many tiles exerts twice the force of a short one."""
_MIN_DEMAND_TARGET = 32
"""The congestion cost rises where more wires than this cross a tile in one direction. A tile has
84 tracks, of fixed lengths, and routing becomes difficult at a demand of about 45."""
_RELATIVE_DEMAND_TARGET = 1.35
"""The target is this multiple of the device's mean demand, if that exceeds _MIN_DEMAND_TARGET."""
_DEMAND_WEIGHTS = {0: 1.9, 5: 1.35, 35: 1.35, 70: 0.5}
"""The tracks that a net occupies in its bounding box per tile of its length, relative to the mean,
by the box's half perimeter. Fitted to a routed `full`: a short net leaves parts of its tracks
unused, and the router takes a long net around a congested region."""
_COST_GAIN = 0.05
_COST_DECAY = 0.99
_CONGESTION_FORCE_WEIGHT = 3.0


def _blur_demand(demand: Array) -> Array:
    return ndimage.gaussian_filter(demand, CONGESTION_BLUR_SIGMA, axes=(1, 2))


def _average_over_boxes(values: Array, corners: Array, areas: Array) -> Array:
    """Return the mean of the per-tile `values` over each bounding box, by a summed-area table."""
    sums = np.pad(values, (1, 0)).cumsum(0).cumsum(1).take(corners)
    return (sums[0] - sums[1] - sums[2] + sums[3]) / areas


@compile_kernel
def _add_star_forces(
    forces: Array,
    coordinates: Array,
    first_pins: Array,
    pin_fragments: Array,
    net_weights: Array,
    smoothing_length: float,
) -> None:
    """Add the forces along one axis. Those on each net's pins sum to 0."""
    for net, weight in enumerate(net_weights):
        pins = range(first_pins[net], first_pins[net + 1])
        centroid = 0.0
        for pin in pins:
            centroid += coordinates[pin_fragments[pin]]
        centroid /= len(pins)

        total_gradient = 0.0
        for pin in pins:
            offset = coordinates[pin_fragments[pin]] - centroid
            gain = 1 / (abs(offset) + smoothing_length) + 2 / _DOUBLE_FORCE_LENGTH
            forces[pin_fragments[pin]] -= weight * offset * gain
            total_gradient += weight * offset * gain
        for pin in pins:
            forces[pin_fragments[pin]] += total_gradient / len(pins)


@compile_kernel
def _find_bounding_boxes(positions: Array, first_pins: Array, pin_fragments: Array) -> Array:
    """Return each net's tiles, indexed by [lowest or highest, axis, net]."""
    boxes = np.empty((2, 2, len(first_pins) - 1), np.int32)
    for axis, coordinates in enumerate(positions):
        for net in range(len(first_pins) - 1):
            low, high = np.inf, -np.inf
            for pin in range(first_pins[net], first_pins[net + 1]):
                low = min(low, coordinates[pin_fragments[pin]])
                high = max(high, coordinates[pin_fragments[pin]])
            boxes[0, axis, net], boxes[1, axis, net] = round(low), round(high)
    return boxes


class WirelengthModel:
    """A star model, in which every pin is attracted to the centroid of its net.

    Each tile has a congestion cost for horizontal wires and another for vertical wires. A cost
    rises for as long as the routing demand exceeds its target. A net is weighted by the mean cost
    over its bounding box, and is also moved sideways, towards lower cost.

    Every `positions` parameter holds the fragments' positions. In the attributes, the first of two
    rows or planes is for x and the second is for y.

    Attributes
    ----------
    congestion_cost
        The cost of each tile, 0 or more, with shape (2, *layout.shape).
    net_costs
        The cost of enlarging each net's bounding box by one tile.
    stiffness
        The sum of the pin weights of each fragment.
    incidence
        A sparse matrix with a row for each net and a column for each fragment.
    """

    def __init__(self, netlist: Netlist, layout: Layout) -> None:
        self._shape = layout.shape
        self._pin_fragments = netlist.pin_fragments.astype(np.uint32)
        self._net_sizes = netlist.net_sizes
        self._first_pins = np.append(0, np.cumsum(self._net_sizes)).astype(np.uint32)

        # The estimated ratio of each net's routed length to the half perimeter of its bounding box.
        self._length_factors = np.maximum(0.45 * np.sqrt(self._net_sizes), 1)
        self._base_weights = 2 * self._length_factors / self._net_sizes
        self._net_weights = np.array([self._base_weights] * 2)
        self._congestion_forces = np.zeros((2, netlist.fragment_count))

        self.incidence = sparse.csr_array(
            (np.ones(len(self._pin_fragments)), self._pin_fragments, self._first_pins),
            (len(self._net_sizes), netlist.fragment_count),
        )
        self.congestion_cost = np.zeros((2, *layout.shape))
        self.net_costs = np.array([self._length_factors] * 2)
        self.stiffness = np.array([self._base_weights @ self.incidence] * 2)

    def compute_forces(self, positions: Array, smoothing_length: float) -> Array:
        """Return the force on each fragment, which is the negative of the cost's gradient.

        A pin's force falls towards 0 within `smoothing_length` tiles of its net's centroid.
        """
        forces = self._congestion_forces.copy()
        pins = self._first_pins, self._pin_fragments
        for axis, weights in enumerate(self._net_weights):
            _add_star_forces(forces[axis], positions[axis], *pins, weights, smoothing_length)
        return forces

    def _measure_bounding_boxes(self, positions: Array) -> tuple[Array, Array, Array]:
        """Return each net's estimated lengths in x and y, and its bounding box's corners and area.

        The four corners are flat indices into a grid that is one tile larger than the device.
        """
        low, high = _find_bounding_boxes(positions, self._first_pins, self._pin_fragments)
        corners = [
            x * (self._shape[1] + 1) + y
            for x in (low[0], high[0] + 1)
            for y in (low[1], high[1] + 1)
        ]
        return (high - low) * self._length_factors, np.array(corners), (high - low + 1).prod(0)

    def _estimate_demand(self, positions: Array) -> Array:
        """Return the number of horizontal and of vertical wires through each tile.

        Each net's weighted length is spread uniformly over its bounding box (the RUDY estimate).
        """
        lengths, corners, areas = self._measure_bounding_boxes(positions)
        half_perimeters = lengths.sum(0) / self._length_factors
        weights = np.interp(half_perimeters, list(_DEMAND_WEIGHTS), list(_DEMAND_WEIGHTS.values()))
        corner_signs = np.array([[1], [-1], [-1], [1]])
        padded_shape = (self._shape[0] + 1, self._shape[1] + 1)
        differences = [
            np.bincount(corners.ravel(), (corner_signs * densities).ravel(), np.prod(padded_shape))
            for densities in weights * lengths / areas
        ]
        return np.reshape(differences, (2, *padded_shape)).cumsum(1).cumsum(2)[:, :-1, :-1]

    def estimate_total_length(self, positions: Array) -> float:
        """Return the length of all the nets, in tiles."""
        lengths, _, _ = self._measure_bounding_boxes(positions)
        return float(lengths.sum())

    def estimate_peak_demand(self, positions: Array) -> float:
        """Return the wires per tile, in one direction, in the most congested region."""
        return float(_blur_demand(self._estimate_demand(positions)).max())

    def update_weights(self, positions: Array) -> None:
        """Update the congestion cost, and the weights and forces that depend on it."""
        demand = _blur_demand(self._estimate_demand(positions))
        target = max(_MIN_DEMAND_TARGET, _RELATIVE_DEMAND_TARGET * demand.mean())
        self.congestion_cost = np.maximum(
            _COST_DECAY * self.congestion_cost + _COST_GAIN * (demand / target - 1), 0
        )

        lengths, corners, areas = self._measure_bounding_boxes(positions)
        for axis, cost in enumerate(self.congestion_cost):
            cost_factors = 1 + _average_over_boxes(cost, corners, areas)
            self.net_costs[axis] = self._length_factors * cost_factors
            self._net_weights[axis] = self._base_weights * cost_factors
            self.stiffness[axis] = self._net_weights[axis] @ self.incidence

            # A wire avoids congestion by moving perpendicular to its direction.
            other_axis = 1 - axis
            slopes = _average_over_boxes(np.gradient(cost, axis=other_axis), corners, areas)
            net_gradients = _CONGESTION_FORCE_WEIGHT * lengths[axis] * slopes / self._net_sizes
            self._congestion_forces[other_axis] = -net_gradients @ self.incidence
