"""Global placement: gradient descent on continuous positions, in which nodes may overlap."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..chip_database import Array
from ..jit import compile_kernel
from ..netlist import Netlist
from .density import DensityModel
from .layout import Layout
from .timing import TimingModel
from .wirelength import WirelengthModel

_MOMENTUM = 0.96
_STEP_SIZE = 0.6
_WEIGHT_UPDATE_INTERVAL = 10
"""The iterations between updates of the weights, the preconditioner and the blocks' sites."""


@dataclass(frozen=True)
class Schedule:
    """The settings of one run of gradient descent.

    Each pair holds a setting's first and last values, which are interpolated geometrically.
    """

    iteration_count: int
    density_weight: tuple[float, float]
    """The weight of the density force, relative to the wirelength force."""
    site_weight: tuple[float, float]
    """The weight of the force that attracts each block to its assigned site."""
    smoothing_length: tuple[float, float]
    """The length, in tiles, below which a wire's force falls towards 0."""
    updates_weights: bool = True
    """Whether the congestion cost and the timing weights are updated."""


@compile_kernel
def _take_step(
    positions: Array, velocities: Array, steps: Array, is_movable: Array, max_positions: Array
) -> None:
    for axis in range(2):
        for node in np.flatnonzero(is_movable):
            velocities[axis, node] = _MOMENTUM * velocities[axis, node] + steps[axis, node]
            position = positions[axis, node] + velocities[axis, node]
            positions[axis, node] = min(max(position, 1), max_positions[axis, node])


class Placement:
    """The nodes' positions, and the cost models that move them.

    Attributes
    ----------
    positions
        A row of x and a row of y, in tiles, with a column for each node.
    is_movable
        For each node, whether gradient descent may move it.
    assigned_sites
        For each type of block, the index in `layout.block_sites` of each block's site.
    """

    def __init__(
        self,
        netlist: Netlist,
        layout: Layout,
        timing: TimingModel,
        positions: Array,
        random: np.random.Generator,
    ) -> None:
        self.netlist = netlist
        self.layout = layout
        self.positions = np.ascontiguousarray(positions)
        self.is_movable = np.ones(netlist.node_count, bool)
        self.assigned_sites: dict[str, Array] = {}
        self.wirelength = WirelengthModel(netlist, layout)
        self.timing = timing
        self._density = DensityModel(netlist, layout)
        self._random = random

        # Movable nodes stay clear of the right and bottom borders, over their full width.
        node_widths = netlist.macro_tile_counts.clip(1)
        self._max_positions = np.array(
            [layout.shape[0] - 2 - node_widths, np.full(netlist.node_count, layout.shape[1] - 2)]
        )
        for node, position in netlist.fixed_positions.items():
            self.fix_nodes(node, position)

    @property
    def fragment_positions(self) -> Array:
        return self.netlist.get_fragment_positions(self.positions)

    def fix_nodes(self, nodes: int | Array, positions: ArrayLike) -> None:
        """Move one node or an array of nodes to `positions`, and make them immovable."""
        self.positions[:, nodes] = positions
        self.is_movable[nodes] = False

    def fix_blocks(self) -> None:
        """Fix every multiplier and block RAM at its assigned site."""
        for block_type, sites in self.assigned_sites.items():
            nodes = self.netlist.block_nodes[block_type]
            self.fix_nodes(nodes, self.layout.get_site_positions(block_type)[sites].T)

    def update_weights(self) -> None:
        """Update the congestion cost, the timing weights and the tiles' capacities."""
        fragment_positions = self.fragment_positions
        self.wirelength.update_weights(fragment_positions)
        self.timing.update_weights(fragment_positions)
        self._density.update_capacities(self.wirelength.congestion_cost.sum(0))

    def _sum_by_node(self, fragment_rows: Array) -> Array:
        return np.array([np.bincount(self.netlist.fragment_nodes, row) for row in fragment_rows])

    def _assign_sites(self, positions: Array, weights: Array) -> Array:
        """Match blocks to sites by least weighted squared distance.

        Returns the nodes' `positions`, with each block moved to its site.
        """
        positions = positions.copy()
        for block_type, nodes in self.netlist.block_nodes.items():
            site_positions = self.layout.get_site_positions(block_type)
            distances = cdist(positions[:, nodes].T, site_positions, "sqeuclidean")
            _, sites = linear_sum_assignment(distances * weights[nodes, None])
            self.assigned_sites[block_type] = sites
            positions[:, nodes] = site_positions[sites].T
        return positions

    def run_gradient_descent(self, schedule: Schedule) -> None:
        """Move the movable nodes by preconditioned gradient descent with Nesterov momentum."""
        netlist = self.netlist
        blocks = np.concatenate(list(netlist.block_nodes.values()))
        velocities = np.zeros_like(self.positions)
        node_areas = self._sum_by_node([netlist.fragment_areas.sum(0)])
        first_settings, last_settings = np.transpose(
            [schedule.density_weight, schedule.site_weight, schedule.smoothing_length]
        )
        settings: Array = np.geomspace(first_settings, last_settings, schedule.iteration_count)

        for iteration, iteration_settings in enumerate(settings.tolist()):
            density_weight, site_weight, smoothing_length = iteration_settings
            is_update_due = iteration % _WEIGHT_UPDATE_INTERVAL == 0
            if is_update_due and schedule.updates_weights:
                self.update_weights()

            lookahead = self.positions + _MOMENTUM * velocities
            if is_update_due:
                # The preconditioner approximates the diagonal of the cost's Hessian.
                stiffness = self._sum_by_node(
                    self.wirelength.stiffness + self.timing.get_stiffness() + 1
                )
                preconditioner = stiffness / smoothing_length + density_weight * node_areas
                site_stiffness = site_weight * stiffness[:, blocks]
                preconditioner[:, blocks] += site_stiffness
                step_sizes = _STEP_SIZE / preconditioner
                sites = self._assign_sites(lookahead, stiffness[0])[:, blocks]

            fragments = netlist.get_fragment_positions(lookahead)
            fragment_forces = self.wirelength.compute_forces(fragments, smoothing_length)
            self.timing.add_forces(fragment_forces, fragments, smoothing_length)
            self._density.add_forces(fragment_forces, fragments, density_weight, self._random)
            forces = self._sum_by_node(fragment_forces)
            forces[:, blocks] += site_stiffness * (sites - lookahead[:, blocks])
            steps = step_sizes * forces
            _take_step(self.positions, velocities, steps, self.is_movable, self._max_positions)

    def estimate_wirelength(self) -> float:
        """Return the length of all the nets, in tiles."""
        return self.wirelength.estimate_total_length(self.fragment_positions)

    def format_summary(self) -> str:
        peak_demand = self.wirelength.estimate_peak_demand(self.fragment_positions)
        critical_path = self.timing.estimate_path_lengths(self.fragment_positions).max()
        return (
            f"wirelength {self.estimate_wirelength():,.0f} tiles, "
            f"peak demand {peak_demand:.0f} wires per tile, "
            f"critical path {critical_path:.2f} clock periods"
        )
