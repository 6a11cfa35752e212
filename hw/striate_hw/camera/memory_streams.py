"""Buffered ports that divide long transfers into bursts of the SDRAM."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from .burst_multiplexer import BURST_PORT, MAX_BURST_WORDS, MAX_PENDING_READ_WORDS
from .memory_ports import PORT_FIFO_DEPTH, READ_PORT, WRITE_PORT


def _add_fifo(m: Module, output: stream.Interface) -> SyncFIFOBuffered:
    """Add a FIFO in block RAM, followed by a register that drives `output`."""
    m.submodules.fifo = fifo = SyncFIFOBuffered(width=32, depth=PORT_FIFO_DEPTH + 1)
    with m.If(output.ready | ~output.valid):
        m.d.comb += fifo.r_en.eq(1)
        m.d.sync += [
            output.valid.eq(fifo.r_rdy),
            output.payload.eq(fifo.r_data),
        ]
    return fifo


def _split_commands(
    m: Module,
    command: stream.Interface,
    request: stream.Interface,
    can_start: Value,
    burst_words: int,
) -> None:
    """Request the bursts of each command. `can_start` is whether the FIFO allows the next one."""
    burst = request.payload
    words_remaining = Signal.like(command.payload.word_count)
    is_last_burst = Signal()
    with m.FSM():
        with m.State("IDLE"):
            m.d.comb += command.ready.eq(1)
            with m.If(command.valid):
                m.d.sync += [
                    burst.address.eq(command.payload.address),
                    words_remaining.eq(command.payload.word_count),
                ]
                m.next = "COMPARE"

        with m.State("COMPARE"):
            m.d.sync += is_last_burst.eq(words_remaining <= burst_words)
            m.next = "SELECT_LENGTH"

        with m.State("SELECT_LENGTH"):
            m.d.sync += burst.word_count.eq(Mux(is_last_burst, words_remaining, burst_words))
            m.next = "WAIT"

        with m.State("WAIT"), m.If(can_start):
            m.next = "BURST"

        with m.State("BURST"):
            m.d.comb += request.valid.eq(1)
            with m.If(request.ready):
                m.d.sync += [
                    burst.address.eq(burst.address + burst_words),
                    words_remaining.eq(words_remaining - burst_words),
                ]
                with m.If(is_last_burst):
                    m.next = "IDLE"
                with m.Else():
                    m.next = "COMPARE"


class MemoryReader(wiring.Component):
    """Reads ahead from the SDRAM into a FIFO. The latency is about 25 cycles if it is idle.

    Parameters
    ----------
    burst_words : int
        The longest burst, up to MAX_BURST_WORDS. Every other client may have to wait for one.

    Members
    -------
    port : In(READ_PORT)
    bursts : Out(BURST_PORT)
    """

    def __init__(self, burst_words: int = MAX_BURST_WORDS) -> None:
        self._burst_words = burst_words
        super().__init__({"port": In(READ_PORT), "bursts": Out(BURST_PORT)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        fifo = _add_fifo(m, self.port.data)
        has_space = Signal()
        # A burst is requested before the previous one arrives, and before the end of earlier ones.
        reserved_words = 2 * self._burst_words + MAX_PENDING_READ_WORDS
        m.d.sync += has_space.eq(fifo.level < PORT_FIFO_DEPTH - reserved_words)
        m.d.comb += [
            fifo.w_en.eq(self.bursts.read_valid),
            fifo.w_data.eq(self.bursts.read_data),
        ]
        _split_commands(m, self.port.command, self.bursts.request, has_space, self._burst_words)
        return m


class MemoryWriter(wiring.Component):
    """Collects words in a FIFO, and writes each burst with a latency of about 10 cycles.

    Members
    -------
    port : In(WRITE_PORT)
    bursts : Out(BURST_PORT)
    """

    def __init__(self) -> None:
        super().__init__({"port": In(WRITE_PORT), "bursts": Out(BURST_PORT)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        port = self.port
        bursts = self.bursts
        oldest = stream.Signature(32).create(path=("oldest",))
        fifo = _add_fifo(m, oldest)
        word_count = Signal(range(PORT_FIFO_DEPTH + 3))
        m.d.sync += word_count.eq(fifo.level + oldest.valid)
        m.d.comb += [
            fifo.w_en.eq(port.data.valid),
            fifo.w_data.eq(port.data.payload),
            port.data.ready.eq(fifo.w_rdy),
            port.is_idle.eq(port.command.ready),
            oldest.ready.eq(bursts.write_next),
            bursts.write_data.eq(oldest.payload),
            bursts.write_strobe.eq(-1),
        ]
        m.d.sync += bursts.request.payload.is_write.eq(1)
        has_burst = word_count >= bursts.request.payload.word_count
        _split_commands(m, port.command, bursts.request, has_burst, MAX_BURST_WORDS)
        return m
