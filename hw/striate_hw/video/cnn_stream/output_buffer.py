"""The output of `cnn_stream`: conversion to pixels, and a FIFO that can absorb the whole chain."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from striate_model.video.cnn_stream import ONE, STATE_SHIFT
from striate_model.video.core import PIXEL_WIDTH

from ...dsp.arithmetic import round_shift
from ...memory.registered_ram import RegisteredRam
from ...stream.buffers import CreditFifo
from ...stream.pipeline import Pipeline
from .layouts import CELL, LINK_LEAD_CYCLES, clamp_value, discard_remainder, make_link_signature

_ENTRY = data.StructLayout({"pixel": PIXEL_WIDTH, "is_in_frame": 1})
_CREDIT_LATENCY = 16
"""An upper bound on this component's part of a credit's round trip, in cycles."""
_RESERVE_LATENCY = 4
"""The number of items that can still be reserved after the one that takes the last credit."""


class OutputBuffer(wiring.Component):
    """Converts states to pixels, and discards flush rows. The latency from `i.item` is 8 cycles.

    Parameters
    ----------
    chain_latency : int
        The cycles from `reserve` to `i.item`, with no gaps. It sets the depth.

    Members
    -------
    state_shift : In(3)
        A pixel shows the state shifted right by this.
    has_credit : Out(1)
        Another item may enter the chain. It is low during reset.
    reserve : In(1)
        An item entered the chain in the previous cycle.
    i : In(make_link_signature(CELL))
    o : Out(stream.Signature(8))
    """

    def __init__(self, chain_latency: int) -> None:
        self._address_width = ceil_log2(chain_latency + _CREDIT_LATENCY + _RESERVE_LATENCY)
        super().__init__(
            {
                "state_shift": In(STATE_SHIFT.width),
                "has_credit": Out(1),
                "reserve": In(1),
                "i": In(make_link_signature(CELL)),
                "o": Out(stream.Signature(PIXEL_WIDTH)),
            }
        )

    def _convert_states(self, m: Module) -> tuple[Signal, Signal]:
        """Return the valid bit and the _ENTRY of each input."""
        pipeline = Pipeline(m, self.i.early_valid, "input", omit_enables=True)
        pipeline.skip_stages(LINK_LEAD_CYCLES)
        value, is_in_frame = pipeline.add_stage(
            value=discard_remainder(self.i.item.cell.state) >> self.state_shift,
            is_in_frame=self.i.item.row.is_in_frame,
        )
        value, is_in_frame = pipeline.add_stage(value=clamp_value(value), is_in_frame=is_in_frame)
        # The cells of a flush row are undefined, and must not reach a port.
        pixel = Mux(is_in_frame, round_shift(ONE - value, 1), 0)[:PIXEL_WIDTH]
        entry = pipeline.add_stage(entry=Cat(pixel, is_in_frame))
        return pipeline.valid, entry

    def elaborate(self, platform: object) -> Module:
        m = Module()
        depth = 1 << self._address_width
        m.submodules.entries = ram = RegisteredRam(_ENTRY.size, depth)
        reserve_count = Signal(self._address_width)
        write_address = Signal(self._address_width)
        read_address = Signal(self._address_width)
        used_count = Signal(self._address_width)
        read_enable = Signal()

        entry_valid, entry = self._convert_states(m)
        m.d.comb += [
            ram.write_enable.eq(entry_valid),
            ram.write_address.eq(write_address),
            ram.write_data.eq(entry),
            ram.read_address.eq(read_address),
        ]
        with m.If(self.reserve):
            m.d.sync += reserve_count.eq(reserve_count + 1)
        with m.If(entry_valid):
            m.d.sync += write_address.eq(write_address + 1)
        with m.If(read_enable):
            m.d.sync += read_address.eq(read_address + 1)
        m.d.sync += [
            used_count.eq(reserve_count - read_address),
            self.has_credit.eq(used_count < depth - _RESERVE_LATENCY),
        ]

        pipeline = Pipeline(m, read_enable, "output", omit_enables=True)
        pipeline.skip_stages(ram.latency)
        m.submodules.fifo = fifo = CreditFifo(_ENTRY, pipeline.latency)
        m.d.comb += [
            read_enable.eq(fifo.has_credit & (read_address != write_address)),
            fifo.reserve.eq(read_enable),
            fifo.i.valid.eq(pipeline.valid),
            fifo.i.payload.eq(ram.read_data),
            fifo.o.ready.eq(self.o.ready | ~fifo.o.payload.is_in_frame),
            self.o.valid.eq(fifo.o.valid & fifo.o.payload.is_in_frame),
            self.o.payload.eq(fifo.o.payload.pixel),
        ]
        return m
