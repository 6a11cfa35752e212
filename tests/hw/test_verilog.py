"""The exported Verilog has the logic of `to_verilog`, and works in a four-state simulator."""

import os
from pathlib import Path

import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from striate_hw.memory.ram import add_ram, add_rom
from striate_hw.pathway.memory import AssociativeMemory
from striate_hw.ports import FlatPorts
from striate_hw.verilog import to_exported_verilog, to_verilog
from striate_model.map_format import MapFormat
from striate_tools.external import IVERILOG, YOSYS, find_tool, run_tool

COCOTB_BENCH = """
import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles


@cocotb.test()
async def outputs_are_known(dut):
    Clock(dut.aclk, 10, "ns").start()
    dut.aresetn.value = 0
    dut.address.value = 1
    await ClockCycles(dut.aclk, 2)
    dut.aresetn.value = 1
    await ClockCycles(dut.aclk, 2)
    assert dut.decoded.value == 5
    assert dut.ram_word.value == 0
    assert dut.rom_word.value == 9
"""


class IdleDesign(wiring.Component):
    """Has a process whose inputs never change, a RAM that is never written, and a ROM."""

    address: In(2)
    decoded: Out(4)
    ram_word: Out(4)
    rom_word: Out(4)

    def elaborate(self, platform):
        m = Module()
        write, ram_read = add_ram(m, "ram", 4, 4)
        rom_read = add_rom(m, "rom", 4, [0, 9, 2, 3])
        m.d.sync += write.en.eq(write.en)
        m.d.comb += [
            ram_read.addr.eq(self.address),
            rom_read.addr.eq(self.address),
            self.ram_word.eq(ram_read.data),
            self.rom_word.eq(rom_read.data),
        ]
        with m.If(write.en):
            m.d.comb += self.decoded.eq(3)
        with m.Else():
            m.d.comb += self.decoded.eq(5)
        return m


@pytest.mark.parametrize(("convert", "failure_count"), [(to_exported_verilog, 0), (to_verilog, 1)])
def test_cocotb_bench_in_icarus_needs_exported_verilog(
    convert, failure_count, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(Path(find_tool(IVERILOG)).parent), prepend=os.pathsep)
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # Under pytest, the runner exits after a failure.
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "idle_bench.py").write_text(COCOTB_BENCH)
    source = tmp_path / "idle.v"
    source.write_text(convert(FlatPorts(IdleDesign()), "idle"))
    runner = get_runner("icarus")
    runner.build(
        sources=[source], hdl_toplevel="idle", build_dir=tmp_path, timescale=("1ns", "1ps")
    )
    results = runner.test(test_module="idle_bench", hdl_toplevel="idle")
    assert get_results(results) == (1, failure_count)


@pytest.mark.slow
def test_yosys_proves_exported_verilog_equivalent(tmp_path):
    script = []
    for name, convert in (("original", to_verilog), ("exported", to_exported_verilog)):
        core = FlatPorts(AssociativeMemory(MapFormat.from_frame_size(32), 2))
        (tmp_path / f"{name}.v").write_text(convert(core, name))
        script.append(f"read_verilog {name}.v")
    script += [
        "setattr -mod -unset top; proc; flatten; memory; opt_clean",
        "equiv_make original exported miter; hierarchy -top miter",
        "equiv_simple -short; equiv_induct -seq 1; equiv_status -assert",
    ]
    run_tool(YOSYS, ["-q", "-p", "; ".join(script)], tmp_path)
