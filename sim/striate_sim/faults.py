"""Injects single-operator faults into generated Verilog, for mutation testing.

All the faults are compiled into one simulator, and the plusarg `+fault=N` enables fault N.
"""

import random
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from striate_tools.external import YOSYS, ToolError, run_tool

_OPERATOR_REPLACEMENTS = {
    "+": "-",
    "-": "+",
    "*": "+",
    "&": "|",
    "|": "&",
    "^": "|",
    "==": "!=",
    "!=": "==",
    "<": "<=",
    "<=": "<",
    ">": ">=",
    ">=": ">",
    "<<": ">>",
    ">>": "<<",
    ">>>": "<<",
    "~": "",
    "!": "|",
}
_OPERATION = re.compile(
    r"^  assign (?P<wire>\\\$\d+ ) = (?P<left>.*?)(?P<operator>\S+) "
    r'\(\* src = "[^"]*striate_hw/(?P<source>[^"]+)" \*\) (?P<right>.*);$',
    re.M,
)
"""Matches an assignment of one operator from `striate_hw`. `left` is empty if it is unary."""
_UNNAMED_WIRE = re.compile(r"\\\$\d+ ")
_MODULE = re.compile(r"^module \\?(\S+?) ?\(.*?^endmodule", re.M | re.S)


@dataclass(frozen=True)
class Fault:
    source_location: str
    """The Python file and line that generated the operation."""
    description: str
    span: tuple[int, int]
    """The start and end offsets of the assignment in the Verilog."""
    wire: str
    width: int
    original_expression: str
    faulty_expression: str


def _create_fault(operation: re.Match[str], module_text: str, generator: random.Random) -> Fault:
    wire, left, operator, source_location, right = operation.groups()
    declaration = re.search(rf"^  wire (?:\[(\d+):0\] )?{re.escape(wire)};", module_text, re.M)
    assert declaration
    if operator == "?":
        select_value = generator.randrange(2)
        description = f"multiplexer select stuck at {select_value}"
        faulty_expression = f"1'b{select_value} ? {right}"
    else:
        is_negation = operator == "-" and not left
        replacement = "" if is_negation else _OPERATOR_REPLACEMENTS[operator]
        description = (
            f"{operator} replaced by {replacement}" if replacement else f"{operator} removed"
        )
        faulty_expression = f"{left}{replacement} {right}"
    return Fault(
        source_location,
        description,
        operation.span(),
        wire,
        width=int(declaration[1] or 0) + 1,
        original_expression=f"{left}{operator} {right}",
        faulty_expression=faulty_expression,
    )


def merge_duplicate_expressions(verilog: str) -> str:
    """Replace each repeated operation in a module with the wire of its first occurrence.

    Amaranth emits an expression once per use. The hardware has one copy, so a fault must affect
    every use.
    """

    def merge_module(module: re.Match[str]) -> str:
        wires_by_expression: dict[tuple[str, ...], str] = {}
        canonical_wires: dict[str, str] = {}

        def get_canonical_wire(wire: re.Match[str]) -> str:
            return canonical_wires.get(wire[0], wire[0])

        def merge_operation(operation: re.Match[str]) -> str:
            wire, *parts = operation.groups()
            expression = tuple(_UNNAMED_WIRE.sub(get_canonical_wire, part) for part in parts)
            canonical_wire = wires_by_expression.setdefault(expression, wire)
            canonical_wires[wire] = canonical_wire
            if canonical_wire == wire:
                return operation[0]
            return f"  assign {wire} = {canonical_wire};"

        return _OPERATION.sub(merge_operation, module[0])

    return _MODULE.sub(merge_module, verilog)


def remove_source_attributes(verilog: str) -> str:
    """Remove the `src` attributes that are on their own lines, which Yosys cannot always parse."""
    return re.sub(r"(?m)^ *\(\* src = .*\*\)\n", "", verilog)


def _find_live_operations(verilog: str, work_directory: Path) -> set[int]:
    """Return the offset of each operation that can affect an output. Synthesis removes the rest."""
    annotated = _OPERATION.sub(
        lambda operation: operation[0].replace("(* src", f"(* at = {operation.start()}, src"),
        verilog,
    )
    work_directory.mkdir(parents=True, exist_ok=True)
    (work_directory / "marked.v").write_text(remove_source_attributes(annotated))
    script = "read_verilog marked.v; hierarchy -auto-top; proc; flatten; opt_clean; printattrs a:at"
    output = run_tool(YOSYS, ["-p", script], work_directory)
    return {int(offset_bits, 2) for offset_bits in re.findall(r"\(\* at=(\d+) \*\)", output)}


def choose_faults(
    verilog: str, module_pattern: str, count: int, seed: int, work_directory: Path
) -> list[Fault]:
    """Return `count` faults in modules that match `module_pattern`, on distinct source lines."""
    generator = random.Random(seed)
    live_offsets = _find_live_operations(verilog, work_directory)
    operations_by_location = defaultdict(list)
    for module in _MODULE.finditer(verilog):
        if re.fullmatch(module_pattern, module[1]):
            for operation in _OPERATION.finditer(verilog, *module.span()):
                if operation.start() in live_offsets:
                    operations_by_location[operation["source"]].append((operation, module[0]))
    if len(operations_by_location) < count:
        raise ToolError(
            f"the modules that match {module_pattern} have {len(operations_by_location)} source "
            f"lines with an operation, and {count} faults were requested"
        )
    locations = generator.sample(sorted(operations_by_location), count)
    return [
        _create_fault(*generator.choice(operations_by_location[location]), generator)
        for location in locations
    ]


def inject_faults(verilog: str, faults: list[Fault]) -> str:
    """Return `verilog` with `faults` numbered from 1. With `+fault=0`, none is enabled."""
    # Replace from the end, so that the remaining spans stay valid.
    for number, fault in sorted(enumerate(faults, 1), key=lambda pair: pair[1].span, reverse=True):
        wire_type = f"wire [{fault.width - 1}:0]"
        replacement = (
            f"  integer fault_{number} = 0;\n"
            f'  initial if ($value$plusargs("fault=%d", fault_{number})) begin end\n'
            f"  {wire_type} original_{number} = {fault.original_expression};\n"
            f"  {wire_type} faulty_{number} = {fault.faulty_expression};\n"
            f"  assign {fault.wire} = "
            f"fault_{number} == {number} ? faulty_{number} : original_{number};"
        )
        start, end = fault.span
        verilog = verilog[:start] + replacement + verilog[end:]
    return verilog
