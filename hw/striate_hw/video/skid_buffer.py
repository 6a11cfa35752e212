"""A register slice for a stream."""

from amaranth import Module, Mux, ShapeLike, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..stream.buffers import fires


class SkidBuffer(wiring.Component):
    """Passes one item per cycle, with a latency of 1 cycle. Every output is a register.

    Parameters
    ----------
    shape : ShapeLike
        The shape of an item.

    Members
    -------
    i : In(stream.Signature(shape))
        `ready` is low during reset.
    o : Out(stream.Signature(shape))
        `payload` is zero until the first item, and changes only to another item.
    """

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        spare = Signal.like(self.i.payload, reset_less=True)
        has_spare = Signal()
        has_item = has_spare | fires(self.i)
        is_stalled = self.o.valid & ~self.o.ready

        with m.If(self.i.ready):
            m.d.sync += spare.eq(self.i.payload)
        with m.If(has_item & ~is_stalled):
            m.d.sync += self.o.payload.eq(Mux(has_spare, spare, self.i.payload))
        m.d.sync += [
            self.o.valid.eq(has_item | is_stalled),
            has_spare.eq(has_item & is_stalled),
            self.i.ready.eq(~(has_item & is_stalled)),
        ]
        return m
