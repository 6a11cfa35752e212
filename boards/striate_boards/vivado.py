"""The constraints and the batch scripts with which Vivado builds a bitstream."""

from collections.abc import Iterator
from itertools import permutations
from typing import Any

from .board import CORE_NAME, TOP_NAME
from .xilinx import NETLIST_FILE

CONSTRAINTS_FILE = f"{TOP_NAME}.xdc"
NETLIST_SCRIPT_FILE = "build_from_edif.tcl"
VERILOG_SCRIPT_FILE = "build_from_verilog.tcl"
VIVADO_FILES = (CONSTRAINTS_FILE, NETLIST_SCRIPT_FILE, VERILOG_SCRIPT_FILE)

_TIMING_REPORT_FILE = f"{TOP_NAME}_timing.rpt"
_IMPLEMENTATION_COMMANDS = f"""\
opt_design
place_design
phys_opt_design
route_design
write_checkpoint -force {TOP_NAME}.dcp
report_utilization -file {TOP_NAME}_utilisation.rpt

# route_design succeeds even if it misses timing, and ignores registers that have no clock.
set summary [report_timing_summary -datasheet -return_string]
set report [open {_TIMING_REPORT_FILE} w]
puts $report $summary
close $report
foreach expected {{
    "All user specified timing constraints are met"
    "There are 0 register/latch pins with no clock"
}} {{
    if {{[string first $expected $summary] < 0}} {{
        error "no bitstream was written: {_TIMING_REPORT_FILE} does not state '$expected'"
    }}
}}
write_bitstream -force {TOP_NAME}.bit
"""


def _generate_pin_constraints(board: Any) -> Iterator[str]:
    for port_name, pin_name, attributes in board.iter_port_constraints_bits():
        for name, value in {"PACKAGE_PIN": pin_name, **attributes}.items():
            yield f"set_property {name} {value} [get_ports {{{port_name}}}]"


def _generate_clock_constraints(board: Any) -> Iterator[str]:
    """Yield a clock for each clock pin, and a limit on the paths between each two of them.

    Vivado derives the PLL's clock from the oscillator's, which drives nothing else. The limit is
    the video clock's period, which equals that of the PLL's clock.
    """
    periods_ns = {port.name: 1e9 / hertz for port, hertz in board.iter_port_clock_constraints()}
    for name, period_ns in periods_ns.items():
        yield f"create_clock -name {name} -period {period_ns:.3f} [get_ports {{{name}}}]"

    oscillator_name = f"{board.default_clk}_0__io"
    for pair in permutations(periods_ns, 2):
        max_delay_ns = min(periods_ns[name] for name in pair if name != oscillator_name)
        source, sink = (f"[get_clocks -include_generated_clocks {name}]" for name in pair)
        yield "# Less than one period, so that the bits of a Gray code arrive in order."
        yield f"set_max_delay -datapath_only -from {source} -to {sink} {max_delay_ns:.3f}"


def _format_script(file_name: str, source_commands: str) -> str:
    return f"""\
# Builds {TOP_NAME}.bit if the design meets timing. Run: vivado -mode batch -source {file_name}
cd [file dirname [file normalize [info script]]]
{source_commands}
{_IMPLEMENTATION_COMMANDS}"""


def generate_vivado_files(board: Any) -> dict[str, str]:
    """Return the text of each of VIVADO_FILES, for a `board` on which a design was elaborated."""
    options = f"-part {board.device}{board.package}-{board.speed} -top {TOP_NAME}"
    read_constraints = f"read_xdc {CONSTRAINTS_FILE}"
    source_commands = {
        NETLIST_SCRIPT_FILE: (f"read_edif {NETLIST_FILE}", f"link_design {options}"),
        VERILOG_SCRIPT_FILE: (
            f"read_verilog {{{CORE_NAME}.v {TOP_NAME}.v}}",
            f"synth_design {options}",
        ),
    }
    files = {
        file_name: _format_script(file_name, f"{read_sources}\n{read_constraints}\n{elaborate}")
        for file_name, (read_sources, elaborate) in source_commands.items()
    }
    constraints = [*_generate_pin_constraints(board), *_generate_clock_constraints(board)]
    files[CONSTRAINTS_FILE] = "\n".join([*constraints, board.xdc_statements])
    return files
