"""A UART for 8N1 frames: eight data bits, no parity and one stop bit."""

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from striate_model.validation import check_argument

from ..stream.buffers import make_valid_only_stream

DATA_BITS = 8
FRAME_BITS = DATA_BITS + 2  # with the start bit and the stop bit


class UartReceiver(wiring.Component):
    """UART receiver for 8N1 frames.

    Each bit is sampled once, at its centre. A frame is discarded without an error if its start
    bit is high when sampled (a glitch) or its stop bit is low (a framing error). The latency from
    the centre of the stop bit to `o.valid` is about four cycles.

    Parameters
    ----------
    divisor : int
        Clock cycles per bit, at least 1.

    Members
    -------
    rx : In(1)
        Serial input, idle high. May be asynchronous.
    o : Out(make_valid_only_stream(8))
        Received bytes. `o.valid` is high for one cycle per byte; there is no backpressure.
    """

    def __init__(self, divisor: int) -> None:
        check_argument(divisor >= 1, f"divisor must be at least 1 cycle per bit, not {divisor}")
        self._divisor = divisor
        super().__init__({"rx": In(1, init=1), "o": Out(make_valid_only_stream(DATA_BITS))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        rx_sync = Signal(init=1)
        rx_sync_q = Signal(init=1)
        bits_remaining = Signal(range(FRAME_BITS + 1))
        bit_timer = Signal(range(self._divisor))

        m.submodules.synchroniser = FFSynchronizer(self.rx, rx_sync, init=1)
        m.d.sync += [rx_sync_q.eq(rx_sync), self.o.valid.eq(0)]

        # Sample rx_sync_q whenever bit_timer reaches 0.
        with m.If(bit_timer.any()):
            m.d.sync += bit_timer.eq(bit_timer - 1)
        with m.Elif(bits_remaining.any()):
            m.d.sync += [bits_remaining.eq(bits_remaining - 1), bit_timer.eq(self._divisor - 1)]
            with m.If(bits_remaining == 1):  # stop bit
                m.d.sync += [self.o.valid.eq(rx_sync_q), bit_timer.eq(0)]
            with m.Elif((bits_remaining == FRAME_BITS) & rx_sync_q):  # false start bit
                m.d.sync += [bits_remaining.eq(0), bit_timer.eq(0)]
            with m.Else():
                m.d.sync += self.o.payload.eq(Cat(self.o.payload[1:], rx_sync_q))

        # A falling edge starts a frame, even in the cycle that samples the previous stop bit.
        falling_edge = rx_sync_q & ~rx_sync
        with m.If(falling_edge & ~bit_timer.any() & (bits_remaining <= 1)):
            m.d.sync += [bits_remaining.eq(FRAME_BITS), bit_timer.eq((self._divisor - 1) // 2)]
        return m


class UartTransmitter(wiring.Component):
    """UART transmitter for 8N1 frames.

    The latency from accepting a byte to its start bit is one cycle. Consecutive bytes are sent
    with no gap, one per `FRAME_BITS * divisor` cycles.

    Parameters
    ----------
    divisor : int
        Clock cycles per bit, at least 1.

    Members
    -------
    i : In(stream.Signature(8))
        The bytes to send.
    tx : Out(1)
        Serial output, idle high.
    """

    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__({"i": In(stream.Signature(DATA_BITS)), "tx": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # The highest set bit is the stop bit, so the register is zero once that has reached tx.
        shift_register = Signal(DATA_BITS + 1)
        bit_timer = Signal(range(self._divisor))

        m.d.comb += self.i.ready.eq(~shift_register.any() & ~bit_timer.any())
        with m.If(bit_timer.any()):
            m.d.sync += bit_timer.eq(bit_timer - 1)
        with m.Elif(shift_register.any()):
            m.d.sync += [
                Cat(self.tx, shift_register).eq(shift_register),
                bit_timer.eq(self._divisor - 1),
            ]
        with m.Elif(self.i.valid):
            m.d.sync += [
                self.tx.eq(0),  # start bit
                shift_register.eq(Cat(self.i.payload, 1)),
                bit_timer.eq(self._divisor - 1),
            ]
        return m
