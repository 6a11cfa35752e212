"""The CPU's address decoder, with its ROM and its RAM."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_model.camera.registers import RAM_BYTES, REGION_SHIFT, REGISTERS, ROM_BYTES, Region
from striate_model.registers import ADDRESS_WIDTH
from striate_model.validation import check_argument

from ..bus.axi_lite import BYTE_OFFSET_WIDTH, make_axi_lite_signature, make_word_bus_signature
from ..detection.detector import DETECTOR_BUS
from ..memory.ram import add_ram, add_rom
from ..stream.delay import add_delay
from .burst_multiplexer import BURST_PORT
from .cpu import CACHE_LINE_WORDS, CPU_BUS

PERIPHERAL_BUS = make_word_bus_signature(REGISTERS[-1].address.bit_length())


class _Response(NamedTuple):
    done: Value
    result: Value


class CpuInterconnect(wiring.Component):
    """Sends each of the CPU's accesses to the target of its `Region`.

    A target repeats throughout its region, and an unmapped address reads as zero. The latency of
    the ROM and the RAM is 2 cycles. A write to the detector always writes the whole word.

    Parameters
    ----------
    boot_rom : Sequence[int]
        The ROM's words.

    Members
    -------
    bus, is_line_fill : In
        As in Cpu.
    sdram : Out(BURST_PORT)
    recogniser : Out(make_axi_lite_signature(ADDRESS_WIDTH))
    detector : Out(DETECTOR_BUS)
    peripherals : Out(PERIPHERAL_BUS)
    """

    def __init__(self, boot_rom: Sequence[int]) -> None:
        padding_count = ROM_BYTES // 4 - len(boot_rom)
        check_argument(
            padding_count >= 0,
            f"boot_rom must have at most {ROM_BYTES // 4} words, not {len(boot_rom)}",
        )
        self._rom_words = [*boot_rom, *[0] * padding_count]
        super().__init__(
            {
                "bus": In(CPU_BUS),
                "is_line_fill": In(1),
                "sdram": Out(BURST_PORT),
                "recogniser": Out(make_axi_lite_signature(ADDRESS_WIDTH)),
                "detector": Out(DETECTOR_BUS),
                "peripherals": Out(PERIPHERAL_BUS),
            }
        )

    def _add_rom(self, m: Module, read: Value, write: Value) -> _Response:
        port = add_rom(m, "rom", 32, self._rom_words)
        m.d.comb += port.addr.eq(self.bus.address)
        done = add_delay(m, read | write, 2, "rom_access")
        return _Response(done, add_delay(m, port.data, 1, "rom_word"))

    def _add_ram(self, m: Module, read: Value, write: Value) -> _Response:
        bus = self.bus
        write_port, read_port = add_ram(m, "ram", 32, RAM_BYTES // 4, granularity=8)
        m.d.comb += [
            write_port.en.eq(Mux(write, bus.strobe, 0)),
            write_port.addr.eq(bus.address),
            write_port.data.eq(bus.data),
            read_port.addr.eq(bus.address),
        ]
        done = write | add_delay(m, read, 2, "ram_read")
        return _Response(done, add_delay(m, read_port.data, 1, "ram_word"))

    def _connect_sdram(self, m: Module, read: Value, write: Value) -> _Response:
        bus = self.bus
        sdram = self.sdram
        request = sdram.request
        with m.If(read | write):
            m.d.sync += [
                request.valid.eq(1),
                request.payload.address.eq(bus.address),
                request.payload.word_count.eq(Mux(self.is_line_fill, CACHE_LINE_WORDS, 1)),
                request.payload.is_write.eq(write),
            ]
        with m.Elif(request.ready):
            m.d.sync += request.valid.eq(0)
        m.d.comb += [
            sdram.write_data.eq(bus.data),
            sdram.write_strobe.eq(bus.strobe),
        ]
        is_written = request.ready & request.payload.is_write
        return _Response(sdram.read_valid | is_written, sdram.read_data)

    def _connect_recogniser(self, m: Module, read: Value, write: Value) -> _Response:
        bus = self.bus
        axi = self.recogniser
        m.d.comb += [
            axi.awaddr.eq(bus.address << BYTE_OFFSET_WIDTH),
            axi.araddr.eq(bus.address << BYTE_OFFSET_WIDTH),
            axi.wdata.eq(bus.data),
            axi.wstrb.eq(bus.strobe),
            axi.bready.eq(1),
            axi.rready.eq(1),
        ]
        m.d.sync += [
            axi.awvalid.eq(write | axi.awvalid & ~axi.awready),
            axi.wvalid.eq(write | axi.wvalid & ~axi.wready),
            axi.arvalid.eq(read | axi.arvalid & ~axi.arready),
        ]
        done = add_delay(m, axi.bvalid | axi.rvalid, 1, "recogniser_done")
        return _Response(done, add_delay(m, axi.rdata, 1, "recogniser_word"))

    def _connect_detector(self, m: Module, read: Value, write: Value) -> _Response:
        """Every signal is registered, because the detector may be far from the CPU."""
        bus = self.bus
        detector = self.detector
        m.d.sync += [
            detector.read.eq(read),
            detector.write.eq(write),
            detector.address.eq(bus.address),
        ]
        m.d.comb += [
            detector.data.eq(add_delay(m, bus.data, 1, "detector_data")),
            detector.strobe.eq(-1),
        ]
        done = add_delay(m, detector.done, 1, "detector_done")
        return _Response(done, add_delay(m, detector.result, 1, "detector_word"))

    def _connect_peripherals(self, m: Module, read: Value, write: Value) -> _Response:
        bus = self.bus
        peripherals = self.peripherals
        m.d.sync += [
            peripherals.read.eq(read),
            peripherals.write.eq(write),
            peripherals.address.eq(bus.address),
        ]
        m.d.comb += [
            peripherals.data.eq(bus.data),
            peripherals.strobe.eq(bus.strobe),
        ]
        return _Response(peripherals.done, peripherals.result)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus = self.bus
        targets = {
            Region.ROM: self._add_rom,
            Region.RAM: self._add_ram,
            Region.SDRAM: self._connect_sdram,
            Region.RECOGNISER: self._connect_recogniser,
            Region.DETECTOR: self._connect_detector,
            Region.PERIPHERALS: self._connect_peripherals,
        }
        is_selected = Signal(len(targets))
        region_index = bus.address[REGION_SHIFT - BYTE_OFFSET_WIDTH :]
        m.d.comb += is_selected.eq(Cat(region_index == base >> REGION_SHIFT for base in targets))
        responses = [
            connect_target(m, bus.read & is_addressed, bus.write & is_addressed)
            for connect_target, is_addressed in zip(targets.values(), is_selected, strict=True)
        ]
        unmapped_done = add_delay(m, (bus.read | bus.write) & ~is_selected.any(), 1, "is_unmapped")
        was_selected = add_delay(m, is_selected, 1)
        results = [
            Mux(is_addressed, response.result, 0)
            for response, is_addressed in zip(responses, was_selected, strict=True)
        ]
        m.d.comb += [
            bus.done.eq(Cat(unmapped_done, *(response.done for response in responses)).any()),
            bus.result.eq(reduce(or_, results)),
        ]
        return m
