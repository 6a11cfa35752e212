"""The multiplexer that shares the SDRAM between its clients, one burst at a time."""

from functools import reduce
from operator import or_

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..memory.ram import add_lut_fifo
from ..stream.buffers import fires
from .memory_ports import WORD_ADDRESS
from .sdram import NATIVE_PORT

MAX_BURST_WORDS = 64
MAX_PENDING_READ_WORDS = 15
"""A bound on the words whose commands LiteDRAM has accepted, but whose data has not arrived."""
BURST = data.StructLayout(
    {"address": WORD_ADDRESS, "word_count": range(MAX_BURST_WORDS + 1), "is_write": 1}
)
BURST_PORT = wiring.Signature(
    {
        "request": Out(stream.Signature(BURST)),
        "write_data": Out(32),
        "write_strobe": Out(4),
        "write_next": In(1),
        "read_data": In(32),
        "read_valid": In(1),
    }
)
"""A client's port. A burst's data cannot stall, and moves at up to one word in two cycles.

Members
-------
request
    `ready` pulses before a read's first word, or after a write's last word. The payload must be
    stable until then.
write_data, write_strobe
    The next word to write, and an enable for each of its bytes.
write_next
    A pulse after a word has been taken. The next one must be present in the following cycle.
read_data, read_valid
    The words of each read, in order.
"""


class BurstMultiplexer(wiring.Component):
    """Grants the SDRAM to one client for a whole burst, and converts words to halfwords.

    Of the clients that wait when a burst ends, the one with the lowest index is next. A read ends
    with its last command, so the next burst overlaps its latency. The latency is 2 cycles to the
    first command.

    Parameters
    ----------
    client_count : int

    Members
    -------
    clients : In(BURST_PORT).array(client_count)
    sdram : Out(NATIVE_PORT)
    """

    def __init__(self, client_count: int) -> None:
        super().__init__({"clients": In(BURST_PORT).array(client_count), "sdram": Out(NATIVE_PORT)})

    def _select_value(self, grant: Value, values: list[Value]) -> Value:
        pairs = zip(grant, values, strict=True)
        return reduce(or_, (Mux(is_granted, value, 0) for is_granted, value in pairs))

    def _add_write_path(self, m: Module, grant: Value, load_word: Value) -> None:
        """Send each word's low half and then its high half. `load_word` takes the next word."""
        sdram = self.sdram
        high_data = Signal(16, reset_less=True)
        high_strobe = Signal(2, reset_less=True)
        words = [client.write_data for client in self.clients]
        strobes = [client.write_strobe for client in self.clients]
        with m.If(load_word):
            m.d.sync += [
                Cat(sdram.write_data, high_data).eq(self._select_value(grant, words)),
                Cat(sdram.write_strobe, high_strobe).eq(self._select_value(grant, strobes)),
            ]
        with m.Elif(sdram.write_ready):
            m.d.sync += [
                sdram.write_data.eq(high_data),
                sdram.write_strobe.eq(high_strobe),
            ]
        for client, is_granted in zip(self.clients, grant, strict=True):
            m.d.sync += client.write_next.eq(is_granted & load_word)

    def _add_read_path(self, m: Module, grant: Value) -> None:
        """Queue the grant of each word that is requested, and send the word to that client."""
        sdram = self.sdram
        command = sdram.command.payload
        read_data = Signal(32, reset_less=True)
        is_high_half = Signal(name="is_high_half_read")
        is_word_requested = Signal()
        m.d.sync += is_word_requested.eq(
            fires(sdram.command) & ~command.is_write & command.address[0]
        )
        with m.If(sdram.read_valid):
            m.d.sync += [
                read_data.eq(Cat(read_data[16:], sdram.read_data)),
                is_high_half.eq(~is_high_half),
            ]
        has_word = sdram.read_valid & is_high_half
        read_grant = add_lut_fifo(
            m, "read_grants", is_word_requested, grant, has_word, MAX_PENDING_READ_WORDS
        )
        for client, is_granted in zip(self.clients, read_grant, strict=True):
            m.d.comb += client.read_data.eq(read_data)
            m.d.sync += client.read_valid.eq(is_granted & has_word)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        command = self.sdram.command
        requests = [client.request for client in self.clients]
        grant = Signal(len(requests))
        burst = Signal(BURST)
        commands_remaining = Signal(range(2 * MAX_BURST_WORDS + 1))
        words_remaining = Signal.like(burst.word_count)
        is_last_word = Signal()
        is_high_half = Signal()
        load_word = Signal()
        payloads = [request.payload.as_value() for request in requests]
        m.d.comb += burst.eq(self._select_value(grant, payloads))
        m.d.sync += [request.ready.eq(0) for request in requests]

        with m.If(fires(command)):
            m.d.sync += [
                command.valid.eq(commands_remaining != 1),
                command.payload.address.eq(command.payload.address + 1),
                commands_remaining.eq(commands_remaining - 1),
            ]

        def acknowledge_request() -> None:
            m.d.sync += Cat(request.ready for request in requests).eq(grant)
            m.next = "IDLE"

        with m.FSM():
            with m.State("IDLE"), m.If(~command.valid):
                is_waiting = Cat(request.valid & ~request.ready for request in requests)
                m.d.sync += grant.eq(
                    Cat(
                        is_waiting[index] & ~is_waiting[:index].any() for index in range(len(grant))
                    )
                )
                with m.If(is_waiting.any()):
                    m.next = "START"

            with m.State("START"):
                m.d.sync += [
                    command.valid.eq(1),
                    command.payload.address.eq(burst.address << 1),
                    command.payload.is_write.eq(burst.is_write),
                    commands_remaining.eq(burst.word_count << 1),
                    words_remaining.eq(burst.word_count),
                ]
                m.next = "FIRST_WORD"

            with m.State("FIRST_WORD"):
                m.d.comb += load_word.eq(command.payload.is_write)
                m.d.sync += is_last_word.eq(words_remaining == 1)
                with m.If(command.payload.is_write):
                    m.next = "WRITE"
                with m.Else():
                    acknowledge_request()

            with m.State("WRITE"), m.If(self.sdram.write_ready):
                m.d.sync += is_high_half.eq(~is_high_half)
                with m.If(is_high_half):
                    m.d.comb += load_word.eq(~is_last_word)
                    m.d.sync += [
                        words_remaining.eq(words_remaining - 1),
                        is_last_word.eq(words_remaining == 2),
                    ]
                    with m.If(is_last_word):
                        acknowledge_request()

        self._add_write_path(m, grant, load_word)
        self._add_read_path(m, grant)
        return m
