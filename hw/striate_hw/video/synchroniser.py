"""Frame synchronisation. `striate_model.video.synchroniser` defines its behaviour."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.video.core import FrameFormat
from striate_model.video.registers import ERROR_COUNTERS

from ..bus.video import make_video_stream
from ..stream.buffers import fires
from ..stream.delay import add_delay
from .counters import add_axis_counter
from .skid_buffer import SkidBuffer

_ERRORS = data.StructLayout({register.name: 1 for register in ERROR_COUNTERS})


class FrameSynchroniser(wiring.Component):
    """Converts any AXI4-Stream video input to frames of exactly the right size.

    It passes one pixel per cycle, with a latency of 3 cycles. The input stalls for one cycle per
    pixel of padding. Every output is a register.

    Parameters
    ----------
    frame_format : FrameFormat

    Members
    -------
    i : In(make_video_stream(pixel_width))
    start_enable : In(1)
        The first pixel of a frame waits until this was high in the previous cycle.
    o : Out(stream.Signature(pixel_width))
    frame_started : Out(1)
        A pulse in the cycle after a frame starts.
    errors : Out(...)
        A pulse for each event of ERROR_COUNTERS, under the counter's name.
    """

    def __init__(self, frame_format: FrameFormat) -> None:
        self._format = frame_format
        super().__init__(
            {
                "i": In(make_video_stream(frame_format.pixel_width)),
                "start_enable": In(1),
                "o": Out(stream.Signature(frame_format.pixel_width)),
                "frame_started": Out(1),
                "errors": Out(_ERRORS),
            }
        )

    def _add_input_buffer(self, m: Module) -> stream.Interface:
        layout = data.StructLayout({"tdata": self._format.pixel_width, "tuser": 1, "tlast": 1})
        m.submodules.input_buffer = buffer = SkidBuffer(layout)
        m.d.comb += [buffer.i.payload[name].eq(getattr(self.i, name)) for name in layout.members]
        m.d.comb += [
            buffer.i.valid.eq(self.i.tvalid),
            self.i.tready.eq(buffer.i.ready),
        ]
        return buffer.o

    def _add_output_buffer(
        self, m: Module, is_valid: Value, is_padding: Value, pixel: Value
    ) -> Value:
        """Send `pixel`, or as padding the previous one, to `o`. Return a registered ready."""
        m.submodules.output_buffer = buffer = SkidBuffer(self._format.pixel_width)
        wiring.connect(m, buffer.o, wiring.flipped(self.o))
        with m.If(buffer.i.ready):
            m.d.sync += buffer.i.valid.eq(is_valid)
            with m.If(is_valid & ~is_padding):
                m.d.sync += buffer.i.payload.eq(pixel)
        return buffer.i.ready

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beats = self._add_input_buffer(m)
        beat = beats.payload
        is_in_frame = Signal()
        can_start = Signal()
        is_padding_line = Signal()
        is_line_excess = Signal()
        is_discarding = Signal()  # since a pixel outside a frame was counted

        # An early `tuser` stays in the input buffer until the current frame has been padded.
        is_early_start = beat.tuser & is_in_frame
        is_padding = is_padding_line | is_early_start
        produces_pixel = Mux(beat.tuser, is_in_frame | can_start, is_in_frame & ~is_line_excess)
        is_valid = is_padding_line | beats.valid & produces_pixel
        is_ready = self._add_output_buffer(m, is_valid, is_padding, beat.tdata)
        m.d.comb += beats.ready.eq(is_ready & ~is_padding_line & (~beat.tuser | can_start))

        advance = is_valid & is_ready
        column = add_axis_counter(m, "column", self._format.width, advance)
        # The row is needed only in the last column, so it may advance a cycle late.
        is_line_done = add_delay(m, advance & column.is_last, 1, "is_line_done")
        row = add_axis_counter(m, "row", self._format.height, is_line_done)
        ends_frame = column.is_last & row.is_last
        is_short_line = ~is_padding & beat.tlast & ~column.is_last
        is_long_line = ~is_padding & ~beat.tlast & column.is_last
        is_outside_frame = beats.valid & ~beat.tuser & ~is_in_frame & ~is_line_excess

        m.d.sync += can_start.eq(self.start_enable & Mux(advance, ends_frame, ~is_in_frame))
        with m.If(fires(beats) & beat.tlast):
            m.d.sync += is_line_excess.eq(0)
        with m.If(is_outside_frame):
            m.d.sync += is_discarding.eq(1)
        with m.If(advance):
            m.d.sync += [
                is_in_frame.eq(~ends_frame),
                is_padding_line.eq(is_short_line | is_padding_line & ~column.is_last),
                is_line_excess.eq(is_long_line),
                is_discarding.eq(0),
            ]

        has_advanced = add_delay(m, advance, 1, "advance")
        conditions = {
            "short_lines": is_short_line,
            "long_lines": is_long_line,
            "short_frames": ends_frame & is_early_start & ~is_padding_line,
        }
        for name, condition in conditions.items():
            m.d.sync += self.errors[name].eq(has_advanced & add_delay(m, condition, 1, name))
        m.d.sync += [
            self.errors.missing_starts.eq(is_outside_frame & ~is_discarding),
            self.frame_started.eq(is_ready & beats.valid & beat.tuser & can_start),
        ]
        return m
