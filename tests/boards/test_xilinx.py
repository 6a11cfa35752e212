"""The Xilinx boards' projects and netlists. The vendor's tools are replaced by mocks."""

import os
import re
import subprocess
import tkinter
from collections import Counter, defaultdict
from dataclasses import astuple

import pytest
from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_boards import top
from striate_boards.board import read_cell_counts
from striate_boards.registry import BOARDS
from striate_boards.resources import Resources, estimate_min_resources
from striate_boards.virtex4_synthesis import generate_synthesis_files
from striate_hw.pathway.fft import Fft
from striate_hw.verilog import to_exported_verilog, to_verilog
from striate_model.settings import CLOCKS_MHZ, CONFIGS
from striate_tools.external import IVERILOG, VVP, YOSYS, run_tool

ARTY = "arty-a7-100"
VIVADO_SCRIPTS = ["build_from_edif.tcl", "build_from_verilog.tcl"]
TIMING_MET = "All user specified timing constraints are met."
ALL_REGISTERS_CLOCKED = "There are 0 register/latch pins with no clock."
STUB_CORE = """\
module striate_core (
  input clk, rst, rx, video__tvalid, video__tuser, video__tlast, input [7:0] video__tdata,
  output reg tx, busy, uart_active, video__tready
);
  always @(posedge clk) {tx, busy, uart_active, video__tready} <=
    {rx ^ rst, ^video__tdata, video__tuser ^ video__tlast, video__tvalid};
endmodule
"""


@pytest.fixture
def write_project(tmp_path, monkeypatch):
    """Return a function that writes a project at its default clock, with a stub for the SoC."""
    monkeypatch.setattr(top, "to_verilog", lambda *_: STUB_CORE)

    def write_default_project(board_name, config="tiny"):
        board = BOARDS[board_name]()
        clock_hz = board.find_clock_frequency(1e6 * CLOCKS_MHZ[config])
        board.write_project(top.Top(CONFIGS[config], clock_hz, board.baud), tmp_path)
        return board

    return write_default_project


@pytest.mark.parametrize("config", CONFIGS)
def test_dcm_generates_the_default_clock_from_a_constrained_oscillator(
    write_project, tmp_path, config
):
    write_project("ml402", config)
    netlist = (tmp_path / "striate.v").read_text()
    factors = {name: int(value) for name, value in re.findall(r"CLKFX_(\w+)\(32'd(\d+)", netlist)}
    assert 100 * factors["MULTIPLY"] / factors["DIVIDE"] == CLOCKS_MHZ[config]
    assert 2 <= factors["MULTIPLY"] <= 32
    assert factors["DIVIDE"] <= 32
    assert 'PERIOD "PRDclk100_0__io" 10.0 ns' in (tmp_path / "striate.ucf").read_text()


@pytest.mark.parametrize("script_name", ["build_from_edif.sh", "build_striate.sh"])
@pytest.mark.parametrize(
    ("summary", "meets_timing"),
    [("All constraints were met.", True), ("1 constraint not met.", False)],
)
def test_ise_scripts_write_a_bitstream_only_if_timing_is_met(
    write_project, tmp_path, script_name, summary, meets_timing
):
    write_project("ml402")
    stubs = dict.fromkeys(("xst", "ngdbuild", "map", "trce"), "")
    stubs |= {"par": f"echo '{summary}' > striate_par.par", "bitgen": "touch striate.bit"}
    for name, command in stubs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{command}\n")
        (tmp_path / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(["sh", script_name], cwd=tmp_path, env=environment, check=False)
    assert (result.returncode == 0) == (tmp_path / "striate.bit").exists() == meets_timing


@pytest.mark.parametrize("board_name", ["ml402", ARTY])
def test_output_patterns_cover_the_project(write_project, tmp_path, board_name):
    board = write_project(board_name, "small")
    matched_paths = {path for pattern in board.output_patterns for path in tmp_path.glob(pattern)}
    unmatched_names = {path.name for path in set(tmp_path.iterdir()) - matched_paths}
    assert unmatched_names == {"striate.ys", "striate_core.v"}


@pytest.mark.parametrize("config", ["tiny", "full", "pathway", "cnn"])
def test_artix7_pll_generates_the_default_clock(write_project, tmp_path, config):
    write_project(ARTY, config)
    netlist = (tmp_path / "striate.v").read_text()
    factors = {name: int(value) for name, value in re.findall(r"\.(\w+)\(32'd(\d+)", netlist)}
    phase_detector_mhz = 100 / factors["DIVCLK_DIVIDE"]
    vco_mhz = phase_detector_mhz * factors["CLKFBOUT_MULT"]
    assert phase_detector_mhz >= 19
    assert 800 <= vco_mhz <= 1600
    assert vco_mhz / factors["CLKOUT0_DIVIDE"] == CLOCKS_MHZ[config]


def test_artix7_count_weights_lut_rams_and_large_block_rams():
    cell_counts = Counter(
        LUT6=5, INV=1, SRLC32E=1, RAM64M=2, RAM128X1D=1, CARRY4=9, MUXF7=9, FDRE=3, FDPE=1
    )
    cell_counts |= Counter(DSP48E1=2, RAMB18E1=1, RAMB36E1=3)
    expected = Resources(multipliers=2, block_rams=7, luts=19, flip_flops=4)
    assert BOARDS[ARTY]().count_resources(cell_counts) == expected


class MockVivado:
    """A Tcl interpreter with Vivado's commands, which check their operands and record each call."""

    def __init__(self, directory, port_names, timing_summary):
        self.calls = []
        self.properties = defaultdict(dict)
        self.clock_periods = {}
        self.max_delays = {}
        self._directory = directory
        self._port_names = port_names
        self._tcl = tkinter.Tcl()
        handlers = {
            "read_edif": self._check_files,
            "read_verilog": self._check_files,
            "read_xdc": self._tcl.evalfile,
            "get_ports": self._get_ports,
            "get_clocks": self._get_clocks,
            "current_design": lambda: "design",
            "set_property": self._set_property,
            "create_clock": self._create_clock,
            "set_max_delay": self._set_max_delay,
            "report_timing_summary": lambda *_: timing_summary,
        }
        for name in (
            *("link_design", "synth_design", "opt_design", "place_design", "phys_opt_design"),
            *("route_design", "write_checkpoint", "report_utilization", "write_bitstream"),
        ):
            handlers[name] = lambda *_: ""
        for name, handler in handlers.items():
            self._add_command(name, handler)

    def _add_command(self, name, handler):
        def record_call(*arguments):
            self.calls.append(" ".join((name, *arguments)))
            return handler(*arguments)

        self._tcl.createcommand(name, record_call)

    def _check_files(self, file_names):
        assert all(os.path.isfile(name) for name in file_names.split())

    def _get_ports(self, name):
        assert name in self._port_names
        return name

    def _get_clocks(self, option, name):
        assert option == "-include_generated_clocks"
        assert name in self.clock_periods
        return name

    def _set_property(self, name, value, target):
        self.properties[target][name] = value

    def _create_clock(self, _name_option, name, _period_option, period, port_name):
        assert name == port_name
        self.clock_periods[name] = float(period)

    def _set_max_delay(self, option, _from_option, source, _to_option, sink, delay):
        assert option == "-datapath_only"
        self.max_delays[source, sink] = float(delay)

    def run_script(self, file_name):
        self._tcl.evalfile(str(self._directory / file_name))


def read_edif_port_names(path):
    """Return the name of each bit of the top module's ports."""
    top_cell = path.read_text().rpartition("(cell striate\n")[2].partition("(contents")[0]
    names = set(re.findall(r"\(port (\w+) ", top_cell))
    for name, high_bit in re.findall(r'"(\w+)\[(\d+):0\]"', top_cell):
        names |= {f"{name}[{bit}]" for bit in range(int(high_bit) + 1)}
    return names


@pytest.fixture(scope="module")
def arty_project(tmp_path_factory):
    """A directory with the Arty's project and its netlist, with a stub for the SoC."""
    directory = tmp_path_factory.mktemp("arty")
    board = BOARDS[ARTY]()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(top, "to_verilog", lambda *_: STUB_CORE)
        board.write_project(top.Top(CONFIGS["tiny"], 80e6, board.baud), directory)
    run_tool(YOSYS, ["-q", "striate.ys"], directory)
    return directory


@pytest.fixture
def create_vivado(arty_project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A script must work from any directory, and changes to its own.
    port_names = read_edif_port_names(arty_project / "striate.edf")
    return lambda timing_summary: MockVivado(arty_project, port_names, timing_summary)


@pytest.mark.parametrize("script_name", VIVADO_SCRIPTS)
def test_vivado_script_constrains_every_port_clock_and_crossing(
    arty_project, create_vivado, script_name
):
    vivado = create_vivado(f"{ALL_REGISTERS_CLOCKED}\n{TIMING_MET}")
    vivado.run_script(script_name)
    assert vivado.calls[-1] == "write_bitstream -force striate.bit"
    assert any("-part xc7a100tcsg324-1 -top striate" in call for call in vivado.calls)

    ports = {
        name: vivado.properties[name] for name in read_edif_port_names(arty_project / "striate.edf")
    }
    pin_counts = {"clock": 1, "reset": 1, "uart": 2, "leds": 3, "video": 13}
    assert len({port["PACKAGE_PIN"] for port in ports.values()}) == sum(pin_counts.values())
    assert {port["IOSTANDARD"] for port in ports.values()} == {"LVCMOS33"}
    oscillator, video_clock = "clk100_0__io", "video_0__clk__io"
    assert ports[video_clock]["PACKAGE_PIN"] == "D15"  # IO_L12P_T1_MRCC_15
    assert vivado.clock_periods == {oscillator: 10, video_clock: 12.5}
    assert vivado.max_delays == {(oscillator, video_clock): 12.5, (video_clock, oscillator): 12.5}


@pytest.mark.parametrize("script_name", VIVADO_SCRIPTS)
@pytest.mark.parametrize(
    "timing_summary",
    [
        f"{ALL_REGISTERS_CLOCKED}\nTiming constraints are not met.",
        f"There are 10 register/latch pins with no clock driven by root clock pin\n{TIMING_MET}",
    ],
    ids=["violation", "unclocked"],
)
def test_vivado_script_writes_no_bitstream_unless_timing_is_met(
    arty_project, create_vivado, script_name, timing_summary
):
    vivado = create_vivado(timing_summary)
    with pytest.raises(tkinter.TclError, match="no bitstream was written"):
        vivado.run_script(script_name)
    assert not any(call.startswith("write_bitstream") for call in vivado.calls)
    assert timing_summary in (arty_project / "striate_timing.rpt").read_text()


def test_artix7_netlist_has_clock_buffers_and_marks_its_synchronisers(arty_project):
    cell_counts = read_cell_counts(arty_project)
    assert (cell_counts["PLLE2_BASE"], cell_counts["BUFG"]) == (1, 2)
    instances = re.split(r"\((?:instance|net) ", (arty_project / "striate.edf").read_text())
    flip_flops = [text for text in instances if "cellRef FD" in text]
    # Two stages for each bit of the FIFO's two Gray codes, and the two reset synchronisers.
    assert sum("ASYNC_REG" in text for text in flip_flops) == 2 * 6 * 2 + 3 + 2
    assert sum("property IOB" in text for text in flip_flops) >= 12


class Datapath(wiring.Component):
    """Contains each kind of adder, multiplexer and delay that the low-area flow maps itself."""

    i: In(64)
    o: Out(192)

    def elaborate(self, platform):
        m = Module()
        a, b = self.i[:30], self.i[30:55]
        select = self.i[60:]
        fields = [self.i.word_select(index, 3) for index in range(16)]
        delay_line = Signal(15, reset_less=True)
        m.d.sync += delay_line.eq(Cat(self.i[:3], delay_line))
        sums = [a + b, a - b, a.as_signed() + b.as_signed(), b.as_signed() - a.as_signed()]
        selections = [Array(fields[: 1 << bits])[select[:bits]] for bits in (2, 3, 4)]
        m.d.sync += self.o.eq(Cat(sums, selections, delay_line[-3:], a[:9] - b[:7]))
        return m


class ContinuousFft(wiring.Component):
    """An FFT whose input is always valid, and whose output is zero until it is valid."""

    i: In(64)
    o: Out(192)

    def elaborate(self, platform):
        m = Module()
        m.submodules.fft = fft = Fft(64)
        m.d.comb += [
            fft.i.valid.eq(1),
            fft.i.payload.real.eq(self.i[:20].as_signed() >> self.i[20:23]),
            fft.i.payload.imag.eq(self.i[32:52].as_signed()),
            self.o.eq(Mux(fft.o.valid, fft.o.payload, 0)),
        ]
        return m


COMPARISON_TESTBENCH = """\
module testbench;
  reg clk = 0, rst = 1;
  reg [63:0] i = 0;
  wire [191:0] actual, expected;
  integer cycle, equal_count = 0;
  striate netlist (.clk(clk), .rst(rst), .i(i), .o(actual));
  reference rtl (.clk(clk), .rst(rst), .i(i), .o(expected));
  initial begin
    for (cycle = 0; cycle < 400; cycle = cycle + 1) begin
      #1 clk = 1;
      #1 clk = 0;
      rst = 0;
      if (cycle >= 200 && actual == expected && expected != 0) equal_count = equal_count + 1;
      i = {$random, $random};
    end
    $display("equal_count=%0d", equal_count);
  end
endmodule
"""


@pytest.mark.parametrize(
    ("component_class", "expected_cell_types"),
    [
        (Datapath, {"DSP48", "MUXF5", "MUXF6", "SRL16E", "MUXCY"}),
        pytest.param(ContinuousFft, {"DSP48", "SRL16E", "RAM16X1D"}, marks=pytest.mark.slow),
    ],
)
def test_low_area_netlist_equals_rtl_on_yosys_cell_models(
    tmp_path, component_class, expected_cell_types
):
    files = generate_synthesis_files(low_area=True) | {
        "striate_core.v": "",
        "striate.v": to_verilog(component_class(), "striate"),
        "reference.v": to_exported_verilog(component_class(), "reference"),
        "testbench.v": COMPARISON_TESTBENCH,
    }
    files["striate.ys"] += "splitnets\nwrite_verilog -noattr netlist.v\n"
    files["striate.ys"] += "write_file cells.v +/xilinx/cells_sim.v\n"
    for file_name, text in files.items():
        (tmp_path / file_name).write_text(text)
    run_tool(YOSYS, ["-q", "striate.ys"], tmp_path)
    assert expected_cell_types <= set(read_cell_counts(tmp_path))

    sources = ["testbench.v", "reference.v", "netlist.v", "cells.v"]
    run_tool(IVERILOG, ["-s", "testbench", "-o", "testbench.vvp", *sources], tmp_path)
    assert "equal_count=200" in run_tool(VVP, ["testbench.vvp"], tmp_path)


@pytest.mark.slow
def test_ml402_build_writes_a_netlist_and_an_ise_project(striate, tmp_path):
    (report,) = striate(f"build ml402 --config tiny --synth-only -o {tmp_path}")
    assert (report["multipliers"], report["fmax_mhz"], report["baud"]) == (16, None, 115_200)
    assert estimate_min_resources(CONFIGS["tiny"]).luts < report["luts"]
    cell_types = set(re.findall(r"cellRef (\w+)", (tmp_path / "striate.edf").read_text()))
    assert {"DSP48", "RAMB16", "DCM_BASE", "BUFG", "IBUF"} <= cell_types
    pins = re.findall(r"LOC=(\w+)", (tmp_path / "striate.ucf").read_text())
    assert sorted(pins) == sorted(["AE14", "D6", "G5", "G6", "A11", "W2", "W1"])
    assert "striate_core.v" in (tmp_path / "striate.prj").read_text()
    assert "Xilinx ISE" in striate.errors[0]


@pytest.mark.slow
@pytest.mark.parametrize(("board_name", "config"), [("ml402", "small"), (ARTY, "full")])
def test_both_subsystems_fit_in_90_percent_of_the_luts(striate, tmp_path, board_name, config):
    (report,) = striate(f"build {board_name} --config {config} --synth-only -o {tmp_path}")
    assert report["luts"] <= 0.9 * BOARDS[board_name].capacity.luts
    counts = [report[name] for name in ("multipliers", "block_rams", "luts", "flip_flops")]
    lower_bounds = astuple(estimate_min_resources(CONFIGS[config]))
    assert all(bound <= count for bound, count in zip(lower_bounds, counts, strict=True))
