"""Reduces the sensor's luminance to the detector's frame."""

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..detection.halver import ImageHalver
from ..stream.buffers import make_valid_only_stream
from .sensor_input import LINE_BYTE


class LumaHalver(wiring.Component):
    """Computes `halve_image` of the Y of YUYV lines, with the latency of ImageHalver.

    Reset it after an incomplete frame.

    Parameters
    ----------
    width : int
        Pixels per input line, an even number.

    Members
    -------
    i : In(make_valid_only_stream(LINE_BYTE))
        The bytes Y0 Cb Y1 Cr of each pair of pixels.
    o : Out(make_valid_only_stream(LINE_BYTE))
        One line for every two of `i`.
    """

    def __init__(self, width: int) -> None:
        self._width = width
        self.line_bytes = width // 2
        line_stream = make_valid_only_stream(LINE_BYTE)
        super().__init__({"i": In(line_stream), "o": Out(line_stream)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.halver = halver = ImageHalver(self._width)
        byte_index = Signal(range(2 * self._width))
        is_odd_row = Signal()
        output_column = Signal(range(self.line_bytes))

        m.d.comb += [
            halver.i.valid.eq(self.i.valid & ~byte_index[0]),
            halver.i.payload.pixel.eq(self.i.payload.value),
            halver.i.payload.x.eq(byte_index[1:]),
            halver.i.payload.is_odd_row.eq(is_odd_row),
            self.o.valid.eq(halver.o.valid),
            self.o.payload.value.eq(halver.o.payload),
        ]
        with m.If(self.i.valid):
            m.d.sync += byte_index.eq(byte_index + 1)
            with m.If(self.i.payload.last):
                m.d.sync += [byte_index.eq(0), is_odd_row.eq(~is_odd_row)]
        with m.If(self.o.valid):
            m.d.sync += [
                output_column.eq(output_column + 1),
                self.o.payload.last.eq(output_column == self.line_bytes - 2),
            ]
            with m.If(self.o.payload.last):
                m.d.sync += output_column.eq(0)
        return m
