"""The top module of a bitstream, which connects the SoC to a board's pins."""

from collections.abc import Iterable
from typing import Any

from amaranth import (
    ClockDomain,
    ClockSignal,
    Elaboratable,
    Instance,
    Module,
    ResetSignal,
    Signal,
    Value,
)
from amaranth.lib import io, wiring
from amaranth.lib.cdc import ResetSynchronizer

from striate_hw.stream.delay import add_delay
from striate_hw.uart_soc import UartSoc
from striate_hw.verilog import to_verilog
from striate_model.settings import Build

from .board import CORE_NAME
from .video_port import VideoPort

_MIN_LED_PULSE_SECONDS = 0.05
"""An activity LED stays on for at least this long, so that the shortest job is visible."""
_HEARTBEAT_DIVIDER_BITS = 4
"""The heartbeat's period is 2**4 ticks of the activity LEDs' timer."""


def add_input_buffer(m: Module, name: str, port: io.PortLike) -> Signal:
    m.submodules[f"{name}_buffer"] = buffer = io.Buffer("i", port)
    return buffer.i


def add_output_buffer(m: Module, name: str, port: io.PortLike, value: Value) -> None:
    m.submodules[f"{name}_buffer"] = buffer = io.Buffer("o", port)
    m.d.comb += buffer.o.eq(value)


def add_core_verilog(board: Any, core: wiring.Component) -> None:
    """Add the Verilog of `core` to the project. It is generated as for simulation and export."""
    board.add_file(f"{CORE_NAME}.v", to_verilog(core, CORE_NAME, board.synthesis_platform))


def instantiate_core(core: wiring.Component, domain_names: Iterable[str]) -> Instance:
    """Return an instance of the module of `add_core_verilog`, connected to the ports of `core`."""
    ports: dict[str, Value] = {}
    for name in domain_names:
        prefix = "" if name == "sync" else f"{name}_"
        ports |= {f"i_{prefix}clk": ClockSignal(name), f"i_{prefix}rst": ResetSignal(name)}
    for path, member, value in core.signature.flatten(core):
        direction = "i" if member.flow is wiring.In else "o"
        ports[f"{direction}_{'__'.join(map(str, path))}"] = value
    return Instance(CORE_NAME, **ports)


def _add_pulse_stretcher(m: Module, name: str, pulse: Value, tick: Value) -> Value:
    """Return a signal that rises after `pulse` is high, and falls at the second `tick` after."""
    hold = Signal(2, name=f"{name}_hold")
    with m.If(pulse):
        m.d.sync += hold.eq(-1)
    with m.Elif(tick):
        m.d.sync += hold.eq(hold >> 1)
    return hold[0]


class Top(Elaboratable):
    """The SoC and its serial link, with a board's clock, reset, LEDs and video pins.

    It has no ports, and must be elaborated with a `Board` as its platform. Reset is asserted while
    the button is pressed or the clock generator is not locked. The three LEDs show a heartbeat, a
    running job and a serial command in progress. The button, the LEDs and the video pins are
    optional.

    Parameters
    ----------
    build : Build
        The SoC's parameters.
    clock_hz : float
        The frequency of the `sync` domain, from the board's `find_clock_frequency`. It is also the
        constraint on the video clock.
    baud : int
        The baud rate of the serial link.
    """

    def __init__(self, build: Build, clock_hz: float, baud: int) -> None:
        self.build = build
        self._clock_hz = clock_hz
        self._core = UartSoc(build, clock_hz, baud)

    def _add_clock_and_reset(self, m: Module, board: Any) -> None:
        m.domains.sync = domain = ClockDomain()
        oscillator = add_input_buffer(m, "oscillator", board.request(board.default_clk, dir="-"))
        clock, is_locked = board.add_clock_generator(m, oscillator, self._clock_hz)
        m.d.comb += domain.clk.eq(clock)
        reset = ~is_locked
        if (reset_button := board.reset_button()) is not None:
            reset |= add_input_buffer(m, "reset_button", reset_button)
        m.submodules.reset = ResetSynchronizer(reset, stages=3)

    def _add_status_leds(self, m: Module, board: Any) -> None:
        tick_bits = round(_MIN_LED_PULSE_SECONDS * self._clock_hz).bit_length()
        led_timer = Signal(tick_bits + _HEARTBEAT_DIVIDER_BITS)
        m.d.sync += led_timer.eq(led_timer + 1)
        tick = add_delay(m, led_timer[:tick_bits].all(), 1, "led_tick")
        levels = {
            "heartbeat": led_timer[-1],
            "busy": _add_pulse_stretcher(m, "busy", self._core.busy, tick),
            "uart_active": _add_pulse_stretcher(m, "uart_active", self._core.uart_active, tick),
        }
        for port, (name, level) in zip(board.status_leds(), levels.items(), strict=False):
            add_output_buffer(m, f"{name}_led", port, level)

    def _add_video_port(self, m: Module, board: Any) -> None:
        pins = board.request("video", dir="-")
        m.domains.video = domain = ClockDomain()
        m.d.comb += domain.clk.eq(add_input_buffer(m, "video_clk", pins.clk))
        board.add_clock_constraint(pins.clk.io, self._clock_hz)
        m.submodules.video_port = video_port = VideoPort(pins)
        wiring.connect(m, video_port.o, self._core.video)

    def elaborate(self, board: Any) -> Module:
        m = Module()
        add_core_verilog(board, self._core)
        m.submodules.core = instantiate_core(self._core, ["sync"])
        self._add_clock_and_reset(m, board)

        uart = board.request("uart", dir="-")
        m.d.comb += self._core.rx.eq(add_input_buffer(m, "uart_rx", uart.rx))
        add_output_buffer(m, "uart_tx", uart.tx, self._core.tx)

        self._add_status_leds(m, board)
        if ("video", 0) in board.resources:
            self._add_video_port(m, board)
        return m
