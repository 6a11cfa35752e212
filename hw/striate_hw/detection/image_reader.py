"""A stream of the pixels of one level's image in the SDRAM."""

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.pyramid import LEVEL_COUNT

from ..camera.memory_ports import READ_PORT, WORD_ADDRESS
from ..dsp.arithmetic import select_constant
from ..stream.buffers import fires
from .levels import PIXELS_PER_WORD, list_pixel_counts


class ImageReader(wiring.Component):
    """Reads an image with one command, and outputs up to one pixel per cycle.

    The latency from a word to its first pixel is 2 cycles. No output depends combinationally on the
    other side's handshake.

    Parameters
    ----------
    width, height : int
        The size of level 0 in pixels.

    Members
    -------
    start : In(1)
        A pulse, which samples `level` and `source`.
    level : In(range(LEVEL_COUNT))
    source : In(WORD_ADDRESS)
        The image's first word. Each word holds four pixels, the first in its low byte.
    enable : In(1)
        `read.data.ready` is low while this is low.
    read : Out(READ_PORT)
    o : Out(stream.Signature(8))
        The pixels in raster order.
    """

    def __init__(self, width: int, height: int) -> None:
        self._word_counts = [count // PIXELS_PER_WORD for count in list_pixel_counts(width, height)]
        super().__init__(
            {
                "start": In(1),
                "level": In(range(LEVEL_COUNT)),
                "source": In(WORD_ADDRESS),
                "enable": In(1),
                "read": Out(READ_PORT),
                "o": Out(stream.Signature(8)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        command = self.read.command
        with m.If(self.start):
            m.d.sync += [
                command.valid.eq(1),
                command.payload.address.eq(self.source),
                command.payload.word_count.eq(select_constant(self._word_counts, self.level)),
            ]
        with m.Elif(command.ready):
            m.d.sync += command.valid.eq(0)

        word = Signal(32, reset_less=True)
        next_word = Signal(32, reset_less=True)
        has_next_word = Signal()
        pixel_index = Signal(range(PIXELS_PER_WORD))
        m.d.comb += [
            self.read.data.ready.eq(self.enable & ~has_next_word),
            self.o.payload.eq(word.word_select(pixel_index, 8)),
        ]
        with m.If(fires(self.o)):
            m.d.sync += pixel_index.eq(pixel_index + 1)
        with m.If(~self.o.valid | (self.o.ready & pixel_index.all())):
            m.d.sync += [word.eq(next_word), self.o.valid.eq(has_next_word), has_next_word.eq(0)]
        with m.If(self.read.data.ready):
            m.d.sync += [
                next_word.eq(self.read.data.payload),
                has_next_word.eq(self.read.data.valid),
            ]
        return m
