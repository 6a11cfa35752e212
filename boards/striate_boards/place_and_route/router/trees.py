"""The route trees of all the nets, and one iteration of rip-up and rerouting."""

from typing import NamedTuple

import numpy as np

from ..chip_database import Array
from ..jit import compile_kernel
from .graph import NONE, RoutingGraph
from .search import CONE_ENTRY, MAX_CONE_SIZE, TREE_NODE, Request, add_tree_node, connect_sink

ARC = np.dtype(
    [
        ("sink", np.int32),
        ("max_permutation", np.int32),
        ("criticality", np.float32),  # from 0 to less than 1
        ("node", np.int32),  # of the sink in its net's tree, or NONE to route the arc again
        ("delay", np.float32),  # of its route, in picoseconds
    ]
)
"""A connection from a net's driver to one of its loads."""


class Nets(NamedTuple):
    """The nets to route. The arcs of a net are those from its `first_arcs` up to the next net's."""

    sources: Array
    first_arcs: Array
    arcs: Array


class Routes(NamedTuple):
    """The nets' trees, concatenated. A tree that has no nodes has not been routed."""

    nodes: Array
    first_nodes: Array


def create_empty_routes(nets: Nets) -> Routes:
    return Routes(np.zeros(0, TREE_NODE), np.zeros_like(nets.first_arcs))


@compile_kernel
def _rip_up_arcs(wires: Array, tree: Array, arcs: Array) -> bool:
    """Unroute the `arcs` that pass through an overused wire. Returns whether any is unrouted."""
    is_blocked = np.zeros(len(tree), np.bool_)
    for index in range(1, len(tree)):
        is_blocked[index] = is_blocked[tree[index].parent] or wires[tree[index].wire].net_count > 1
    has_unrouted_arc = False
    for arc in arcs:
        if arc.node == NONE or is_blocked[arc.node]:
            arc.node = NONE
            has_unrouted_arc = True
    return has_unrouted_arc


@compile_kernel
def _copy_used_nodes(
    graph: RoutingGraph, source: int, old_tree: Array, tree: Array, arcs: Array
) -> int:
    """Copy the nodes that the routed `arcs` use, release the others, and return the new size."""
    wires = graph.wires
    is_used = np.zeros(len(old_tree), np.bool_)
    for arc in arcs:
        if arc.node != NONE:
            is_used[arc.node] = True
    for index in range(len(old_tree) - 1, 0, -1):
        is_used[old_tree[index].parent] |= is_used[index]
    for node in old_tree:
        wires[node.wire].net_count -= 1

    add_tree_node(graph, tree, 0, source, NONE, 0)
    size = 1
    for index in range(1, len(old_tree)):
        if is_used[index]:
            node = old_tree[index]
            parent = wires[old_tree[node.parent].wire].tree_node
            add_tree_node(graph, tree, size, node.wire, parent, node.pip_class)
            size += 1
    return size


@compile_kernel
def _finish_tree(graph: RoutingGraph, tree: Array, arcs: Array) -> None:
    """Set each arc's node, and its delay with the tree's final fan-outs."""
    child_counts = np.zeros(len(tree), np.int32)
    for node in tree[1:]:
        child_counts[node.parent] += 1
    for node in tree[1:]:
        load_delay = child_counts[node.parent] * graph.load_delays[node.pip_class]
        node.delay = tree[node.parent].delay + graph.base_delays[node.pip_class] + load_delay
    for arc in arcs:
        arc.node = graph.wires[arc.sink].tree_node
        arc.delay = tree[max(arc.node, 0)].delay
    for node in tree:
        graph.wires[node.wire].tree_node = NONE


@compile_kernel
def reroute_nets(
    graph: RoutingGraph,
    lookahead: Array,
    nets: Nets,
    old_routes: Routes,
    overuse_weight: float,
    search_id: int,
) -> tuple[Routes, int]:
    """Route the arcs that are unrouted or share a wire with another net, the most critical first.

    `search_id` is the number of earlier searches. Returns the new routes, and the new number. An
    arc's `node` stays NONE if the device has no path for it.
    """
    wires = graph.wires
    cone = np.empty(MAX_CONE_SIZE, CONE_ENTRY)
    nodes = np.empty(len(wires) + len(old_routes.nodes), TREE_NODE)
    first_nodes = np.zeros_like(old_routes.first_nodes)
    for net, source in enumerate(nets.sources):
        arcs = nets.arcs[nets.first_arcs[net] : nets.first_arcs[net + 1]]
        old_tree = old_routes.nodes[old_routes.first_nodes[net] : old_routes.first_nodes[net + 1]]
        tree = nodes[first_nodes[net] :]
        if _rip_up_arcs(wires, old_tree, arcs):
            size = _copy_used_nodes(graph, source, old_tree, tree, arcs)
            for index in np.argsort(-arcs.criticality):
                arc = arcs[index]
                if wires[arc.sink].tree_node == NONE:
                    search_id += 1
                    request = Request(
                        arc.sink, arc.max_permutation, arc.criticality, overuse_weight, search_id
                    )
                    size = connect_sink(graph, lookahead, tree, size, cone, request)
            _finish_tree(graph, tree[:size], arcs)
        else:
            size = len(old_tree)
            for index in range(size):
                tree[index] = old_tree[index]
        first_nodes[net + 1] = first_nodes[net] + size
    return Routes(nodes[: first_nodes[-1]], first_nodes), search_id
