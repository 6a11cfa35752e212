"""Rewrites Amaranth's Verilog into an equivalent form that Verilator simulates faster."""

from amaranth.lib import wiring

from striate_hw.verilog import to_verilog
from striate_hw.verilog_rewrites import merge_clocked_processes


def to_simulation_verilog(
    component: wiring.Component, name: str, platform: object = None, sources: bool = False
) -> str:
    """Return the result of `to_verilog`, with each register assigned in a clocked process."""
    text = to_verilog(component, name, platform, sources)
    return "endmodule".join(map(merge_clocked_processes, text.split("endmodule")))
