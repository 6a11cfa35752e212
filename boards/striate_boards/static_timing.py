"""Static timing analysis of a routed design, which decides whether a build meets timing."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from graphlib import TopologicalSorter
from math import floor
from pathlib import Path
from typing import NamedTuple

from .clock_plan import ClockPlan
from .sdf import Delay, Delays, TimingCheck

_GLOBAL_BUFFER_PREFIX = "$gbuf$"
_CONSTANT_CELL_PREFIX = "$PACKER_"
_PICOSECONDS_PER_MICROSECOND = 1_000_000

type _FanIn = dict[str, list[tuple[str, Delay]]]


@dataclass(frozen=True)
class ClockTiming:
    """The worst paths into the registers of one clock. A path is a list of (pin, arrival in ps)."""

    fmax_mhz: float
    """The limit if all the clocks are scaled together, rounded down to 0.01 MHz."""
    setup_path: list[tuple[str, int]]
    hold_slack_ps: int
    hold_path: list[tuple[str, int]]
    frequency_ratio: float = 1
    """The clock's frequency, as a multiple of the SoC's clock."""


@dataclass(frozen=True)
class DesignTiming:
    """The timing of every clock that captures a path from a register."""

    clocks: dict[str, ClockTiming]
    """The keys are the names of the clock nets."""

    @property
    def fmax_mhz(self) -> float:
        """The highest SoC clock at which every clock meets timing, or 0 after a hold violation."""
        if any(clock.hold_slack_ps < 0 for clock in self.clocks.values()):
            return 0
        fmax_mhz = min(clock.fmax_mhz / clock.frequency_ratio for clock in self.clocks.values())
        return floor(round(100 * fmax_mhz, 6)) / 100

    def list_violations(self, clock_mhz: float) -> list[str]:
        """Describe each clock's violations, if the SoC's clock runs at `clock_mhz`."""
        violations = []
        for name, clock in self.clocks.items():
            required_mhz = clock_mhz * clock.frequency_ratio
            if clock.fmax_mhz < required_mhz:
                violations.append(f"{clock.fmax_mhz:g} MHz against {required_mhz:g} on {name}")
            if clock.hold_slack_ps < 0:
                violations.append(f"a hold violation of {-clock.hold_slack_ps} ps on {name}")
        return violations


class _Arrival(NamedTuple):
    time_ps: int
    previous_pin: str


class _Clock(NamedTuple):
    """A clock's registers, and the arrivals of its edge and of the data that it launches."""

    name: str
    checks: list[tuple[str, TimingCheck]]
    latest: dict[str, _Arrival]
    earliest: dict[str, _Arrival]


def _propagate_arrivals(
    fan_in: _FanIn, sorted_pins: list[str], start_pin: str, is_latest: bool
) -> dict[str, _Arrival]:
    """Return the latest or the earliest arrival at each pin that `start_pin` reaches."""
    arrivals = {start_pin: _Arrival(0, "")}
    select_arrival = max if is_latest else min
    for pin in sorted_pins:
        candidates = [
            (arrivals[source].time_ps + (delay.max_ps if is_latest else delay.min_ps), source)
            for source, delay in fan_in.get(pin, ())
            if source in arrivals
        ]
        if candidates:
            arrivals[pin] = _Arrival(*select_arrival(candidates))
    return arrivals


def _trace_path(arrivals: dict[str, _Arrival], pin: str) -> list[tuple[str, int]]:
    path = []
    while pin:
        path.append((pin, arrivals[pin].time_ps))
        pin = arrivals[pin].previous_pin
    return path[::-1]


def _find_clocks(delays: Delays, plan: ClockPlan) -> list[_Clock]:
    """Return every clock that drives a register."""
    fan_in: _FanIn = defaultdict(list)
    for (source, sink), delay in (delays.wires | delays.cells).items():
        fan_in[sink].append((source, delay))
    predecessors = {pin: [source for source, _ in arcs] for pin, arcs in fan_in.items()}
    sorted_pins = list(TopologicalSorter(predecessors).static_order())

    checks_by_driver = defaultdict(list)
    for pin, check in delays.checks.items():
        for driver, _ in fan_in.get(check.clock_pin, ()):
            if not driver.startswith(_CONSTANT_CELL_PREFIX):
                checks_by_driver[driver].append((pin, check))

    clocks = []
    for driver, checks in checks_by_driver.items():
        name = driver.rpartition("/")[0].removeprefix(_GLOBAL_BUFFER_PREFIX)
        # Related clocks are aligned at the PLL's outputs, so their routes from there add skew.
        start_pin = driver
        while name in plan.related_clocks and start_pin in predecessors:
            (start_pin,) = predecessors[start_pin]
        latest = _propagate_arrivals(fan_in, sorted_pins, start_pin, is_latest=True)
        earliest = _propagate_arrivals(fan_in, sorted_pins, start_pin, is_latest=False)
        clocks.append(_Clock(name, checks, latest, earliest))
    return clocks


def _analyse_clock(capture: _Clock, clocks: list[_Clock], plan: ClockPlan) -> ClockTiming | None:
    """Return the timing of the paths from `clocks` into `capture`, or None if there are none."""
    frequency_ratio = plan.get_frequency_ratio(capture.name)
    setup_results = []
    hold_results = []
    for launch in clocks:
        checks = [(pin, check) for pin, check in capture.checks if pin in launch.latest]
        if not checks:
            continue
        delay_ps, pin = max(
            (
                launch.latest[pin].time_ps
                + check.setup_ps
                - capture.earliest[check.clock_pin].time_ps,
                pin,
            )
            for pin, check in checks
        )
        capture_periods = plan.get_max_delay(launch.name, capture.name) * frequency_ratio
        setup_results.append((delay_ps / capture_periods, pin, _trace_path(launch.latest, pin)))
        if plan.is_synchronous(launch.name, capture.name):
            slack_ps, pin = min(
                (
                    launch.earliest[pin].time_ps
                    - check.hold_ps
                    - capture.latest[check.clock_pin].time_ps,
                    pin,
                )
                for pin, check in checks
            )
            hold_results.append((slack_ps, _trace_path(launch.earliest, pin)))
    if not setup_results:
        return None

    period_ps, _, setup_path = max(setup_results)
    hold_slack_ps, hold_path = min(hold_results, default=(0, []))
    fmax_mhz = 100 * _PICOSECONDS_PER_MICROSECOND // period_ps / 100
    return ClockTiming(fmax_mhz, setup_path, hold_slack_ps, hold_path, float(frequency_ratio))


def analyse_timing(delays: Delays, plan: ClockPlan) -> DesignTiming:
    """Check every path between registers, including the I/O registers.

    A path's setup limit is `plan.get_max_delay`. It has a hold check only if its clocks are
    synchronous. A DDR output register captures both of its inputs on the rising edge, so it needs
    no other rule. Raises ToolError if a register's clock is not in `plan`.
    """
    clocks = _find_clocks(delays, plan)
    timings = {clock.name: _analyse_clock(clock, clocks, plan) for clock in clocks}
    return DesignTiming({name: timing for name, timing in timings.items() if timing})


def write_timing(path: Path, timing: DesignTiming) -> None:
    path.write_text(json.dumps(asdict(timing), indent=2) + "\n")
