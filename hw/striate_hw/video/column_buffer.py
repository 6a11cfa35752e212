"""Line buffers that turn a stream of pixels into a stream of columns."""

from amaranth import Array, Module, Mux, ShapeLike, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.validation import check_argument
from striate_model.video.core import MIN_SIDE

from ..memory.registered_ram import RegisteredRam
from ..stream.buffers import fires, make_valid_only_stream
from ..stream.delay import add_delay
from .counters import add_axis_counter, add_raster_counter

_READ_STAGE = 1
"""The stage, in cycles after a column starts, that addresses the RAMs."""
_WRITE_STAGE = _READ_STAGE + 1
"""A pixel replaces one that its own column reads, so the write follows the read."""
_DATA_STAGE = _READ_STAGE + RegisteredRam.latency


class ColumnBuffer(wiring.Component):
    """Outputs the column of `2 * radius + 1` pixels that is centred on each pixel of a frame.

    The output is `radius` rows behind the input, plus a latency of 5 cycles. The last `radius` rows
    of a frame need no further input, and the next frame may enter while they are output. The rate
    is therefore one pixel per cycle, with no overhead per line or per frame.

    Rows are stored in rotation in `2 * radius` RAMs of `width` pixels.

    Parameters
    ----------
    shape : ShapeLike
        The shape of a pixel.
    width, height : int
        The frame's size in pixels. Each is at least MIN_SIDE, and greater than `radius`.
    radius : int
        At least 1.
    sideband_shape : ShapeLike
        The shape of a value that is needed only at the centre. It adds `radius` RAMs.

    Members
    -------
    i : In(stream.Signature(...))
        A `pixel` and its `sideband`, in raster order.
    has_credit : In(1)
    reserve : Out(1)
        Connect them to the CreditFifo at the end of the consumer's pipeline.
    slot : In(1, init=1)
        A column starts only in a cycle in which this is high.
    is_border_constant : In(1)
    border_value : In(shape)
        A pixel outside the frame is `border_value` if `is_border_constant`, and otherwise the
        nearest pixel inside it. Change them only while the buffer is empty.
    o : Out(make_valid_only_stream(...))
        The `column`, top pixel first; its centre's `sideband`; and `is_last`, which ends a row.
    """

    latency = _DATA_STAGE + 2

    def __init__(
        self, shape: ShapeLike, width: int, height: int, radius: int, sideband_shape: ShapeLike = 0
    ) -> None:
        check_argument(radius >= 1, f"radius must be at least 1, not {radius}")
        min_side = max(MIN_SIDE, radius + 1)
        check_argument(
            min(width, height) >= min_side,
            f"width and height must be at least {min_side}, not {width} and {height}",
        )
        self._width = width
        self._height = height
        self._radius = radius
        item = data.StructLayout({"pixel": shape, "sideband": sideband_shape})
        column = data.ArrayLayout(shape, 2 * radius + 1)
        output = data.StructLayout({"column": column, "sideband": sideband_shape, "is_last": 1})
        super().__init__(
            {
                "i": In(stream.Signature(item)),
                "has_credit": In(1),
                "reserve": Out(1),
                "slot": In(1, init=1),
                "is_border_constant": In(1),
                "border_value": In(shape),
                "o": Out(make_valid_only_stream(output)),
            }
        )

    def _add_flow_control(self, m: Module, needs_input: Value) -> None:
        """Drive `reserve` and `i.ready`, so that the input leads by at most `radius` rows.

        A column that `needs_input` starts together with the input of its bottom pixel.
        """
        capacity = self._radius * self._width
        # This is one less than the number of free entries, so that its sign is the full flag.
        headroom = Signal(signed(capacity.bit_length() + 1), init=capacity - 1)
        is_full = headroom[-1]
        can_start = self.has_credit & self.slot
        m.d.comb += [
            self.reserve.eq(can_start & (~needs_input | is_full & self.i.valid)),
            self.i.ready.eq(can_start | ~is_full),
        ]
        with m.If(self.reserve ^ fires(self.i)):
            # If only one side advances, it is the output whenever a flush can proceed.
            m.d.sync += headroom.eq(headroom + Mux(can_start & ~needs_input, 1, -1))

    def _add_line_rams(
        self, m: Module, name: str, value: Value, ram_count: int, addresses: dict[str, Value]
    ) -> list[Value]:
        """Store the rows of `value` in rotation, and return each RAM's data at _DATA_STAGE."""
        words = []
        for index in range(ram_count):
            ram = m.submodules[f"{name}_{index}"] = RegisteredRam(len(value), self._width)
            rows = range(index, 2 * self._radius, ram_count)
            m.d.sync += ram.write_enable.eq(
                addresses["is_writing"] & addresses["write_bank"].matches(*rows)
            )
            m.d.comb += [
                ram.write_address.eq(addresses["write_column"]),
                ram.write_data.eq(value),
                ram.read_address.eq(addresses["read_column"]),
            ]
            words.append(ram.read_data)
        return words

    def _extend_border(self, centre: Value, pixels: list[Value], is_inside: Value) -> list[Value]:
        """Return `pixels`, which lead away from `centre`, with those outside the frame replaced."""
        extended = []
        nearest = Mux(self.is_border_constant, self.border_value, centre)
        for pixel, is_pixel_inside in zip(pixels, is_inside, strict=True):
            extended.append(Mux(is_pixel_inside, pixel, nearest))
            nearest = Mux(is_pixel_inside & ~self.is_border_constant, pixel, nearest)
        return extended

    def elaborate(self, platform: object) -> Module:
        m = Module()
        radius = self._radius
        bank_count = 2 * radius
        is_writing = fires(self.i)
        write_column = add_axis_counter(m, "write_column", self._width, is_writing)
        write_bank = add_axis_counter(
            m, "write_bank", bank_count, is_writing & write_column.is_last
        )
        column, row = add_raster_counter(m, "read", self._width, self._height, self.reserve, radius)
        centre_bank = add_axis_counter(m, "centre_bank", bank_count, self.reserve & column.is_last)
        self._add_flow_control(m, needs_input=row.has_after[-1])

        addresses = {
            "is_writing": add_delay(m, is_writing, _WRITE_STAGE - 1, "is_writing"),
            "write_bank": add_delay(m, write_bank.index, _WRITE_STAGE - 1),
            "write_column": add_delay(m, write_column.index, _WRITE_STAGE),
            "read_column": add_delay(m, column.index, _READ_STAGE),
        }
        item = add_delay(m, self.i.payload, _WRITE_STAGE, "item")
        new_pixel = Value.cast(item.pixel).as_unsigned()
        bank = add_delay(m, centre_bank.index, _DATA_STAGE)

        def select_row(words: list[Value], offset: int, name: str) -> Value:
            """Return the word of the row that is `offset` below the centre, after one stage."""
            rotated = Array(words[(index + offset) % len(words)] for index in range(bank_count))
            return add_delay(m, Value.cast(rotated[bank]), 1, name)

        words = self._add_line_rams(m, "line", new_pixel, bank_count, addresses)
        pixels = [select_row(words, y - radius, f"row_{y}") for y in range(bank_count)]
        pixels.append(add_delay(m, new_pixel, _DATA_STAGE + 1 - _WRITE_STAGE, "new_pixel"))
        centre = pixels[radius]
        has_above = add_delay(m, row.has_before, _DATA_STAGE + 1)
        has_below = add_delay(m, row.has_after, _DATA_STAGE + 1)
        above = self._extend_border(centre, pixels[:radius][::-1], has_above)
        below = self._extend_border(centre, pixels[radius + 1 :], has_below)

        output = self.o.payload
        for y, pixel in enumerate([*above[::-1], centre, *below]):
            m.d.comb += output.column[y].eq(add_delay(m, pixel, 1, f"column_{y}"))
        if len(sideband := Value.cast(item.sideband)):
            words = self._add_line_rams(m, "sideband_line", sideband, radius, addresses)
            m.d.comb += output.sideband.eq(add_delay(m, select_row(words, 0, "sideband"), 1))
        m.d.comb += [
            output.is_last.eq(add_delay(m, column.is_last, self.latency, "is_last")),
            self.o.valid.eq(add_delay(m, self.reserve, self.latency, "valid")),
        ]
        return m
