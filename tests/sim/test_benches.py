"""`striate sim`, and the mutation and coverage tools that measure the benches."""

import re
from pathlib import Path

import pytest

from striate_boards.virtex4 import Virtex4
from striate_hw.cores import CORES
from striate_hw.ports import FlatPorts
from striate_sim import coverage, mutate
from striate_sim.benches import BENCHES, FAST_BENCHES, create_design, get_module_name
from striate_sim.fault_equivalence import prove_equivalence
from striate_sim.faults import Fault, choose_faults, inject_faults
from striate_sim.runner import TOP_MODULE, compile_bench, generate_bench_verilog, run_tests
from striate_sim.simulation_verilog import to_simulation_verilog
from striate_tools.external import YOSYS, ToolError, run_tool
from support.marks import mark_slow_except


@pytest.mark.parametrize(
    "core", mark_slow_except(FAST_BENCHES, *set(FAST_BENCHES) - {"soc_robust"})
)
def test_bench_passes(striate, core, tmp_path):
    (result,) = striate(f"sim {core} -o {tmp_path}")
    assert (result["passed"], result["failures"]) == (True, {})
    assert f"TESTS={result['tests']} PASS={result['tests']}" in Path(result["log"]).read_text()


def test_every_core_has_a_bench_and_a_mutation_plan():
    assert set(CORES) <= set(BENCHES)
    assert set(mutate.PLAN) == set(FAST_BENCHES)
    assert sum(fault_count for fault_count, _ in mutate.PLAN.values()) >= 100


@pytest.mark.parametrize(
    ("arguments", "expected_text"), [("nothing", "log_filter"), ("fft --seed 0", "seed")]
)
def test_invalid_arguments_are_reported(striate, arguments, expected_text):
    striate(f"sim {arguments}", status=1)
    assert expected_text in striate.errors[0]


def test_injected_fault_fails_bench_only_when_enabled(tmp_path):
    verilog = generate_bench_verilog(create_design("ring_weight"), source_locations=True)
    faults, same_seed_faults, other_seed_faults = (
        choose_faults(verilog, ".*", 4, seed, tmp_path) for seed in (1, 1, 2)
    )
    assert faults == same_seed_faults != other_seed_faults

    simulator_path = compile_bench(inject_faults(verilog, faults[:1]))
    module = get_module_name("ring_weight")
    fault_disabled, fault_enabled = (
        run_tests(simulator_path, module, tmp_path, 1, [f"+fault={number}"], stop_on_failure=True)
        for number in (0, 1)
    )
    assert (fault_disabled.passed, fault_enabled.passed) == (True, False)
    assert all(name.startswith("output_equals_model") for name in fault_enabled.failures)
    assert not run_tests(simulator_path, "no_such_module", tmp_path, seed=1).passed


@pytest.mark.parametrize(
    ("expression", "faulty_expression", "is_equivalent"),
    [
        ("a > maximum", "a >= maximum", True),
        ("a > maximum", "a < maximum", False),
        ("a + 4'd1", "a - 4'd1", True),
        ("a ^ maximum", "a | maximum", False),
    ],
    ids=["equal maximum", "minimum", "unused register bits", "RAM data"],
)
def test_only_a_fault_with_no_effect_is_proved_equivalent(
    expression, faulty_expression, is_equivalent, tmp_path
):
    verilog = """
        module dut(input clk, input [3:0] a, output reg [3:0] maximum, output [7:0] o);
          wire [3:0] is_larger, successor, parity;
          reg [7:0] pair;
          reg [3:0] ram [0:15];
          assign is_larger = a > maximum;
          assign successor = a + 4'd1;
          assign parity = a ^ maximum;
          always @(posedge clk) begin
            if (is_larger) maximum <= a;
            pair <= {successor, a};
            ram[a] <= parity;
          end
          assign o = {pair[3:0], ram[maximum]};
        endmodule
    """
    assignment = re.search(rf"assign (\w+) = {re.escape(expression)};", verilog)
    fault = Fault("", "", assignment.span(), assignment[1], 4, expression, faulty_expression)
    assert prove_equivalence(verilog, fault, tmp_path) is is_equivalent


def test_module_pattern_without_matches_is_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(mutate.PLAN, "ring_weight", (4, "renamed"))
    with pytest.raises(ToolError, match="match renamed have 0 source lines"):
        mutate.run_mutations("ring_weight", 1, tmp_path)
    with pytest.raises(ToolError, match="matches renamed"):
        coverage.measure_coverage("ring_weight")


def test_coverage_counts_line_and_toggle_points(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts = coverage.measure_coverage("ring_weight")
    assert 0.8 * counts["line"] < counts["line hit"] <= counts["line"]
    assert 0.5 * counts["toggle"] < counts["toggle hit"] < counts["toggle"]


def test_gabor_bench_passes_with_yosys_dsp48_model(tmp_path):
    run_tool(YOSYS, ["-q", "-p", "write_file cells.v +/xilinx/cells_sim.v"], tmp_path)
    cell_models = (tmp_path / "cells.v").read_text()
    (dsp48_model,) = re.findall(r"^module DSP48 .*?^endmodule", cell_models, re.M | re.S)
    verilog = to_simulation_verilog(FlatPorts(create_design("gabor")), TOP_MODULE, Virtex4())
    assert verilog.count("DSP48 #(") == 128 + 30
    simulator_path = compile_bench(verilog + dsp48_model, ["-Wno-PINMISSING"])
    assert run_tests(simulator_path, get_module_name("gabor"), tmp_path, seed=1).passed
