"""Block matching of the query's patch against an entry's. The model is `compare_patches`."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.recognition.verification import (
    BLOCK_SIZE,
    CENTRAL_BLOCKS,
    MAX_GRADIENT,
    PATCH_SIZE,
    SAMPLED_SIZE,
    SEARCH_RADIUS,
)

from ..dsp.arithmetic import select_minimum
from ..memory.ram import add_lut_ram, add_ram, make_table_port
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from ..stream.sliding_window import add_shift_register
from .patch_sampler import GRADIENT, PATCH_OFFSET, PATCH_PIXEL

_WINDOW_SIZE = 2 * SEARCH_RADIUS + 1
_MAX_PIXEL_SUM = 4 * MAX_GRADIENT
_BLOCK_SUM = range(_MAX_PIXEL_SUM * BLOCK_SIZE**2 + 1)
_PATCH_SUM = range(_MAX_PIXEL_SUM * PATCH_SIZE**2 + 1)
_INDEX_BITS = exact_log2(PATCH_SIZE)
_BLOCK_BITS = exact_log2(BLOCK_SIZE)
MISMATCH = data.StructLayout({"difference": _PATCH_SUM, "energy": _PATCH_SUM})
"""`difference` is the total of each block's minimum sum of absolute differences. `energy` is the
sum of both patches' gradient magnitudes over the same blocks."""
MISMATCHES = data.StructLayout({"whole": MISMATCH, "central": MISMATCH})
"""`whole` covers every block of the patch, and `central` only CENTRAL_BLOCKS on both axes."""
# The entry is read at the input's column and row, which lead the query's pixel by PATCH_OFFSET.
assert SEARCH_RADIUS == PATCH_OFFSET


def _delay_sums_by_row(m: Module, starts_block: Value, sums: Value) -> Value:
    """Return a block's sums from the previous row, in the cycle in which `starts_block` is high.

    In that cycle `sums` belongs to the previous block, so the circular buffer holds all but one of
    a row's blocks.
    """
    word_count = PATCH_SIZE // BLOCK_SIZE - 1
    block_address = Signal(range(word_count))
    with m.If(starts_block):
        m.d.sync += block_address.eq(Mux(block_address == word_count - 1, 0, block_address + 1))
    return add_lut_ram(m, "block_sums", starts_block, block_address, sums)


class BlockMatcher(wiring.Component):
    """Compares the query's gradient patch with a stored patch, block by block.

    It accepts one pixel per cycle and tests all 25 displacements in parallel. The latency from a
    patch's last pixel to `o` is 14 cycles. It uses no multipliers, and half a block RAM per entry.

    Parameters
    ----------
    entry_count : int
        The number of stored patches.
    low_area : bool
        Store the blocks' sums in a single-port RAM, which takes half the LUTs on a Xilinx device.

    Members
    -------
    patches : In(make_table_port(32, entry_count * PATCH_SIZE**2 // 4))
        Writes each entry's patch in raster order, four GRADIENT values per word. Write it only
        between queries.
    i : In(make_valid_only_stream(PATCH_PIXEL))
        The query's patch, in raster order.
    entry : In(range(entry_count))
        The entry with which the current item of `i` is compared.
    o : Out(make_valid_only_stream(MISMATCHES))
        One item per patch.
    """

    def __init__(self, entry_count: int, low_area: bool = False) -> None:
        self._low_area = low_area
        self._word_count = entry_count * PATCH_SIZE**2 // 4
        super().__init__(
            {
                "patches": In(make_table_port(32, self._word_count)),
                "i": In(make_valid_only_stream(PATCH_PIXEL)),
                "entry": In(range(entry_count)),
                "o": Out(make_valid_only_stream(MISMATCHES)),
            }
        )

    def _gather_window(self, m: Module) -> tuple[Pipeline, list[data.View]]:
        """Return the entry's 5x5 gradients around the query's pixel; zero outside the patch."""
        write, read = add_ram(m, "patches", 32, self._word_count)
        write_pipeline = Pipeline(m, self.patches.valid, "write")
        request = write_pipeline.add_stage(write_request=self.patches.payload)
        m.d.comb += [
            write.en.eq(write_pipeline.valid),
            write.addr.eq(request.address),
            write.data.eq(request.data),
        ]

        column, row = self.i.payload.column, self.i.payload.row
        pipeline = Pipeline(m, self.i.valid, "window")
        address = pipeline.add_stage(
            address=Cat(column[2:_INDEX_BITS], row[:_INDEX_BITS], self.entry)
        )
        word = pipeline.read_ram(read, address, "patch_word")
        column = pipeline.align_from(0, column, "column")
        row = pipeline.align_from(0, row, "row")
        is_inside = ~column[_INDEX_BITS] & ~row[_INDEX_BITS]
        newest, column, is_first_row = pipeline.add_stage(
            newest=Mux(is_inside, word.word_select(column[:2], GRADIENT.size), 0),
            column=column,
            is_first_row=~row.any(),
        )
        lines = Signal(GRADIENT.size * (_WINDOW_SIZE - 1))
        history = Mux(is_first_row, 0, add_lut_ram(m, "lines", pipeline.valid, column, lines))
        pixels = data.ArrayLayout(GRADIENT, _WINDOW_SIZE)(Cat(newest, history))
        m.d.comb += lines.eq(pixels)
        window = [
            tap
            for index, pixel in enumerate(pixels)
            for tap in add_shift_register(m, pipeline.valid, pixel, _WINDOW_SIZE, f"window_{index}")
        ]
        pipeline.skip_stages(1)
        return pipeline, window

    def _sum_blocks(self, m: Module) -> tuple[Pipeline, list[Value], Value, Value]:
        """Return a pipeline with one item per block, the block's sums, and its x and y.

        The sums are the absolute differences at each displacement, followed by the energy.
        """
        window_pipeline, window = self._gather_window(m)
        pixel = window_pipeline.align_from(0, self.i.payload, "query_pixel")
        is_inside = (pixel.column >= PATCH_OFFSET) & (pixel.row >= PATCH_OFFSET)
        pipeline = Pipeline(m, window_pipeline.valid & is_inside, "pixel")
        query = pixel.gradient
        centre = window[len(window) // 2]
        differences = [[query[axis] - entry[axis] for axis in range(2)] for entry in window]
        differences, gradients, x, y = pipeline.add_stage(
            difference=differences,
            gradient=[*query, *centre],
            x=(pixel.column - PATCH_OFFSET)[:_INDEX_BITS],
            y=(pixel.row - PATCH_OFFSET)[:_INDEX_BITS],
        )

        def add_magnitudes(first: Value, second: Value) -> Value:
            """Return abs(first) + abs(second), minus 1 if `second` is negative.

            Inverting a negative value makes it one too small. The carry input corrects `first`.
            """
            low, high = (
                value[:-1] ^ value[-1].replicate(len(value) - 1) for value in (first, second)
            )
            return (Cat(1, low) + Cat(first[-1], high))[1:]

        # The accumulator adds each `carry`, which corrects the second magnitude of its `term`.
        terms, carries, energy, x, y = pipeline.add_stage(
            term=[add_magnitudes(*pair) for pair in differences],
            carry=[second[-1] for _, second in differences],
            energy=Value.cast(sum(abs(gradient) for gradient in gradients))[:5],
            x=x,
            y=y,
        )
        sums = Signal(data.ArrayLayout(_BLOCK_SUM, len(terms) + 1), reset_less=True)
        store_enable = Signal()
        stored_x = Signal.like(x, reset_less=True)
        stored_y = Signal.like(y, reset_less=True)
        # `sums` accumulates along one row of a block. The RAM holds it until the block's next row.
        if self._low_area:
            stored = _delay_sums_by_row(m, pipeline.valid & ~x[:_BLOCK_BITS].any(), sums.as_value())
        else:
            write_address = stored_x[_BLOCK_BITS:]
            stored = add_lut_ram(
                m, "block_sums", store_enable, write_address, sums.as_value(), x[_BLOCK_BITS:]
            )
        m.d.sync += store_enable.eq(pipeline.valid & x[:_BLOCK_BITS].all())
        with m.If(pipeline.valid):
            m.d.sync += [stored_x.eq(x), stored_y.eq(y)]
            for total, upper_rows_sum, term, carry in zip(
                sums, sums.shape()(stored), [*terms, energy], [*carries, 0], strict=True
            ):
                base = Mux(
                    x[:_BLOCK_BITS].any(), total, Mux(y[:_BLOCK_BITS].any(), upper_rows_sum, 0)
                )
                m.d.sync += total.eq((Cat(1, base) + Cat(carry, term))[1:])
        blocks = Pipeline(m, store_enable & stored_y[:_BLOCK_BITS].all(), "block")
        return blocks, list(sums), stored_x[_BLOCK_BITS:], stored_y[_BLOCK_BITS:]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pipeline, (*differences, energy), x, y = self._sum_blocks(m)
        is_central = x.matches(*CENTRAL_BLOCKS) & y.matches(*CENTRAL_BLOCKS)
        block = {
            "energy": energy,
            "is_central": is_central,
            "is_first": ~Cat(x, y).any(),
            "is_last": Cat(x, y).all(),
        }
        while len(differences) > 1:
            pairs = [differences[first : first + 2] for first in range(0, len(differences), 2)]
            minima = [select_minimum(pair[0], pair[-1]) for pair in pairs]
            differences, block = pipeline.add_stage(minimum=minima, block=block)
        energy, is_central, is_first, is_last = block.values()

        result = self.o.payload
        with m.If(pipeline.valid):
            for mismatch, is_included in ((result.whole, 1), (result.central, is_central)):
                for total, term in (
                    (mismatch.difference, differences[0]),
                    (mismatch.energy, energy),
                ):
                    m.d.sync += total.eq(Mux(is_first, 0, total) + Mux(is_included, term, 0))
        m.d.sync += self.o.valid.eq(pipeline.valid & is_last)
        return m


def is_last_pixel(pixel: data.View) -> Value:
    return (pixel.column == SAMPLED_SIZE - 1) & (pixel.row == SAMPLED_SIZE - 1)
