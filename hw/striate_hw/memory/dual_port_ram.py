"""A true dual-port RAM."""

from collections.abc import Sequence

from amaranth import Module, Signal, Value
from amaranth.lib.memory import Memory

from .ram import name_port_signals


def add_dual_port_ram(
    m: Module,
    name: str,
    addresses: Sequence[Value],
    read_enables: Sequence[Value],
    write_enable: Value,
    write_data: Value,
) -> list[Signal]:
    """Add a RAM with two ports, and return the read data of each, which has a latency of 1 cycle.

    The write uses the first of `addresses`, so that one block RAM can serve all three accesses.
    The initial contents are undefined, and so is a read of the address that is being written.
    """
    memory = Memory(shape=len(write_data), depth=1 << len(addresses[0]), init=[])
    m.submodules[name] = memory
    write = memory.write_port()
    name_port_signals(write, f"{name}_write")
    m.d.comb += [
        write.en.eq(write_enable),
        write.addr.eq(addresses[0]),
        write.data.eq(write_data),
    ]
    words = []
    for index, (address, enable) in enumerate(zip(addresses, read_enables, strict=True)):
        # A synchronous read port must return the old word during a write, and Yosys would duplicate
        # the RAM to ensure that. With `-no-rw-check`, a separate register has no such requirement.
        read = memory.read_port(domain="comb")
        name_port_signals(read, f"{name}_read_{index}")
        word = Signal(len(write_data), reset_less=True, name=f"{name}_word_{index}")
        m.d.comb += read.addr.eq(address)
        with m.If(enable):
            m.d.sync += word.eq(read.data)
        words.append(word)
    return words
