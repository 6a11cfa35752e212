"""The interface that a board adds to its amaranth-boards platform."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from amaranth import Module, Value
from amaranth.build import Attrs, Pins, Resource, ResourceError, Subsignal
from amaranth.lib import io

from striate_hw.platform import SynthesisPlatform
from striate_model.uartbone import BAUD
from striate_model.validation import check_argument

from .resources import Resources

TOP_NAME = "striate"
"""The name of the top module, which is also the stem of a build's file names."""
CORE_NAME = "striate_core"
"""The name of the module that contains the SoC and its serial link."""
LIBRARIES_NAME = "striate_libraries"
"""The stem of the file that holds the Verilog of other projects' cores."""
COUNT_CELLS_COMMAND = "tee -o cells.json stat -json"
STATUS_LED_COUNT = 3
_RGB_LED_COLOURS = ("g", "b", "r")
"""In the order of the status LEDs, so that the heartbeat is green."""
_CLOCK_TOLERANCE = 1e-3
"""The largest relative error between the requested clock and the generated clock."""


def read_cell_counts(build_directory: Path) -> Counter[str]:
    """Return the number of cells of each type, which Yosys wrote with COUNT_CELLS_COMMAND."""
    statistics = json.loads((build_directory / "cells.json").read_text())
    return Counter(statistics["design"]["num_cells_by_type"])


def select_frequency(
    generator_name: str, frequencies_hz: Collection[float], requested_hz: float
) -> float:
    """Return the frequency nearest to `requested_hz`. Raises InputError if none is in tolerance."""
    clock_hz = min(frequencies_hz, key=lambda frequency_hz: abs(frequency_hz - requested_hz))
    check_argument(
        abs(clock_hz - requested_hz) <= _CLOCK_TOLERANCE * requested_hz,
        f"the {generator_name} cannot generate {requested_hz / 1e6:g} MHz; "
        f"the nearest frequency that it can generate is {clock_hz / 1e6:.5g} MHz",
    )
    return clock_hz


def get_pin_names(port: io.PortLike) -> list[str]:
    """Return the package pins of a port that a platform's `request` returned."""
    io_ports = (port.p, port.n) if isinstance(port, io.DifferentialPort) else (port.io,)
    return [metadata.name for io_port in io_ports for metadata in io_port.metadata]


def _request_led_ports(platform: Any) -> Iterator[io.PortLike]:
    """Yield each `led`, and then each colour of each `rgb_led`, unless its pin is already used."""
    for family in ("led", "rgb_led"):
        for number in sorted(number for name, number in platform.resources if name == family):
            with suppress(ResourceError):
                port = platform.request(family, number, dir="-")
                if family == "rgb_led":
                    yield from (getattr(port, colour) for colour in _RGB_LED_COLOURS)
                else:
                    yield from (port[bit] for bit in range(len(port)))


class VendorFlow(NamedTuple):
    """The step after synthesis, for a device that no open-source tool places and routes."""

    tool: str
    command: str
    """The command to run in the build's output directory."""


class Board(ABC):
    """A mix-in for an Amaranth platform that has a default clock and a `uart` resource."""

    capacity: Resources
    baud = BAUD
    """The default baud rate of the serial link."""
    synthesis_platform = SynthesisPlatform()
    """The platform with which the cores are elaborated."""
    loader: tuple[str, ...] = ()
    """The arguments that select this board in openFPGALoader."""
    vendor_flow: VendorFlow | None = None
    """If this is set, a build stops after synthesis."""
    output_patterns: tuple[str, ...] = ()
    """Globs for the files of a vendor flow's project."""

    @abstractmethod
    def find_clock_frequency(self, requested_hz: float) -> float:
        """Return the generated frequency for `requested_hz`, in Hz, or raise InputError."""

    def find_default_clock_frequency(self, target_hz: float) -> float:
        """Return the frequency for a configuration whose own clock is `target_hz`, in Hz."""
        return self.find_clock_frequency(target_hz)

    @abstractmethod
    def add_clock_generator(self, m: Module, source: Value, clock_hz: float) -> tuple[Value, Value]:
        """Generate a clock of `clock_hz` from the default clock `source`.

        Returns the new clock, and a signal that is high while the generator is locked.
        """

    @abstractmethod
    def write_project(self, top: object, build_directory: Path) -> None:
        """Elaborate `top`, and write its constraints and a Yosys script that counts its cells."""

    @abstractmethod
    def count_resources(self, cell_counts: Counter[str]) -> Resources:
        """Convert the result of `read_cell_counts` to resources."""

    def reset_button(self: Any) -> io.PortLike | None:
        """Return the port of the reset button, or None. The default is the platform's reset."""
        if self.default_rst is None and ("rst", 0) not in self.resources:
            return None
        return self.request(self.default_rst or "rst", dir="-")

    def status_leds(self) -> list[io.PortLike]:
        """Return the ports of up to STATUS_LED_COUNT LEDs. The default is the platform's first."""
        return list(islice(_request_led_ports(self), STATUS_LED_COUNT))


def video_resource(pins: list[str], connector: tuple[str, int] | None = None) -> Resource:
    """Return the resource for the 8-bit video port.

    `pins` names 13 pins: the source's clock, `tvalid`, `tready`, `tuser`, `tlast`, and `tdata` from
    bit 0. They are pulled down, so the port is idle if nothing is connected.
    """
    clock, tvalid, tready, tuser, tlast, *tdata = pins
    return Resource(
        "video",
        0,
        Subsignal("clk", Pins(clock, dir="i", conn=connector)),
        Subsignal("tvalid", Pins(tvalid, dir="i", conn=connector)),
        Subsignal("tready", Pins(tready, dir="o", conn=connector)),
        Subsignal("tuser", Pins(tuser, dir="i", conn=connector)),
        Subsignal("tlast", Pins(tlast, dir="i", conn=connector)),
        Subsignal("tdata", Pins(" ".join(tdata), dir="i", conn=connector)),
        Attrs(IO_TYPE="LVCMOS33", PULLMODE="DOWN"),
    )
