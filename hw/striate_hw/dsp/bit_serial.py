"""Bit-serial arithmetic in LUTs, for wide operations that are needed once per pass or per ring."""

from collections.abc import Callable, Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .sqrt import compute_sqrt_step


class SerialUnit(wiring.Component):
    """The base of the bit-serial units, which use no hardware multiplier.

    Parameters
    ----------
    a_width, b_width, result_width : int
    latency : int
        Cycles per operation. It is available as the attribute `latency`.

    Members
    -------
    start : In(1)
        Captures the operands and starts an operation, aborting any that is in progress.
    a : In(a_width)
    b : In(b_width)
        The unsigned operands.
    busy : Out(1)
        High for `latency` cycles after `start`.
    result : Out(result_width)
        Unsigned. Valid from when `busy` falls until the next `start`.
    """

    def __init__(self, a_width: int, b_width: int, result_width: int, latency: int) -> None:
        self.latency = latency
        super().__init__(
            {
                "start": In(1),
                "a": In(a_width),
                "b": In(b_width),
                "busy": Out(1),
                "result": Out(result_width),
            }
        )

    def _build_module(
        self, on_start: Sequence[Value], on_step: Sequence[Value], result: Value
    ) -> Module:
        """Return a module that assigns `on_start` at `start`, and `on_step` in each busy cycle."""
        m = Module()
        steps_remaining = Signal(range(self.latency))
        m.d.comb += self.result.eq(result)
        with m.If(self.start):
            m.d.sync += [
                *on_start,
                steps_remaining.eq(self.latency - 1),
                self.busy.eq(1),
            ]
        with m.Elif(self.busy):
            m.d.sync += [
                *on_step,
                steps_remaining.eq(steps_remaining - 1),
                self.busy.eq(steps_remaining != 0),
            ]
        return m


class SerialMultiplier(SerialUnit):
    """A shift-and-add multiplier, with a latency of `b_width` cycles.

    Members
    -------
    start : In(1)
    busy : Out(1)
        The handshake of `SerialUnit`.
    a : In(a_width)
    b : In(b_width)
    result : Out(a_width + b_width)
        `a * b`, all unsigned.
    """

    def __init__(self, a_width: int, b_width: int) -> None:
        super().__init__(a_width, b_width, result_width=a_width + b_width, latency=b_width)

    def elaborate(self, platform: object) -> Module:
        multiplicand = Signal(len(self.a), reset_less=True)
        product_high = Signal(len(self.a), reset_less=True)
        product_low = Signal(len(self.b), reset_less=True)  # the bits of `b` shift out of it

        partial_sum = product_high + Mux(product_low[0], multiplicand, 0)
        on_start = [
            multiplicand.eq(self.a),
            product_high.eq(0),
            product_low.eq(self.b),
        ]
        on_step = [
            product_high.eq(partial_sum[1:]),
            product_low.eq(Cat(product_low[1:], partial_sum[0])),
        ]
        return self._build_module(on_start, on_step, Cat(product_low, product_high))


class SerialDivider(SerialUnit):
    """A restoring divider, with a latency of `a_width` cycles.

    Members
    -------
    start : In(1)
    busy : Out(1)
        The handshake of `SerialUnit`.
    a : In(a_width)
    b : In(b_width)
    result : Out(a_width)
        `a // b`, all unsigned. It is all ones if `b` is 0.
    """

    def __init__(self, a_width: int, b_width: int) -> None:
        super().__init__(a_width, b_width, result_width=a_width, latency=a_width)

    def elaborate(self, platform: object) -> Module:
        quotient = Signal(len(self.a), reset_less=True)  # the bits of `a` shift out of it
        divisor = Signal(len(self.b), reset_less=True)
        remainder = Signal(len(self.b), reset_less=True)

        extended = Cat(quotient[-1], remainder)
        difference = extended - divisor
        borrow = difference[-1]
        on_start = [
            quotient.eq(self.a),
            divisor.eq(self.b),
            remainder.eq(0),
        ]
        on_step = [
            remainder.eq(Mux(borrow, extended, difference)),
            quotient.eq(Cat(~borrow, quotient)),
        ]
        return self._build_module(on_start, on_step, quotient)


class SerialSquareRoot(SerialUnit):
    """A restoring square root, with a latency of one cycle per bit of `result`.

    Members
    -------
    start : In(1)
    busy : Out(1)
        The handshake of `SerialUnit`.
    a : In
        The unsigned radicand, of `a_width` bits rounded up to an even number.
    b : In(0)
        Unused.
    result : Out
        The square root of `a`, rounded down to `fraction_bits` fraction bits.
    """

    def __init__(self, a_width: int, fraction_bits: int = 0) -> None:
        integer_bits = (a_width + 1) // 2
        result_width = integer_bits + fraction_bits
        super().__init__(2 * integer_bits, 0, result_width, latency=result_width)

    def elaborate(self, platform: object) -> Module:
        radicand = Signal(len(self.a), reset_less=True)
        root = Signal(len(self.result), reset_less=True)
        remainder = Signal(len(self.result) + 1, reset_less=True)

        next_remainder, next_root = compute_sqrt_step(remainder, root, radicand[-2:])
        on_start = [
            radicand.eq(self.a),
            root.eq(0),
            remainder.eq(0),
        ]
        on_step = [
            radicand.eq(radicand << 2),
            root.eq(next_root),
            remainder.eq(next_remainder),
        ]
        return self._build_module(on_start, on_step, root)


type SerialOperation = tuple[SerialUnit, Value, Value | int, Callable[[Value], Value] | None]
"""`(unit, a, b, store_result)`. `store_result` maps the unit's result to a synchronous assignment.

If `store_result` is None, the result only remains on `unit.result`.
"""


def add_serial_states(
    m: Module, first_state: str, operations: Sequence[SerialOperation], next_state: str
) -> None:
    """Add states to the enclosing FSM that run `operations` in order, and then go to `next_state`.

    Each operation has one state that starts its unit and one that waits for the result.
    """
    start_states = [first_state, *(f"{first_state}_{i}" for i in range(1, len(operations)))]
    successors = [*start_states[1:], next_state]
    for operation, state, successor in zip(operations, start_states, successors, strict=True):
        unit, a, b, store_result = operation
        with m.State(state):
            m.d.comb += [
                unit.start.eq(1),
                unit.a.eq(a),
                unit.b.eq(b),
            ]
            m.next = f"{state}_BUSY"
        with m.State(f"{state}_BUSY"), m.If(~unit.busy):
            if store_result:
                m.d.sync += store_result(unit.result)
            m.next = successor
