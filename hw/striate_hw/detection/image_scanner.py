"""The columns of a square window that slides over one level's image."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.geometry import HALF_WIDTH
from striate_model.detection.pyramid import LEVEL_COUNT

from ..camera.memory_ports import READ_PORT, WORD_ADDRESS
from ..dsp.arithmetic import select_constant
from ..memory.ram import add_ram
from ..stream.buffers import make_valid_only_stream
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .image_reader import ImageReader
from .levels import PIXELS_PER_WORD, check_frame_size


def make_column_stream(radius: int) -> wiring.Signature:
    """Return the signature of a stream of a sliding window's columns.

    Members
    -------
    pixels
        The window's rightmost column, top pixel first.
    is_window_full
        This column and the previous `2 * radius` are the window of a pixel of the image.
    x, is_odd_row
        The position of that pixel.
    """
    pixels = data.ArrayLayout(8, 2 * radius + 1)
    return make_valid_only_stream(
        data.StructLayout(
            {"pixels": pixels, "is_window_full": 1, "x": range(HALF_WIDTH), "is_odd_row": 1}
        )
    )


class ImageScanner(wiring.Component):
    """Reads an image from the SDRAM, and outputs each row's window columns from left to right.

    Pixels outside the image repeat the nearest one inside, so a row has `2 * radius` more columns
    than pixels. The latency from `enable` to `o` is LATENCY cycles.

    Parameters
    ----------
    width, height : int
        The size of level 0 in pixels. `width` is a multiple of 32, and `height` of 8.
    radius : int
        The window has `2 * radius + 1` rows and columns.
    min_level : int
        The lowest `level`, which sets the length of the line buffer.

    Members
    -------
    start : In(1)
        A pulse, which samples `level` and `source`. The previous image must be `done`.
    level : In(range(LEVEL_COUNT))
    source : In(WORD_ADDRESS)
        The image's first word.
    read : Out(READ_PORT)
    enable : In(1)
        Permits one column. The first `radius` rows enter the line buffer without it.
    o : Out(make_column_stream(radius))
        Within an image, the payload is constant until the next column.
    done : Out(1)
        A pulse, with the last column.
    """

    LATENCY = 4

    def __init__(self, width: int, height: int, radius: int, min_level: int = 0) -> None:
        check_frame_size(width, height, PIXELS_PER_WORD)
        self._width = width
        self._height = height
        self._radius = radius
        self._max_width = width >> min_level
        super().__init__(
            {
                "start": In(1),
                "level": In(range(LEVEL_COUNT)),
                "source": In(WORD_ADDRESS),
                "read": Out(READ_PORT),
                "enable": In(1),
                "o": Out(make_column_stream(radius)),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        radius = self._radius
        m.submodules.reader = reader = ImageReader(self._width, self._height)
        wiring.connect(m, reader.read, wiring.flipped(self.read))

        level = Signal.like(self.level, reset_less=True)
        # The window's centre. Its newest pixel is `radius` to the right and `radius` below.
        x = Signal(range(-2 * radius, self._width), reset_less=True)
        y = Signal(range(-radius, self._height), reset_less=True)
        address = Signal(range(self._max_width), reset_less=True)
        is_running = Signal()
        is_new_column = Signal(reset_less=True)
        is_last_column = Signal(reset_less=True)
        is_top_row = Signal(reset_less=True)
        is_below_image = Signal(reset_less=True)
        advance = Signal()

        def is_at_distance(position: Value, size: int, distance: int) -> Value:
            """Return whether `position` is `distance` less than the level's `size`."""
            modulus = 1 << len(position)
            positions = [((size >> index) - distance) % modulus for index in range(LEVEL_COUNT)]
            return position.as_unsigned() == select_constant(positions, level)

        # These are used only at the end of a row, so they can be a cycle late.
        is_last_input_row = add_delay(
            m, is_at_distance(y, self._height, radius + 1), 1, "is_last_input_row"
        )
        is_last_row = add_delay(m, is_at_distance(y, self._height, 1), 1, "is_last_row")

        is_output_row = ~y[-1]
        is_enabled = is_running & (self.enable | ~is_output_row)
        needs_pixel = is_new_column & ~is_below_image
        m.d.comb += [
            reader.start.eq(self.start),
            reader.level.eq(self.level),
            reader.source.eq(self.source),
            reader.enable.eq(is_running),
            reader.o.ready.eq(is_enabled & needs_pixel),
            advance.eq(is_enabled & (reader.o.valid | ~needs_pixel)),
        ]

        with m.If(advance):
            m.d.sync += [
                x.eq(x + 1),
                address.eq(address + is_new_column),
                is_last_column.eq(is_at_distance(x, self._width, 2)),
            ]
            with m.If((x == -2 * radius) | is_at_distance(x, self._width, radius + 1)):
                m.d.sync += is_new_column.eq(0)
            with m.If(x == -radius):
                m.d.sync += is_new_column.eq(1)
            with m.If(is_last_column):
                m.d.sync += [
                    y.eq(y + 1),
                    is_top_row.eq(0),
                    is_below_image.eq(is_below_image | is_last_input_row),
                    is_running.eq(~is_last_row),
                ]
        with m.If(self.start | (advance & is_last_column)):
            m.d.sync += [x.eq(-2 * radius), address.eq(0), is_new_column.eq(1)]
        with m.If(self.start):
            m.d.sync += [
                level.eq(self.level),
                y.eq(-radius),
                is_running.eq(1),
                is_last_column.eq(0),
                is_top_row.eq(1),
                is_below_image.eq(0),
            ]

        request = {
            "pixel": reader.o.payload,
            "address": address,
            "x": x,
            "is_odd_row": y[0],
            "is_output_row": is_output_row,
            "is_new_column": is_new_column,
            "is_top_row": is_top_row,
            "is_below_image": is_below_image,
        }
        self._add_line_buffer(m, Pipeline(m, advance), request)
        is_last = advance & is_last_column & is_last_row
        m.d.comb += self.done.eq(add_delay(m, is_last, self.LATENCY, "is_last"))
        return m

    def _add_line_buffer(self, m: Module, pipeline: Pipeline, request: dict[str, Value]) -> None:
        """Append each new pixel to the stored pixels above it, and store all but the top one."""
        stored_layout = data.ArrayLayout(8, 2 * self._radius)
        write, read = add_ram(m, "lines", stored_layout, self._max_width)
        request = pipeline.add_stage(request=request)
        stored, request = pipeline.read_ram(read, request["address"], "stored", request=request)

        pixel = request["pixel"]
        pixels = Signal(self.o.payload.pixels.shape(), reset_less=True)
        with m.If(pipeline.valid & request["is_new_column"]):
            with m.If(request["is_top_row"]):
                m.d.sync += pixels.eq(pixel.replicate(len(pixels)))
            with m.Else():
                bottom_pixel = Mux(request["is_below_image"], stored[-1], pixel)
                m.d.sync += pixels.eq(Cat(stored, bottom_pixel))
        request = pipeline.add_stage(request=request)
        assert pipeline.latency == self.LATENCY
        m.d.comb += [
            write.en.eq(pipeline.valid & request["is_new_column"]),
            write.addr.eq(request["address"]),
            write.data.eq(pixels[1:]),
            self.o.valid.eq(pipeline.valid & request["is_output_row"]),
            self.o.payload.pixels.eq(pixels),
            self.o.payload.is_window_full.eq(~request["x"][-1]),
            self.o.payload.x.eq(request["x"]),
            self.o.payload.is_odd_row.eq(request["is_odd_row"]),
        ]
