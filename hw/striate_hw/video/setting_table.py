"""The shadow copy of a table of settings."""

from collections.abc import Sequence

from amaranth import Module, Mux, Shape, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_model.video.registers import ADDRESS_WIDTH, Table

from ..bus.axi_lite import make_word_bus_signature
from ..memory.ram import add_rom
from ..memory.registered_ram import RegisteredRam
from ..stream.delay import add_delay
from .counters import add_axis_counter
from .datapath import make_entry_port

_READ_LATENCY = 1 + RegisteredRam.latency


class SettingTable(wiring.Component):
    """Holds a table that the bus reads and writes, and sends it to the datapath on request.

    The first transfer after reset sends the defaults from a ROM, and also stores them in the table.
    The latency is 1 cycle for a write, 4 for a read, and 5 from `send` to the first entry.

    Parameters
    ----------
    table : Table
        Of at most 2,048 entries.
    defaults : Sequence[int]

    Members
    -------
    bus : In(make_word_bus_signature(ADDRESS_WIDTH))
        Only the address bits that index the table are decoded. `strobe` is ignored. Do not start
        an access before the first transfer, or while `busy`.
    send : In(1)
        A pulse starts a transfer.
    busy : Out(1)
        High from the cycle after `send` until the last entry.
    o : Out(make_entry_port(table))
    """

    def __init__(self, table: Table, defaults: Sequence[int]) -> None:
        self._table = table
        self._defaults = defaults
        super().__init__(
            {
                "bus": In(make_word_bus_signature(ADDRESS_WIDTH)),
                "send": In(1),
                "busy": Out(1),
                "o": Out(make_entry_port(table)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus = self.bus
        entry = self.o.payload
        shape = Shape(self._table.field.width, self._table.field.signed)
        m.submodules.entries = ram = RegisteredRam(shape.width, self._table.length)
        rom = add_rom(m, "defaults", shape, map(int, self._defaults))
        is_reading = Signal()
        is_initialised = Signal()
        stored_entry = Signal(shape)
        position = add_axis_counter(m, "index", self._table.length, is_reading)

        with m.If(self.send):
            m.d.sync += [is_reading.eq(1), self.busy.eq(1)]
        with m.Elif(position.is_last):
            m.d.sync += is_reading.eq(0)
        with m.If(add_delay(m, position.is_last, _READ_LATENCY + 1, "is_last")):
            m.d.sync += [self.busy.eq(0), is_initialised.eq(1)]

        m.d.comb += [rom.addr.eq(ram.read_address), stored_entry.eq(ram.read_data)]
        default_entry = add_delay(m, rom.data, RegisteredRam.latency - 1, "default_entry")
        m.d.sync += [
            ram.read_address.eq(Mux(is_reading, position.index, bus.address)),
            self.o.valid.eq(add_delay(m, is_reading, _READ_LATENCY)),
            entry.address.eq(add_delay(m, position.index, _READ_LATENCY)),
            entry.data.eq(Mux(is_initialised, stored_entry, default_entry)),
            ram.write_enable.eq(Mux(is_initialised, bus.write, self.o.valid)),
            ram.write_address.eq(Mux(is_initialised, bus.address, entry.address)),
            ram.write_data.eq(Mux(is_initialised, bus.data, entry.data)),
            bus.done.eq(bus.write | add_delay(m, bus.read, _READ_LATENCY, "bus_read")),
        ]
        m.d.comb += bus.result.eq(entry.data)
        return m
