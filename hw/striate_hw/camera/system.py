"""The stand-alone camera: everything on the board except the clocks and the pins' registers."""

from collections.abc import Sequence
from ipaddress import IPv4Address

from amaranth import Cat, DomainRenamer, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from striate_model.camera.recogniser import RECOGNISER_BUILD
from striate_model.camera.registers import Interrupt
from striate_model.registers import ADDRESS_WIDTH

from ..bus.axi_lite import BYTE_OFFSET_WIDTH
from ..detection.detector import Detector
from ..ports import copy_members, forward_ports
from ..soc import Soc
from ..stream.delay import add_delay
from . import litedram_core
from .axi_multiplexer import AxiMultiplexer
from .burst_multiplexer import BurstMultiplexer
from .capture import Capture
from .copy_engine import CopyEngine
from .cpu import Cpu, read_cpu_verilog
from .cpu_interconnect import CpuInterconnect
from .display import Display
from .ethernet import EtherboneLink
from .flash_controller import FlashController
from .memory_streams import MemoryReader, MemoryWriter
from .peripheral_registers import PeripheralRegisters
from .sdram import Sdram
from .serial_interface import SerialInterface

SCCB_PINS = wiring.Signature({"scl_low": Out(1), "sda_low": Out(1), "sda": In(1)})
"""Two open-drain outputs, and the level of the data line."""
_DETECTOR_BURST_WORDS = 32
"""The CPU fetches its code while the detector reads, so the detector's bursts are short."""


class CameraSystem(wiring.Component):
    """The recogniser and the detector, with a CPU, SDRAM, flash, a sensor input and a DVI output.

    It uses the domains of `striate_model.camera.clocks`. A port is in `sync` unless stated, and
    needs one I/O register in its domain. docs/figures.md gives the latency.

    Parameters
    ----------
    boot_rom : Sequence[int]
        The words of the CPU's ROM.
    ip_address : IPv4Address or None
        The address of the Etherbone link, which is omitted if this is None.
    soc_domain, detector_domain : str
        The domains of the attributes `soc` and `detector`. Each must have the edges of `sync`,
        except that a simulator may omit those at which its component is idle.

    Members
    -------
    sdram : Out(SDRAM_PINS)
    flash : Out(FLASH_PINS)
    sccb : Out(SCCB_PINS)
    rx : In(1)
    tx : Out(1)
        The serial lines, 8N1 and idle high.
    button : In(1)
        High while the enrolment button is pressed.
    leds : Out(8)
    sensor : In(SENSOR_PINS)
        In `sensor`.
    lanes : Out(2).array(4)
        In `tmds`, as in Display. Each needs a DDR register.
    rmii : Out(RMII_PINS)
        In `rmii`. Only with an `ip_address`.
    """

    def __init__(
        self,
        boot_rom: Sequence[int],
        ip_address: IPv4Address | None = None,
        soc_domain: str = "sync",
        detector_domain: str = "sync",
    ) -> None:
        self.soc = Soc(RECOGNISER_BUILD)
        self.detector = Detector()
        self._soc_domain = soc_domain
        self._detector_domain = detector_domain
        self._interconnect = CpuInterconnect(boot_rom)
        self._registers = PeripheralRegisters()
        self._sdram = Sdram()
        self._flash = FlashController()
        self._copy_engine = CopyEngine()
        self._serial = SerialInterface()
        self._capture = Capture()
        self._display = Display()
        self._link = EtherboneLink(ip_address) if ip_address else None
        super().__init__(
            {
                **copy_members(self._sdram, sdram="pins"),
                **copy_members(self._flash, flash="pins"),
                "sccb": Out(SCCB_PINS),
                **copy_members(self._serial, ("rx", "tx")),
                "button": In(1),
                "leds": Out(8),
                **copy_members(self._capture, ("sensor",)),
                **copy_members(self._display, ("lanes",)),
                **(copy_members(self._link, ("rmii",)) if self._link else {}),
            }
        )

    def generate_sources(self) -> dict[str, str]:
        """Return the name and the text of each Verilog file whose module this instantiates."""
        return {
            "VexRiscv.v": read_cpu_verilog(),
            f"{litedram_core.MODULE_NAME}.v": litedram_core.generate_litedram_verilog(),
            **(self._link.generate_sources() if self._link else {}),
        }

    def _add_cpu(self, m: Module) -> None:
        m.submodules.cpu = cpu = Cpu()
        m.submodules.interconnect = interconnect = self._interconnect
        m.submodules.peripherals = registers = self._registers
        wiring.connect(m, cpu.bus, interconnect.bus)
        wiring.connect(m, interconnect.peripherals, registers.bus)
        m.d.comb += [
            interconnect.is_line_fill.eq(cpu.is_line_fill),
            cpu.interrupts[Interrupt.JOB].eq(self.soc.irq),
            cpu.interrupts[Interrupt.FRAME].eq(registers.events.frame),
            cpu.timer_interrupt.eq(registers.events.timer),
        ]
        timer = registers.timer.value
        m.d.sync += timer.eq(timer + 1)
        is_due = add_delay(m, timer == registers.timer_compare.value, 1, "is_timer_due")
        m.d.comb += registers.events_set.timer.eq(is_due)

    def _connect_general_pins(self, m: Module) -> None:
        registers = self._registers
        m.submodules.button_synchroniser = FFSynchronizer(self.button, registers.status.button)
        m.submodules.sda_synchroniser = FFSynchronizer(self.sccb.sda, registers.status.sda)
        m.d.comb += [
            self.leds.eq(registers.leds.value),
            self.sccb.scl_low.eq(registers.sccb.scl_low),
            self.sccb.sda_low.eq(registers.sccb.sda_low),
        ]

    def _add_video(self, m: Module) -> None:
        m.submodules.capture = capture = self._capture
        m.submodules.display = display = self._display
        registers = self._registers
        forward_ports(m, self, capture, ("sensor",))
        m.d.comb += [
            Cat(self.lanes).eq(Cat(display.lanes)),
            capture.enable.eq(registers.control.capture),
            capture.reserved_buffers.eq(registers.reserved_buffers.mask),
            display.enable.eq(registers.display.enable),
            display.buffer_index.eq(registers.display.buffer),
            display.has_overlay.eq(registers.display.overlay),
            registers.events_set.frame.eq(capture.frame_done),
            registers.events_set.underflow.eq(display.underflow),
        ]
        with m.If(capture.frame_done):
            m.d.sync += [
                registers.frames.buffer.eq(capture.buffer_index),
                registers.frames.count.eq(registers.frames.count + 1),
            ]
        with m.If(capture.frame_dropped):
            m.d.sync += registers.bad_frames.count.eq(registers.bad_frames.count + 1)

    def _add_flash(self, m: Module) -> None:
        m.submodules.flash = flash = self._flash
        registers = self._registers
        forward_ports(m, self, flash, flash="pins")
        m.d.comb += [
            flash.control.eq(registers.flash_control),
            flash.send.eq(registers.flash_send),
            flash.load.eq(registers.flash_load.go),
            flash.destination.address.eq(registers.flash_destination.address[BYTE_OFFSET_WIDTH:]),
            flash.destination.word_count.eq(registers.flash_load.word_count),
            registers.flash_received.byte.eq(flash.received),
            registers.flash_crc.value.eq(flash.crc),
            registers.status.flash_busy.eq(flash.busy),
        ]

    def _add_copy_engine(self, m: Module) -> None:
        m.submodules.copy_engine = engine = self._copy_engine
        registers = self._registers
        m.d.comb += [
            engine.start.eq(registers.copy_start.go),
            engine.source.address.eq(registers.copy_source.address[BYTE_OFFSET_WIDTH:]),
            engine.source.word_count.eq(registers.copy_start.word_count),
            engine.destination.eq(registers.copy_destination.address),
            registers.status.copy_busy.eq(engine.busy),
        ]

    def _add_detector(self, m: Module) -> None:
        m.submodules.detector = DomainRenamer(self._detector_domain)(self.detector)
        wiring.connect(m, self._interconnect.detector, self.detector.bus)

    def _add_sdram(self, m: Module) -> None:
        def add_buffer(
            name: str, buffer: MemoryReader | MemoryWriter, port: wiring.PureInterface
        ) -> wiring.PureInterface:
            m.submodules[name] = buffer
            wiring.connect(m, port, buffer.port)
            return buffer.bursts

        # The CPU has one access at a time, so another client's burst can follow each of them.
        detector = self.detector
        clients_by_priority = [
            self._interconnect.sdram,
            add_buffer("display_reader", MemoryReader(), self._display.port),
            add_buffer("frame_writer", MemoryWriter(), self._capture.frame_port),
            add_buffer("scaled_writer", MemoryWriter(), self._capture.scaled_port),
            add_buffer("half_writer", MemoryWriter(), self._capture.half_port),
            add_buffer("flash_writer", MemoryWriter(), self._flash.port),
            add_buffer("copy_reader", MemoryReader(), self._copy_engine.port),
            add_buffer("image_writer", MemoryWriter(), detector.image_write_port),
            add_buffer(
                "gallery_reader", MemoryReader(_DETECTOR_BURST_WORDS), detector.gallery_port
            ),
            add_buffer("image_reader", MemoryReader(_DETECTOR_BURST_WORDS), detector.image_port),
        ]
        m.submodules.sdram = sdram = self._sdram
        m.submodules.burst_multiplexer = multiplexer = BurstMultiplexer(len(clients_by_priority))
        for client, port in zip(clients_by_priority, multiplexer.clients, strict=True):
            wiring.connect(m, client, port)
        wiring.connect(m, multiplexer.sdram, sdram.port)
        forward_ports(m, self, sdram, sdram="pins")
        m.d.comb += self._registers.status.sdram_ready.eq(sdram.is_ready)

    def _add_host_links(self, m: Module) -> list[wiring.PureInterface]:
        """Add the links, send the console's text to each, and return their AXI ports."""
        registers = self._registers
        m.submodules.serial = serial = self._serial
        forward_ports(m, self, serial, ("rx", "tx"))
        m.d.comb += registers.status.console_ready.eq(serial.console.ready)
        links = [serial]
        if self._link:
            m.submodules.ethernet = self._link
            forward_ports(m, self, self._link, ("rmii",))
            links.append(self._link)
        for link in links:
            m.d.comb += [
                link.irq.eq(self.soc.irq),
                link.console.valid.eq(registers.console.go),
                link.console.payload.eq(registers.console.byte),
            ]
        return [link.axi for link in links]

    def _add_recogniser(self, m: Module, hosts: list[wiring.PureInterface]) -> None:
        """A host waits until it is marked as active, and the firmware has released its lock."""
        registers = self._registers
        local_masters = [self._interconnect.recogniser, self._copy_engine.axi]
        masters = [*local_masters, *hosts]
        m.submodules.soc = DomainRenamer(self._soc_domain)(self.soc)
        m.submodules.axi_multiplexer = multiplexer = AxiMultiplexer(ADDRESS_WIDTH, len(masters))
        for master, port in zip(masters, multiplexer.masters, strict=True):
            wiring.connect(m, master, port)
        wiring.connect(m, multiplexer.slave, self.soc.axi)

        is_host_active = Signal()
        has_host_access = Signal()
        with m.If(self._serial.is_claimed | multiplexer.is_requesting[len(local_masters) :].any()):
            m.d.sync += is_host_active.eq(1)
        with m.If(is_host_active & ~registers.control.lock):
            m.d.sync += has_host_access.eq(1)
        m.d.comb += [
            registers.status.host_active.eq(is_host_active),
            multiplexer.is_enabled.eq(
                Cat([1] * len(local_masters), [has_host_access] * len(hosts))
            ),
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._add_cpu(m)
        self._connect_general_pins(m)
        self._add_video(m)
        self._add_flash(m)
        self._add_copy_engine(m)
        self._add_detector(m)
        self._add_sdram(m)
        self._add_recogniser(m, self._add_host_links(m))
        return m
