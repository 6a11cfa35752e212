"""A timing-driven router for the ECP5, by negotiated congestion.

Every arc first takes its best route, even if another net uses the same wire. Each later iteration
raises the cost of the overused wires, and reroutes the arcs that use one or that miss timing. The
router uses the same wire delays as the final timing analysis, and may exchange a LUT's inputs.

`graph` describes the device, `pins` finds the ends of each arc, `search` routes one arc with the
estimates of `lookahead`, and `trees` runs one iteration. nextpnr checks the result.
"""

from collections.abc import Callable
from itertools import count

import numpy as np

from striate_tools.external import ToolError

from ..chip_database import Array, ChipDatabase
from ..netlist import Json, Netlist
from ..timing_graph import TimingGraph
from .graph import NONE, build_routing_graph, list_pips
from .lookahead import compute_lookahead
from .pins import list_nets
from .route_text import format_routes
from .trees import Routes, create_empty_routes, reroute_nets

_TARGET_PATH_LENGTH = 0.96
"""The router stops when its longest path is this fraction of the period."""
_CRITICALITY_EXPONENT = 8
_CRITICALITY_RANGE = (0.1, 0.97)
_CRITICALITY_DECAY = 0.95
"""An arc's criticality rises at once and falls slowly, so that two paths do not alternate."""

_FIRST_OVERUSE_WEIGHT = 0.6
_OVERUSE_WEIGHT_GROWTH = 1.25
_MAX_OVERUSE_WEIGHT = 30
_HISTORY_COST_PER_NET = 100

_MAX_STALLED_ITERATIONS = 60
"""The router stops if neither the overuse nor the best legal timing improves for this long."""


class _Router:
    """The state of the negotiation. Arrays of delays and path lengths cover `netlist.arcs`."""

    def __init__(
        self, database: ChipDatabase, netlist: Netlist, timing: TimingGraph, wire_delays: Array
    ) -> None:
        self.pips = list_pips(database)
        self.nets, self.arc_indices = list_nets(database, netlist)
        self.routes = create_empty_routes(self.nets)
        self._graph = build_routing_graph(database, self.pips)
        self._lookahead = compute_lookahead(database, self._graph)
        self._netlist = netlist
        self._timing = timing
        self._wire_delays = wire_delays.copy()
        self._path_lengths = timing.find_path_lengths(wire_delays)
        self.search_count = 0

    @property
    def critical_path_length(self) -> float:
        return float(self._path_lengths.max())

    def rip_up_paths(self, max_length: float) -> None:
        """Unroute the arcs of every path that is longer than `max_length`."""
        self.nets.arcs["node"][self._path_lengths[self.arc_indices] > max_length] = NONE

    def run_iteration(self, overuse_weight: float, reference_length: float) -> int:
        """Reroute, update the costs and the timing, and return the number of overused wires.

        A path of `reference_length` has the highest criticality.
        """
        arcs, wires = self.nets.arcs, self._graph.wires
        criticalities = (self._path_lengths[self.arc_indices] / reference_length).clip(0, 1)
        arcs["criticality"] = np.maximum(
            (criticalities**_CRITICALITY_EXPONENT).clip(*_CRITICALITY_RANGE),
            _CRITICALITY_DECAY * arcs["criticality"],
        )
        self.routes, self.search_count = reroute_nets(
            self._graph, self._lookahead, self.nets, self.routes, overuse_weight, self.search_count
        )
        for index in self.arc_indices[arcs["node"] == NONE][:1]:
            arc = self._netlist.arcs[index]
            name = self._netlist.cell_names[arc.load]
            raise ToolError(f"the device has no route to pin {arc.load_pin} of {name}")

        used_wires = self.routes.nodes["wire"]
        overused_wires = np.unique(used_wires[wires["net_count"][used_wires] > 1])
        excess_counts = wires["net_count"][overused_wires] - 1
        wires["history_cost"][overused_wires] += _HISTORY_COST_PER_NET * excess_counts
        self._wire_delays[self.arc_indices] = arcs["delay"] / 1000
        self._path_lengths = self._timing.find_path_lengths(self._wire_delays)
        return len(overused_wires)


def _negotiate_routes(router: _Router, write_log: Callable[[str], object]) -> Routes | None:
    """Return the legal routes with the shortest critical path, or None if there are none."""
    best_routes = None
    best_length = min_overused_count = np.inf
    last_improvement = 0
    overuse_weight = _FIRST_OVERUSE_WEIGHT
    for iteration in count(1):
        overused_count = router.run_iteration(overuse_weight, _TARGET_PATH_LENGTH)
        length = router.critical_path_length
        write_log(
            f"routing iteration {iteration}: {overused_count:,} overused wires, "
            f"critical path {length:.3f} clock periods, {router.search_count:,} searches"
        )
        if overused_count < min_overused_count:
            min_overused_count, last_improvement = overused_count, iteration
        if overused_count == 0 and length < best_length:
            best_routes, best_length, last_improvement = router.routes, length, iteration
        is_stalled = iteration - last_improvement >= _MAX_STALLED_ITERATIONS
        if best_length <= _TARGET_PATH_LENGTH or is_stalled:
            break
        if overused_count == 0 or overuse_weight < _MAX_OVERUSE_WEIGHT:
            router.rip_up_paths(_TARGET_PATH_LENGTH)
        overuse_weight = min(_OVERUSE_WEIGHT_GROWTH * overuse_weight, _MAX_OVERUSE_WEIGHT)
    return best_routes


def route_module(
    module: Json,
    database: ChipDatabase,
    netlist: Netlist,
    timing: TimingGraph,
    wire_delays: Array,
    write_log: Callable[[str], object],
) -> bool:
    """Route the placed `module`, by setting the `ROUTING` attribute of its nets.

    `wire_delays` is an estimate for each of `netlist.arcs`. Returns False if it fails.
    """
    router = _Router(database, netlist, timing, wire_delays)
    routes = _negotiate_routes(router, write_log)
    if routes is None:
        return False
    attributes = {net["bits"][0]: net["attributes"] for net in module["netnames"].values()}
    first_arcs = router.arc_indices[router.nets.first_arcs[:-1]].tolist()
    for arc, text in zip(first_arcs, format_routes(database, router.pips, routes), strict=True):
        attributes[netlist.arcs[arc].net]["ROUTING"] = text
    return True
