"""Timing analysis, against nextpnr when it packs, places and routes in one process."""

import re
import shutil
from fractions import Fraction

import pytest
from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_boards.clock_plan import ClockPlan
from striate_boards.ecp5 import synthesise_component
from striate_boards.ecp5_devices import Ecp5Part
from striate_boards.nextpnr import Nextpnr
from striate_boards.sdf import Delay, Delays, TimingCheck, read_sdf
from striate_boards.static_timing import analyse_timing
from striate_tools.external import NEXTPNR, ToolError, run_tool

DEVICE_ARGUMENTS = ["--25k", "--speed", "6"]
RANDOM_PLACEMENT = "--placer sa --starttemp 0"
ROUTED_OUTPUTS = "--write routed.json --sdf routed-1.sdf"
WIDTH = 64
# The clock is named after its global buffer or, if it has none, after its pad.
ACCUMULATOR_PLAN = ClockPlan({"clk$TRELLIS_IO_IN": Fraction(1), "clk$tr_io": Fraction(1)})


class Accumulator(wiring.Component):
    """One long carry chain between registers, whose operand comes from a shift register."""

    def __init__(self):
        super().__init__({"i": In(1), "o": Out(1)})

    def elaborate(self, platform):
        m = Module()
        operand = Signal(WIDTH, reset_less=True)
        total = Signal(WIDTH, reset_less=True)
        m.d.sync += [operand.eq(Cat(self.i, operand)), total.eq(total + operand)]
        m.d.comb += self.o.eq(total[-1])
        return m


@pytest.fixture(scope="module")
def synthesis_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("accumulator")
    synthesise_component(Accumulator(), directory)
    return directory


@pytest.fixture
def run_nextpnr(synthesis_directory, tmp_path):
    """Return a function that runs nextpnr on the accumulator, and returns its log."""
    shutil.copy(synthesis_directory / "top.json", tmp_path)
    common_arguments = [*DEVICE_ARGUMENTS, "--json", "top.json", "--timing-allow-fail"]
    return lambda options: run_tool(NEXTPNR, common_arguments + options.split(), tmp_path)


def parse_final_fmax_mhz(log):
    return float(re.findall(r"Max frequency for clock .*: ([\d.]+) MHz", log)[-1])


def test_carry_chain_keeps_its_timing_when_nextpnr_reloads_the_netlist(run_nextpnr, tmp_path):
    run_nextpnr("--pack-only --sdf packed.sdf")
    expected_mhz = parse_final_fmax_mhz(run_nextpnr(ROUTED_OUTPUTS))
    part = Ecp5Part("LFE5U-25F", "BG381", "6")
    nextpnr = Nextpnr(tmp_path, part, lane_count=0, clock_plan=ACCUMULATOR_PLAN)
    timing = nextpnr.analyse_routed_timing(seed=1)
    assert timing.fmax_mhz == pytest.approx(expected_mhz, abs=0.011)

    reload_options = "--json routed.json --no-pack --no-place --no-route --sdf routed-1.sdf"
    run_tool(NEXTPNR, DEVICE_ARGUMENTS + reload_options.split(), tmp_path)
    assert nextpnr.analyse_routed_timing(seed=1) == timing


@pytest.mark.parametrize(("options", "meets_hold"), [("", True), ("--no-promote-globals", False)])
def test_clock_on_general_routing_has_a_hold_violation(run_nextpnr, tmp_path, options, meets_hold):
    run_nextpnr(f"{RANDOM_PLACEMENT} {options} --sdf routed.sdf")
    timing = analyse_timing(read_sdf(tmp_path / "routed.sdf"), ACCUMULATOR_PLAN)
    assert (timing.list_violations(clock_mhz=10) == []) == meets_hold
    assert (timing.fmax_mhz > 0) == meets_hold


def make_crossing(min_ps, max_ps, launch_skew_ps=0):
    """Return two registers with clocks `a` and `b` from one PLL, and a path from the first.

    That path's setup time and clock-to-output time add 600 ps, and it needs 500 ps for its hold.
    """
    return Delays(
        wires={
            ("pll/CLKOP", "a/CLKI"): Delay(launch_skew_ps, launch_skew_ps),
            ("pll/CLKOS", "b/CLKI"): Delay(0, 0),
            ("a/CLKO", "first/CLK"): Delay(0, 0),
            ("b/CLKO", "second/CLK"): Delay(0, 0),
            ("first/Q", "first/D"): Delay(100, 500),
            ("second/Q", "second/CE"): Delay(100, 500),
            ("first/Q", "second/D"): Delay(min_ps, max_ps),
        },
        cells={
            **{(f"{cell}/CLKI", f"{cell}/CLKO"): Delay(0, 0) for cell in "ab"},
            **{(f"{cell}/CLK", f"{cell}/Q"): Delay(400, 500) for cell in ("first", "second")},
        },
        checks={
            "first/D": TimingCheck("first/CLK", setup_ps=0, hold_ps=300),
            "second/CE": TimingCheck("second/CLK", setup_ps=0, hold_ps=300),
            "second/D": TimingCheck("second/CLK", setup_ps=100, hold_ps=900),
        },
    )


def make_plan(launch_mhz, capture_mhz, is_related):
    """Return the plan for `make_crossing`, for an SoC clock of 100 MHz."""
    ratios = {"a": Fraction(launch_mhz, 100), "b": Fraction(capture_mhz, 100)}
    return ClockPlan(ratios, frozenset(ratios if is_related else ()))


@pytest.mark.parametrize(
    ("launch_mhz", "capture_mhz", "is_related", "limit_ps"),
    [
        (100, 100, False, 10_000),
        (100, 25, False, 10_000),
        (50, 125, False, 8000),
        (25, 125, True, 8000),
        (50, 125, True, 4000),
    ],
)
def test_path_between_clocks_has_a_setup_limit(launch_mhz, capture_mhz, is_related, limit_ps):
    plan = make_plan(launch_mhz, capture_mhz, is_related)
    timing = analyse_timing(make_crossing(500, limit_ps - 600), plan)
    assert (timing.list_violations(100), timing.fmax_mhz) == ([], 100)

    timing = analyse_timing(make_crossing(500, limit_ps - 599), plan)
    (violation,) = timing.list_violations(100)
    assert violation.endswith(f"MHz against {capture_mhz} on b")
    assert 99.9 < timing.fmax_mhz < 100


@pytest.mark.parametrize(
    ("is_related", "launch_skew_ps", "expected_violations"),
    [(False, 0, []), (True, 0, ["a hold violation of 100 ps on b"]), (True, 100, [])],
)
def test_only_related_clocks_have_a_hold_check(is_related, launch_skew_ps, expected_violations):
    delays = make_crossing(400, 400, launch_skew_ps)
    timing = analyse_timing(delays, make_plan(25, 125, is_related))
    assert timing.list_violations(100) == expected_violations


def test_clock_without_a_constraint_is_an_error():
    with pytest.raises(ToolError, match="the clock b has no constraint"):
        analyse_timing(make_crossing(500, 500), ClockPlan({"a": Fraction(1)}))
