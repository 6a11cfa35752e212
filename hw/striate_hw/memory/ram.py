"""RAMs and ROMs, and the write ports through which the host loads them."""

from collections.abc import Iterable

from amaranth import Module, ShapeLike, Signal, Value, ValueLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory, ReadPort, WritePort
from amaranth.utils import ceil_log2

MAX_LUT_RAM_DEPTH = 64
"""RAMs up to this depth are built from LUTs, because block RAMs are the scarcer resource."""
_LUT_RAM_ATTRIBUTES = {"ram_style": "distributed"}


def name_port_signals(port: ReadPort | WritePort, name: str) -> None:
    """Name a memory port's signals `name__addr` and so on, so that they appear in waveforms."""
    for (member_name,), _, value in port.signature.flatten(port):
        if isinstance(signal := Value.cast(value), Signal):
            signal.name = f"{name}__{member_name}"


def add_ram(
    m: Module, name: str, shape: ShapeLike, depth: int, granularity: int | None = None
) -> tuple[WritePort, ReadPort]:
    """Add a RAM, and return its write port and its read port, which has a latency of 1 cycle.

    The initial contents are undefined, and so is a read of the address that is being written.
    """
    attributes = _LUT_RAM_ATTRIBUTES if depth <= MAX_LUT_RAM_DEPTH else {}
    m.submodules[name] = memory = Memory(shape=shape, depth=depth, init=[], attrs=attributes)
    write = memory.write_port(granularity=granularity)
    read = memory.read_port()
    name_port_signals(write, f"{name}_write")
    name_port_signals(read, f"{name}_read")
    return write, read


def add_lut_ram(
    m: Module,
    name: str,
    write_enable: Value,
    write_address: Value,
    write_data: Value,
    read_address: Value | None = None,
) -> Value:
    """Add a RAM in LUTs, and return its combinational read data.

    `read_address` defaults to `write_address`, which reads the word that is being replaced.
    """
    depth = 1 << len(write_address)
    memory = Memory(shape=len(write_data), depth=depth, init=[], attrs=_LUT_RAM_ATTRIBUTES)
    m.submodules[name] = memory
    write = memory.write_port()
    read = memory.read_port(domain="comb")
    name_port_signals(write, f"{name}_write")
    name_port_signals(read, f"{name}_read")
    m.d.comb += [
        write.en.eq(write_enable),
        write.addr.eq(write_address),
        write.data.eq(write_data),
        read.addr.eq(write_address if read_address is None else read_address),
    ]
    return read.data


def add_line_ram(
    m: Module,
    name: str,
    write_enable: Value,
    address: Value,
    write_data: Value,
    next_address: Value | None,
) -> Value:
    """Add a RAM that returns the word at `address` in the cycle that may replace that word.

    If `next_address` is None, the RAM is built from LUTs. Otherwise it can be a block RAM, because
    `next_address` is `address` one cycle early. The data is then undefined in the cycle after a
    write to the same address.
    """
    if next_address is None:
        return add_lut_ram(m, name, write_enable, address, write_data)
    write, read = add_ram(m, name, len(write_data), 1 << len(address))
    m.d.comb += [
        write.en.eq(write_enable),
        write.addr.eq(address),
        write.data.eq(write_data),
        read.addr.eq(next_address),
    ]
    return read.data


def add_lut_fifo(
    m: Module, name: str, push: Value, word: Value, pop: Value, capacity: int
) -> Value:
    """Add a FIFO in LUTs, and return its oldest word. It has no full or empty flag."""
    write_address = Signal(ceil_log2(capacity + 1), name=f"{name}_write_address")
    read_address = Signal.like(write_address, name=f"{name}_read_address")
    m.d.sync += [
        write_address.eq(write_address + push),
        read_address.eq(read_address + pop),
    ]
    return add_lut_ram(m, name, push, write_address, word, read_address)


def add_rom(m: Module, name: str, shape: ShapeLike, words: Iterable[ValueLike]) -> ReadPort:
    """Add a ROM, and return its read port, which has a latency of 1 cycle."""
    init = list(words)
    m.submodules[name] = memory = Memory(shape=shape, depth=len(init), init=init)
    read = memory.read_port()
    name_port_signals(read, f"{name}_read")
    return read


def make_table_port(shape: ShapeLike, depth: int) -> wiring.Signature:
    """Return a stream with no backpressure that writes `data` to `address` of a core's table."""
    word = data.StructLayout({"address": range(depth), "data": shape})
    return stream.Signature(word, always_ready=True)


def forward_writes(m: Module, window: wiring.PureInterface, table: stream.Interface) -> None:
    """Drive a table port from the writes to a `window` of the register file."""
    m.d.comb += [
        table.valid.eq(window.write),
        table.payload.address.eq(window.address),
        table.payload.data.eq(window.data),
    ]


def connect_table(m: Module, write: WritePort, table: stream.Interface) -> None:
    """Drive a RAM's write port from a table port."""
    m.d.comb += [
        write.en.eq(table.valid),
        write.addr.eq(table.payload.address),
        write.data.eq(table.payload.data),
    ]
