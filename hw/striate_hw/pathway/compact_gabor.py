"""The reduced map's Gabor core. `striate_model.pathway.compact_gabor` explains the method."""

from collections.abc import Callable

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.pathway.compact_gabor import RADIUS, TAPS, WEIGHT_COUNT
from striate_model.pathway.gabor import ENERGY_WIDTH, ROUNDED_BITS
from striate_model.pathway.gabor_fold import INPUT_WIDTH, OPERAND_WIDTH, WEIGHT_WIDTH
from striate_model.settings import get_size_bits
from striate_model.validation import check_argument

from ..dsp.arithmetic import round_shift, select_maximum, truncate_signed
from ..memory.ram import add_ram, connect_table, make_table_port
from ..stream.pipeline import Pipeline
from ..stream.sliding_window import SlidingWindowBuffer, add_shift_register
from .gabor.passes import SQUARED_ENERGY_WIDTH, SUM_WIDTH, connect_row_buffers, output_energy

_WEIGHTS = data.ArrayLayout(signed(WEIGHT_WIDTH), WEIGHT_COUNT)
"""One orientation's weights: the centre, the real part of each tap, then each imaginary part."""


def list_operands(get_pixel: Callable[[int, int], Value]) -> list[Value]:
    """Return the value that each weight multiplies, given the pixel at each offset (x, y)."""
    pairs = [(get_pixel(x, y), get_pixel(-x, -y)) for x, y in TAPS]
    return [
        get_pixel(0, 0),
        *(pixel + opposite for pixel, opposite in pairs),
        *(pixel - opposite for pixel, opposite in pairs),
    ]


def _compute_squares(
    pipeline: Pipeline, window: list[list[Value]], weights: data.View
) -> list[Value]:
    """Return the squares of the real and the imaginary part of the response to `window`."""
    # The shift registers hold the newest column first, so x decreases with their index.
    operands = pipeline.add_stage(
        operand=list_operands(lambda x, y: window[RADIUS + y][RADIUS - x])
    )
    products = pipeline.add_stage(
        product=[operand * weight for operand, weight in zip(operands, weights, strict=True)]
    )
    real_count = len(TAPS) + 1
    parts = pipeline.add_adder_trees(
        [products[:real_count], products[real_count:]], SUM_WIDTH, name="product_sum"
    )
    parts = pipeline.add_stage(
        response=[truncate_signed(round_shift(part, ROUNDED_BITS), OPERAND_WIDTH) for part in parts]
    )
    return list(pipeline.add_stage(square=[(part * part)[:SQUARED_ENERGY_WIDTH] for part in parts]))


class CompactGabor(wiring.Component):
    """Computes the largest Gabor energy at each pixel, with one pass per row and orientation.

    The window is 7x7, and columns wrap. It processes one pixel and orientation per cycle, and uses
    39 multipliers. The latency from the last input that a row needs to its first output is 46
    cycles, plus one pass for each orientation after the first.

    Change `table`, `groups` and `rows` only between frames.

    Parameters
    ----------
    size : int
        Pixels per row.
    max_orientations : int
        The capacity of `table`, at least 1.

    Members
    -------
    i : In(stream.Signature(signed(INPUT_WIDTH)))
        `rows + 6` rows in raster order, of which three at each end are margin.
    table : In(make_table_port(WEIGHT_WIDTH, max_orientations * WEIGHT_COUNT))
        The words of `make_compact_bank`, whose scale prevents overflow.
    groups : In(range(max_orientations + 1))
        The number of orientations in use, at least 1.
    rows : In(range(size + 1))
        The number of output rows per frame.
    o : Out(stream.Signature(ENERGY_WIDTH))
        The unsigned energies in raster order.
    """

    def __init__(self, size: int = 64, max_orientations: int = 4) -> None:
        check_argument(
            max_orientations >= 1, f"max_orientations must be at least 1, not {max_orientations}"
        )
        self._size = 1 << get_size_bits(size)
        self._max_orientations = max_orientations
        super().__init__(
            {
                "i": In(stream.Signature(signed(INPUT_WIDTH))),
                "table": In(make_table_port(WEIGHT_WIDTH, max_orientations * WEIGHT_COUNT)),
                "groups": In(range(max_orientations + 1)),
                "rows": In(range(size + 1)),
                "o": Out(stream.Signature(ENERGY_WIDTH)),
            }
        )

    def _fetch_weights(
        self, m: Module, window_buffer: SlidingWindowBuffer, swap: Value
    ) -> tuple[data.View, Value]:
        """Return the weights in use, and whether the next orientation's are ready for `swap`."""
        write, read = add_ram(m, "table", WEIGHT_WIDTH, self._max_orientations * WEIGHT_COUNT)
        connect_table(m, write, self.table)
        weights = Signal(_WEIGHTS, reset_less=True)
        next_weights = Signal(_WEIGHTS.size, reset_less=True)
        address = Signal(len(read.addr))
        orientation = Signal(len(self.groups))
        words_remaining = Signal(range(WEIGHT_COUNT + 1), init=WEIGHT_COUNT)
        is_ready = Signal()

        pipeline = Pipeline(m, words_remaining.any() & ~window_buffer.idle, "fetch")
        with m.If(pipeline.valid):
            m.d.sync += [address.eq(address + 1), words_remaining.eq(words_remaining - 1)]
        word, is_last_word = pipeline.read_ram(
            read, address, "word", is_last_word=words_remaining == 1
        )
        with m.If(pipeline.valid):
            m.d.sync += [
                next_weights.eq(Cat(next_weights[WEIGHT_WIDTH:], word)),
                is_ready.eq(is_last_word),
            ]
        with m.If(window_buffer.pass_started):
            m.d.sync += is_ready.eq(0)
        with m.If(swap):
            m.d.sync += [
                weights.eq(next_weights),
                words_remaining.eq(WEIGHT_COUNT),
                orientation.eq(orientation + 1),
            ]
        with m.If((swap & (orientation + 1 == self.groups)) | window_buffer.idle):
            m.d.sync += [orientation.eq(0), address.eq(0), words_remaining.eq(WEIGHT_COUNT)]
        with m.If(window_buffer.idle):
            m.d.sync += is_ready.eq(0)
        return weights, is_ready

    def _update_maximum(
        self, m: Module, pipeline: Pipeline, energy: Value, tag: data.View
    ) -> tuple[Value, data.View]:
        """Return the pixel's largest squared energy in this and earlier passes, and its `tag`."""
        write, read = add_ram(m, "maxima", SQUARED_ENERGY_WIDTH, self._size)
        m.d.comb += [
            read.addr.eq(tag.centre_x),
            read.en.eq(pipeline.valid),
        ]
        energy, tag = pipeline.add_stage(energy=energy, tag=tag)
        energy, previous_maximum, tag = pipeline.add_stage(
            energy=energy, previous_maximum=Mux(tag.is_first_pass, 0, read.data), tag=tag
        )
        maximum, tag = pipeline.add_stage(maximum=select_maximum(energy, previous_maximum), tag=tag)
        m.d.comb += [
            write.en.eq(pipeline.valid),
            write.addr.eq(tag.centre_x),
            write.data.eq(maximum),
        ]
        return maximum, tag

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.window_buffer = window_buffer = SlidingWindowBuffer(
            signed(INPUT_WIDTH),
            self._size,
            RADIUS,
            replicate=False,
            max_pass_count=self._max_orientations,
        )
        columns = window_buffer.o
        tag = columns.payload.tag

        # The next orientation's weights take effect with the first operands of its pass.
        pass_start = Pipeline(m, columns.valid & tag.starts_pass, "pass_start")
        pass_start.skip_stages(1)
        weights, has_weights = self._fetch_weights(m, window_buffer, pass_start.valid)
        output_buffer = connect_row_buffers(m, self, window_buffer, has_weights)

        window = [
            add_shift_register(m, columns.valid, pixel, 2 * RADIUS + 1, name=f"window_{row}")
            for row, pixel in enumerate(columns.payload.column)
        ]
        pipeline = Pipeline(m, columns.valid & tag.window_valid)
        pipeline.skip_stages(1)  # the shift registers
        real_square, imag_square = _compute_squares(pipeline, window, weights)
        energy = (real_square + imag_square)[:SQUARED_ENERGY_WIDTH]
        maximum, tag = self._update_maximum(m, pipeline, energy, pipeline.align_from(0, tag, "tag"))
        output_energy(m, pipeline.valid, maximum, tag, output_buffer)
        return m
