"""The part that every video core shares: its AXI ports, frame synchronisation and counters."""

from amaranth import Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.video.core import VideoCore
from striate_model.video.registers import (
    ADDRESS_WIDTH,
    COUNTERS,
    ERROR_COUNTERS,
    INPUT_FRAMES,
    OUTPUT_FRAMES,
)

from ..bus.axi_lite import AxiLiteSlave, make_axi_lite_signature
from ..bus.video import make_video_stream
from ..stream.buffers import fires
from ..stream.delay import add_delay
from .counters import add_raster_counter
from .datapath import make_setting_members
from .register_bank import RegisterBank
from .skid_buffer import SkidBuffer
from .synchroniser import FrameSynchroniser

_FRAME_INDEX_WIDTH = 8
"""A datapath must hold fewer than 2**_FRAME_INDEX_WIDTH frames at once."""


class VideoShell(wiring.Component):
    """An AXI4-Stream video core, with an AXI4-Lite port for its settings.

    Every `tuser` starts a frame, and every frame is output with the right size. A short line or
    frame is padded with copies of its last pixel, while the input stalls. The excess of a long line
    is discarded, as is any pixel between the end of a frame and the next `tuser`. Each such error
    is counted, and affects no later frame.

    Registers may be written at any time. The core applies them between frames: it delays the next
    frame until the previous one has been output. To change several settings together, set
    `control.hold` before the writes and clear it after them. An unmapped address, a write to a
    read-only register and a partial write to a table get SLVERR.

    No output depends combinationally on an input.

    Parameters
    ----------
    core : VideoCore
        The description, which is available as the attribute `core`.
    datapath : wiring.Component
        A component with the members of `make_datapath_members(core)`. The shell adds SHELL_LATENCY
        cycles to its latency.

    Members
    -------
    s_axis : In(make_video_stream(...))
        The input frames. `tuser` marks the first pixel of a frame, and `tlast` the last pixel of a
        line.
    m_axis : Out(make_video_stream(...))
        One well-formed frame for each `tuser` of the input.
    axi : In(make_axi_lite_signature(ADDRESS_WIDTH))
        The registers. Settings take effect between frames. To use the defaults, tie every input of
        this port to 0.
    """

    def __init__(self, core: VideoCore, datapath: wiring.Component) -> None:
        self.core = core
        self._datapath = datapath
        super().__init__(
            {
                "s_axis": In(make_video_stream(core.input_format.pixel_width)),
                "m_axis": Out(make_video_stream(core.output_format.pixel_width)),
                "axi": In(make_axi_lite_signature(ADDRESS_WIDTH)),
            }
        )

    def _add_output_port(self, m: Module) -> Value:
        """Send the datapath's pixels to `m_axis`. Return a pulse after the last of each frame."""
        frame_format = self.core.output_format
        pixels = self._datapath.o
        layout = data.StructLayout(
            {"tdata": frame_format.pixel_width, "tuser": 1, "tlast": 1, "is_last_row": 1}
        )
        m.submodules.output_buffer = buffer = SkidBuffer(layout)
        column, row = add_raster_counter(
            m, "output", frame_format.width, frame_format.height, fires(pixels)
        )
        beat = buffer.o.payload
        m.d.comb += [
            buffer.i.valid.eq(pixels.valid),
            buffer.i.payload.tdata.eq(pixels.payload),
            buffer.i.payload.tuser.eq(column.is_first & row.is_first),
            buffer.i.payload.tlast.eq(column.is_last),
            buffer.i.payload.is_last_row.eq(row.is_last),
            pixels.ready.eq(buffer.i.ready),
            self.m_axis.tvalid.eq(buffer.o.valid),
            self.m_axis.tdata.eq(beat.tdata),
            self.m_axis.tuser.eq(beat.tuser),
            self.m_axis.tlast.eq(beat.tlast),
            buffer.o.ready.eq(self.m_axis.tready),
        ]
        return add_delay(m, fires(buffer.o) & beat.tlast & beat.is_last_row, 1, "frame_done")

    def _connect_settings(self, m: Module, registers: RegisterBank) -> None:
        for name, member in make_setting_members(self.core).items():
            source = getattr(registers, name)
            sink = getattr(self._datapath, name)
            if member.is_signature:
                wiring.connect(m, source, sink)
            else:
                m.d.comb += sink.eq(source)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.axi_slave = slave = AxiLiteSlave(ADDRESS_WIDTH)
        m.submodules.registers = registers = RegisterBank(self.core)
        m.submodules.synchroniser = synchroniser = FrameSynchroniser(self.core.input_format)
        m.submodules.datapath = self._datapath
        wiring.connect(m, wiring.flipped(self.axi), slave.axi)
        wiring.connect(m, slave.bus, registers.bus)
        wiring.connect(m, wiring.flipped(self.s_axis), synchroniser.i)
        wiring.connect(m, synchroniser.o, self._datapath.i)
        self._connect_settings(m, registers)
        m.d.comb += synchroniser.start_enable.eq(registers.start_enable)

        events = {
            INPUT_FRAMES.name: synchroniser.frame_started,
            OUTPUT_FRAMES.name: self._add_output_port(m),
            **{counter.name: synchroniser.errors[counter.name] for counter in ERROR_COUNTERS},
        }
        for counter in COUNTERS:
            count = getattr(registers, counter.name)
            with m.If(events[counter.name]):
                m.d.sync += count.eq(count + 1)

        # A frame may start one cycle after `start_enable`, and is counted two cycles after that.
        is_empty = Signal()
        m.d.comb += is_empty.eq(
            registers.input_frames[:_FRAME_INDEX_WIDTH]
            == registers.output_frames[:_FRAME_INDEX_WIDTH]
        )
        was_enabled = add_delay(m, registers.start_enable, 1)
        may_start = registers.start_enable | was_enabled | synchroniser.frame_started
        m.d.sync += registers.is_drained.eq(is_empty & ~may_start)
        return m
