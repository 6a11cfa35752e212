"""Stores each frame from the image sensor, and two scaled copies, in the ring of frame buffers."""

from amaranth import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.camera.frame_buffer import (
    BUFFER_COUNT,
    CHROMA_OFFSET,
    FRAME_HEIGHT,
    FRAME_OFFSET,
    FRAME_WIDTH,
    HALF_OFFSET,
    LUMA_OFFSET,
)
from striate_model.camera.scaler import SENSOR_BLOCK_SIZE

from .buffer_address import BUFFER_OFFSET_BITS, make_word_address
from .line_writer import LineWriter
from .luma_halver import LumaHalver
from .memory_ports import WRITE_PORT
from .scaler import Scaler
from .sensor_input import SENSOR_PINS, SensorCrossing, SensorFramer

__all__ = ["END_TIMEOUT_CYCLES", "SENSOR_PINS", "Capture"]

END_TIMEOUT_CYCLES = 1023
"""Longer than the OV7670's horizontal blanking, which is 864 cycles of `sync`."""


class Capture(wiring.Component):
    """Writes YUYV frames to SDRAM, each with a copy reduced by 2.5 and its luminance reduced by 2.

    The first frame goes to buffer 0, and the buffer advances after each `frame_done`. The latency
    from the end of the last line to `frame_done` is `end_timeout_cycles` plus about 8 cycles, or
    the time that the ports take to write that line if it is longer.

    Parameters
    ----------
    width, height : int
        The frame's size in pixels: multiples of 40 and of 10, up to the defaults.
    end_timeout_cycles : int
        A frame has too many lines if another starts within this time of the end of its last one.

    Members
    -------
    sensor : In(SENSOR_PINS)
        Registered pins, in the domain `sensor`, which may stop or be reset at any time.
    enable : In(1)
        Capture starts at the next VSYNC. If this falls during a frame, the frame gives no pulse.
    reserved_buffers : In(BUFFER_COUNT)
        A bit for each buffer that the advance skips. It is sampled 2 cycles before `frame_done`.
        The buffer does not advance if all the others are reserved.
    frame_port, scaled_port, half_port : Out(WRITE_PORT)
        One command per line, after its words.
    frame_done : Out(1)
        A pulse when all of a frame of the correct size is in SDRAM.
    buffer_index : Out(range(BUFFER_COUNT))
        The buffer of the last complete frame. It changes in the cycle of `frame_done`.
    frame_dropped : Out(1)
        A pulse for a frame with a wrong line length or line count, or for which a port was full.
    """

    def __init__(
        self,
        width: int = FRAME_WIDTH,
        height: int = FRAME_HEIGHT,
        end_timeout_cycles: int = END_TIMEOUT_CYCLES,
    ) -> None:
        for name, side, step, limit in (
            ("width", width, 4 * SENSOR_BLOCK_SIZE, FRAME_WIDTH),
            ("height", height, SENSOR_BLOCK_SIZE, FRAME_HEIGHT),
        ):
            if side not in range(step, limit + 1, step):
                raise ValueError(
                    f"{name} must be a multiple of {step} from {step} to {limit}, not {side}"
                )
        self._width = width
        self._height = height
        self._end_timeout_cycles = end_timeout_cycles
        super().__init__(
            {
                "sensor": In(SENSOR_PINS),
                "enable": In(1),
                "reserved_buffers": In(BUFFER_COUNT),
                "frame_port": Out(WRITE_PORT),
                "scaled_port": Out(WRITE_PORT),
                "half_port": Out(WRITE_PORT),
                "frame_done": Out(1),
                "buffer_index": Out(range(BUFFER_COUNT)),
                "frame_dropped": Out(1),
            }
        )

    def _add_buffer_selection(self, m: Module, advance: Value) -> Value:
        """Drive `buffer_index`, and return the index of the buffer that is being written."""
        write_buffer_index = Signal(range(BUFFER_COUNT))
        next_buffer_index = Signal.like(write_buffer_index)
        m.d.sync += next_buffer_index.eq(write_buffer_index)
        with m.Switch(write_buffer_index):
            for index in range(BUFFER_COUNT):
                with m.Case(index):
                    for distance in reversed(range(1, BUFFER_COUNT)):
                        candidate_index = (index + distance) % BUFFER_COUNT
                        with m.If(~self.reserved_buffers[candidate_index]):
                            m.d.sync += next_buffer_index.eq(candidate_index)
        with m.If(advance):
            m.d.sync += [
                self.buffer_index.eq(write_buffer_index),
                write_buffer_index.eq(next_buffer_index),
            ]
        return write_buffer_index

    def elaborate(self, platform: object) -> Module:
        m = Module()
        is_between_frames = Signal()
        scaler = Scaler(self._width)
        halver = LumaHalver(self._width)
        m.submodules.crossing = crossing = SensorCrossing()
        m.submodules.framer = framer = SensorFramer(
            2 * self._width, self._height, self._end_timeout_cycles
        )
        m.submodules.scaler = ResetInserter(is_between_frames)(scaler)
        m.submodules.halver = ResetInserter(is_between_frames)(halver)
        write_buffer_index = self._add_buffer_selection(m, framer.frame_done)
        frame_offset = Signal(BUFFER_OFFSET_BITS, init=FRAME_OFFSET // 4)
        luma_offset = Signal(BUFFER_OFFSET_BITS, init=LUMA_OFFSET // 4)
        chroma_offset = Signal(BUFFER_OFFSET_BITS, init=CHROMA_OFFSET // 4)
        half_offset = Signal(BUFFER_OFFSET_BITS, init=HALF_OFFSET // 4)

        def add_writer(name: str, lines: stream.Interface, offset: Value) -> LineWriter:
            m.submodules[f"{name}_writer"] = writer = LineWriter()
            wiring.connect(m, lines, writer.i)
            wiring.connect(m, writer.port, wiring.flipped(getattr(self, f"{name}_port")))
            m.d.comb += [
                writer.flush.eq(is_between_frames),
                writer.address.eq(make_word_address(write_buffer_index, offset)),
            ]
            return writer

        writers = [
            add_writer("frame", framer.o, frame_offset),
            add_writer("scaled", scaler.o, Mux(scaler.is_chroma, chroma_offset, luma_offset)),
            add_writer("half", halver.o, half_offset),
        ]
        wiring.connect(m, wiring.flipped(self.sensor), crossing.pins)
        wiring.connect(m, crossing.o, framer.i)
        m.d.comb += [
            is_between_frames.eq(~framer.is_in_frame),
            framer.enable.eq(self.enable),
            framer.overflow.eq(Cat(writer.overflow for writer in writers).any()),
            scaler.i.valid.eq(framer.o.valid),
            scaler.i.payload.eq(framer.o.payload.value),
            halver.i.valid.eq(framer.o.valid),
            halver.i.payload.eq(framer.o.payload),
        ]

        with m.If(framer.o.valid & framer.o.payload.last):
            m.d.sync += frame_offset.eq(frame_offset + self._width // 2)
        with m.If(scaler.o.valid & scaler.o.payload.last):
            with m.If(scaler.is_chroma):
                m.d.sync += chroma_offset.eq(chroma_offset + scaler.chroma_line_bytes // 4)
            with m.Else():
                m.d.sync += luma_offset.eq(luma_offset + scaler.luma_line_bytes // 4)
        with m.If(halver.o.valid & halver.o.payload.last):
            m.d.sync += half_offset.eq(half_offset + halver.line_bytes // 4)
        with m.If(is_between_frames):
            offsets = (frame_offset, luma_offset, chroma_offset, half_offset)
            m.d.sync += [offset.eq(offset.init) for offset in offsets]

        # A chroma line is the last part of a frame to reach a writer.
        chroma_bytes = scaler.chroma_line_bytes * self._height // SENSOR_BLOCK_SIZE
        is_scaled = chroma_offset == (CHROMA_OFFSET + chroma_bytes) // 4
        m.d.sync += [
            framer.is_stored.eq(is_scaled & Cat(writer.is_idle for writer in writers).all()),
            self.frame_done.eq(framer.frame_done),
            self.frame_dropped.eq(framer.frame_dropped),
        ]
        return m
