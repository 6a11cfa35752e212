"""Registered multiplexers for the ports that two of the detector's cores share."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..camera.memory_ports import READ_PORT
from ..stream.buffers import fires
from .ports import SAMPLE_PORT


class SampleMultiplexer(wiring.Component):
    """Shares a port of the pyramid between two clients, and adds 1 cycle to its latency.

    There is no arbitration: the clients must not make requests in the same cycle.

    Members
    -------
    clients : In(SAMPLE_PORT).array(2)
        Both receive every sample.
    shared : Out(SAMPLE_PORT)
    """

    LATENCY = 1

    def __init__(self) -> None:
        super().__init__({"clients": In(SAMPLE_PORT).array(2), "shared": Out(SAMPLE_PORT)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        first, second = self.clients
        request = Signal.like(first.request, reset_less=True, name="selected_request")
        m.d.sync += [
            self.shared.valid.eq(first.valid | second.valid),
            request.eq(Mux(second.valid, second.request, first.request)),
        ]
        m.d.comb += self.shared.request.eq(request)
        m.d.comb += [client.sample.eq(self.shared.sample) for client in self.clients]
        return m


class ReadMultiplexer(wiring.Component):
    """Shares an SDRAM port between two clients, and adds 1 cycle of latency in each direction.

    There is no arbitration. A client keeps `command.valid` and `data.ready` low until the other
    one has received all the words that it requested. Every output comes from a register, and the
    words can flow at one per cycle.

    Members
    -------
    clients : In(READ_PORT).array(2)
    shared : Out(READ_PORT)
    """

    def __init__(self) -> None:
        super().__init__({"clients": In(READ_PORT).array(2), "shared": Out(READ_PORT)})

    def _forward_commands(self, m: Module) -> None:
        first, second = (client.command for client in self.clients)
        command = self.shared.command
        m.d.comb += [first.ready.eq(~command.valid), second.ready.eq(~command.valid)]
        with m.If(command.valid):
            m.d.sync += command.valid.eq(~command.ready)
        with m.Else():
            m.d.sync += [
                command.valid.eq(first.valid | second.valid),
                command.payload.eq(Mux(second.valid, second.payload, first.payload)),
            ]

    def _forward_words(self, m: Module) -> None:
        """Add a skid buffer."""
        first, second = (client.data for client in self.clients)
        source = self.shared.data
        has_word = Signal()
        word = Signal.like(source.payload, reset_less=True)
        has_skid_word = Signal()
        skid_word = Signal.like(source.payload, reset_less=True)
        m.d.comb += source.ready.eq(~has_skid_word)
        with m.If(~has_skid_word):
            m.d.sync += skid_word.eq(source.payload)
        with m.If(first.ready | second.ready | ~has_word):
            m.d.sync += [
                has_word.eq(has_skid_word | source.valid),
                word.eq(Mux(has_skid_word, skid_word, source.payload)),
                has_skid_word.eq(0),
            ]
        with m.Elif(fires(source)):
            m.d.sync += has_skid_word.eq(1)
        for sink in (first, second):
            m.d.comb += [sink.valid.eq(has_word), sink.payload.eq(word)]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._forward_commands(m)
        self._forward_words(m)
        return m
