"""Proves that a fault cannot change a design's behaviour, so that no bench could detect it."""

from pathlib import Path

from striate_tools.external import YOSYS, run_tool

from .faults import Fault, remove_source_attributes

_SAT_TIMEOUT_SECONDS = 20
_OPTIMISE_SCRIPT = """
read_verilog design.v
hierarchy -auto-top
proc
flatten
memory_collect
expose -input w:*fault_enable

# Remove the register bits that are constant or unused.
simplemap t:$dff t:$mux
opt -keepdc -nosdff -nodffe -purge
write_rtlil optimised.il
select -count w:*fault_enable %co1 c:* %i
"""
_PROVE_SCRIPT = f"""
read_rtlil optimised.il

# Extract the combinational logic that the fault affects, with the logic that drives it.
submod -name original w:*fault_enable %coe* %cie*
hierarchy -top original
delete -input w:*fault_enable
copy original faulty
setundef -undriven -zero original
setundef -undriven -one faulty

miter -equiv -flatten original faulty miter
hierarchy -top miter
opt -keepdc
sat -prove trigger 0 -timeout {_SAT_TIMEOUT_SECONDS}
"""


def _run_script(name: str, script: str, work_directory: Path) -> str:
    (work_directory / f"{name}.ys").write_text(script)
    return run_tool(YOSYS, ["-l", f"{name}.log", f"{name}.ys"], work_directory)


def prove_equivalence(verilog: str, fault: Fault, work_directory: Path) -> bool:
    """Return whether Yosys proves that `fault` changes no output, register input or RAM input.

    The proof allows any state, including unreachable ones, so False is inconclusive.
    """
    start, end = fault.span
    wire_type = f"wire [{fault.width - 1}:0]"
    replacement = (
        "  (* keep *) wire fault_enable;\n"
        f"  {wire_type} original_value = {fault.original_expression};\n"
        f"  {wire_type} faulty_value = {fault.faulty_expression};\n"
        f"  assign {fault.wire} = fault_enable ? faulty_value : original_value;"
    )
    work_directory.mkdir(parents=True, exist_ok=True)
    design = remove_source_attributes(verilog[:start] + replacement + verilog[end:])
    (work_directory / "design.v").write_text(design)
    if "\n0 objects." in _run_script("optimise", _OPTIMISE_SCRIPT, work_directory):
        return True  # no remaining cell depends on the fault
    return "no model found: SUCCESS" in _run_script("prove", _PROVE_SCRIPT, work_directory)
