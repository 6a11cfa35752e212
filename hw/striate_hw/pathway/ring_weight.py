"""The ring weighting, which scales each ring of the log-polar map."""

from amaranth import Cat, Module, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.pathway.log_filter import LOG_WIDTH
from striate_model.pathway.ring_weight import MANTISSA_FRACTION, MANTISSA_WIDTH, SHIFT_WIDTH
from striate_model.settings import get_size_bits

from ..dsp.arithmetic import round_shift, truncate_signed
from ..memory.ram import add_ram, connect_table, make_table_port
from ..stream.buffers import fires
from ..stream.pipeline import Pipeline

RING_WEIGHT = data.StructLayout({"mantissa": MANTISSA_WIDTH, "shift": SHIFT_WIDTH})
"""The weight `mantissa / 2**shift`. `mantissa` has MANTISSA_FRACTION fraction bits, and is <= 1."""
WEIGHTED_SAMPLE = data.StructLayout({"value": signed(LOG_WIDTH), "shift": SHIFT_WIDTH})
"""The number `value / 2**shift`. The consumer applies `shift`, so that no precision is lost."""


class RingWeight(wiring.Component):
    """Multiplies each row of a `size` x `size` map by that row's weight.

    It processes one sample per cycle, with a latency of 4 cycles, and uses one multiplier.

    Parameters
    ----------
    size : int
        The number of rings, and of samples per ring.

    Members
    -------
    i : In(stream.Signature(signed(LOG_WIDTH)))
        Samples in raster order.
    table : In(make_table_port(RING_WEIGHT, size))
        One weight per row. Write it only between frames.
    o : Out(stream.Signature(WEIGHTED_SAMPLE))
        Each sample times the weight's `mantissa`, rounded, with the weight's `shift`.
    """

    def __init__(self, size: int = 256) -> None:
        self._size = size
        self._size_bits = get_size_bits(size)
        super().__init__(
            {
                "i": In(stream.Signature(signed(LOG_WIDTH))),
                "table": In(make_table_port(RING_WEIGHT, size)),
                "o": Out(stream.Signature(WEIGHTED_SAMPLE)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = add_ram(m, "weights", RING_WEIGHT, self._size)
        connect_table(m, write, self.table)

        sample_index = Signal(2 * self._size_bits)
        ring_index = sample_index[self._size_bits :]
        with m.If(fires(self.i)):
            m.d.sync += sample_index.eq(sample_index + 1)

        pipeline = Pipeline.with_backpressure(m, self.i.valid, self.o)
        weight, sample = pipeline.read_ram(read, ring_index, "weight", sample=self.i.payload)
        product, shift = pipeline.add_stage(product=sample * weight.mantissa, shift=weight.shift)
        rounded = truncate_signed(round_shift(product, MANTISSA_FRACTION), LOG_WIDTH)
        weighted = pipeline.add_stage(weighted=Cat(rounded, shift))
        m.d.comb += [
            self.i.ready.eq(pipeline.advance),
            self.o.valid.eq(pipeline.valid),
            self.o.payload.eq(weighted),
        ]
        return m
