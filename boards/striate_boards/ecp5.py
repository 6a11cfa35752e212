"""Support for the Lattice ECP5: its multiplier, its input registers and its tools."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from amaranth import ClockSignal, Elaboratable, Instance, Module, Signal, Value
from amaranth.lib import io, wiring
from amaranth.vendor import LatticePlatform

from striate_hw.platform import SynthesisPlatform
from striate_hw.verilog import to_verilog
from striate_tools.external import YOSYS, run_tool

from .board import COUNT_CELLS_COMMAND, TOP_NAME, Board, read_cell_counts
from .ecp5_devices import Ecp5Part
from .ecp5_pll import add_pll, find_max_pll_frequency, find_pll_settings
from .ecp5_ram import make_registered_ram
from .resources import Resources

# No RAM address is read in the cycle that writes it, so Yosys need not add logic for that case.
SYNTHESIS_OPTIONS = "-no-rw-check -nowidelut"
# After it maps each RAM, Yosys indexes the RAM's whole module again. That takes minutes in a flat
# design, so the RAMs are moved to a module of their own for that step. A RAM with more ports
# stays, because its mapping depends on the logic of its enables.
_RAM_MAPPING_COMMANDS = (
    f"synth_ecp5 {SYNTHESIS_OPTIONS} -top {TOP_NAME} -run :map_ram",
    'setattr -set submod "rams" t:$mem_v2 r:RD_PORTS=1 %i r:WR_PORTS<=1 %i',
    "submod -hidden",
    f"synth_ecp5 {SYNTHESIS_OPTIONS} -run map_ram:map_ffram",
    "flatten -noscopeinfo",
)
_FLATTEN_COMMANDS = ("setattr -mod -unset keep_hierarchy", "flatten -noscopeinfo", "opt_clean")
_LUTS_PER_CELL = {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6}
_CONSTANT_DRIVER_LUTS = 2


class Ecp5(SynthesisPlatform):
    """The ECP5 primitives that cores may request from their platform."""

    dsp_stage_count = 2
    has_registered_ram = True
    make_registered_ram = staticmethod(make_registered_ram)

    @staticmethod
    def make_registered_multiplier(
        a: Value, b: Value, load_b: Value, product: Value, stages: int
    ) -> Instance:
        """Return a MULT18X18D with its input and output registers enabled.

        Yosys does not infer these registers. Without them, the long wires to and from the DSP
        block are in the same cycle as the multiplication.
        """
        register_parameters = {
            f"p_REG_{register}_{control}": f"{control}0"
            for register in ("INPUTA", "INPUTB", "OUTPUT")
            for control in ("CLK", "CE", "RST")
        }
        register_parameters["p_REG_INPUTB_CE"] = "CE1"
        data_pins = {
            f"{prefix}{index}": bit
            for prefix, value in (("i_A", a), ("i_B", b), ("o_P", product))
            for index, bit in enumerate(value)
        }
        return Instance(
            "MULT18X18D",
            i_CLK0=ClockSignal(),
            i_CE0=1,
            i_CE1=load_b,
            i_RST0=0,
            i_SIGNEDA=1,
            i_SIGNEDB=1,
            i_SOURCEA=0,
            i_SOURCEB=0,
            **register_parameters,
            **data_pins,
        )


def count_ecp5_resources(cell_counts: Counter[str]) -> Resources:
    return Resources(
        multipliers=cell_counts["MULT18X18D"],
        block_rams=cell_counts["DP16KD"],
        luts=sum(luts * cell_counts[cell_type] for cell_type, luts in _LUTS_PER_CELL.items()),
        flip_flops=cell_counts["TRELLIS_FF"],
    )


def count_packer_luts(netlist_path: Path) -> int:
    """Return the number of LUTs that nextpnr's packer adds to Yosys's netlist.

    It adds a carry cell before each carry chain, after it, and wherever logic reads a carry in it.
    """
    cells = json.loads(netlist_path.read_text())["modules"][TOP_NAME]["cells"].values()
    carry_pins = [cell["connections"] for cell in cells if cell["type"] == "CCU2C"]
    carry_outputs = {net for pins in carry_pins for net in pins.get("COUT", ())}
    chained_nets = carry_outputs & {pins["CIN"][0] for pins in carry_pins}
    chain_count = len(carry_pins) - len(chained_nets)
    tapped_nets = chained_nets & {
        net
        for cell in cells
        for pin, nets in cell["connections"].items()
        if pin not in ("CIN", "COUT")
        for net in nets
    }
    return _LUTS_PER_CELL["CCU2C"] * (2 * chain_count + len(tapped_nets)) + _CONSTANT_DRIVER_LUTS


def synthesise_component(
    component: wiring.Component, build_directory: Path, blocks_only: bool = False
) -> Counter[str]:
    """Synthesise `component` without a board, and return the number of cells of each type.

    With `blocks_only`, synthesis stops once the multipliers and block RAMs have been mapped.
    """
    (build_directory / "top.v").write_text(to_verilog(component, "top", Ecp5()))
    final_option = "-run :map_ffram" if blocks_only else "-json top.json"
    commands = [
        # Without -defer, Yosys 0.69 crashes when it rereads the Gabor core with the ECP5's cells.
        "read_verilog -defer top.v",
        f"synth_ecp5 {SYNTHESIS_OPTIONS} -top top {final_option}",
        COUNT_CELLS_COMMAND,
    ]
    run_tool(YOSYS, ["-q", "-p", "; ".join(commands)], build_directory)
    return read_cell_counts(build_directory)


class _ZeroHoldInputRegister(Elaboratable):
    """Implements an input `io.FFBuffer` as I/O registers, each behind a delay line.

    The delay cancels that of the clock network. Without it, the source would have to hold its
    outputs for about 3 ns after the clock edge.
    """

    def __init__(self, register: io.FFBuffer) -> None:
        self._register = register

    def elaborate(self, platform: object) -> Module:
        m = Module()
        register = self._register
        m.submodules.buffer = buffer = io.Buffer("i", register.port)
        delayed = Signal.like(buffer.i)
        for bit in range(len(delayed)):
            m.submodules[f"delay_{bit}"] = Instance(
                "DELAYG", p_DEL_MODE="SCLK_ZEROHOLD", i_A=buffer.i[bit], o_Z=delayed[bit]
            )
            m.submodules[f"flip_flop_{bit}"] = Instance(
                "IFS1P3DX",
                i_SCLK=ClockSignal(register.i_domain),
                i_SP=1,
                i_CD=0,
                i_D=delayed[bit],
                o_Q=register.i[bit],
            )
        return m


class Ecp5Board(Board, LatticePlatform):
    """A board with any ECP5."""

    synthesis_platform = Ecp5()
    lpf_preferences = ""
    """Statements to append to the LPF file."""
    separate_modules: tuple[str, ...] = ()
    """Yosys's patterns for the modules that are mapped to LUTs separately from the rest.

    ABC saves area by lengthening every path up to the longest in its module, whatever its clock.
    """

    @property
    def part(self) -> Ecp5Part:
        return Ecp5Part(self.device, self.package, str(self.speed))

    @property
    def capacity(self) -> Resources:  # type: ignore[override]
        return self.part.die.capacity

    def get_io_buffer(self, buffer: io.Buffer | io.FFBuffer | io.DDRBuffer) -> Any:
        """Return the implementation of `buffer`. Amaranth calls this during elaboration."""
        if isinstance(buffer, io.FFBuffer) and buffer.direction is io.Direction.Input:
            return _ZeroHoldInputRegister(buffer)
        return super().get_io_buffer(buffer)

    def find_clock_frequency(self, requested_hz: float) -> float:
        return find_pll_settings(self.default_clk_frequency, requested_hz).clock_hz

    def find_default_clock_frequency(self, target_hz: float) -> float:
        limit_hz = min(target_hz, 1e6 * self.part.die.max_default_clock_mhz)
        return find_max_pll_frequency(self.default_clk_frequency, limit_hz)

    def add_clock_generator(self, m: Module, source: Value, clock_hz: float) -> tuple[Value, Value]:
        settings = find_pll_settings(self.default_clk_frequency, clock_hz)
        pll_clock, pll_locked = add_pll(m, source, settings)
        self.add_clock_constraint(pll_clock, clock_hz)
        return pll_clock, pll_locked

    def toolchain_prepare(self, fragment: object, name: str, **overrides: Any) -> Any:
        """Add the synthesis options to the platform's `overrides`. Amaranth calls this."""
        commands_after_read = []
        commands_after_synthesis = [COUNT_CELLS_COMMAND]
        if self.separate_modules:
            patterns = " ".join(self.separate_modules)
            commands_after_read.append(f"setattr -mod -set keep_hierarchy 1 {patterns}")
            commands_after_synthesis = [*_FLATTEN_COMMANDS, COUNT_CELLS_COMMAND]
        preferences = (overrides.get("add_preferences"), self.lpf_preferences)
        overrides |= {
            "emit_src": False,
            "synth_opts": f"{SYNTHESIS_OPTIONS} -run map_ffram:",
            "script_after_read": "\n".join([*commands_after_read, *_RAM_MAPPING_COMMANDS]),
            "script_after_synth": "; ".join(commands_after_synthesis),
            "add_preferences": "\n".join(filter(None, preferences)),
        }
        return super().toolchain_prepare(fragment, name, **overrides)

    def write_project(self, top: object, build_directory: Path) -> None:
        plan = self.prepare(top, TOP_NAME)
        for name in (*self.extra_files, f"{TOP_NAME}.il", f"{TOP_NAME}.ys", f"{TOP_NAME}.lpf"):
            (build_directory / name).write_text(plan.files[name])

    def count_resources(self, cell_counts: Counter[str]) -> Resources:
        return count_ecp5_resources(cell_counts)
