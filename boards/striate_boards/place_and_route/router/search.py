"""The A* search for the cheapest path from a net's route tree to one more sink.

A wire costs `criticality * delay + (1 - criticality) * congestion cost`, as in PathFinder
(McMurchie and Ebeling, 1995).
"""

import heapq
from typing import NamedTuple

import numpy as np

from ..chip_database import Array
from ..jit import compile_kernel, to_int64
from .graph import NONE, PERMUTATION_COUNT, RoutingGraph
from .lookahead import COST, COST_PER_TILE, DELAY, DELAY_PER_TILE, RADIUS

_HEURISTIC_WEIGHT = 1.25
"""Above 1, the search is faster, and its result may cost this many times the optimum."""
_MAX_START_EXCESS = 1500
"""A tree node is a starting point if its estimated total is within this of the lowest."""
_WIRE_BITS = 24
"""A queue entry is an estimated total cost, followed by this many bits of wire index."""

TREE_NODE = np.dtype(
    [
        ("wire", np.int32),
        ("parent", np.int32),  # an index in the same tree, or NONE for the source
        ("delay", np.float32),  # from the source, in picoseconds
        ("pip_class", np.int16),
    ],
    align=True,
)
"""One wire of a net's route. A tree is an array of these, with each parent before its children."""

CONE_ENTRY = np.dtype(
    [
        ("wire", np.int32),
        ("cost", np.float32),  # from this wire to the sink
        ("next_index", np.int16),  # of the entry that follows on that path, or NONE for the sink
        ("pip_class", np.int16),  # of the pip to that entry
    ],
    align=True,
)
"""One wire of a sink's input cone: the terminal wires that lead to it, and their drivers."""
MAX_CONE_SIZE = np.iinfo(np.int16).max


class Request(NamedTuple):
    """One sink to connect."""

    sink: int
    max_permutation: int
    criticality: float
    overuse_weight: float
    """The relative cost of each other net that occupies a wire."""
    search_id: int
    """A number that no earlier request had."""


@compile_kernel
def _get_edge_cost(wire: Array, delay: float, request: Request) -> float:
    overuse_factor = 1 + request.overuse_weight * wire.net_count
    congestion_cost = (wire.base_cost + wire.history_cost) * overuse_factor
    return float(request.criticality * delay + (1 - request.criticality) * congestion_cost)


@compile_kernel
def _estimate_cost(lookahead: Array, wire: Array, x: int, y: int, criticality: float) -> float:
    """Return the weighted estimate of the cost from `wire` to the tile at (`x`, `y`)."""
    offset_x = to_int64(wire.x) - x
    offset_y = to_int64(wire.y) - y
    table_x = min(max(offset_x, -RADIUS), RADIUS)
    table_y = min(max(offset_y, -RADIUS), RADIUS)
    excess = abs(offset_x - table_x) + abs(offset_y - table_y)
    index = (wire.track, table_x + RADIUS, table_y + RADIUS)
    delay = lookahead[(*index, DELAY)] + DELAY_PER_TILE * excess
    cost = lookahead[(*index, COST)] + COST_PER_TILE * excess
    return float(_HEURISTIC_WEIGHT * (criticality * delay + (1 - criticality) * cost))


@compile_kernel
def _expand_cone(graph: RoutingGraph, cone: Array, request: Request) -> int:
    """Fill `cone`, set each of its wires' `cone_index`, and return its size."""
    wires = graph.wires
    cone[0].wire = request.sink
    cone[0].cost = 0
    cone[0].next_index = NONE
    wires[request.sink].cone_index = 0
    size = 1
    index = 0
    while index < size:
        wire_index = cone[index].wire
        wire = wires[wire_index]
        if wire.is_terminal and wire.tree_node == NONE:
            for edge in range(graph.first_edges[wire_index], graph.first_edges[wire_index + 1]):
                pip_class = graph.edge_classes[edge]
                if pip_class % PERMUTATION_COUNT > request.max_permutation:
                    continue
                delay = graph.base_delays[pip_class] + graph.load_delays[pip_class]
                cost = cone[index].cost + _get_edge_cost(wire, delay, request)
                driver = wires[graph.edge_wires[edge]]
                if driver.cone_index == NONE:
                    driver.cone_index = size
                    size += 1
                elif cost >= cone[driver.cone_index].cost:
                    continue
                entry = cone[driver.cone_index]
                entry.wire = graph.edge_wires[edge]
                entry.cost = cost
                entry.next_index = index
                entry.pip_class = pip_class
        index += 1
    return size


@compile_kernel
def _find_target(wires: Array, cone: Array) -> tuple[int, int, float]:
    """Return the x and y of the tile at which paths enter `cone`, and the least cost from there."""
    target = wires[cone[0].wire]
    min_cost = np.inf
    for entry in cone:
        if wires[entry.wire].track and entry.cost < min_cost:
            min_cost = entry.cost
            target = wires[cone[entry.next_index].wire]
    return to_int64(target.x), to_int64(target.y), 0 if min_cost == np.inf else min_cost


@compile_kernel
def _search_for_cone(
    graph: RoutingGraph, lookahead: Array, tree: Array, cone: Array, request: Request
) -> int:
    """Return the wire at which the cheapest path from `tree` enters `cone`, or NONE.

    Each `previous_wire` then leads back along that path.
    """
    wires, first_edges, edge_wires, edge_classes, base_delays, load_delays = graph
    criticality = request.criticality
    x, y, min_cone_cost = _find_target(wires, cone)

    best_wire = NONE
    best_total = np.inf
    min_estimate = np.inf
    queue = [0][:0]
    for node in tree:
        wire = wires[node.wire]
        cost = criticality * node.delay
        if wire.cone_index != NONE and cost + cone[wire.cone_index].cost < best_total:
            best_total = cost + cone[wire.cone_index].cost
            best_wire = node.wire
        if not wire.is_terminal:
            estimate = cost + _estimate_cost(lookahead, wire, x, y, criticality)
            min_estimate = min(min_estimate, estimate)
            if estimate < min_estimate + _MAX_START_EXCESS or node.parent == NONE:
                wire.search_id = request.search_id
                wire.path_cost = cost
                queue.append(int(estimate) << _WIRE_BITS | node.wire)
    heapq.heapify(queue)

    while queue:
        entry = heapq.heappop(queue)
        if (entry >> _WIRE_BITS) + min_cone_cost >= best_total:
            break
        index = entry & (1 << _WIRE_BITS) - 1
        path_cost = wires[index].path_cost
        for edge in range(first_edges[index], first_edges[index + 1]):
            wire = wires[edge_wires[edge]]
            pip_class = edge_classes[edge]
            delay = base_delays[pip_class] + load_delays[pip_class]
            cost = np.float32(path_cost + _get_edge_cost(wire, delay, request))
            if wire.tree_node != NONE or (
                wire.search_id == request.search_id and wire.path_cost <= cost
            ):
                continue
            wire.search_id = request.search_id
            wire.path_cost = cost
            wire.previous_wire = index
            wire.pip_class = pip_class
            if wire.cone_index != NONE and cost + cone[wire.cone_index].cost < best_total:
                best_total = cost + cone[wire.cone_index].cost
                best_wire = edge_wires[edge]
            estimate = cost + _estimate_cost(lookahead, wire, x, y, criticality)
            if estimate + min_cone_cost < best_total:
                heapq.heappush(queue, int(estimate) << _WIRE_BITS | edge_wires[edge])
    return int(best_wire)


@compile_kernel
def add_tree_node(
    graph: RoutingGraph, tree: Array, index: int, wire_index: int, parent: int, pip_class: int
) -> None:
    """Set `tree[index]`, and occupy its wire."""
    if index >= len(tree):
        raise MemoryError("the routes have more nodes than the device has wires")
    node = tree[index]
    node.wire = wire_index
    node.parent = parent
    node.pip_class = pip_class
    node.delay = 0 if parent == NONE else tree[parent].delay + graph.base_delays[pip_class]
    graph.wires[wire_index].tree_node = index
    graph.wires[wire_index].net_count += 1


@compile_kernel
def connect_sink(
    graph: RoutingGraph, lookahead: Array, tree: Array, size: int, cone: Array, request: Request
) -> int:
    """Extend the first `size` nodes of `tree` to the sink, if possible. Returns the new size."""
    wires = graph.wires
    cone = cone[: _expand_cone(graph, cone, request)]
    index = _search_for_cone(graph, lookahead, tree[:size], cone, request)
    if index != NONE:
        entry = cone[wires[index].cone_index]
        path = [index]
        while wires[path[-1]].tree_node == NONE:
            path.append(wires[path[-1]].previous_wire)
        parent = wires[path.pop()].tree_node
        while path:
            index = path.pop()
            add_tree_node(graph, tree, size, index, parent, wires[index].pip_class)
            parent, size = size, size + 1
        while entry.next_index != NONE:
            add_tree_node(graph, tree, size, cone[entry.next_index].wire, parent, entry.pip_class)
            parent, size = size, size + 1
            entry = cone[entry.next_index]
    for entry in cone:
        wires[entry.wire].cone_index = NONE
    return size
