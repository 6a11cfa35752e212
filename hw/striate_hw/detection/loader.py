"""The core that fills one level of the gradient pyramid from an image in the SDRAM."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from striate_model.detection.geometry import HALF_HEIGHT, HALF_WIDTH
from striate_model.detection.pyramid import LEVEL_COUNT

from ..camera.memory_ports import READ_PORT, WORD_ADDRESS, WRITE_PORT
from ..dsp.arithmetic import select_constant
from ..stream.delay import add_delay
from ..stream.sliding_window import add_shift_register
from .gradients import GradientEncoder
from .halver import ImageHalver
from .image_scanner import ImageScanner
from .levels import (
    CODE_PORT,
    LAST_LEVEL,
    PIXELS_PER_WORD,
    check_frame_size,
    list_level_offsets,
    list_pixel_counts,
)
from .noise_counter import NOISE_COUNTS, NoiseCounter

_FIFO_DEPTH = 8
_FIFO_STALL_LEVEL = 4
"""The scanner stalls at this level. Its pipeline and the halver's then hold at most two words."""


class ImageLoader(wiring.Component):
    """Reads one level's image, and writes its gradient codes and the next level's image.

    It processes one pixel per cycle, with two more cycles for each row, unless the SDRAM is slower.
    The latency from a pixel to its code is one row and about 20 cycles.

    Parameters
    ----------
    width, height : int
        The size of level 0 in pixels. `width` is a multiple of 32, and `height` of 8.

    Members
    -------
    start : In(1)
        A pulse, which samples `level`, `source` and `destination`. It is ignored while `busy`.
    level : In(range(LEVEL_COUNT))
    source, destination : In(WORD_ADDRESS)
        The first words of this level's image and of the next level's, which the last level does not
        write. Images are in raster order, with the first of a word's pixels in its low byte.
    busy : Out(1)
        High from the cycle after `start` until the codes and the image have been written.
    read : Out(READ_PORT)
    write : Out(WRITE_PORT)
    codes : Out(CODE_PORT)
    noise_counts : Out(NOISE_COUNTS)
        The model's `count_noisy_pixels` for the latest image of level 0.
    """

    def __init__(self, width: int = HALF_WIDTH, height: int = HALF_HEIGHT) -> None:
        check_frame_size(width, height, PIXELS_PER_WORD)
        self._width = width
        self._height = height
        super().__init__(
            {
                "start": In(1),
                "level": In(range(LEVEL_COUNT)),
                "source": In(WORD_ADDRESS),
                "destination": In(WORD_ADDRESS),
                "busy": Out(1),
                "read": Out(READ_PORT),
                "write": Out(WRITE_PORT),
                "codes": Out(CODE_PORT),
                "noise_counts": Out(NOISE_COUNTS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.scanner = scanner = ImageScanner(self._width, self._height, radius=1)
        m.submodules.encoder = encoder = GradientEncoder()
        m.submodules.noise_counter = noise_counter = NoiseCounter()
        start = self.start & ~self.busy
        is_first_level = Signal(reset_less=True)
        writes_image = Signal(reset_less=True)
        with m.If(start):
            m.d.sync += [
                is_first_level.eq(self.level == 0),
                writes_image.eq(self.level != LAST_LEVEL),
            ]
        m.d.comb += [
            scanner.start.eq(start),
            scanner.level.eq(self.level),
            scanner.source.eq(self.source),
        ]
        wiring.connect(m, scanner.read, wiring.flipped(self.read))

        wiring.connect(m, scanner.o, encoder.i)
        m.d.comb += [
            self.codes.valid.eq(encoder.o.valid),
            self.codes.payload.code.eq(encoder.o.payload),
        ]
        code_address = Signal.like(self.codes.payload.address, reset_less=True)
        level_offsets = list_level_offsets(self._width, self._height)
        with m.If(start):
            m.d.sync += code_address.eq(select_constant(level_offsets, self.level))
        with m.Elif(encoder.o.valid):
            m.d.sync += code_address.eq(code_address + 1)

        m.d.sync += noise_counter.clear.eq(start & (self.level == 0))
        m.d.comb += [
            self.codes.payload.address.eq(code_address),
            noise_counter.i.valid.eq(scanner.o.valid & is_first_level),
            noise_counter.i.payload.eq(scanner.o.payload),
            self.noise_counts.eq(noise_counter.counts),
        ]

        self._add_write_command(m, start)
        m.d.sync += scanner.enable.eq(self._add_image_writer(m, scanner.o, writes_image))

        has_written_codes = Signal()
        has_written_image = ~writes_image | (~self.write.command.valid & self.write.is_idle)
        with m.If(add_delay(m, scanner.done, max(encoder.LATENCY, noise_counter.LATENCY))):
            m.d.sync += has_written_codes.eq(1)
        with m.If(start):
            m.d.sync += self.busy.eq(1)
        with m.Elif(has_written_codes & has_written_image):
            m.d.sync += [self.busy.eq(0), has_written_codes.eq(0)]
        return m

    def _add_write_command(self, m: Module, start: Value) -> None:
        command = self.write.command
        pixel_counts = list_pixel_counts(self._width, self._height)
        word_counts = [count // PIXELS_PER_WORD for count in pixel_counts[1:]]
        with m.If(start):
            m.d.sync += [
                command.valid.eq(self.level != LAST_LEVEL),
                command.payload.address.eq(self.destination),
                command.payload.word_count.eq(select_constant(word_counts, self.level)),
            ]
        with m.Elif(command.ready):
            m.d.sync += command.valid.eq(0)

    def _add_image_writer(self, m: Module, columns: stream.Interface, enable: Value) -> Value:
        """Write the halved image if `enable` is high. Return whether there is space for more."""
        m.submodules.halver = halver = ImageHalver(self._width)
        m.submodules.fifo = fifo = SyncFIFOBuffered(width=32, depth=_FIFO_DEPTH + 1)
        column = columns.payload
        (centre_pixel,) = add_shift_register(m, columns.valid, column.pixels[1], 1, "centre_pixel")
        pixels = add_shift_register(m, halver.o.valid, halver.o.payload, PIXELS_PER_WORD, "pixel")
        pixel_index = Signal(range(PIXELS_PER_WORD))
        with m.If(halver.o.valid):
            m.d.sync += pixel_index.eq(pixel_index + 1)
        m.d.sync += fifo.w_en.eq(halver.o.valid & pixel_index.all())
        m.d.comb += [
            halver.i.valid.eq(columns.valid & column.is_window_full & enable),
            halver.i.payload.pixel.eq(centre_pixel),
            halver.i.payload.x.eq(column.x),
            halver.i.payload.is_odd_row.eq(column.is_odd_row),
            fifo.w_data.eq(Cat(reversed(pixels))),
        ]
        wiring.connect(m, fifo.r_stream, wiring.flipped(self.write.data))
        return fifo.level < _FIFO_STALL_LEVEL
