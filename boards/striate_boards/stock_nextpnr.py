"""Place and route for the ECP5 in one run of nextpnr, with its own placer."""

from dataclasses import dataclass
from pathlib import Path

from striate_tools.external import NEXTPNR, run_tool

from .board import TOP_NAME
from .clock_plan import SOC_CLOCK_PLAN, ClockPlan
from .router_monitor import RouterMonitor, RouterStalledError
from .sdf import read_sdf
from .static_timing import DesignTiming, analyse_timing, write_timing

_ALGORITHM_OPTIONS = ("--placer", "heap", "--router", "router1")


@dataclass(frozen=True)
class StockNextpnr:
    """Runs nextpnr on the synthesised netlist in `build_directory`. It can replace `Nextpnr`."""

    build_directory: Path
    device_arguments: list[str]
    """nextpnr's arguments for the device, its speed grade and its package."""
    clock_plan: ClockPlan = SOC_CLOCK_PLAN
    """The clocks' frequencies, as multiples of `clock_mhz`."""

    def pack_netlist(self) -> None:
        """Do nothing, because each seed's run packs the netlist."""

    def place_and_route(self, clock_mhz: float, seed: int) -> DesignTiming | None:
        """Write `seed-N.config` and `timing-N.json`. Returns None if routing fails."""
        delays_name = f"routed-{seed}.sdf"
        arguments = (
            *self.device_arguments,
            *("--json", f"{TOP_NAME}.json"),
            *("--lpf", f"{TOP_NAME}.lpf"),
            # This constrains the clocks from pins, whose LPF constraints stop at their buffers.
            *("--freq", str(clock_mhz)),
            *("--seed", str(seed)),
            *_ALGORITHM_OPTIONS,
            "--timing-allow-fail",
            *("--log", f"nextpnr-{seed}.log"),
            *("--textcfg", f"seed-{seed}.config"),
            *("--sdf", delays_name),
        )
        try:
            run_tool(NEXTPNR, arguments, self.build_directory, RouterMonitor().check_log_line)
        except RouterStalledError:
            return None
        timing = analyse_timing(read_sdf(self.build_directory / delays_name), self.clock_plan)
        write_timing(self.build_directory / f"timing-{seed}.json", timing)
        return timing
