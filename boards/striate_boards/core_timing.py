"""Synthesise and route an exported core on an ECP5, and print its resources and its clock as JSON.

The core's Verilog file goes unchanged through Yosys. Its module must have the file's name, and one
clock, `aclk`.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from dataclasses import asdict, dataclass
from fractions import Fraction
from pathlib import Path

from amaranth import Cat, ClockSignal, Instance, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_hw.verilog import to_verilog
from striate_model.errors import InputError
from striate_model.validation import check_argument
from striate_tools.external import NEXTPNR, YOSYS, ToolError, run_tool

from .board import COUNT_CELLS_COMMAND, TOP_NAME
from .clock_plan import ClockPlan
from .ecp5 import SYNTHESIS_OPTIONS, count_ecp5_resources
from .ecp5_devices import DEVICE_NAMES, Ecp5Part
from .nextpnr import Nextpnr
from .placer_selection import NEXTPNR_PLACER, STRIATE_PLACER, select_placer
from .resources import Resources

DEFAULT_CLOCK_MHZ = 125.0
"""Enough for 1080p60, which has 124.4 million pixels per second."""
_CLOCK_PORT = "aclk"
_HARNESS_NAME = "timing_harness"
_HARNESS_PINS = {"clk": "G2", "rst": "R1", "serial_input": "M1", "serial_output": "L4"}
"""These are in _PACKAGE, which every device has."""
_PACKAGE = "BG381"
_CLOCK_PLAN = ClockPlan({"clk$TRELLIS_IO_IN": Fraction(1)})
# The default placer can leave a multiplier far from its registers, and `router2` adds detours.
_NEXTPNR_OPTIONS = ("--placer", "static", "--router", "router1", "--tmg-ripup")


@dataclass(frozen=True)
class CoreTiming:
    """The result of `measure_core`."""

    resources: Resources
    """Yosys's counts for the core, without the harness."""
    fmax_mhz: float | None
    """The maximum frequency after routing, or None if the core was only synthesised."""


class _Harness(wiring.Component):
    """Puts a register on each port of a core, so that its paths are timed, and needs few pins.

    Parameters
    ----------
    module_name : str
    input_widths, output_widths : dict[str, int]
        The width of each port of the core, except its clock.

    Members
    -------
    serial_input : In(1)
        Enters the shift register that drives the core's inputs.
    serial_output : Out(1)
        Depends on every output of the core, with a latency of up to one cycle per bit.
    """

    def __init__(
        self, module_name: str, input_widths: dict[str, int], output_widths: dict[str, int]
    ) -> None:
        self._module_name = module_name
        self._input_widths = input_widths
        self._output_widths = output_widths
        super().__init__({"serial_input": In(1), "serial_output": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        inputs = {
            f"i_{name}": Signal(width, name=name, reset_less=True)
            for name, width in self._input_widths.items()
        }
        outputs = {
            f"o_{name}": Signal(width, name=name) for name, width in self._output_widths.items()
        }
        clock = {f"i_{_CLOCK_PORT}": ClockSignal()}
        m.submodules.core = Instance(self._module_name, **clock, **inputs, **outputs)
        input_bits = Cat(inputs.values())
        output_bits = Cat(outputs.values())
        signature = Signal(len(output_bits), reset_less=True)
        m.d.sync += [
            input_bits.eq(Cat(self.serial_input, input_bits)),
            signature.eq(signature.shift_left(1) ^ output_bits),
        ]
        m.d.comb += self.serial_output.eq(signature[-1])
        return m


def _run_yosys(build_directory: Path, *commands: str) -> None:
    run_tool(YOSYS, ["-q", "-l", "yosys.log", "-p", "; ".join(commands)], build_directory)


def _make_harness(module_name: str, build_directory: Path) -> _Harness:
    _run_yosys(build_directory, "read_verilog -lib core.v", "write_json ports.json")
    modules = json.loads((build_directory / "ports.json").read_text())["modules"]
    ports = modules.get(module_name, {}).get("ports", {})
    check_argument(
        ports.pop(_CLOCK_PORT, None),
        f"the Verilog file must have a module {module_name} with the port {_CLOCK_PORT}",
    )
    input_widths, output_widths = (
        {name: len(port["bits"]) for name, port in ports.items() if port["direction"] == direction}
        for direction in ("input", "output")
    )
    return _Harness(module_name, input_widths, output_widths)


def _synthesise_core(verilog_path: Path, build_directory: Path) -> Resources:
    """Write the netlist, which includes the harness, and return the core's own resources."""
    module_name = verilog_path.name.partition(".")[0]
    (build_directory / "core.v").write_bytes(verilog_path.read_bytes())
    harness = _make_harness(module_name, build_directory)
    (build_directory / "harness.v").write_text(to_verilog(harness, _HARNESS_NAME))
    _run_yosys(
        build_directory,
        "read_verilog -defer core.v harness.v",
        f"hierarchy -top {_HARNESS_NAME}",
        f"setattr -mod -set keep_hierarchy 1 {module_name}",
        # The skipped step renames cells for readability, and is slow on a large netlist.
        f"synth_ecp5 {SYNTHESIS_OPTIONS} -top {_HARNESS_NAME} -run :check",
        COUNT_CELLS_COMMAND,
        "blackbox =A:whitebox",
        f"write_json {TOP_NAME}.json",
    )
    modules = json.loads((build_directory / "cells.json").read_text())["modules"]
    return count_ecp5_resources(Counter(modules[f"\\{module_name}"]["num_cells_by_type"]))


def _route_with_nextpnr(
    part: Ecp5Part, clock_mhz: float, seed: int, build_directory: Path
) -> float:
    """Place and route the netlist, and return its maximum frequency in MHz."""
    arguments = (
        *part.nextpnr_arguments,
        *_NEXTPNR_OPTIONS,
        *("--json", f"{TOP_NAME}.json"),
        *("--freq", str(clock_mhz)),
        *("--seed", str(seed)),
        "--timing-allow-fail",
        *("--log", "nextpnr.log"),
        *("--report", "timing.json"),
        "--detailed-timing-report",
    )
    run_tool(NEXTPNR, arguments, build_directory)
    (clock,) = json.loads((build_directory / "timing.json").read_text())["fmax"].values()
    return round(float(clock["achieved"]), 1)


def _route_with_striate(
    part: Ecp5Part, clock_mhz: float, seed: int, build_directory: Path
) -> float:
    constraints = [f'LOCATE COMP "{port}" SITE "{pin}";\n' for port, pin in _HARNESS_PINS.items()]
    (build_directory / f"{TOP_NAME}.lpf").write_text("".join(constraints))
    flow = Nextpnr(build_directory, part, lane_count=0, clock_plan=_CLOCK_PLAN)
    flow.pack_netlist()
    timing = flow.place_and_route(clock_mhz, seed)
    if timing is None:
        raise ToolError("the core could not be routed: the router did not converge")
    return timing.fmax_mhz


_ROUTERS = {NEXTPNR_PLACER: _route_with_nextpnr, STRIATE_PLACER: _route_with_striate}


def measure_core(
    verilog_path: Path,
    part: Ecp5Part,
    build_directory: Path,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    seed: int = 1,
    synth_only: bool = False,
    placer: str = NEXTPNR_PLACER,
) -> CoreTiming:
    """Synthesise and route the core in `verilog_path`, with `clock_mhz` as the tools' target.

    The netlist and the logs are written to `build_directory`, which must be empty or not exist.
    Raises InputError if the core exceeds the capacity of `part`.
    """
    check_argument(verilog_path.is_file(), f"verilog_path must be a file, not {verilog_path}")
    check_argument(clock_mhz > 0, f"clock_mhz must be positive, not {clock_mhz}")
    placer = select_placer(placer, part)
    build_directory.mkdir(parents=True, exist_ok=True)
    check_argument(
        not any(build_directory.iterdir()), f"the build directory {build_directory} must be empty"
    )
    resources = _synthesise_core(verilog_path, build_directory)
    resources.check_capacity(part.die.capacity, verilog_path.stem, part.device)
    fmax_mhz = None if synth_only else _ROUTERS[placer](part, clock_mhz, seed, build_directory)
    return CoreTiming(resources, fmax_mhz)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verilog", type=Path, help="the .v file that `striate export` wrote")
    parser.add_argument("--device", choices=DEVICE_NAMES, default="LFE5U-85F")
    parser.add_argument("--speed", default="6", help="the speed grade (default: 6)")
    parser.add_argument("--clock", type=float, default=DEFAULT_CLOCK_MHZ, help="the target in MHz")
    parser.add_argument("--seed", type=int, default=1, help="the placer's seed")
    parser.add_argument("--placer", choices=_ROUTERS, default=NEXTPNR_PLACER)
    parser.add_argument("--synth-only", action="store_true", help="do not place and route")
    parser.add_argument("-o", "--output", type=Path, help="an empty directory to keep the logs in")
    return parser.parse_args()


def main() -> None:
    options = _parse_arguments()
    try:
        with tempfile.TemporaryDirectory() as temporary_directory:
            timing = measure_core(
                options.verilog,
                Ecp5Part(options.device, _PACKAGE, options.speed),
                options.output or Path(temporary_directory),
                options.clock,
                options.seed,
                options.synth_only,
                options.placer,
            )
    except (InputError, ToolError, OSError) as error:
        sys.exit(f"error: {error}")
    print(json.dumps(asdict(timing), indent=2))


if __name__ == "__main__":
    main()
