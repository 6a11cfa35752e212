"""The integer model's memory layout, in which a neighbour is at a constant offset from a cell."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .boundary import Edge
from .compiler.kernels import Term
from .formats import ONE, Cells

Indices = NDArray[np.intp]
Selection = slice | Indices
"""A set of cells in a flat array."""
OffsetsByWeight = dict[np.int32, list[int]]

_BAND_SIZE = 1 << 15
"""The number of cells processed at once, chosen so that the working arrays fit in the CPU cache."""


class PaddedGrid:
    """A flat row-major layout for images of `shape`, with `radius` boundary cells per side."""

    def __init__(self, shape: tuple[int, int], radius: int, edge: Edge) -> None:
        height, width = shape
        self.radius = radius
        self._edge = edge
        self._padded_height = height + 2 * radius
        self._padded_width = width + 2 * radius
        # For each padded row and column, the padded index of the image line that it replicates.
        mode: Literal["wrap", "edge"] = "wrap" if edge is Edge.PERIODIC else "edge"
        self._source_rows = np.pad(np.arange(height) + radius, radius, mode)
        self._source_columns = np.pad(np.arange(width) + radius, radius, mode)
        self._boundary_indices = np.flatnonzero(self.pad_image(np.zeros(shape, bool), True))
        rows, columns = np.divmod(self._boundary_indices, self._padded_width)
        self._boundary_sources = (
            self._source_rows[rows] * self._padded_width + self._source_columns[columns]
        )

    def pad_image(self, image: Any, fill_value: int = 0) -> Any:
        """Return `image` as a new flat array, with `fill_value` in the boundary cells."""
        cells = np.full(self._padded_height * self._padded_width, fill_value, image.dtype)
        self.get_image_view(cells)[:] = image
        return cells

    def get_image_view(self, cells: Cells) -> Cells:
        """Return a 2-D view of the flat array `cells`, without the boundary."""
        interior = slice(self.radius, -self.radius)
        return cells.reshape(-1, self._padded_width)[interior, interior]

    def update_boundary(self, cells: Cells, fixed_value: float) -> None:
        """Apply the boundary condition to `cells`. Only a fixed boundary uses `fixed_value`."""
        if self._edge is Edge.FIXED:
            cells[self._boundary_indices] = round(fixed_value * ONE)
        else:
            cells[self._boundary_indices] = cells[self._boundary_sources]

    def iterate_bands(self) -> Iterator[slice]:
        """Yield slices that cover the image, and also the boundary cells between its rows."""
        first = self.radius * (self._padded_width + 1)
        end = self._padded_height * self._padded_width - first
        for start in range(first, end, _BAND_SIZE):
            yield slice(start, min(start + _BAND_SIZE, end))

    def find_neighbours(self, indices: Indices) -> Indices:
        """Return the sorted, distinct image cells that are within `radius` of any of `indices`."""
        offsets = np.arange(-self.radius, self.radius + 1)[:, None]
        rows, columns = np.divmod(indices, self._padded_width)
        neighbour_rows = self._source_rows[rows + offsets]
        neighbour_columns = self._source_columns[columns + offsets]
        neighbours = np.sort(neighbour_rows[:, None] * self._padded_width + neighbour_columns, None)
        return neighbours[np.diff(neighbours, prepend=-1) > 0]

    def group_offsets(self, term: Term) -> OffsetsByWeight:
        """Return the flat offsets of the kernel's non-zero taps, grouped by weight.

        Each group needs only one multiplication. A kernel of zeros has one tap of weight 0.
        """
        row_offset, column_offset = term.input.offset
        offsets_by_weight = defaultdict(list)
        for index, weight in enumerate(term.kernel.weights):
            if weight:
                row = row_offset + index // 3 - 1
                column = column_offset + index % 3 - 1
                offsets_by_weight[np.int32(weight)].append(row * self._padded_width + column)
        return dict(offsets_by_weight) or {np.int32(0): [0]}


def apply_weights(values: Cells, offsets_by_weight: OffsetsByWeight, selection: Selection) -> Cells:
    """Return the correlation of the flat array `values` at `selection`, as a new array.

    As in the hardware, intermediate sums may overflow; the result is correct if it fits 32 bits.
    """
    total: Any = None
    for weight, offsets in offsets_by_weight.items():
        if isinstance(selection, slice):
            first, *others = [
                values[selection.start + offset : selection.stop + offset] for offset in offsets
            ]
        else:
            first, *others = values.take(np.add.outer(offsets, selection))
        # The first operation allocates `product`, and the others are in place.
        if others:
            product = first + others.pop()
            for other in others:
                product += other
            product *= weight
        else:
            product = first * weight
        if total is None:
            total = product
        else:
            total += product
    return np.asarray(total)
