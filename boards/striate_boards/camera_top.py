"""The top module of the stand-alone camera's bitstream: its clocks, resets and I/O registers."""

from collections.abc import Collection
from fractions import Fraction
from importlib.util import find_spec
from ipaddress import IPv4Address
from typing import Any

from amaranth import (
    Cat,
    ClockDomain,
    ClockSignal,
    Const,
    Elaboratable,
    Instance,
    Module,
    ResetSignal,
    Signal,
    Value,
)
from amaranth.hdl import Fragment
from amaranth.lib import io, wiring
from amaranth.lib.cdc import FFSynchronizer, ResetSynchronizer

from striate_model.camera import clocks
from striate_tools.external import ToolError

from .board import LIBRARIES_NAME
from .clock_plan import ClockPlan
from .ecp5_pll import PllOutput, add_multiple_output_pll
from .top import add_core_verilog, add_input_buffer, add_output_buffer, instantiate_core

CAMERA_CLOCK_PLAN = ClockPlan(
    {
        "clk": Fraction(1),
        "sdram_clk": Fraction(1),
        "pixel_clk": Fraction(clocks.PIXEL_HZ, clocks.SYSTEM_HZ),
        "tmds_clk": Fraction(clocks.TMDS_HZ, clocks.SYSTEM_HZ),
        "sensor_clk": Fraction(clocks.SENSOR_HZ, clocks.SYSTEM_HZ),
        "rmii_clk": Fraction(clocks.RMII_HZ, clocks.SYSTEM_HZ),
    },
    related_clocks=frozenset({"clk", "pixel_clk", "tmds_clk"}),
)
_PLL_OUTPUTS = (
    ("pixel", clocks.PIXEL_HZ, 0),
    ("sync", clocks.SYSTEM_HZ, 0),
    ("tmds", clocks.TMDS_HZ, 0),
    ("sdram", clocks.SYSTEM_HZ, clocks.SDRAM_CLOCK_DELAY),
)
"""The domain, the frequency and the delay in periods of each output."""
_DOMAIN_ORDER = ("sensor", "sync", "rmii", "pixel", "tmds")
"""The order of the core's clock ports. Any order is valid, but each gives a different placement."""
_REQUIRED_PACKAGES = ("migen", "litex", "litedram", "liteeth", "pythondata_cpu_vexriscv")


def _add_input_register(m: Module, name: str, port: io.PortLike, domain: str = "sync") -> Value:
    m.submodules[f"{name}_register"] = register = io.FFBuffer("i", port, i_domain=domain)
    return register.i


def _add_output_register(
    m: Module, name: str, port: io.PortLike, value: Value, domain: str = "sync"
) -> None:
    m.submodules[f"{name}_register"] = register = io.FFBuffer("o", port, o_domain=domain)
    m.d.comb += register.o.eq(value)


def _add_bidirectional_register(
    m: Module, name: str, port: io.PortLike, value: Value, output_enable: Value
) -> Value:
    """Return the registered level of `port`. It has no delay line, unlike an input register."""
    m.submodules[f"{name}_register"] = register = io.FFBuffer("io", port)
    m.d.comb += [
        register.o.eq(value),
        register.oe.eq(output_enable),
    ]
    return register.i


def _add_ddr_register(m: Module, name: str, port: io.PortLike, bits: Value, domain: str) -> None:
    """Drive one pin with `bits[0]` while the clock is high, and then with `bits[1]`."""
    m.submodules[f"{name}_register"] = register = io.DDRBuffer("o", port, o_domain=domain)
    m.d.comb += Cat(register.o[0], register.o[1]).eq(bits)


def _add_clock_output(m: Module, name: str, port: io.PortLike, domain: str) -> None:
    """Drive `port` with the clock of `domain`, with the same delay as any other output register."""
    _add_ddr_register(m, name, port, Const(0b01, 2), domain)


def _create_camera_system(ip_address: IPv4Address | None) -> wiring.Component:
    """Only this function needs the packages of the `camera` extra."""
    for package in _REQUIRED_PACKAGES:
        if not find_spec(package):
            raise ToolError(
                f"{package} is not installed: run `make setup`, or install the `camera` extra"
            )
    from striate_firmware.build import build_boot_rom
    from striate_hw.camera.system import CameraSystem

    return CameraSystem(boot_rom=build_boot_rom(), ip_address=ip_address)


class _CoreWithDomains(Elaboratable):
    """Adds the clock and the reset of each of `domain_names` to the signature of `core`.

    Amaranth would add them in the order of a set, which varies between runs and alters synthesis.
    """

    def __init__(self, core: wiring.Component, domain_names: Collection[str]) -> None:
        self._core = core
        self._domains = [ClockDomain(name) for name in _DOMAIN_ORDER if name in domain_names]
        signals = {
            signal.name: signal for domain in self._domains for signal in (domain.clk, domain.rst)
        }
        members = core.signature.members
        self.signature = wiring.Signature({**members, **dict.fromkeys(signals, wiring.In(1))})
        for name in self.signature.members:
            setattr(self, name, signals[name] if name in signals else getattr(core, name))

    def elaborate(self, platform: object) -> Fragment:
        fragment = Fragment.get(self._core, platform)
        fragment.add_domains(self._domains)
        return fragment


def _add_pipelined_reset(m: Module, reset: Value) -> None:
    """Drive the reset of `sync`, whose loads cover the whole device.

    The placer can replicate the last register only because it has no asynchronous input.
    """
    m.domains.reset_source = source = ClockDomain(local=True)
    m.d.comb += source.clk.eq(ClockSignal())
    m.submodules.sync_reset = ResetSynchronizer(reset, domain=source.name, stages=3)
    m.submodules.reset_pipeline = FFSynchronizer(source.rst, ResetSignal(), init=1, stages=3)


class CameraTop(Elaboratable):
    """CameraSystem, with the ULX3S's clocks, resets and pins.

    It has no ports, and must be elaborated with `Ulx3sCamera` as its platform. Every domain is
    reset while `fire 1` is pressed or the PLL is not locked. Each leaves reset on its own clock, so
    a module that is not connected holds only its own domain in reset.

    Parameters
    ----------
    ip_address : IPv4Address or None
        The address of the Etherbone link. If this is None, the Ethernet pins are unused.
    """

    def __init__(self, ip_address: IPv4Address | None) -> None:
        self._has_ethernet = ip_address is not None
        self._system = _create_camera_system(ip_address)

    def _add_pll(self, m: Module, board: Any) -> Value:
        """Add the PLL's domains, and return a signal that is high while it is locked."""
        outputs = []
        for name, frequency_hz, delay_periods in _PLL_OUTPUTS:
            domain = ClockDomain(name, reset_less=name == "sdram")
            m.domains += domain
            outputs.append(PllOutput(domain.clk, frequency_hz, delay_periods))
        oscillator = add_input_buffer(m, "oscillator", board.request(board.default_clk, dir="-"))
        return add_multiple_output_pll(m, oscillator, board.default_clk_frequency, outputs)

    def _add_external_domain(
        self, m: Module, board: Any, name: str, port: io.SingleEndedPort, frequency_hz: int
    ) -> None:
        domain = ClockDomain(name)
        m.domains += domain
        m.d.comb += domain.clk.eq(add_input_buffer(m, f"{name}_clk", port))
        board.add_clock_constraint(port.io, frequency_hz)

    def _connect_sdram(self, m: Module, board: Any) -> None:
        pins = board.request("sdram", dir="-")
        sdram = self._system.sdram
        _add_clock_output(m, "sdram_clk", pins.clk, "sdram")
        add_output_buffer(m, "sdram_cs", pins.cs, Const(1))
        # Registers start at 0, so the clock enable stays low until the commands are valid.
        _add_output_register(m, "sdram_clk_en", pins.clk_en, Const(1))
        for name in ("ras", "cas", "we", "ba", "a", "dqm"):
            _add_output_register(m, f"sdram_{name}", getattr(pins, name), getattr(sdram, name))
        read_data = _add_bidirectional_register(m, "sdram_dq", pins.dq, sdram.dq_o, sdram.dq_oe)
        m.d.comb += sdram.dq_i.eq(read_data)

    def _connect_flash(self, m: Module, board: Any) -> None:
        pins = board.request("spi_flash", dir="-")
        flash = self._system.flash
        add_output_buffer(m, "flash_wp", pins.wp, Const(0))
        add_output_buffer(m, "flash_hold", pins.hold, Const(0))
        _add_output_register(m, "flash_cs", pins.cs, flash.select)
        io0 = io.SingleEndedPort(pins.copi.io)  # amaranth-boards declares it as an output
        io0_level = _add_bidirectional_register(m, "flash_io0", io0, flash.io0_o, flash.io0_oe)
        m.d.comb += [
            flash.io0_i.eq(io0_level),
            flash.io1_i.eq(_add_input_register(m, "flash_io1", pins.cipo)),
        ]
        # The clock's pad belongs to the configuration logic, and has no I/O register.
        flash_clock_q = Signal(reset_less=True)
        m.d.sync += flash_clock_q.eq(flash.clock)
        m.submodules.flash_clock_pad = Instance(
            "USRMCLK", a_keep=1, i_USRMCLKI=flash_clock_q, i_USRMCLKTS=0
        )

    def _connect_sensor(self, m: Module, board: Any) -> None:
        pins = board.request("sensor", dir="-")
        sccb = self._system.sccb
        self._add_external_domain(m, board, "sensor", pins.pclk, clocks.SENSOR_HZ)
        _add_clock_output(m, "sensor_xclk", pins.xclk, "pixel")
        add_output_buffer(m, "sensor_reset_n", pins.reset_n, Const(1))
        add_output_buffer(m, "sensor_pwdn", pins.pwdn, Const(0))
        for name in ("vsync", "href", "data"):
            level = _add_input_register(m, f"sensor_{name}", getattr(pins, name), "sensor")
            m.d.comb += getattr(self._system.sensor, name).eq(level)
        _add_bidirectional_register(m, "sensor_sioc", pins.sioc, Const(0), sccb.scl_low)
        sda = _add_bidirectional_register(m, "sensor_siod", pins.siod, Const(0), sccb.sda_low)
        m.d.comb += sccb.sda.eq(sda)

    def _connect_display(self, m: Module, board: Any) -> None:
        pins = board.request("hdmi", dir="-")
        for index, port in enumerate([*pins.d, pins.clk]):
            _add_ddr_register(m, f"lane_{index}", port, self._system.lanes[index], "tmds")

    def _connect_ethernet(self, m: Module, board: Any) -> None:
        pins = board.request("rmii", dir="-")
        rmii = self._system.rmii
        self._add_external_domain(m, board, "rmii", pins.refclk, clocks.RMII_HZ)
        for name, member in rmii.signature.members.items():
            port, signal = getattr(pins, name), getattr(rmii, name)
            if member.flow is wiring.In:
                m.d.comb += signal.eq(_add_input_register(m, f"rmii_{name}", port, "rmii"))
            else:
                _add_output_register(m, f"rmii_{name}", port, signal, "rmii")

    def _connect_user_interface(self, m: Module, board: Any) -> None:
        system = self._system
        uart = board.request("uart", dir="-")
        button = board.request("button_fire", 1, dir="-")
        _add_output_register(m, "uart_tx", uart.tx, system.tx)
        m.d.comb += [
            system.rx.eq(_add_input_register(m, "uart_rx", uart.rx)),
            system.button.eq(_add_input_register(m, "enrol_button", button)),
        ]
        for index, level in enumerate(system.leds):
            _add_output_register(m, f"led_{index}", board.request("led", index, dir="-"), level)

    def elaborate(self, board: Any) -> Module:
        m = Module()
        domain_names = ["sync", "pixel", "tmds", "sensor", *["rmii"] * self._has_ethernet]
        add_core_verilog(board, _CoreWithDomains(self._system, domain_names))
        m.submodules.core = instantiate_core(self._system, domain_names)
        board.add_file(f"{LIBRARIES_NAME}.v", "\n".join(self._system.generate_sources().values()))

        is_locked = self._add_pll(m, board)
        reset = ~is_locked | add_input_buffer(m, "reset_button", board.reset_button())
        _add_pipelined_reset(m, reset)
        for name in domain_names[1:]:
            m.submodules[f"{name}_reset"] = ResetSynchronizer(reset, domain=name, stages=3)

        self._connect_sdram(m, board)
        self._connect_flash(m, board)
        self._connect_sensor(m, board)
        self._connect_display(m, board)
        self._connect_user_interface(m, board)
        if self._has_ethernet:
            self._connect_ethernet(m, board)

        # These pins are in the design only for their pull-ups.
        m.submodules.esp32_boot = esp32_boot = io.Buffer("o", board.request("esp32_boot", dir="-"))
        m.d.comb += esp32_boot.oe.eq(0)
        return m
