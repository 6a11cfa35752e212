"""A square sliding window over a stream of pixels."""

from amaranth import C, Cat, Module, Mux, ShapeLike, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import Out

from striate_model.video.core import FrameFormat

from ..ports import copy_members, forward_ports
from ..stream.buffers import make_valid_only_stream
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from ..stream.sliding_window import add_shift_register
from .column_buffer import ColumnBuffer

_FORWARDED_MEMBERS = ("i", "has_credit", "reserve", "slot", "is_border_constant", "border_value")


class WindowBuffer(wiring.Component):
    """Outputs the square of `2 * radius + 1` rows and columns that is centred on each pixel.

    It sustains one window per cycle, across lines and frames, and completes a frame without further
    input. The attribute `latency` is the number of cycles from `reserve` to the window in an
    uninterrupted stream; add it to the depth of the CreditFifo. Every window is output
    `slot_latency` cycles after a cycle in which `slot` was high, and is constant until the next.

    Parameters
    ----------
    shape, width, height, radius, sideband_shape
        As in ColumnBuffer.

    Members
    -------
    i, has_credit, reserve, slot, is_border_constant, border_value
        As in ColumnBuffer. The border surrounds all four sides of the frame.
    o : Out(make_valid_only_stream(...))
        The `window`, indexed [y][x] from the top left, and the `sideband` of its centre.
    """

    slot_latency = ColumnBuffer.latency + 1

    def __init__(
        self, shape: ShapeLike, width: int, height: int, radius: int, sideband_shape: ShapeLike = 0
    ) -> None:
        self._columns = ColumnBuffer(shape, width, height, radius, sideband_shape)
        self._radius = radius
        self.latency = self.slot_latency + radius
        side = 2 * radius + 1
        window = data.ArrayLayout(data.ArrayLayout(shape, side), side)
        output = data.StructLayout({"window": window, "sideband": sideband_shape})
        super().__init__(
            {
                **copy_members(self._columns, _FORWARDED_MEMBERS),
                "o": Out(make_valid_only_stream(output)),
            }
        )

    def _add_shift_control(self, m: Module) -> tuple[Value, Value, Value]:
        """Return whether the window advances, starts a row, and is passing the end of a row.

        The last `radius` windows of a row are output in the slots after its last column. The first
        `radius` columns of the next row complete no window, so they may arrive in those slots.
        """
        columns = self._columns.o
        slot = add_delay(m, self.slot, ColumnBuffer.latency, "slot")
        # Both counts are in unary: bit k is set if the count exceeds k.
        received_count = Signal(self._radius + 1)
        flush_count = Signal(self._radius)
        with m.If(slot):
            m.d.sync += flush_count.eq(flush_count >> 1)
        with m.If(columns.valid & columns.payload.is_last):
            m.d.sync += [received_count.eq(0), flush_count.eq(-1)]
        with m.Elif(columns.valid):
            m.d.sync += received_count.eq(Cat(C(1), received_count))

        is_flushing = flush_count[0]
        advance = columns.valid & received_count[-2] | is_flushing & slot
        return advance, received_count[-2] & ~received_count[-1], is_flushing

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.columns = self._columns
        forward_ports(m, self, self._columns, _FORWARDED_MEMBERS)
        radius = self._radius
        columns = self._columns.o
        advance, starts_row, is_flushing = self._add_shift_control(m)
        m.d.sync += self.o.valid.eq(advance)

        def add_window_row(value: Value, border_value: Value | None, name: str) -> list[Signal]:
            """Return the window's registers for one row of the columns, from left to right."""

            def extend_border(nearest: Value) -> Value:
                if border_value is None:
                    return nearest
                return Mux(self.is_border_constant, border_value, nearest)

            recent = add_shift_register(m, columns.valid, value, radius, f"{name}_recent")[::-1]
            taps = [
                Signal(len(value), reset_less=True, name=f"{name}_{x}")
                for x in range(2 * radius + 1)
            ]
            first_values = [extend_border(recent[0])] * radius + recent
            with m.If(advance):
                for tap, next_tap, first in zip(taps[:-1], taps[1:], first_values, strict=True):
                    m.d.sync += tap.eq(Mux(starts_row, first, next_tap))
                m.d.sync += taps[-1].eq(Mux(is_flushing, extend_border(taps[-1]), value))
            return taps

        output = self.o.payload
        for y, pixel in enumerate(columns.payload.column):
            taps = add_window_row(Value.cast(pixel), self.border_value, f"window_{y}")
            m.d.comb += output.window[y].eq(Cat(taps))
        if len(sideband := Value.cast(columns.payload.sideband)):
            m.d.comb += output.sideband.eq(add_window_row(sideband, None, "sideband")[radius])
        return m


def add_window_pipeline(
    m: Module, pixels: stream.Interface, frame_format: FrameFormat, radius: int
) -> tuple[WindowBuffer, Pipeline]:
    """Add a WindowBuffer for the datapath's input `pixels`, and start a pipeline at its output.

    The pipeline's latency includes the buffer's, as `add_output_fifo` requires.
    """
    m.submodules.window_buffer = buffer = WindowBuffer(
        frame_format.pixel_width, frame_format.width, frame_format.height, radius
    )
    m.d.comb += [
        buffer.i.valid.eq(pixels.valid),
        buffer.i.payload.pixel.eq(pixels.payload),
        pixels.ready.eq(buffer.i.ready),
    ]
    pipeline = Pipeline(m, buffer.o.valid, omit_enables=True)
    pipeline.latency = buffer.latency
    return buffer, pipeline
