"""The area and the bounding box of the cells that a sweep sets."""

from amaranth import Cat, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.recognition.frame import CELL_SIZE

from ..dsp.arithmetic import count_ones
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from .planes import get_word_width, make_address_layout

_GROUP_WIDTH = 4
"""The number of bits that each leaf of the population count's adder tree covers."""


def make_bounds_layout(size: int) -> data.StructLayout:
    """Return the layout of a bounding box: `left`, `right`, `top` and `bottom`, in cells.

    All four are inclusive.
    """
    cells = range(size // CELL_SIZE)
    return data.StructLayout({"left": cells, "right": cells, "top": cells, "bottom": cells})


class RegionStatistics(wiring.Component):
    """Accumulates the area and the bounding box of the set cells of a plane.

    It accepts one word per cycle. The outputs include a word after a latency of at most LATENCY
    cycles. It uses no multipliers.

    Parameters
    ----------
    size : int
        The maximum width and height of a frame, in pixels.

    Members
    -------
    clear : In(1)
        A pulse resets the outputs to those of an empty region.
    i : In(make_valid_only_stream(...))
        A word's `address` and its `bits`.
    area : Out(range((size // CELL_SIZE) ** 2 + 1))
        The number of set cells.
    bounds : Out(make_bounds_layout(size))
        The bounding box. It is all zeros while `is_empty`.
    is_empty : Out(1)
        No cell has been set since `clear`.
    has_ended : Out(1)
        In a forward sweep, an empty row has followed the region.
    """

    LATENCY = 5

    def __init__(self, size: int) -> None:
        self._width = get_word_width(size)
        word = data.StructLayout({"address": make_address_layout(size), "bits": self._width})
        super().__init__(
            {
                "clear": In(1),
                "i": In(make_valid_only_stream(word)),
                "area": Out(range((size // CELL_SIZE) ** 2 + 1)),
                "bounds": Out(make_bounds_layout(size)),
                "is_empty": Out(1),
                "has_ended": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bits, bounds = self.i.payload.bits, self.bounds
        groups = [bits[first : first + _GROUP_WIDTH] for first in range(0, len(bits), _GROUP_WIDTH)]
        area_pipeline = Pipeline(m, self.i.valid, "area")
        group_counts = area_pipeline.add_stage(group_count=[count_ones(group) for group in groups])
        (count,) = area_pipeline.add_adder_trees([group_counts], name="count")
        assert area_pipeline.latency < self.LATENCY
        with m.If(area_pipeline.valid):
            m.d.sync += self.area.eq(self.area + count)

        first_bit = Signal(exact_log2(self._width))
        last_bit = Signal(exact_log2(self._width))
        for index in range(self._width):
            with m.If(bits[index]):
                m.d.comb += last_bit.eq(index)
            with m.If(bits[-1 - index]):
                m.d.comb += first_bit.eq(self._width - 1 - index)
        address = self.i.payload.address
        bounds_pipeline = Pipeline(m, self.i.valid, "bounds")
        left, right, row, has_cells, is_row_end = bounds_pipeline.add_stage(
            left=Cat(first_bit, address.word),
            right=Cat(last_bit, address.word),
            row=address.row,
            has_cells=bits.any(),
            is_row_end=address.word.all(),
        )
        with m.If(bounds_pipeline.valid & has_cells):
            m.d.sync += self.is_empty.eq(0)
            for bound, value, is_outside in (
                (bounds.left, left, left < bounds.left),
                (bounds.right, right, right > bounds.right),
                (bounds.top, row, row < bounds.top),
                (bounds.bottom, row, row > bounds.bottom),
            ):
                with m.If(self.is_empty | is_outside):
                    m.d.sync += bound.eq(value)
        with m.Elif(bounds_pipeline.valid & is_row_end & ~self.is_empty & (row > bounds.bottom)):
            m.d.sync += self.has_ended.eq(1)

        with m.If(self.clear):
            m.d.sync += [self.area.eq(0), bounds.eq(0), self.is_empty.eq(1), self.has_ended.eq(0)]
        return m
