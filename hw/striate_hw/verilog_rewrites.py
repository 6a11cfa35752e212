"""Rewrites of Amaranth's Verilog that keep its logic.

Each function takes the text of one module, without its `endmodule`.
"""

import re

IDENTIFIER_PATTERN = r"(?:\\\S+ |\w+)"
"""Matches a plain or an escaped Verilog identifier."""
_FLIP_FLOP = re.compile(
    rf"^  always @\(posedge (?P<clock>\w*clk)\)\n"
    rf"    (?P<register>{IDENTIFIER_PATTERN}) <= (?P<next>\\\$\d+ );\n",
    re.M,
)
_COMBINATIONAL_PROCESS = re.compile(
    r"^  always @\* begin\n    if \(\S+ \) begin end\n"
    r"(?P<body>    (?P<next>\\\$\d+ ) = .*\n(?:    .*\n)*)  end\n",
    re.M,
)
_ASSIGNMENT_TARGET = re.compile(r"^( +[\\{].*?) = ", re.M)
_CLOCKED_PROCESS = re.compile(
    r"^  always @\(posedge (?P<clock>\w*clk)\)(?: begin\n(?P<block>(?:    .*\n)*)  end\n"
    r"|\n(?P<statement>    .*;\n))",
    re.M,
)
_MEMORY = re.compile(rf"^  reg (?:\[\d+:0\] )?({IDENTIFIER_PATTERN}) \[(\d+):0\];$", re.M)
_READ_REGISTER = re.compile(r"^  reg (?:\[\d+:0\] )?(_\d+_);$", re.M)
"""Matches the output register of a memory's read port, which has no initial value."""
_PROCESS_TRIGGER = re.compile(r"^  reg (\\\$auto\$verilog_backend\S+ ) = 0;$", re.M)
"""Matches the variable that Yosys adds to the sensitivity list of each `always @*` in a module."""
_INDEX = "\\$index "
"""An escaped identifier for a loop variable, which cannot be the name of an Amaranth signal."""


def merge_clocked_processes(module: str) -> str:
    """Merge each register with the combinational process that computes its next value.

    Amaranth writes `next = q; if (enable) next = d;` and then `q <= next`. Verilator runs the usual
    `if (enable) q <= d` several times faster, because it can skip an idle register.
    """
    flip_flops = {match["next"]: match for match in _FLIP_FLOP.finditer(module)}
    merged_wires = set()

    def merge_process(process: re.Match[str]) -> str:
        next_wire = process["next"]
        if next_wire not in flip_flops:
            return process[0]
        merged_wires.add(next_wire)
        clock, register = flip_flops[next_wire].group("clock", "register")
        body = process["body"].removeprefix(f"    {next_wire} = {register};\n")
        body = _ASSIGNMENT_TARGET.sub(
            lambda target: f"{target[1].replace(next_wire, register)} <= ", body
        )
        assert next_wire not in body, body
        return f"  always @(posedge {clock}) begin\n{body}  end\n"

    module = _COMBINATIONAL_PROCESS.sub(merge_process, module)
    return _FLIP_FLOP.sub(lambda match: "" if match["next"] in merged_wires else match[0], module)


def group_clocked_processes(module: str) -> str:
    """Move the registers of each clock into one process, which Icarus runs about twice as fast.

    A memory's ports keep their own processes, from which synthesis tools infer the RAM.
    """
    memory_markers = [f"{memory}[" for memory, _ in _MEMORY.findall(module)]
    memory_markers += [f"{register} <=" for register in _READ_REGISTER.findall(module)]
    bodies_by_clock: dict[str, list[str]] = {}

    def extract_process(process: re.Match[str]) -> str:
        body = process["statement"] or process["block"]
        if any(marker in body for marker in memory_markers):
            return process[0]
        bodies_by_clock.setdefault(process["clock"], []).append(body)
        return ""

    module = _CLOCKED_PROCESS.sub(extract_process, module)
    return module + "".join(
        f"  always @(posedge {clock}) begin\n{''.join(bodies)}  end\n"
        for clock, bodies in bodies_by_clock.items()
    )


def add_simulation_initialiser(module: str) -> str:
    """Append an `initial` block for four-state simulators. Synthesis tools and Verilator skip it.

    - It runs every `always @*` once. Yosys relies on a variable's initial value for that, which
      causes no event in SystemVerilog, so a process with constant inputs would output X forever.
    - It fills the RAMs and their read registers with zeros. A FIFO would otherwise output X while
      it is empty, and so would a pipeline that reads a word and discards it later.
    """
    statements = [
        f"for ({_INDEX} = 0; {_INDEX} <= {last_index}; {_INDEX} = {_INDEX} + 1) "
        f"{memory}[{_INDEX}] = 0;"
        for memory, last_index in _MEMORY.findall(module)
        if f"  initial begin\n    {memory}[0] = " not in module  # a ROM has its contents already
    ]
    statements += [f"{register} = 0;" for register in _READ_REGISTER.findall(module)]
    # A non-blocking assignment takes effect after every `always @*` has begun to wait.
    statements += [f"{trigger} <= 1;" for trigger in _PROCESS_TRIGGER.findall(module)]
    if not statements:
        return module
    lines = [
        "`ifndef SYNTHESIS",
        "`ifndef VERILATOR",
        "  initial begin : \\$initialise_simulation ",
        f"    integer {_INDEX};",
        *(f"    {statement}" for statement in statements),
        "  end",
        "`endif",
        "`endif",
    ]
    return module + "".join(f"{line}\n" for line in lines)
