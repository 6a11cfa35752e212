"""Colour video: YUYV beats to writes of the frame store and the chroma store."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.registers import WIDE_VIDEO_WIDTH
from striate_model.settings import get_size_bits

from ..memory.ram import add_lut_ram
from ..recognition.chroma_store import make_chroma_write_stream
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from .video import make_beat_stream

_BYTES = data.ArrayLayout(8, WIDE_VIDEO_WIDTH // 8)
"""Four pixels: Y0, Cb, Y1, Cr, Y2, Cb, Y3, Cr."""


class YuyvUnpacker(wiring.Component):
    """Separates luminance from chroma, and averages the chroma of each 4x4 block.

    The model is `ColourFrame.from_yuyv`. The latency from the beat that completes a group of four
    pixels is one cycle to `luma` and four cycles to `chroma`. Keep `is_wide` and `last_column`
    constant during a frame.

    Parameters
    ----------
    size : int
        The maximum width and height of a frame, in pixels.

    Members
    -------
    i : In(make_beat_stream(size, 64))
        The YUYV beats, with their positions.
    is_wide : In(1)
        If 1, each beat has four pixels; if 0, one byte.
    last_column : In
        The frame's width in pixels, minus 1. The width must be even.
    luma : Out(make_valid_only_stream(...))
        `data` has four pixels, and `address` is their word address in the frame store.
    chroma : Out(make_chroma_write_stream(size))
        The mean Cb and Cr of one block.
    """

    def __init__(self, size: int) -> None:
        self._size_bits = get_size_bits(size)
        luma_write = data.StructLayout({"address": 2 * self._size_bits - 2, "data": 32})
        super().__init__(
            {
                "i": In(make_beat_stream(size, WIDE_VIDEO_WIDTH)),
                "is_wide": In(1),
                "last_column": In(self._size_bits),
                "luma": Out(make_valid_only_stream(luma_write)),
                "chroma": Out(make_chroma_write_stream(size)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat = self.i.payload
        group = Signal(_BYTES, reset_less=True)
        with m.If(self.i.valid):
            for index, byte in enumerate(group):
                with m.If(self.is_wide):
                    m.d.sync += byte.eq(_BYTES(beat.data)[index])
                with m.Elif(beat.column[:3] == index):
                    m.d.sync += byte.eq(beat.data)
        is_group_end = beat.column[:3].all() | (beat.column == Cat(1, self.last_column))
        pipeline = Pipeline(m, self.i.valid & (self.is_wide | is_group_end), "group")
        x, y = pipeline.add_stage(
            x=Mux(self.is_wide, beat.column, beat.column[3:])[: self._size_bits - 2], y=beat.row
        )
        m.d.comb += [
            self.luma.valid.eq(pipeline.valid),
            self.luma.payload.address.eq(Cat(x, y)),
            self.luma.payload.data.eq(Cat(list(group)[0::2])),
        ]

        # The last group of a line may have only two pixels, whose chroma then counts twice.
        has_two_pixels = (x == self.last_column[2:]) & ~self.last_column[1]
        line_sums, x, y = pipeline.add_stage(
            line_sum=[
                group[first] + Mux(has_two_pixels, group[first], group[first + 4])
                for first in (1, 3)
            ],
            x=x,
            y=y,
        )
        totals = Signal(data.ArrayLayout(11, 2))
        previous_totals = totals.shape()(
            add_lut_ram(m, "totals", pipeline.valid, x, totals.as_value())
        )
        for total, previous, line_sum in zip(totals, previous_totals, line_sums, strict=True):
            m.d.comb += total.eq(Mux(y[:2].any(), previous, 0) + line_sum)

        # The mean of two lines is written too, in case the frame ends there.
        mean_pipeline = Pipeline(m, pipeline.valid & y[0], "mean")
        block_totals, x, y = mean_pipeline.add_stage(total=totals, x=x, y=y)
        mean, x, y = mean_pipeline.add_stage(
            mean=Cat((Mux(y[1], total, total << 1) + 4)[3:11] for total in block_totals), x=x, y=y
        )
        m.d.comb += [
            self.chroma.valid.eq(mean_pipeline.valid),
            self.chroma.payload.address.eq(Cat(x[1:], y[2:])),
            self.chroma.payload.data.eq(mean.replicate(2)),
            self.chroma.payload.strobe.eq(1 << x[0]),
        ]
        return m
