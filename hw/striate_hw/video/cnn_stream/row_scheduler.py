"""The input of `cnn_stream`: it marks each pixel's position, and flushes the line buffers."""

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.video.core import PIXEL_WIDTH

from ...stream.delay import add_delay
from .layouts import LINK_LEAD_CYCLES, VALUE, make_link_signature


class RowScheduler(wiring.Component):
    """Converts pixels to inputs u, with a latency of 1 cycle to `o.early_valid`.

    A frame's last rows are in the line buffers until further rows replace them. Those are the next
    frame's if it is waiting. Otherwise the scheduler sends a flush row, and then checks again.

    Parameters
    ----------
    width, height : int
        The frame's size, at least 2x2.
    flush_row_count : int
        The number of rows that the line buffers delay a frame by.

    Members
    -------
    has_credit : In(1)
        The output buffer has space for another item.
    i : In(stream.Signature(8))
    o : Out(make_link_signature(VALUE))
    """

    def __init__(self, width: int, height: int, flush_row_count: int) -> None:
        self._width = width
        self._height = height
        self._flush_row_count = flush_row_count
        super().__init__(
            {
                "has_credit": In(1),
                "i": In(stream.Signature(PIXEL_WIDTH)),
                "o": Out(make_link_signature(VALUE)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        column_index = Signal(range(self._width))
        row_index = Signal(range(self._height))
        is_last_column = Signal()
        is_first_row = Signal(init=1)
        is_last_row = Signal()
        is_between_frames = Signal(init=1)
        is_flush_row = Signal()
        remaining_flush_rows = Signal(range(self._flush_row_count + 1))
        sends_item = Signal()
        m.d.comb += [
            self.i.ready.eq(self.has_credit & ~is_flush_row),
            sends_item.eq(self.has_credit & (is_flush_row | self.i.valid)),
        ]

        with m.If(is_between_frames & ~is_flush_row & ~self.i.valid & remaining_flush_rows.any()):
            m.d.sync += [
                is_flush_row.eq(1),
                remaining_flush_rows.eq(remaining_flush_rows - 1),
            ]
        with m.If(sends_item):
            m.d.sync += [
                column_index.eq(column_index + 1),
                is_last_column.eq(column_index == self._width - 2),
                is_between_frames.eq(is_flush_row | is_last_column & is_last_row),
            ]
            with m.If(is_last_column):
                m.d.sync += [
                    column_index.eq(0),
                    is_flush_row.eq(0),
                ]
            with m.If(is_last_column & ~is_flush_row):
                m.d.sync += [
                    row_index.eq(row_index + 1),
                    is_first_row.eq(is_last_row),
                    is_last_row.eq(row_index == self._height - 2),
                ]
                with m.If(is_last_row):
                    m.d.sync += row_index.eq(0)
        with m.If(~is_between_frames):
            m.d.sync += remaining_flush_rows.eq(self._flush_row_count)

        item = Signal.like(self.o.item)
        pixel = self.i.payload
        m.d.comb += [
            item.cell.eq(Cat(1, ~pixel[:-1], pixel[-1])),  # 255 - 2 * pixel
            item.row.is_in_frame.eq(~is_flush_row),
            item.row.is_first.eq(is_first_row),
            item.row.is_last.eq(is_last_row),
            item.is_last_column.eq(is_last_column),
            self.o.early_valid.eq(add_delay(m, sends_item, 1)),
            self.o.item.eq(add_delay(m, item, 1 + LINK_LEAD_CYCLES)),
        ]
        return m
