"""Gate-level simulation of the synthesised netlist that an ECP5 build places and routes."""

import json
import re
from pathlib import Path
from typing import Any

from amaranth import ClockDomain, ClockSignal, Instance, Module, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_hw.uart_soc import compute_baud_divisor
from striate_hw.verilog import to_verilog
from striate_sim.uart_board import BOARD_SHIM, SimBoard
from striate_sim.verilator import FAST_COMPILE_FLAGS, compile_library
from striate_tools.external import YOSYS, run_tool

from .board import TOP_NAME
from .ecp5_models import CELL_MODELS

_FLATTEN_COMMANDS = (
    "read_json netlist.json",
    "read_verilog cell_models.v",
    "read_verilog -DNO_INCLUDES +/ecp5/cells_sim.v",
    "hierarchy -check -top netlist",
    "proc",
    "flatten -wb",
    "opt -fast -mux_bool",
    "opt_clean -purge",
    "write_verilog -noattr flat.v",
)


def _parse_parameter(text: str) -> int | str:
    """Convert a bit string from Yosys's JSON to an integer, with x as 0. Keep any other text."""
    return int(text.replace("x", "0"), 2) if re.fullmatch("[01x]+", text) else text


class _CellModel(wiring.Component):
    """The behavioural model of one cell. Its latency is that of the primitive that it models.

    Parameters
    ----------
    cell : dict
        The cell in Yosys's JSON format. Its type must be in CELL_MODELS.

    Members
    -------
    There is a one-bit port for each pin of `cell`. The clock is `CLK0` or `CLKA`.
    """

    def __init__(self, cell: dict[str, Any]) -> None:
        self._cell = cell
        super().__init__(
            {
                pin: In(1) if direction == "input" else Out(1)
                for pin, direction in cell["port_directions"].items()
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        parameters = {
            name: _parse_parameter(text) for name, text in self._cell["parameters"].items()
        }
        pins = {pin: getattr(self, pin) for pin in self.signature.members}
        m.domains.sync = domain = ClockDomain(reset_less=True)
        m.d.comb += domain.clk.eq(pins.get("CLK0", pins.get("CLKA", 0)))
        CELL_MODELS[self._cell["type"]](m, parameters, pins)
        return m


class _NetlistWrapper(wiring.Component):
    """Connects a ULX3S netlist to the ports that `SimBoard` expects, and adds no latency.

    The netlist's other inputs are low.

    Parameters
    ----------
    netlist_ports : dict
        The ports of the netlist's top module, in Yosys's JSON format.

    Members
    -------
    rx : In(1)
        The UART's serial input.
    tx : Out(1)
        The UART's serial output.
    busy : Out(1)
        The LED for a running job.
    uart_active : Out(1)
        The LED for a serial command in progress.
    """

    def __init__(self, netlist_ports: dict[str, Any]) -> None:
        self._netlist_ports = netlist_ports
        super().__init__({"rx": In(1), "tx": Out(1), "busy": Out(1), "uart_active": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        connected_ports = {
            "clk25_0__io": ClockSignal(),
            "button_fire_0__io": ResetSignal(),
            "uart_0__rx__io": self.rx,
            "uart_0__tx__io": self.tx,
            "led_1__io": self.busy,
            "led_2__io": self.uart_active,
        }
        connections = []
        for name, port in self._netlist_ports.items():
            unused = Signal(len(port["bits"]), name=f"unused_{name}")
            direction = "i" if port["direction"].startswith("in") else "o"
            connections.append((direction, name, connected_ports.get(name, unused)))
        m.submodules.netlist = Instance("netlist", *connections)
        return m


def _substitute_cell_models(cells: dict[str, Any]) -> str:
    """Replace the primitives in `cells` by models, and the I/O buffers by wires.

    Returns the Verilog of the models. Cells with equal parameters and pins share one module.
    """
    module_names: dict[str, str] = {}
    verilog_modules = []
    for name, cell in list(cells.items()):
        if cell["type"] == "$scopeinfo":
            del cells[name]
        elif cell["type"] == "TRELLIS_IO":
            source, sink = ("B", "O") if cell["parameters"]["DIR"] == "INPUT" else ("I", "B")
            nets = cell["connections"]
            cells[name] = {"type": "$_BUF_", "connections": {"A": nets[source], "Y": nets[sink]}}
        elif cell["type"] in CELL_MODELS:
            key = repr((cell["type"], cell["parameters"], cell["port_directions"]))
            if key not in module_names:
                module_names[key] = f"cell_model_{len(module_names)}"
                verilog_modules.append(to_verilog(_CellModel(cell), module_names[key]))
            cell |= {"type": module_names[key], "parameters": {}}
    return "".join(verilog_modules)


def simulate_netlist(build_directory: Path, work_directory: Path) -> SimBoard:
    """Compile the ULX3S build in `build_directory` into a simulated board, in `work_directory`.

    Only the `tiny` configuration is small enough to be practical.
    """
    top = json.loads((build_directory / f"{TOP_NAME}.json").read_text())["modules"][TOP_NAME]
    (work_directory / "cell_models.v").write_text(_substitute_cell_models(top["cells"]))
    top |= {"attributes": {}, "netnames": {}}
    (work_directory / "netlist.json").write_text(json.dumps({"modules": {"netlist": top}}))
    run_tool(YOSYS, ["-q", "-p", "; ".join(_FLATTEN_COMMANDS)], work_directory)

    def generate_verilog() -> str:
        wrapper = to_verilog(_NetlistWrapper(top["ports"]), "striate")
        return wrapper + (work_directory / "flat.v").read_text()

    library = compile_library(generate_verilog, BOARD_SHIM, work_directory, *FAST_COMPILE_FLAGS)
    report = json.loads((build_directory / "report.json").read_text())
    clock_hz = 1e6 * report["clock_mhz"]
    return SimBoard(library, clock_hz, compute_baud_divisor(clock_hz, report["baud"]))
