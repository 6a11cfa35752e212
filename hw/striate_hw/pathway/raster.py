"""The raster address generator, which makes the sampler read the image without resampling it."""

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.pathway.figure import POSITION_FRACTION

from ..stream.buffers import fires
from .sampler import make_point_layout


def make_row_range_layout(size: int) -> data.StructLayout:
    """Return the layout of a range of `count` rows that starts at `first` and wraps at `size`."""
    return data.StructLayout({"first": range(size), "count": range(2 * size)})


class Raster(wiring.Component):
    """Generates the coordinates of every pixel in a range of rows, in raster order.

    It outputs one point per cycle, with a latency of 1 cycle, and uses no multipliers.

    Parameters
    ----------
    size : int
        The frame's width and height, a power of two.

    Members
    -------
    i : In(stream.Signature(make_row_range_layout(size)))
        A range of rows, which may be empty. It is accepted after the previous range's last point.
    o : Out(stream.Signature(make_point_layout(size)))
        The centre of each pixel.
    """

    def __init__(self, size: int = 256) -> None:
        self._size = size
        super().__init__(
            {
                "i": In(stream.Signature(make_row_range_layout(size))),
                "o": Out(stream.Signature(make_point_layout(size))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        x = Signal(range(self._size))
        remaining_rows = Signal(make_row_range_layout(self._size))

        m.d.comb += [
            self.i.ready.eq(~self.o.valid),
            self.o.payload.x.eq(x << POSITION_FRACTION),
            self.o.payload.y.eq(remaining_rows.first << POSITION_FRACTION),
        ]
        with m.If(fires(self.i)):
            m.d.sync += [
                remaining_rows.eq(self.i.payload),
                self.o.valid.eq(self.i.payload.count != 0),
            ]
        with m.If(fires(self.o)):
            m.d.sync += x.eq(x + 1)
            with m.If(x.all()):
                m.d.sync += [
                    remaining_rows.first.eq(remaining_rows.first + 1),
                    remaining_rows.count.eq(remaining_rows.count - 1),
                    self.o.valid.eq(remaining_rows.count != 1),
                ]
        return m
