"""Support for the Xilinx Artix-7, up to synthesis. Vivado places and routes it."""

from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from amaranth import Instance, Module, Signal, Value

from striate_hw.platform import SynthesisPlatform

from .board import TOP_NAME, VendorFlow, select_frequency
from .vivado import NETLIST_SCRIPT_FILE, VIVADO_FILES, generate_vivado_files
from .xilinx import NETLIST_FILE, XilinxBoard, format_yosys_script

_SYNTHESIS_COMMANDS = f"""\
synth_xilinx -family xc7 -flatten -noiopad -nowidelut -top {TOP_NAME}
# Amaranth marks a synchroniser's nets, and Vivado needs the mark on its flip-flops.
setattr -set ASYNC_REG "TRUE" w:* a:ASYNC_REG %i %a %ci1:+[Q] t:FD* %i
setattr -unset src -unset hdlname -unset module_not_derived -unset force_downto
setundef -zero
"""
_LUTS_PER_CELL = {
    "LUT": 1,
    "INV": 1,
    "SRL": 1,
    "RAM32X1S": 1,
    "RAM64X1S": 1,
    "RAM128X1S": 2,
    "RAM256X1S": 4,
    "RAM32X1D": 2,
    "RAM64X1D": 2,
    "RAM128X1D": 4,
    "RAM32M": 4,
    "RAM64M": 4,
}
_BLOCK_RAMS_PER_CELL = {"RAMB18": 1, "RAMB36": 2}

# These limits of the PLL hold for every speed grade.
_PLL_MULTIPLIERS = range(2, 65)
_PLL_INPUT_DIVIDERS = range(1, 57)
_PLL_OUTPUT_DIVIDERS = range(1, 129)
_MIN_PHASE_DETECTOR_HZ = 19e6
_MIN_VCO_HZ = 800e6
_MAX_VCO_HZ = 1600e6


class Artix7(SynthesisPlatform):
    """The Artix-7 needs no primitives: Yosys and Vivado infer its DSP blocks' registers."""


class _PllSettings(NamedTuple):
    input_divider: int
    multiplier: int
    output_divider: int

    def get_clock_hz(self, source_hz: float) -> float:
        return source_hz * self.multiplier / (self.input_divider * self.output_divider)


def _find_pll_settings(source_hz: float, requested_hz: float) -> _PllSettings:
    """Return the settings nearest to `requested_hz`, with the least input divider."""
    settings_by_frequency: dict[float, _PllSettings] = {}
    for input_divider, multiplier in product(_PLL_INPUT_DIVIDERS, _PLL_MULTIPLIERS):
        phase_detector_hz = source_hz / input_divider
        vco_hz = phase_detector_hz * multiplier
        if phase_detector_hz >= _MIN_PHASE_DETECTOR_HZ and _MIN_VCO_HZ <= vco_hz <= _MAX_VCO_HZ:
            for output_divider in _PLL_OUTPUT_DIVIDERS:
                settings = _PllSettings(input_divider, multiplier, output_divider)
                settings_by_frequency.setdefault(settings.get_clock_hz(source_hz), settings)
    return settings_by_frequency[select_frequency("PLL", settings_by_frequency, requested_hz)]


class Artix7Board(XilinxBoard):
    """A board with an Artix-7."""

    synthesis_platform = Artix7()
    vendor_flow = VendorFlow("Xilinx Vivado", f"vivado -mode batch -source {NETLIST_SCRIPT_FILE}")
    output_patterns = (f"{TOP_NAME}.v", NETLIST_FILE, *VIVADO_FILES)
    luts_per_cell = _LUTS_PER_CELL
    block_rams_per_cell = _BLOCK_RAMS_PER_CELL
    xdc_statements = ""
    """Statements to append to the XDC file."""

    def find_clock_frequency(self: Any, requested_hz: float) -> float:
        source_hz = self.default_clk_frequency
        return _find_pll_settings(source_hz, requested_hz).get_clock_hz(source_hz)

    def add_clock_generator(
        self: Any, m: Module, source: Value, clock_hz: float
    ) -> tuple[Value, Value]:
        settings = _find_pll_settings(self.default_clk_frequency, clock_hz)
        pll_feedback = Signal()
        pll_clock = Signal()
        pll_locked = Signal()
        global_clock = Signal()
        m.submodules.pll = Instance(
            "PLLE2_BASE",
            p_CLKIN1_PERIOD=1e9 / self.default_clk_frequency,
            p_DIVCLK_DIVIDE=settings.input_divider,
            p_CLKFBOUT_MULT=settings.multiplier,
            p_CLKOUT0_DIVIDE=settings.output_divider,
            i_CLKIN1=source,
            i_CLKFBIN=pll_feedback,
            i_PWRDWN=0,
            i_RST=0,
            o_CLKFBOUT=pll_feedback,
            o_CLKOUT0=pll_clock,
            o_LOCKED=pll_locked,
        )
        m.submodules.clock_buffer = Instance("BUFG", i_I=pll_clock, o_O=global_clock)
        return global_clock, pll_locked

    def write_project(self: Any, top: object, build_directory: Path) -> None:
        """Write the Verilog, Yosys's script, and Vivado's constraints and scripts."""
        plan = self.prepare(top, TOP_NAME, emit_src=False)
        files = {name: plan.files[name] for name in (*self.extra_files, f"{TOP_NAME}.v")}
        files[f"{TOP_NAME}.ys"] = format_yosys_script(_SYNTHESIS_COMMANDS, "-attrprop")
        for file_name, text in (files | generate_vivado_files(self)).items():
            (build_directory / file_name).write_text(text)
