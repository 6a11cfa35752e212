"""Running an exported core's testbench in Icarus Verilog."""

from pathlib import Path
from tempfile import TemporaryDirectory

from striate_tools.external import IVERILOG, VVP, ToolError, run_tool


def run_testbench(export_directory: Path, module_name: str) -> str:
    """Compile and run the testbench of `module_name`, and return its PASS line.

    Raises ToolError if the compilation or the test fails.
    """
    with TemporaryDirectory() as build_directory:
        executable = str(Path(build_directory, "testbench.vvp"))
        sources = [f"{module_name}_tb.v", f"{module_name}.v"]
        run_tool(IVERILOG, ["-g2012", "-o", executable, *sources], export_directory)
        output = run_tool(VVP, ["-n", executable], export_directory)
    for line in output.splitlines():
        if line.startswith("PASS"):
            return line
    raise ToolError(f"the testbench of {module_name} ended without printing PASS: {output}")
