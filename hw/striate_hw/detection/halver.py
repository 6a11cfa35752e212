"""Reduction of an image to half its width and height."""

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..memory.ram import add_ram
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline

_PAIR_SUM_BITS = 9


class ImageHalver(wiring.Component):
    """Outputs the rounded mean of each 2x2 block of pixels, as the model's `halve_image` does.

    It accepts a pixel in every cycle, and needs no reset between images. The latency from the last
    pixel of a block is LATENCY cycles.

    Parameters
    ----------
    max_width : int
        Pixels in the longest row: even, and at least 4.

    Members
    -------
    i : In(make_valid_only_stream(...))
        Each `pixel` in raster order, with its column `x`, and `is_odd_row`, which is low in row 0.
    o : Out(make_valid_only_stream(8))
        The means in raster order.
    """

    LATENCY = 4

    def __init__(self, max_width: int) -> None:
        if max_width < 4 or max_width % 2:
            raise ValueError(f"max_width must be even and at least 4, not {max_width}")
        self._max_width = max_width
        item = data.StructLayout({"pixel": 8, "x": range(max_width), "is_odd_row": 1})
        super().__init__(
            {"i": In(make_valid_only_stream(item)), "o": Out(make_valid_only_stream(8))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        item = self.i.payload
        previous_pixel = Signal(8, reset_less=True)
        with m.If(self.i.valid):
            m.d.sync += previous_pixel.eq(item.pixel)

        # Each of a block's two pair sums includes half of the rounding constant.
        pairs = Pipeline(m, self.i.valid & item.x[0], "pair")
        pair_sum, address, is_odd_row = pairs.add_stage(
            pair_sum=(previous_pixel + item.pixel + 1)[:_PAIR_SUM_BITS],
            address=item.x[1:],
            is_odd_row=item.is_odd_row,
        )
        write, read = add_ram(m, "upper_sums", _PAIR_SUM_BITS, self._max_width // 2)
        m.d.comb += [
            write.en.eq(pairs.valid & ~is_odd_row),
            write.addr.eq(address),
            write.data.eq(pair_sum),
        ]

        blocks = Pipeline(m, pairs.valid & is_odd_row, "block")
        upper_sum, lower_sum = blocks.read_ram(read, address, "upper_sum", lower_sum=pair_sum)
        mean = blocks.add_stage(mean=(upper_sum + lower_sum)[2:])
        assert pairs.latency + blocks.latency == self.LATENCY
        m.d.comb += [
            self.o.valid.eq(blocks.valid),
            self.o.payload.eq(mean),
        ]
        return m
