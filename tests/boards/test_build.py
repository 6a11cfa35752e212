"""The tool flow, with the real tools on small designs and with stubs for the other cases."""

import json
import os
import re
import sys
from dataclasses import asdict

import numpy as np
import pytest
from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate import Striate
from striate.backends.hardware import HardwareBackend
from striate.verification.compare import compare_program
from striate_boards import camera_top, flow, placer_selection, top
from striate_boards.camera_top import CAMERA_CLOCK_PLAN
from striate_boards.ecp5 import Ecp5Board
from striate_boards.ecp5_devices import DEVICE_NAMES, Ecp5Part
from striate_boards.netlist_simulation import simulate_netlist
from striate_boards.nextpnr import Nextpnr
from striate_boards.resources import Resources, estimate_min_resources
from striate_boards.static_timing import ClockTiming, DesignTiming
from striate_boards.stock_nextpnr import StockNextpnr
from striate_host.serial_link import SerialBus
from striate_hw.bus.video import make_video_stream
from striate_model.etherbone import DEFAULT_IP_ADDRESS
from striate_model.settings import CONFIGS
from striate_tools.external import NEXTPNR, run_tool
from support import oracles
from support.manual import read_code_blocks, read_tutorial_command


class SmallCore(wiring.Component):
    """A multiplier and an accumulator with the ports of UartSoc, which takes minutes to build."""

    def __init__(self, build, hertz, baud):
        inputs = {"rx": In(1), "video": In(make_video_stream())}
        super().__init__(inputs | {"tx": Out(1), "busy": Out(1), "uart_active": Out(1)})

    def elaborate(self, platform):
        m = Module()
        operands = Signal(16)
        product = Signal(16)
        total = Signal(24)
        m.d.sync += [
            operands.eq(Cat(self.rx, operands)),
            product.eq(operands[:8] * operands[8:]),
            total.eq(total + product),
            self.tx.eq(total[-1]),
            self.busy.eq(total[:16] > product),
            self.uart_active.eq(total[-2]),
        ]
        return m


def read_utilisation(nextpnr_log):
    """Return the used and the available Resources, from nextpnr's log."""
    counts = [
        re.search(rf"{cell_type}: +(\d+)/ *(\d+)", nextpnr_log).groups()
        for cell_type in ("MULT18X18D", "DP16KD", "TRELLIS_COMB", "TRELLIS_FF")
    ]
    return [Resources(*map(int, column)) for column in zip(*counts, strict=True)]


@pytest.fixture
def _stub_loader(tmp_path, monkeypatch):
    """Install an openFPGALoader that writes its arguments to `loader_arguments`."""
    path = tmp_path / "openFPGALoader"
    path.write_text('#!/bin/sh\necho "$@" > loader_arguments\n')
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.usefixtures("_stub_loader")
def test_the_manuals_board_file_builds_to_a_bitstream(striate, tmp_path, monkeypatch):
    monkeypatch.setattr(top, "UartSoc", SmallCore)
    board_path = tmp_path / "my_board.py"
    board_path.write_text(read_code_blocks("boards.md", "python")[-1])
    directory = tmp_path / "build"
    options = f"--config tiny --placer nextpnr -o {directory} --program"
    (report,) = striate(f"build {board_path} {options}")
    assert report == json.loads((directory / "report.json").read_text())
    assert (report["device"], report["placer"]) == ("LFE5U-25F", "nextpnr")
    assert report["fmax_mhz"] >= report["clock_mhz"] == 60
    assert report["clocks"].keys() == {"clk"}
    assert json.loads((directory / "timing-1.json").read_text())["clocks"]["clk"]["setup_path"]
    assert {"yosys", "nextpnr-ecp5", "ecppack"} <= report["tools"].keys()
    assert b"LFE5U-25F" in (directory / "striate.bit").read_bytes()[:100]
    assert (directory / "loader_arguments").read_text() == "--cable ft2232 striate.bit\n"
    assert "serial:PORT@1000000" in striate.errors[0]

    used, available = read_utilisation((directory / "nextpnr-1.log").read_text())
    assert (used.multipliers, used.luts) == (1, report["packed_luts"])
    assert asdict(available) == striate(f"boards {board_path}")[0]["capacity"]


@pytest.mark.slow
@pytest.mark.parametrize("board_name", ["colorlight-i5", "orangecrab", "orangecrab-85f"])
def test_pins_and_pll_pass_through_nextpnr(striate, tmp_path, monkeypatch, board_name):
    monkeypatch.setattr(top, "UartSoc", SmallCore)
    (report,) = striate(f"build {board_name} --config tiny --placer nextpnr -o {tmp_path}")
    assert report["device"].encode() in (tmp_path / "striate.bit").read_bytes()[:100]


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICE_NAMES)
def test_capacity_equals_that_in_nextpnr(tmp_path, device):
    part = Ecp5Part(device, "BG381", "8")
    (tmp_path / "empty.json").write_text('{"modules": {"top": {}}}')
    arguments = [*part.nextpnr_arguments, "--json", "empty.json", "--pack-only"]
    assert read_utilisation(run_tool(NEXTPNR, arguments, tmp_path))[1] == part.die.capacity


def check_netlist_equals_model(build_directory, work_directory):
    board = simulate_netlist(build_directory, work_directory)
    striate = Striate(HardwareBackend(lambda: SerialBus(board, "netlist")))
    image = oracles.make_grey_image((5, 19), sigma=0)
    options = {"state": -0.6 * image, "mask": np.eye(5, 19, dtype=bool), "boundary": "periodic"}
    assert striate.compare_cnn("halftone_3x3", image, time=1, **options).mismatches == 0
    pixels = 255 * oracles.make_blob_image((7, 9)).astype(np.uint8)
    for program in ("life", "declutter"):
        assert compare_program(striate.backend, program, pixels).mismatches == 0


@pytest.mark.slow
@pytest.mark.usefixtures("_stub_loader")
def test_tiny_builds_to_a_bitstream_and_its_netlist_equals_the_model(striate, tmp_path):
    build_directory = tmp_path / "build"
    # Serial transfers dominate the netlist's simulation time, so use only four cycles per bit.
    options = f"--baud 15000000 -o {build_directory} --program"
    (report,) = striate(f"{read_tutorial_command('build')} {options}")
    assert report == json.loads((build_directory / "report.json").read_text())
    assert report["fmax_mhz"] >= report["clock_mhz"] == 60
    assert report["multipliers"] == 16
    assert estimate_min_resources(CONFIGS["tiny"]).luts < report["luts"]
    assert {"yosys", "nextpnr-ecp5", "ecppack"} <= report["tools"].keys()
    assert b"LFE5U-85F" in (build_directory / "striate.bit").read_bytes()[:100]
    assert (build_directory / "loader_arguments").read_text() == "--board ulx3s striate.bit\n"
    assert report["clocks"].keys() == {"clk", "video_clk"}
    configuration = (build_directory / "seed-1.config").read_text()
    assert configuration.count(".FF.INREGMODE FF") == 11
    assert len(re.findall(r"DELAY\.DEL_VALUE 0*1", configuration)) == 11
    assert configuration.count(".OUTREG.OUTREGMODE FF") == 1

    check_netlist_equals_model(build_directory, tmp_path)


def make_timing(fmax_mhz, video_fmax_mhz=150, video_hold_slack_ps=400):
    return DesignTiming(
        {
            "clk": ClockTiming(fmax_mhz, [], 400, []),
            "video_clk": ClockTiming(video_fmax_mhz, [], video_hold_slack_ps, []),
        }
    )


@pytest.fixture
def tool_calls(monkeypatch):
    """Replace the tools by stubs, and return the arguments of the flow's calls to `run_tool`."""
    calls = []
    timing_by_seed = {1: make_timing(58), 2: make_timing(63), 3: make_timing(61), 4: None}

    # A bound method is pickled by name, so the process pool requires the original name.
    def place_and_route(self, clock_mhz, seed):
        return timing_by_seed[seed]

    def record_call(tool, arguments, working_directory):
        calls.append(arguments)
        return "1.0"  # the output of --version

    monkeypatch.setattr(Ecp5Board, "write_project", lambda *_: None)
    monkeypatch.setattr(Ecp5Board, "count_resources", lambda *_: Resources(1, 2, 3, 4))
    monkeypatch.setattr(Nextpnr, "pack_netlist", lambda *_: None)
    monkeypatch.setattr(Nextpnr, "place_and_route", place_and_route)
    monkeypatch.setattr(StockNextpnr, "place_and_route", place_and_route)
    monkeypatch.setattr(flow, "count_packer_luts", lambda _: 10)
    monkeypatch.setattr(flow, "read_cell_counts", lambda _: None)
    monkeypatch.setattr(flow, "run_tool", record_call)
    return calls


def test_bitstream_uses_the_fastest_seed(striate, tool_calls, tmp_path):
    (report,) = striate(f"build ulx3s --config tiny -o {tmp_path} --seeds 3")
    assert (report["fmax_mhz"], report["seeds"]) == (63, {"1": 58, "2": 63, "3": 61})
    assert "seed-2.config" in tool_calls[-1]


def test_further_seeds_are_tried_until_one_meets_timing(striate, tool_calls, tmp_path):
    (report,) = striate(f"build ulx3s --config tiny -o {tmp_path}")
    assert report["seeds"] == {"1": 58, "2": 63}


def test_missed_timing_fails_and_writes_no_bitstream(striate, tool_calls, tmp_path):
    (tmp_path / "striate.bit").write_text("previous")
    striate(f"build ulx3s --config tiny --clock 70 -o {tmp_path}", status=1)
    assert "missed timing: 63 MHz against 70" in striate.errors[0]
    assert json.loads((tmp_path / "report.json").read_text())["bitstream"] is None
    assert [path.read_text() for path in tmp_path.glob("*.bit*")] == ["previous"]
    assert not (tmp_path / "striate.bit").exists()


@pytest.mark.parametrize(
    ("timing", "expected_message"),
    [
        (make_timing(90, video_fmax_mhz=59.99), "59.99 MHz against 60 on video_clk"),
        (make_timing(90, video_hold_slack_ps=-1), "a hold violation of 1 ps on video_clk"),
    ],
)
def test_violation_outside_the_soc_clock_fails_the_build(
    striate, tool_calls, tmp_path, monkeypatch, timing, expected_message
):
    monkeypatch.setattr(Nextpnr, "place_and_route", lambda *_: timing)
    striate(f"build ulx3s --config tiny -o {tmp_path}", status=1)
    assert expected_message in striate.errors[0]
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["bitstream"] is None
    assert report["fmax_mhz"] < 60


def test_report_and_baud_divisor_use_the_generated_clock(
    striate, tool_calls, tmp_path, monkeypatch
):
    top_arguments = []
    monkeypatch.setattr(flow, "Top", lambda *arguments: top_arguments.extend(arguments))
    (report,) = striate(f"build ecpix5 --config tiny --clock 57.1 -o {tmp_path}")
    assert report["clock_mhz"] == pytest.approx(400 / 7)
    assert top_arguments[1] == pytest.approx(400e6 / 7)


@pytest.mark.parametrize(
    ("board_name", "expected_name"),
    [
        ("ecpix5", "ecpix5"),
        ("ecpix5_r03", "ecpix5_r03"),
        ("ulx3s-25f", "ulx3s"),
        ("colorlight-i5", "colorlight-i5"),
        ("orangecrab", "orangeCrab"),
    ],
)
def test_loader_selects_the_board(
    striate, tool_calls, tmp_path, monkeypatch, board_name, expected_name
):
    monkeypatch.setattr(flow, "find_tool", lambda _: None)
    striate(f"build {board_name} --config tiny -o {tmp_path} --program")
    assert tool_calls[-1] == ["--board", expected_name, "striate.bit"]


@pytest.mark.parametrize(
    ("options", "has_extra", "expected_placer"),
    [
        ("ulx3s-25f", True, "striate"),
        ("ulx3s-25f", False, "nextpnr"),
        ("ulx3s --placer nextpnr", True, "nextpnr"),
        ("ulx3s --placer nextpnr", False, "nextpnr"),
    ],
)
def test_selected_placer_runs_and_is_reported(
    striate, tool_calls, tmp_path, monkeypatch, options, has_extra, expected_placer
):
    monkeypatch.setattr(placer_selection, "find_spec", lambda _: has_extra)
    unused_flow = StockNextpnr if expected_placer == "striate" else Nextpnr
    monkeypatch.delattr(unused_flow, "place_and_route")
    (report,) = striate(f"build {options} --config tiny -o {tmp_path}")
    assert report["placer"] == expected_placer


@pytest.mark.parametrize("options", ["ulx3s-45f", "ulx3s-25f --placer striate"])
def test_missing_package_of_the_placer_is_reported(striate, tmp_path, monkeypatch, options):
    monkeypatch.setattr(placer_selection, "find_spec", lambda _: None)
    striate(f"build {options} --config tiny -o {tmp_path}", status=1)
    assert "numba is not installed" in striate.errors[0]


def test_default_clock_is_lower_on_a_smaller_device(striate, tool_calls, tmp_path):
    for board_name, expected_mhz in (("ulx3s", 80), ("ulx3s-45f", 60)):
        (report,) = striate(f"build {board_name} --config pathway --synth-only -o {tmp_path}")
        assert report["clock_mhz"] == expected_mhz


def test_board_class_can_be_added_to_the_boards_in_flow(striate, tool_calls, tmp_path, monkeypatch):
    monkeypatch.setitem(flow.BOARDS, "mine", type("Mine", (flow.BOARDS["ulx3s"],), {"baud": 9600}))
    (report,) = striate(f"build mine --config tiny -o {tmp_path}")
    assert (report["board"], report["baud"]) == ("mine", 9600)


def make_camera_timing(tmds_fmax_mhz):
    return DesignTiming(
        {
            "clk": ClockTiming(80, [], 400, []),
            "pixel_clk": ClockTiming(30, [], 300, [], frequency_ratio=1 / 3),
            "tmds_clk": ClockTiming(tmds_fmax_mhz, [], 200, [], frequency_ratio=5 / 3),
        }
    )


@pytest.mark.parametrize(
    ("options", "expected_address"),
    [
        ("--clock 75", None),
        ("--ethernet", str(DEFAULT_IP_ADDRESS)),
        ("--ethernet 192.0.2.7", "192.0.2.7"),
    ],
)
def test_camera_has_ethernet_only_on_request_and_reports_each_clock(
    striate, tool_calls, tmp_path, monkeypatch, options, expected_address
):
    addresses = []

    def place_and_route(self, clock_mhz, seed):
        assert (clock_mhz, self.clock_plan) == (75, CAMERA_CLOCK_PLAN)
        return make_camera_timing(tmds_fmax_mhz=130)

    monkeypatch.setattr(camera_top, "_create_camera_system", addresses.append)
    monkeypatch.setattr(Nextpnr, "place_and_route", place_and_route)
    (report,) = striate(f"build ulx3s --config camera -o {tmp_path} {options}")
    assert [address and str(address) for address in addresses] == [expected_address]
    assert (report["config"], report["ethernet"]) == ("camera", expected_address)
    assert (report["clock_mhz"], report["fmax_mhz"]) == (75, 78)
    assert report["clocks"] == {
        "clk": {"clock_mhz": 75, "fmax_mhz": 80, "hold_slack_ps": 400},
        "pixel_clk": {"clock_mhz": 25, "fmax_mhz": 30, "hold_slack_ps": 300},
        "tmds_clk": {"clock_mhz": 125, "fmax_mhz": 130, "hold_slack_ps": 200},
    }


def test_camera_fails_if_its_fastest_clock_misses_timing(
    striate, tool_calls, tmp_path, monkeypatch
):
    monkeypatch.setattr(camera_top, "_create_camera_system", lambda _: None)
    monkeypatch.setattr(Nextpnr, "place_and_route", lambda *_: make_camera_timing(124.99))
    striate(f"build ulx3s --config camera -o {tmp_path}", status=1)
    assert "124.99 MHz against 125 on tmds_clk" in striate.errors[0]
    assert json.loads((tmp_path / "report.json").read_text())["bitstream"] is None


def test_camera_without_its_extra_names_the_missing_package(striate, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "litedram", None)
    striate(f"build ulx3s --config camera -o {tmp_path}", status=1)
    assert "litedram is not installed" in striate.errors[0]


def test_routing_failure_is_reported(striate, tool_calls, tmp_path, monkeypatch):
    monkeypatch.setattr(Nextpnr, "place_and_route", lambda *_: None)
    striate(f"build ulx3s --config tiny -o {tmp_path}", status=1)
    assert "could not be routed" in striate.errors[0]


def test_design_over_capacity_after_packing_is_not_routed(
    striate, tool_calls, tmp_path, monkeypatch
):
    monkeypatch.setattr(Ecp5Board, "count_resources", lambda *_: Resources(1, 2, 24_279, 4))
    striate(f"build ulx3s-25f --config tiny -o {tmp_path}", status=1)
    assert "24,289 LUTs (capacity 24,288)" in striate.errors[0]
    assert json.loads((tmp_path / "report.json").read_text())["seeds"] == {}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("ulx3s --set grey_planes=2", "block RAMs (capacity 208)"),
        ("ml402 --synth-only", "LUTs (capacity 30,720)"),
        ("ulx3s-45f", "multipliers (capacity 72)"),
        ("ml402 --config tiny --program", "only Xilinx ISE can place and route"),
        ("arty", "must be a .py file or one of ulx3s, ulx3s-45f"),
        ("absent.py", "absent.py: no such board file"),
        ("ulx3s --placer heap", "placer must be striate or nextpnr"),
        ("ulx3s --clock nan", "the clock must be 1 to 400 MHz"),
        ("ulx3s --set lanes=5", "lanes must be"),
        ("ulx3s --set speed=5", "expected an integer for one of size"),
        pytest.param(f"ulx3s --set size={'9' * 5000}", "expected an integer", id="long-size"),
        pytest.param(f"ulx3s --baud {'9' * 400}", "at most the clock", id="long-baud"),
        ("ml402 --config tiny --synth-only --clock 20", "it can generate is 32 MHz"),
        ("ulx3s --clock 10", "cannot make 3,000,000 baud"),
        ("ulx3s --config tiny --clock 59.5", "the PLL cannot generate 59.5 MHz"),
        ("ulx3s --synth-only --program", "no bitstream to program"),
        ("ulx3s --ethernet", "--ethernet needs --config camera"),
        ("ecpix5 --config camera", "the board for camera must be ulx3s"),
        ("ulx3s --config camera --set entries=32", "does not accept --set"),
        ("ulx3s --config camera --clock 60", "--clock must be 75"),
        ("ulx3s --config camera --baud 9600", "--baud must be 3000000"),
        ("ulx3s --config camera --seeds 0", "seeds must be at least 1"),
        ("ulx3s --config camera --ethernet 192.0.2", "the IPv4 address of one host"),
        ("ulx3s --config camera --ethernet 0.0.0.0", "the IPv4 address of one host"),
    ],
)
def test_invalid_build_is_rejected_before_any_file_is_written(
    striate, tmp_path, arguments, expected_message
):
    striate(f"build --config full {arguments} -o {tmp_path / 'out'}", status=1)
    assert expected_message in striate.errors[0]
    assert not list(tmp_path.glob("out/*"))
