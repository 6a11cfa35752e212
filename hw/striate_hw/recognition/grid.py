"""The points of a square grid at any position, spacing and rotation."""

from amaranth import Module, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.pathway.figure import POSITION_FRACTION
from striate_model.recognition.normalisation import GRID_FRACTION
from striate_model.settings import get_size_bits

from ..pathway.sampler import make_point_layout
from ..stream.buffers import fires

INDEX_WIDTH = 7
"""A grid has at most 2**INDEX_WIDTH points per side."""


def make_grid_layout(size: int) -> data.StructLayout:
    """Return the layout of a grid. Its coordinates are in pixels, with GRID_FRACTION fraction bits.

    (`x`, `y`) is the first point, and (`step_x`, `step_y`) the step along a row. The step from row
    to row is that step rotated 90 degrees clockwise. `last_index` is the points per side minus 1.
    """
    position = signed(get_size_bits(size) + 3 + GRID_FRACTION)
    step = signed(6 + GRID_FRACTION)
    return data.StructLayout(
        {"x": position, "y": position, "step_x": step, "step_y": step, "last_index": INDEX_WIDTH}
    )


class GridGenerator(wiring.Component):
    """Outputs the points of each grid in raster order, one per cycle.

    The latency from `i` to the first point is one cycle, and there is one idle cycle between grids.
    It uses no multipliers.

    Parameters
    ----------
    size : int
        The side of the sampled image in pixels, which sets the coordinates' width.

    Members
    -------
    i : In(stream.Signature(make_grid_layout(size)))
        A grid, with at least two points per side. It is registered when it is accepted.
    o : Out(stream.Signature(make_point_layout(size)))
        The points, with POSITION_FRACTION fraction bits.
    """

    def __init__(self, size: int) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(make_grid_layout(size))),
                "o": Out(stream.Signature(make_point_layout(size))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        grid = Signal.like(self.i.payload, reset_less=True)  # x and y are the next row's start
        x = Signal.like(grid.x, reset_less=True)
        y = Signal.like(grid.y, reset_less=True)
        columns_remaining = Signal(INDEX_WIDTH)
        rows_remaining = Signal(INDEX_WIDTH)
        is_row_end = Signal()
        m.d.comb += [
            self.i.ready.eq(~self.o.valid),
            self.o.payload.x.eq(x << POSITION_FRACTION - GRID_FRACTION),
            self.o.payload.y.eq(y << POSITION_FRACTION - GRID_FRACTION),
        ]

        def start_row(source: data.View) -> None:
            m.d.sync += [
                x.eq(source.x),
                y.eq(source.y),
                grid.x.eq(source.x - source.step_y),
                grid.y.eq(source.y + source.step_x),
                columns_remaining.eq(source.last_index),
                is_row_end.eq(0),
            ]

        with m.If(fires(self.i)):
            m.d.sync += [grid.eq(self.i.payload), self.o.valid.eq(1)]
            m.d.sync += rows_remaining.eq(self.i.payload.last_index)
            start_row(self.i.payload)
        with m.Elif(fires(self.o) & is_row_end):
            m.d.sync += [
                rows_remaining.eq(rows_remaining - 1),
                self.o.valid.eq(rows_remaining.any()),
            ]
            start_row(grid)
        with m.Elif(fires(self.o)):
            m.d.sync += [
                x.eq(x + grid.step_x),
                y.eq(y + grid.step_y),
                columns_remaining.eq(columns_remaining - 1),
                is_row_end.eq(columns_remaining == 1),
            ]
        return m


def add_raster_counter(m: Module, valid: Signal, last_index: Signal | int) -> tuple[Signal, Signal]:
    """Return the column and the row of the current item in a stream of square grids."""
    column = Signal(INDEX_WIDTH)
    row = Signal(INDEX_WIDTH)
    with m.If(valid):
        m.d.sync += column.eq(column + 1)
        with m.If(column == last_index):
            m.d.sync += [column.eq(0), row.eq(row + 1)]
            with m.If(row == last_index):
                m.d.sync += row.eq(0)
    return column, row
