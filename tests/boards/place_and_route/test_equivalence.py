"""The check of the placer's edits, on a netlist of four cells."""

import pytest

from striate_boards.place_and_route.equivalence import check_equivalence, extract_logic
from striate_boards.place_and_route.netlist import COPIED_NET_ATTRIBUTE, FLIP_FLOP, LUT
from striate_tools.external import ToolError

BUFFER_TRUTH_TABLE = "1111111100000000"


def make_cell(cell_type, parameters, copied_net=None, **nets):
    return {
        "type": cell_type,
        "parameters": parameters,
        "attributes": {COPIED_NET_ATTRIBUTE: str(copied_net)} if copied_net else {},
        "connections": {pin: [net] for pin, net in nets.items()},
        "port_directions": {pin: "output" if pin in "FQ" else "input" for pin in nets},
    }


@pytest.fixture
def design():
    """Return the original logic, and a module with one valid edit of each kind."""
    cells = {
        "gate": make_cell(LUT, {"INITVAL": "0110" * 4}, A=1, B=4, F=2),
        "register": make_cell(FLIP_FLOP, {"SD": "1 ", "REGSET": "RESET"}, DI=2, CE=1, CLK=9, Q=4),
        "load": make_cell(LUT, {"INITVAL": "1000" * 4}, A=2, B=4, F=5),
        "unused": make_cell(LUT, {"INITVAL": "0001" * 4}, A=4, F=6),
    }
    module = {"cells": cells}
    original = extract_logic(module)
    cells["buffer"] = make_cell(LUT, {"INITVAL": BUFFER_TRUTH_TABLE}, 2, D=2, F=10)
    cells["replica"] = make_cell(
        FLIP_FLOP, {"SD": "0 ", "REGSET": "RESET"}, 4, M=10, CE=1, CLK=9, Q=11
    )
    cells["load"]["connections"] |= {"A": [10], "B": [11]}
    del cells["unused"]
    return original, module


@pytest.mark.parametrize(
    ("name", "section", "key", "value"),
    [
        ("load", "connections", "A", [11]),
        ("load", "connections", "B", []),
        ("load", "parameters", "INITVAL", "1001" * 4),
        ("register", "parameters", "SD", "0 "),
        ("buffer", "parameters", "INITVAL", BUFFER_TRUTH_TABLE[::-1]),
        ("buffer", "connections", "D", [1]),
        ("buffer", "connections", "D", [10]),
        ("buffer", "connections", "F", [5]),
        ("replica", "connections", "CE", []),
        ("replica", "connections", "CLK", [1]),
        ("replica", "parameters", "SD", "1 "),
        ("replica", "parameters", "REGSET", "SET"),
        ("replica", "attributes", COPIED_NET_ATTRIBUTE, "2"),
    ],
)
def test_edit_that_changes_the_logic_is_rejected(design, name, section, key, value):
    original, module = design
    check_equivalence(original, module)
    module["cells"][name][section][key] = value
    with pytest.raises(ToolError, match=f"changed the design's logic: the cell {name} "):
        check_equivalence(original, module)


@pytest.mark.parametrize("name", ["gate", "register"])
def test_removal_of_a_cell_in_use_is_rejected(design, name):
    original, module = design
    del module["cells"][name]
    with pytest.raises(ToolError, match=f"{name} was removed"):
        check_equivalence(original, module)
