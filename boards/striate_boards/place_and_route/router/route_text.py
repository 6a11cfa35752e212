"""Routes in the format of nextpnr's `ROUTING` attribute."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..chip_database import ChipDatabase
from .graph import NONE, Pips
from .trees import Routes

_WEAK_BINDING = 1
"""nextpnr may move such a route, to make room for an arc that it routes itself."""


def format_routes(database: ChipDatabase, pips: Pips, routes: Routes) -> Iterator[str]:
    """Yield the text of each net: `wire;pip;strength` for each node, joined by semicolons."""
    nodes, first_nodes = routes
    wires = nodes["wire"]
    is_source = nodes["parent"] == NONE
    parents = nodes["parent"] + first_nodes[:-1].repeat(np.diff(first_nodes))

    parent_wires = np.full(database.first_wires[-1], NONE, np.int32)
    parent_wires[wires[~is_source]] = wires[parents[~is_source]]
    is_used = parent_wires[pips.sinks] == pips.sources
    pip_tiles = np.zeros_like(parent_wires)
    pip_tiles[pips.sinks[is_used]] = pips.tiles[is_used]

    tiles = np.searchsorted(database.first_wires, wires, "right") - 1
    name_keys = database.tile_types[tiles].tolist(), (wires - database.first_wires[tiles]).tolist()
    names = [
        database.wire_names[tile_type][index] for tile_type, index in zip(*name_keys, strict=True)
    ]
    ys, xs = (row.tolist() for row in np.divmod(tiles, database.shape[0]))
    pip_ys, pip_xs = (row.tolist() for row in np.divmod(pip_tiles[wires], database.shape[0]))
    parent_nodes = np.where(is_source, NONE, parents).tolist()

    def format_node(node: int) -> str:
        parent, x, y = parent_nodes[node], pip_xs[node], pip_ys[node]
        pip_name = ""
        if parent != NONE:
            source = f"{xs[parent] - x}_{ys[parent] - y}_{names[parent]}"
            pip_name = f"X{x}/Y{y}/{source}->{xs[node] - x}_{ys[node] - y}_{names[node]}"
        return f"X{xs[node]}/Y{ys[node]}/{names[node]};{pip_name};{_WEAK_BINDING}"

    for start, end in pairwise(first_nodes.tolist()):
        yield ";".join(map(format_node, range(start, end)))
