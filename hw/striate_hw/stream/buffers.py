"""Buffers that connect a pipeline that cannot stall to a stream that can.

They use credit-based flow control: the producer reserves space before it starts an item, so no
stall signal has to reach the pipeline's stages.
"""

from amaranth import Cat, Module, Shape, ShapeLike, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..memory.ram import add_ram
from .pipeline import Pipeline

_EXTRA_FIFO_DEPTH = 4
"""Entries beyond the pipeline's latency, which cover the cycles that a credit takes to return."""


def fires(port: stream.Interface) -> Value:
    """Return whether `port` transfers an item in this cycle."""
    return port.valid & port.ready


def make_valid_only_stream(shape: ShapeLike) -> wiring.Signature:
    """Return the signature of a stream that has no backpressure."""
    return stream.Signature(shape, always_ready=True)


def _add_credit_counter(m: Module, capacity: int, reserve: Value, release: Value) -> Value:
    """Return a register that is high while fewer than `capacity` credits are reserved."""
    credit_count = Signal(range(capacity + 1), init=capacity)
    credit_available = Signal(init=1)
    with m.If(reserve & ~release):
        m.d.sync += [
            credit_count.eq(credit_count - 1),
            credit_available.eq(credit_count != 1),
        ]
    with m.Elif(release & ~reserve):
        m.d.sync += [
            credit_count.eq(credit_count + 1),
            credit_available.eq(1),
        ]
    return credit_available


class CreditFifo(wiring.Component):
    """A FIFO for the end of a pipeline. It sustains one item per cycle, with a latency of 2.

    Parameters
    ----------
    shape : ShapeLike
        The shape of an item.
    latency : int
        The pipeline's latency in cycles, which sets the depth.

    Members
    -------
    has_credit : Out(1)
        Another item may enter the pipeline.
    reserve : In(1)
        An item enters the pipeline in this cycle. Raise it only while `has_credit` is high.
    i : In(make_valid_only_stream(shape))
        The pipeline's output.
    o : Out(stream.Signature(shape))
        The same items, in order.
    """

    def __init__(self, shape: ShapeLike, latency: int) -> None:
        self._depth = latency + _EXTRA_FIFO_DEPTH
        self._width = Shape.cast(shape).width
        super().__init__(
            {
                "has_credit": Out(1),
                "reserve": In(1),
                "i": In(make_valid_only_stream(shape)),
                "o": Out(stream.Signature(shape)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.fifo = fifo = SyncFIFOBuffered(width=self._width, depth=self._depth)
        m.d.comb += [
            self.has_credit.eq(_add_credit_counter(m, self._depth, self.reserve, fires(self.o))),
            fifo.w_en.eq(self.i.valid),
            fifo.w_data.eq(self.i.payload),
            fifo.r_en.eq(self.o.ready),
            self.o.valid.eq(fifo.r_rdy),
            self.o.payload.eq(fifo.r_data),
        ]
        return m


def add_output_fifo(
    m: Module, pipeline: Pipeline, value: Value, reserve: Value, output: stream.Interface
) -> Value:
    """Send `value`, from the last stage of `pipeline`, through a CreditFifo to `output`.

    `reserve` is high when an item enters the pipeline. Returns the FIFO's `has_credit`.
    """
    m.submodules.output = fifo = CreditFifo(output.payload.shape(), pipeline.latency)
    m.d.comb += [
        fifo.reserve.eq(reserve),
        fifo.i.valid.eq(pipeline.valid),
        fifo.i.payload.eq(value),
    ]
    wiring.connect(m, fifo.o, wiring.flipped(output))
    return fifo.has_credit


class LineBuffer(wiring.Component):
    """A reorder buffer: it accepts the items of each line in any order, and outputs them in order.

    The latency from a line's last input to its first output is 5 cycles. The rest follow at one
    per cycle while `o.ready` is high.

    Parameters
    ----------
    shape : ShapeLike
        The shape of an item.
    size : int
        Items per line, a power of two.
    line_count : int
        The capacity in lines, a power of two.

    Members
    -------
    has_credit : Out(1)
        There is space for another line.
    reserve : In(1)
        Pulse it before each line, and only while `has_credit` is high.
    i : In(make_valid_only_stream(...))
        An item's `value`, and its `index` in the line.
    o : Out(stream.Signature(shape))
        The values, by increasing index.
    """

    def __init__(self, shape: ShapeLike, size: int, line_count: int) -> None:
        self._shape = shape
        self._size = size
        self._line_count = line_count
        item = data.StructLayout({"index": range(size), "value": shape})
        super().__init__(
            {
                "has_credit": Out(1),
                "reserve": In(1),
                "i": In(make_valid_only_stream(item)),
                "o": Out(stream.Signature(shape)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        index_width = exact_log2(self._size)
        depth = self._size * self._line_count
        write, read = add_ram(m, "lines", self._shape, depth)
        # Each counter has one bit more than an address, to distinguish full from empty.
        write_count = Signal(exact_log2(depth) + 1)
        read_count = Signal.like(write_count)
        read_enable = Signal()

        m.d.comb += [
            write.en.eq(self.i.valid),
            write.addr.eq(Cat(self.i.payload.index, write_count[index_width:])),
            write.data.eq(self.i.payload.value),
        ]
        with m.If(self.i.valid):
            m.d.sync += write_count.eq(write_count + 1)

        pipeline = Pipeline(m, read_enable)
        value = pipeline.read_ram(read, read_count, "value")
        output_has_credit = add_output_fifo(m, pipeline, value, read_enable, self.o)
        has_complete_line = write_count[index_width:] != read_count[index_width:]
        m.d.comb += read_enable.eq(output_has_credit & has_complete_line)
        with m.If(read_enable):
            m.d.sync += read_count.eq(read_count + 1)

        line_released = read_enable & read_count[:index_width].all()
        has_credit = _add_credit_counter(m, self._line_count, self.reserve, line_released)
        m.d.comb += self.has_credit.eq(has_credit)
        return m
