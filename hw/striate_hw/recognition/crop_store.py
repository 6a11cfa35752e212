"""The normalised crop: the logic that writes it, and the double buffer that holds it."""

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.map_format import REDUCED_FORMAT
from striate_model.recognition.normalisation import CROP_SIZE, GAIN_FRACTION, OBJECT_LEVEL

from ..dsp.arithmetic import make_partial_products
from ..memory.frame_store import FrameStore, make_quad_port
from ..memory.ram import add_lut_ram, add_ram
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from .frame_sampler import SAMPLE

CROP_PIXEL = data.StructLayout({"x": range(CROP_SIZE), "y": range(CROP_SIZE), "value": 8})
"""The unsigned luminance `value` of the crop's pixel in column `x` and row `y`."""
CONTRAST_MAP = data.StructLayout({"mean": 8, "gain": 8, "is_darker": 1, "is_blank": 1})
"""A sample becomes OBJECT_LEVEL + gain * (luma - mean), clamped to 8 bits.

`gain` has GAIN_FRACTION fraction bits. The rim of an object that `is_darker` than its background is
clamped to OBJECT_LEVEL. With `is_blank`, every sample becomes 0.
"""


class CropWriter(wiring.Component):
    """Normalises the brightness of a grid of samples, and averages each 2x2 into a crop pixel.

    Samples without `is_selected` count as 0. It accepts one sample per cycle, and the latency from
    the last sample of a 2x2 group to its pixel is 9 cycles. The multiplication is in LUTs.

    Members
    -------
    contrast : In(CONTRAST_MAP)
        Must be constant during a grid.
    i : In(make_valid_only_stream(SAMPLE))
        A grid of 2 * CROP_SIZE samples per side, in raster order.
    o : Out(make_valid_only_stream(CROP_PIXEL))
        The crop, in raster order.
    done : Out(1)
        Pulses with the last pixel.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "contrast": In(CONTRAST_MAP),
                "i": In(make_valid_only_stream(SAMPLE)),
                "o": Out(make_valid_only_stream(CROP_PIXEL)),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sample, contrast = self.i.payload, self.contrast
        pipeline = Pipeline(m, self.i.valid, "sample")
        deviation = pipeline.add_stage(deviation=sample.luma - contrast.mean)
        (product,) = pipeline.add_adder_trees(
            [make_partial_products(deviation, contrast.gain)], width=17, name="product"
        )
        is_selected = pipeline.align_from(0, sample.is_selected, "is_selected")
        is_interior = pipeline.align_from(0, sample.is_interior, "is_interior")
        value, maximum, is_selected = pipeline.add_stage(
            value=product.shift_right(GAIN_FRACTION) + OBJECT_LEVEL,
            maximum=Mux(contrast.is_darker & ~is_interior, OBJECT_LEVEL, 255),
            is_selected=is_selected & ~contrast.is_blank,
        )
        clamped = Mux(value > maximum, maximum, value)[:8]
        value = pipeline.add_stage(clamped=Mux(is_selected & ~value[-1], clamped, 0))

        column = pipeline.align_from(0, sample.column, "column")
        row = pipeline.align_from(0, sample.row, "row")
        previous_value = Signal(8, reset_less=True)
        with m.If(pipeline.valid):
            m.d.sync += previous_value.eq(value)
        pairs = Pipeline(m, pipeline.valid & column[0], "pair")
        pair_sum, x, row = pairs.add_stage(pair_sum=previous_value + value, x=column[1:], row=row)
        upper_sum = add_lut_ram(m, "upper_sums", pairs.valid, x, pair_sum)
        pixels = Pipeline(m, pairs.valid & row[0], "pixel")
        upper_sum, pair_sum, x, y = pixels.add_stage(
            upper_sum=upper_sum, lower_sum=pair_sum, x=x, y=row[1:]
        )
        m.d.comb += [
            self.o.payload.eq(pixels.add_stage(pixel=Cat(x, y, (upper_sum + pair_sum)[2:]))),
            self.o.valid.eq(pixels.valid),
        ]
        is_last = (self.o.payload.x == CROP_SIZE - 1) & (self.o.payload.y == CROP_SIZE - 1)
        m.d.comb += self.done.eq(self.o.valid & is_last)
        return m


class CropStore(wiring.Component):
    """A double buffer of crops: the normaliser writes one while the pathway reads the other.

    It serves one write and one read per cycle. The read latency is FrameStore.QUAD_LATENCY cycles.
    It uses no multipliers, and four block RAMs.

    Members
    -------
    write : In(make_valid_only_stream(CROP_PIXEL))
        Writes the back buffer.
    quads : In(make_quad_port(REDUCED_FORMAT.size))
        Reads 2x2 pixels of the front buffer, as from a FrameStore. A pixel's mask bit is clear
        outside the crop.
    swap : In(1)
        A pulse exchanges the two buffers. No read may be in flight.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "write": In(make_valid_only_stream(CROP_PIXEL)),
                "quads": In(make_quad_port(REDUCED_FORMAT.size)),
                "swap": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        read_buffer = Signal()
        m.d.sync += read_buffer.eq(read_buffer ^ self.swap)
        pixel, quads = self.write.payload, self.quads
        pipeline = Pipeline(m, quads.read)
        # Each parity of column and row has a bank. Of the coordinates n and n + 1, the even one is
        # at address (n + 1) // 2 and the odd one at n // 2.
        columns, rows, corner = pipeline.add_stage(
            column=[(quads.x + 1)[: len(quads.x)], quads.x],
            row=[(quads.y + 1)[: len(quads.y)], quads.y],
            corner=Cat(quads.x[0], quads.y[0]),
        )
        pixels = []
        are_inside = []
        for bank in range(4):
            x, y = columns[bank % 2][1:], rows[bank // 2][1:]
            write, read = add_ram(m, f"bank_{bank}", 8, 2 << len(x) + len(y))
            m.d.comb += [
                write.en.eq(self.write.valid & (Cat(pixel.x[0], pixel.y[0]) == bank)),
                write.addr.eq(Cat(pixel.x[1:], pixel.y[1:], ~read_buffer)),
                write.data.eq(pixel.value),
                read.en.eq(pipeline.valid),
                read.addr.eq(Cat(x, y, read_buffer)),
            ]
            pixels.append(read.data)
            are_inside.append((x < CROP_SIZE // 2) & (y < CROP_SIZE // 2))
        are_inside, corner = pipeline.add_stage(is_inside=are_inside, corner=corner)
        cells, corner = pipeline.add_stage(
            cell=[Cat(*cell) for cell in zip(pixels, are_inside, strict=True)], corner=corner
        )
        quad = pipeline.add_stage(quad=Cat(Array(cells)[corner ^ index] for index in range(4)))
        m.d.comb += quads.cells.eq(pipeline.add_stage(output_quad=quad))
        assert pipeline.latency == FrameStore.QUAD_LATENCY
        return m
