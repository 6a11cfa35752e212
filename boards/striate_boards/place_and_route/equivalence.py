"""The check that the placer's edits leave a packed netlist's logic unchanged.

The check is structural, and shares no code with the edits. It allows only these differences:

- an added LUT that copies a net;
- an added flip-flop with the same settings and inputs as an original one;
- an input that has moved from a net to such a copy of it;
- a removed cell, if no remaining cell reads its outputs.
"""

from typing import NamedTuple

from striate_tools.external import ToolError

from .netlist import COPIED_NET_ATTRIBUTE, FLIP_FLOP, LUT, Json

_COPY_D_TRUTH_TABLE = "1" * 8 + "0" * 8
_DATA_PINS = {"0": "M", "1": "DI"}
"""The pin that a flip-flop stores, for each value of its parameter SD."""


class CellLogic(NamedTuple):
    """All that determines a cell's function. The last two fields map connected pins to nets."""

    cell_type: str
    parameters: dict[str, str]
    inputs: dict[str, int]
    outputs: dict[str, int]


def _extract_cell_logic(cell: Json) -> CellLogic:
    logic = CellLogic(cell["type"], dict(cell["parameters"]), {}, {})
    for pin, nets in cell["connections"].items():
        pins = logic.outputs if cell["port_directions"][pin] == "output" else logic.inputs
        if nets:
            (pins[pin],) = nets
    if logic.cell_type == FLIP_FLOP:
        data_pin = _DATA_PINS[logic.parameters.pop("SD").strip()]
        if data_pin in logic.inputs:
            logic.inputs["data"] = logic.inputs.pop(data_pin)
    return logic


def extract_logic(module: Json) -> dict[str, CellLogic]:
    """Return the logic of each cell by name. Later edits of `module` do not affect the result."""
    return {name: _extract_cell_logic(cell) for name, cell in module["cells"].items()}


def _is_copy(cell: CellLogic, net: int, driver: CellLogic | None) -> bool:
    """Return whether the output of `cell` always equals `net`, whose driver is `driver`."""
    if cell.cell_type == FLIP_FLOP:
        return driver == cell._replace(outputs={"Q": net})
    is_buffer = (cell.cell_type, cell.parameters) == (LUT, {"INITVAL": _COPY_D_TRUTH_TABLE})
    return is_buffer and cell.inputs == {"D": net} and cell.outputs.keys() == {"F"}


def check_equivalence(original: dict[str, CellLogic], module: Json) -> None:
    """Raise ToolError unless `module` has the logic `original`, a result of `extract_logic`."""

    def check_cell(is_valid: bool, name: str, fault: str) -> None:
        if not is_valid:
            raise ToolError(f"the placer changed the design's logic: the cell {name} {fault}")

    edited = extract_logic(module)
    drivers = {net: cell for cell in original.values() for net in cell.outputs.values()}
    known_nets = drivers.keys() | {
        net for cell in original.values() for net in cell.inputs.values()
    }
    original_nets: dict[int, int] = {}

    def resolve_inputs(cell: CellLogic) -> CellLogic:
        inputs = {pin: original_nets.get(net, net) for pin, net in cell.inputs.items()}
        return cell._replace(inputs=inputs)

    # A copy may read only earlier copies, so no copy depends on itself.
    for name, cell in edited.items():
        if name not in original:
            net = int(module["cells"][name]["attributes"].get(COPIED_NET_ATTRIBUTE, -1))
            is_copy = _is_copy(resolve_inputs(cell), net, drivers.get(net))
            check_cell(is_copy, name, "is new, and is not a copy of a net")
            (output,) = cell.outputs.values()
            check_cell(output not in known_nets, name, "drives a net that was already in use")
            original_nets[output] = net
            known_nets.add(output)

    used_nets = {net for cell in edited.values() for net in cell.inputs.values()}
    for name, cell in original.items():
        if name in edited:
            check_cell(resolve_inputs(edited[name]) == cell, name, "has other nets or settings")
        else:
            is_unused = cell.cell_type == LUT and used_nets.isdisjoint(cell.outputs.values())
            check_cell(is_unused, name, "was removed, but is in use")
