"""A frame buffer that reads any 2x2 block of pixels in one cycle."""

import math
from itertools import batched, product

from amaranth import Array, Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.video.core import FrameFormat
from striate_model.video.log_polar import BLOCK_PIXELS

from ..dsp.products import PRODUCT_LATENCY, add_products
from ..memory.registered_ram import RegisteredRam
from ..stream.buffers import make_valid_only_stream
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .counters import add_raster_counter

_BLOCK_ADDRESS_WIDTH = exact_log2(BLOCK_PIXELS)
_SELECT_WIDTH = 2
"""The number of address bits that each stage of the multiplexer between blocks decodes."""
_SELECT_STAGE_COUNT = 3
_PARITIES = list(product((0, 1), repeat=2))
"""The parity of the row and of the column of each bank."""


class FrameBuffer(wiring.Component):
    """Stores one frame in four banks, one for each parity of row and column.

    The attribute `latency` is the number of cycles from `position` to `quad`. The next frame
    may start `read_cycles` after the last `position`.

    Parameters
    ----------
    frame_format : FrameFormat
        A bank has at most 64 blocks of BLOCK_PIXELS.
    coordinate_shape : Shape
        The signed shape of a coordinate.

    Members
    -------
    i : In(make_valid_only_stream(pixel_width))
        Pixels in raster order.
    is_last_pixel : Out(1)
        The next pixel of `i` completes the frame.
    position : In(make_valid_only_stream(...))
        The `x` and `y` of a block's top left pixel.
    quad : Out(data.ArrayLayout(pixel_width, 4))
        The block's pixels in raster order. A pixel outside the frame is zero.
    """

    read_cycles = PRODUCT_LATENCY + 2
    latency = read_cycles + RegisteredRam.latency + _SELECT_STAGE_COUNT + 1

    def __init__(self, frame_format: FrameFormat, coordinate_shape: Shape) -> None:
        self._format = frame_format
        self._stride = math.ceil(frame_format.width / 2)
        self._depth = self._stride * math.ceil(frame_format.height / 2)
        position = data.StructLayout({"x": coordinate_shape, "y": coordinate_shape})
        super().__init__(
            {
                "i": In(make_valid_only_stream(frame_format.pixel_width)),
                "is_last_pixel": Out(1),
                "position": In(make_valid_only_stream(position)),
                "quad": Out(data.ArrayLayout(frame_format.pixel_width, 4)),
            }
        )

    def _add_write_counter(self, m: Module) -> tuple[Value, Value]:
        """Return the bank and the address of the next pixel of `i`."""
        column, row = add_raster_counter(
            m, "write", self._format.width, self._format.height, self.i.valid
        )
        row_address = Signal(range(self._depth))
        with m.If(self.i.valid & column.is_last & row.is_last):
            m.d.sync += row_address.eq(0)
        with m.Elif(self.i.valid & column.is_last & row.index[0]):
            m.d.sync += row_address.eq(row_address + self._stride)
        m.d.comb += self.is_last_pixel.eq(column.is_last & row.is_last)
        address = (row_address + column.index[1:])[: len(row_address)]
        return Cat(column.index[0], row.index[0]), address

    def _add_bank(
        self, m: Module, name: str, write: dict[str, Value], read_address: Value
    ) -> Value:
        """Add one bank's blocks. Return the pixel at `read_address`, after the multiplexer."""
        write_address = add_delay(m, write["address"], 1, f"{name}_write_address")
        write_data = add_delay(m, write["pixel"], 1, f"{name}_write_data")
        words: list[Value] = []
        for index, first_address in enumerate(range(0, self._depth, BLOCK_PIXELS)):
            # A last block is as deep as the others, so that synthesis maps all of them alike.
            ram = RegisteredRam(len(write_data), min(self._depth, BLOCK_PIXELS))
            m.submodules[f"{name}_block_{index}"] = ram
            is_addressed = write["address"][_BLOCK_ADDRESS_WIDTH:] == first_address // BLOCK_PIXELS
            m.d.sync += ram.write_enable.eq(write["enable"] & is_addressed)
            m.d.comb += [
                ram.write_address.eq(write_address),
                ram.write_data.eq(write_data),
                ram.read_address.eq(read_address),
            ]
            words.append(ram.read_data)

        for stage in range(_SELECT_STAGE_COUNT):
            if len(words) > 1:
                bits = read_address[_BLOCK_ADDRESS_WIDTH + _SELECT_WIDTH * stage :][:_SELECT_WIDTH]
                select = add_delay(m, bits, RegisteredRam.latency + stage, f"{name}_select_{stage}")
                groups = batched(words, 1 << _SELECT_WIDTH, strict=False)
                words = [Value.cast(Array(group)[select]) for group in groups]
            words = [
                add_delay(m, word, 1, f"{name}_word_{stage}_{index}")
                for index, word in enumerate(words)
            ]
        (pixel,) = words
        return pixel

    def _compute_read_addresses(
        self, m: Module, platform: object, pipeline: Pipeline
    ) -> list[Value]:
        """Return each bank's address. It is arbitrary for a pixel outside the frame."""
        x = self.position.payload.x
        y = self.position.payload.y
        (row_address,) = add_products(
            m, platform, pipeline, "row_address", [(y.shift_right(1), Value.cast(self._stride))]
        )
        x = pipeline.align_from(0, x, "x")
        is_odd_row = pipeline.align_from(0, y[0], "is_odd_row")
        # If the block starts at an odd coordinate, its even pixels are in the next row or column.
        rows, columns = pipeline.add_stage(
            row_address=[row_address + Mux(is_odd_row, self._stride, 0), row_address],
            column_address=[x.shift_right(1) + x[0], x.shift_right(1)],
        )
        address_width = (self._depth - 1).bit_length()
        addresses = [(rows[row] + columns[column])[:address_width] for row, column in _PARITIES]
        return list(pipeline.add_stage(read_address=addresses))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write_bank, write_address = self._add_write_counter(m)
        write = {
            "address": add_delay(m, write_address, 1, "write_address"),
            "pixel": add_delay(m, self.i.payload, 1, "write_pixel"),
        }
        pipeline = Pipeline(m, self.position.valid, omit_enables=True)
        banks = []
        for index, address in enumerate(self._compute_read_addresses(m, platform, pipeline)):
            name = f"bank_{index}"
            enable = add_delay(m, self.i.valid & (write_bank == index), 1, f"{name}_write_enable")
            banks.append(self._add_bank(m, name, write | {"enable": enable}, address))
        assert pipeline.latency == self.read_cycles

        def describe_axis(coordinate: Value, length: int, name: str) -> tuple[Value, Value]:
            """Return the coordinate's parity, and whether it and the next one are in the frame."""
            is_inside = Cat(
                (coordinate >= -offset) & (coordinate < length - offset) for offset in (0, 1)
            )
            return (
                add_delay(m, coordinate[0], self.latency - 1, f"{name}_parity"),
                Cat(
                    add_delay(m, flag, self.latency - 1, f"{name}_is_inside_{offset}")
                    for offset, flag in enumerate(is_inside)
                ),
            )

        x_parity, x_inside = describe_axis(self.position.payload.x, self._format.width, "x")
        y_parity, y_inside = describe_axis(self.position.payload.y, self._format.height, "y")
        for index, (row, column) in enumerate(_PARITIES):
            pixel = Array(banks)[Cat(x_parity, y_parity) ^ index]
            m.d.sync += self.quad[index].eq(Mux(y_inside[row] & x_inside[column], pixel, 0))
        return m
