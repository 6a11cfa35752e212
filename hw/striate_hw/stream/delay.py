"""Delay lines, in registers or in RAM."""

import re

from amaranth import Module, Signal, Value, ValueLike
from amaranth.utils import ceil_log2

from ..memory.ram import add_ram

MAX_REGISTER_DELAY = 8
"""A multi-bit value that is delayed by more cycles than this goes through a circular buffer."""


def _split_name(value: ValueLike, name: str | None) -> tuple[str, int]:
    """Return the stem of the registers' names, and the N of any `_qN` suffix that it had."""
    if name is None:
        signal = Value.cast(value)
        if not isinstance(signal, Signal):
            raise ValueError(f"name is required to delay a value that is not a signal: {value!r}")
        name = signal.name
    match = re.fullmatch(r"(.+)_q(\d+)", name)
    return (match[1], int(match[2])) if match else (name, 0)


def add_delay(m: Module, value: ValueLike, cycles: int, name: str | None = None) -> ValueLike:
    """Return `value` delayed by `cycles`. Do not call it inside `m.If`, which would gate it.

    The registers are named `name_q1`, `name_q2` and so on. `name` defaults to the name of `value`,
    and is required if `value` is an expression or a field. A single bit is assumed to be a control
    signal, and is cleared by reset; wider values have no reset.
    """
    stem, previous_cycles = _split_name(value, name)
    width = len(Value.cast(value))
    if cycles > MAX_REGISTER_DELAY and width > 1:
        # The RAM's read port and the register after it are two of the cycles.
        buffer_name = f"{stem}_q{previous_cycles + cycles - 1}"
        address_width = ceil_log2(cycles - 1)
        write_address = Signal(address_width, name=f"{buffer_name}_address")
        write, read = add_ram(m, f"{buffer_name}_buffer", value.shape(), 1 << address_width)
        m.d.sync += write_address.eq(write_address + 1)
        m.d.comb += [
            write.en.eq(1),
            write.addr.eq(write_address),
            write.data.eq(value),
            read.addr.eq(write_address - (cycles - 2)),
        ]
        return add_delay(m, read.data, 1, buffer_name)
    for cycle in range(previous_cycles + 1, previous_cycles + cycles + 1):
        register = Signal(value.shape(), reset_less=width > 1, name=f"{stem}_q{cycle}")
        m.d.sync += register.eq(value)
        value = register
    return value
