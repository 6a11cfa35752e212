"""The map of the cells that accepted objects cover."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..memory.dual_port_ram import add_dual_port_ram
from ..memory.ram import add_ram
from ..stream.buffers import make_valid_only_stream
from ..stream.delay import add_delay


class CoverageMap(wiring.Component):
    """One bit for each cell, with three read ports, in two block RAMs.

    Every read has a latency of LATENCY cycles, and includes the covers of all earlier cycles. The
    contents are undefined until the first `clear` has finished.

    Parameters
    ----------
    cell_layout : data.StructLayout
        The coordinates of a cell, whose bits are its address.

    Members
    -------
    cells : In(make_valid_only_stream(cell_layout)).array(2)
        The cells to read.
    is_covered : Out(1).array(2)
        The result for each of `cells`.
    cover : In(1)
        Marks the first of `cells`, if it is valid.
    clear : In(1)
        A pulse that starts to unmark every cell, at one address per cycle.
    busy : Out(1)
        High from the cycle after `clear` until it has finished. Covers are then ignored, and reads
        are undefined.
    probe : In(cell_layout)
    is_probe_covered : Out(1)
        A third read port, which is always enabled.
    """

    LATENCY = 3

    def __init__(self, cell_layout: data.StructLayout) -> None:
        self._address_width = cell_layout.size
        super().__init__(
            {
                "cells": In(make_valid_only_stream(cell_layout)).array(2),
                "is_covered": Out(1).array(2),
                "cover": In(1),
                "clear": In(1),
                "busy": Out(1),
                "probe": In(cell_layout),
                "is_probe_covered": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        clear_address = Signal(self._address_width, reset_less=True)
        with m.If(self.clear):
            m.d.sync += [self.busy.eq(1), clear_address.eq(0)]
        with m.Elif(self.busy):
            m.d.sync += [self.busy.eq(~clear_address.all()), clear_address.eq(clear_address + 1)]

        first, second = self.cells
        addresses = [
            add_delay(m, Mux(self.busy, clear_address, first.payload.as_value()), 1, "address_0"),
            add_delay(m, second.payload.as_value(), 1, "address_1"),
        ]
        read_enables = [
            add_delay(m, cell.valid, 1, f"read_enable_{index}")
            for index, cell in enumerate(self.cells)
        ]
        write_enable = add_delay(m, self.busy | (first.valid & self.cover), 1, "write_enable")
        write_data = add_delay(m, ~self.busy, 1, "write_data")
        bits = add_dual_port_ram(m, "map", addresses, read_enables, write_enable, write_data)
        m.d.sync += [output.eq(bit) for output, bit in zip(self.is_covered, bits, strict=True)]

        write, read = add_ram(m, "probe_map", 1, 1 << self._address_width)
        m.d.comb += [
            write.en.eq(write_enable),
            write.addr.eq(addresses[0]),
            write.data.eq(write_data),
            read.addr.eq(add_delay(m, self.probe.as_value(), 1, "probe_address")),
        ]
        m.d.sync += self.is_probe_covered.eq(read.data)
        return m
