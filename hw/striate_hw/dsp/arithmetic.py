"""Combinational arithmetic."""

from collections.abc import Sequence

from amaranth import C, Cat, Module, Mux, Signal, Value


def round_shift(value: Value, bits: int) -> Value:
    """Return `value / 2**bits`, rounded to the nearest integer with ties towards +infinity."""
    return (value.shift_right(bits - 1) + 1).shift_right(1)


def truncate_signed(value: Value, width: int) -> Value:
    """Return the low `width` bits of `value` as a signed number. Overflow is not detected."""
    return value[:width].as_signed()


def saturate_signed(value: Value, width: int) -> Value:
    """Clamp a signed `value` to the range of `signed(width)`."""
    sign = value[-1]
    high_bits = value[width - 1 :]
    limit = Cat((~sign).replicate(width - 1), sign)
    return Mux(high_bits.all() | ~high_bits.any(), value[:width], limit).as_signed()


def make_partial_products(value: Value, factor: Value) -> list[Value]:
    """Return one term per bit of `factor`. The sum of the terms is `value * factor`."""
    terms = [Mux(bit, value, 0).shift_left(position) for position, bit in enumerate(factor)]
    if factor.shape().signed:
        terms[-1] = -terms[-1]
    return terms


def multiply_constant(value: Value, factor: int) -> Value:
    """Return `value * factor` as a sum of shifts, so that synthesis uses no multiplier."""
    first, *others = (
        value.shift_left(bit) for bit in range(factor.bit_length()) if factor >> bit & 1
    )
    return sum(others, first)


def select_minimum(first: Value, second: Value | int) -> Value:
    return Mux(first < second, first, second)


def select_maximum(first: Value, second: Value | int) -> Value:
    return Mux(first > second, first, second)


def select_constant(constants: Sequence[int], index: Value) -> Value:
    """Return the non-negative `constants[index]`, with one truth table per bit of the result.

    For a narrow `index`, each bit is one LUT, where synthesis would map an adder to a carry chain.
    """
    truth_tables = [
        Cat(C(constant >> bit & 1, 1) for constant in constants)
        for bit in range(max(constants).bit_length())
    ]
    return Cat(table.bit_select(index, 1) for table in truth_tables)


def count_ones(bits: Value) -> Value:
    """Return the number of set bits, as a lookup table: use it for up to four bits."""
    return select_constant([pattern.bit_count() for pattern in range(1 << len(bits))], bits)


def count_excess_bits(
    m: Module, values: Sequence[Value], width: int, name: str, step: int = 1
) -> Value:
    """Return the smallest right shift that fits all the signed `values` in `width` bits.

    The result is a signal called `name`, in units of `step` bits.
    """
    differs_from_sign = C(0)
    for value in values:
        high_bits = value[width - 1 : -1]
        differs_from_sign |= high_bits ^ value[-1].replicate(len(high_bits))
    positions = range(0, len(differs_from_sign), step)
    step_count = Signal(range(len(positions) + 1), name=name)
    for index, position in enumerate(positions):
        with m.If(differs_from_sign[position : position + step].any()):
            m.d.comb += step_count.eq(index + 1)
    return step_count
