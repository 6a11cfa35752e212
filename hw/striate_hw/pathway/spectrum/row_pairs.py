"""The input buffer of the 2-D FFT, which transforms two real rows as one complex line."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.pathway.log_filter import LOG_WIDTH
from striate_model.pathway.spectrum import INPUT_GUARD_BITS
from striate_model.settings import get_size_bits

from ...stream.buffers import LineBuffer, fires, make_valid_only_stream
from ...stream.pipeline import Pipeline
from ..ring_weight import WEIGHTED_SAMPLE

_PAIR_CAPACITY = 2


class RowPairBuffer(wiring.Component):
    """Buffers rows, and outputs each even row in parallel with the odd row after it.

    The latency from `read_enable` to `o` is 2 cycles. It uses no multipliers.

    Parameters
    ----------
    size : int
        Samples per row.

    Members
    -------
    i : In(stream.Signature(WEIGHTED_SAMPLE))
        Samples in raster order.
    has_pair : Out(1)
        Both rows of a pair are complete, so they can be read in `size` consecutive cycles.
    read_enable : In(1)
        Reads the next column of the pair.
    o : Out(make_valid_only_stream(...))
        The even row's sample and the odd row's sample. Each is extended by INPUT_GUARD_BITS low
        bits, and then shifted right by its `shift`.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        sample_pair = data.ArrayLayout(signed(LOG_WIDTH + INPUT_GUARD_BITS), 2)
        super().__init__(
            {
                "i": In(stream.Signature(WEIGHTED_SAMPLE)),
                "has_pair": Out(1),
                "read_enable": In(1),
                "o": Out(make_valid_only_stream(sample_pair)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.even_rows = even_rows = LineBuffer(WEIGHTED_SAMPLE, self._size, _PAIR_CAPACITY)
        m.submodules.odd_rows = odd_rows = LineBuffer(WEIGHTED_SAMPLE, self._size, _PAIR_CAPACITY)
        input_index = Signal(get_size_bits(self._size) + 1)  # within a pair of rows

        x = input_index[:-1]
        is_odd_row = input_index[-1]
        has_credit = Mux(is_odd_row, odd_rows.has_credit, even_rows.has_credit)
        m.d.comb += self.i.ready.eq(x.any() | has_credit)
        with m.If(fires(self.i)):
            m.d.sync += input_index.eq(input_index + 1)
        for parity, buffer in enumerate((even_rows, odd_rows)):
            write_enable = fires(self.i) & (is_odd_row == parity)
            m.d.comb += [
                buffer.reserve.eq(write_enable & ~x.any()),
                buffer.i.valid.eq(write_enable),
                buffer.i.payload.eq(Cat(x, self.i.payload)),
                buffer.o.ready.eq(self.read_enable),
            ]

        pipeline = Pipeline(m, self.read_enable)
        samples = pipeline.add_stage(sample=[even_rows.o.payload, odd_rows.o.payload])
        shifted = pipeline.add_stage(
            shifted=[
                sample.value.shift_left(INPUT_GUARD_BITS) >> sample.shift for sample in samples
            ]
        )
        m.d.comb += [
            self.has_pair.eq(odd_rows.o.valid),
            self.o.valid.eq(pipeline.valid),
            self.o.payload.eq(Cat(shifted)),
        ]
        return m
