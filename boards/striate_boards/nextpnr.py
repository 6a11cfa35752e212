"""The ECP5 flow with Striate's placer and router.

nextpnr packs the netlist. Afterwards it checks the placement and the routes, routes the clocks, and
writes the device's configuration and delays.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

from striate_hw.verilog import disable_garbage_collection
from striate_tools.external import NEXTPNR, run_tool

from .board import TOP_NAME
from .clock_plan import SOC_CLOCK_PLAN, ClockPlan
from .ecp5_devices import Ecp5Part
from .router_monitor import RouterMonitor, RouterStalledError
from .sdf import read_sdf
from .static_timing import DesignTiming, analyse_timing, write_timing

type _Module = dict[str, Any]

MAX_AUTOMATIC_SEED = 4
"""While no seed meets timing, a build tries further seeds up to this one."""

# At temperature 0, nextpnr's placer moves nothing. It must still run, to check the placement.
# `router1` keeps the routes that are complete.
_CHECK_SETTINGS = {
    "placer": "sa",
    "placer1/startTemp": "0.0",
    "router": "router1",
    "timing_driven": "0",
}
_UNUSED_ATTRIBUTES = ("src", "hdlname", "module_not_derived")
_GLOBAL_NET_PREFIX = "$glbnet$"


def _read_module(path: Path) -> _Module:
    (module,) = json.loads(path.read_text())["modules"].values()
    return cast(_Module, module)


def find_clock_ratios(module: _Module, plan: ClockPlan) -> dict[int, float]:
    """Return the frequency ratio of each clock net. Raises ToolError if one is not in `plan`."""
    return {
        net["bits"][0]: float(plan.get_frequency_ratio(name.removeprefix(_GLOBAL_NET_PREFIX)))
        for name, net in module["netnames"].items()
        if name.startswith(_GLOBAL_NET_PREFIX)
    }


def _write_module(path: Path, module: _Module) -> None:
    for cell in module["cells"].values():
        # nextpnr's reader drops a pin that has no nets, and that pin is then not tied off.
        cell["connections"] = {pin: nets or ["x"] for pin, nets in cell["connections"].items()}
    for item in (*module["cells"].values(), *module["netnames"].values()):
        for name in _UNUSED_ATTRIBUTES:
            item["attributes"].pop(name, None)
    module["settings"] |= _CHECK_SETTINGS
    path.write_text(json.dumps({"modules": {"top": module}}, separators=(",", ":")))


@dataclass(frozen=True)
class Nextpnr:
    """Places and routes the synthesised netlist in `build_directory`."""

    build_directory: Path
    part: Ecp5Part
    lane_count: int
    """The number of multipliers in the design's multiplier array."""
    clock_plan: ClockPlan = SOC_CLOCK_PLAN
    """The clocks' frequencies, as multiples of each method's `clock_mhz`."""

    def _run_nextpnr(self, netlist_name: str, log_name: str, *options: str) -> None:
        arguments = (*self.part.nextpnr_arguments, "--json", netlist_name, "--log", log_name)
        check_log_line = RouterMonitor().check_log_line
        run_tool(NEXTPNR, (*arguments, *options), self.build_directory, check_log_line)

    def pack_netlist(self) -> None:
        """Write `packed.json` and its cells' delays, `packed.sdf`, which all the seeds share."""
        outputs = ("--write", "packed.json", "--sdf", "packed.sdf")
        arguments = ("--lpf", f"{TOP_NAME}.lpf", "--pack-only", *outputs)
        self._run_nextpnr(f"{TOP_NAME}.json", "pack.log", *arguments)

    def _write_layout(
        self, clock_mhz: float, seed: int, write_log: Callable[[str], object]
    ) -> bool:
        """Write the placed and routed netlist, `seed-N.json`. Returns False if routing fails."""
        from .place_and_route import place_and_route_module  # needs the `nextpnr` extra

        module = _read_module(self.build_directory / "packed.json")
        clock_ratios = find_clock_ratios(module, self.clock_plan)
        is_routed = place_and_route_module(
            module, self.part.device, clock_mhz, clock_ratios, self.lane_count, seed, write_log
        )
        if is_routed:
            _write_module(self.build_directory / f"seed-{seed}.json", module)
        return is_routed

    def analyse_routed_timing(self, seed: int) -> DesignTiming:
        """Return the timing of `seed-N.config`, and write its worst paths to `timing-N.json`.

        nextpnr's JSON does not record which LUT of its slice a carry cell is. After reading it,
        nextpnr counts each slice's carry delay twice, so the cells' delays come from the packer.
        """
        delays = read_sdf(self.build_directory / f"routed-{seed}.sdf")
        delays.cells |= read_sdf(self.build_directory / "packed.sdf").cells
        timing = analyse_timing(delays, self.clock_plan)
        write_timing(self.build_directory / f"timing-{seed}.json", timing)
        return timing

    @disable_garbage_collection()
    def place_and_route(self, clock_mhz: float, seed: int) -> DesignTiming | None:
        """Write `seed-N.config`, and return its timing. Returns None if routing fails."""
        with (self.build_directory / f"place-{seed}.log").open("w", buffering=1) as log:
            if not self._write_layout(clock_mhz, seed, partial(print, file=log)):
                return None
        options = ("--no-pack", "--timing-allow-fail", "--textcfg", f"seed-{seed}.config")
        try:
            self._run_nextpnr(
                f"seed-{seed}.json", f"nextpnr-{seed}.log", *options, "--sdf", f"routed-{seed}.sdf"
            )
        except RouterStalledError:
            return None
        return self.analyse_routed_timing(seed)
