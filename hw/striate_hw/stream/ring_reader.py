"""The read side of a circular buffer in block RAM."""

from amaranth import Module, Signal, Value
from amaranth.lib import stream
from amaranth.lib.memory import ReadPort

from .pipeline import Pipeline


def add_ring_reader(
    m: Module, read: ReadPort, end_address: Value, output: stream.Interface
) -> Signal:
    """Send a circular buffer's words before `end_address` to `output`. Returns the read address."""
    read_address = Signal.like(end_address, name="read_address")
    has_word = read_address != end_address
    pipeline = Pipeline.with_backpressure(m, has_word, output)
    word = pipeline.read_ram(read, read_address, "word")
    with m.If(has_word & pipeline.advance):
        m.d.sync += read_address.eq(read_address + 1)
    m.d.comb += [output.valid.eq(pipeline.valid), output.payload.eq(word)]
    return read_address
