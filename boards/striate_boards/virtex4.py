"""Support for the Xilinx Virtex-4, up to synthesis. No open-source tool places or routes it."""

from pathlib import Path
from typing import Any

from amaranth import C, Cat, ClockSignal, Instance, Module, Signal, Value

from striate_hw.platform import SynthesisPlatform

from .board import TOP_NAME, VendorFlow, select_frequency
from .virtex4_synthesis import generate_synthesis_files
from .xilinx import XilinxBoard

_TIMING_CHECK_ARGUMENTS = f'"All constraints were met" {TOP_NAME}_par.par'
"""The text and the file to search before `bitgen`, because `par` succeeds if it misses timing."""
_ISE_SCRIPT_TEMPLATE = """\
#!/bin/sh
# Builds the bitstream from Yosys's netlist. It requires Xilinx ISE 14.7 on the PATH.
set -e
ngdbuild -p {part} -uc {name}.ucf {name}.edf {name}.ngd
map -w -o {name}_map.ncd {name}.ngd {name}.pcf
par -w {name}_map.ncd {name}_par.ncd {name}.pcf
trce -v 10 -o {name}.twr {name}_par.ncd {name}.pcf
grep {timing_check_arguments}
bitgen -w {name}_par.ncd {name}.bit
"""
_LUTS_PER_CELL = {
    "LUT": 1,
    "INV": 1,
    "SRL": 1,
    "RAM16X1S": 1,
    "RAM16X1D": 2,
    "RAM32X1S": 2,
    "RAM32X1D": 4,
    "RAM64X1S": 4,
}
_BLOCK_RAMS_PER_CELL = {"RAMB16": 1}

_DSP_DATA_REGISTERS = ("A", "B", "M", "P")
"""In pipeline order. A and B together are the first stage."""
_DSP_REGISTERS = ("A", "B", "C", "M", "P", "CARRYIN", "CARRYINSEL", "OPMODE", "SUBTRACT")
_DSP_OUTPUT_WIDTH = 48
_OPMODE_MULTIPLY = C(0b000_01_01, 7)

_MIN_DCM_MULTIPLIER = 2
_MAX_DCM_FACTOR = 32
_MIN_DCM_HZ = 32e6
_MAX_DCM_HZ = 210e6


class Virtex4(SynthesisPlatform):
    """The Virtex-4 primitives that cores may request from their platform."""

    dsp_stage_count = 3
    has_spare_multipliers = True

    @staticmethod
    def make_registered_multiplier(
        a: Value, b: Value, load_b: Value, product: Value, stages: int
    ) -> Instance:
        """Return a DSP48 with `stages` stages of its internal registers enabled.

        Yosys does not infer these registers, and the device has too few flip-flops to replace them.
        """
        enabled_registers = _DSP_DATA_REGISTERS[: stages + 1]
        register_parameters = {
            f"p_{name}REG": int(name in enabled_registers) for name in _DSP_REGISTERS
        }
        unused_enables = {f"i_CE{name}": 0 for name in ("C", "CARRYIN", "CINSUB", "CTRL")}
        resets = {f"i_RST{name}": 0 for name in ("A", "B", "C", "CARRYIN", "CTRL", "M", "P")}
        unused_product_bits = Signal(_DSP_OUTPUT_WIDTH - len(product))
        return Instance(
            "DSP48",
            p_LEGACY_MODE="MULT18X18S",
            i_CLK=ClockSignal(),
            i_A=a,
            i_B=b,
            i_CEA=1,
            i_CEB=load_b,
            i_CEM=1,
            i_CEP=1,
            i_OPMODE=_OPMODE_MULTIPLY,
            i_SUBTRACT=0,
            i_CARRYIN=0,
            i_CARRYINSEL=C(0, 2),
            o_P=Cat(product, unused_product_bits),
            **register_parameters,
            **unused_enables,
            **resets,
        )


def _find_dcm_factors(source_hz: float, requested_hz: float) -> tuple[int, int]:
    """Return the smallest multiplier and divider whose clock is nearest to `requested_hz`."""
    factors_by_frequency: dict[float, tuple[int, int]] = {}
    for multiplier in range(_MIN_DCM_MULTIPLIER, _MAX_DCM_FACTOR + 1):
        for divider in range(1, _MAX_DCM_FACTOR + 1):
            clock_hz = source_hz * multiplier / divider
            if _MIN_DCM_HZ <= clock_hz <= _MAX_DCM_HZ:
                factors_by_frequency.setdefault(clock_hz, (multiplier, divider))
    return factors_by_frequency[select_frequency("DCM", factors_by_frequency, requested_hz)]


class Virtex4Board(XilinxBoard):
    """A board with a Virtex-4."""

    synthesis_platform = Virtex4()
    vendor_flow = VendorFlow("Xilinx ISE", "sh build_from_edif.sh")
    output_patterns = (
        *(f"{TOP_NAME}.{suffix}" for suffix in ("v", "debug.v", "edf", "ucf", "prj", "xst")),
        *(f"build_{TOP_NAME}.*", "build_from_edif.sh", "techmap_*.v"),
    )
    luts_per_cell = _LUTS_PER_CELL
    block_rams_per_cell = _BLOCK_RAMS_PER_CELL

    def find_clock_frequency(self: Any, requested_hz: float) -> float:
        multiplier, divider = _find_dcm_factors(self.default_clk_frequency, requested_hz)
        return float(self.default_clk_frequency * multiplier / divider)

    def add_clock_generator(
        self: Any, m: Module, source: Value, clock_hz: float
    ) -> tuple[Value, Value]:
        multiplier, divider = _find_dcm_factors(self.default_clk_frequency, clock_hz)
        dcm_clock = Signal()
        dcm_locked = Signal()
        global_clock = Signal()
        m.submodules.dcm = Instance(
            "DCM_BASE",
            p_CLKFX_MULTIPLY=multiplier,
            p_CLKFX_DIVIDE=divider,
            p_CLKIN_PERIOD=1e9 / self.default_clk_frequency,
            p_CLK_FEEDBACK="NONE",
            i_CLKIN=source,
            i_RST=0,
            o_CLKFX=dcm_clock,
            o_LOCKED=dcm_locked,
        )
        m.submodules.clock_buffer = Instance("BUFG", i_I=dcm_clock, o_O=global_clock)
        return global_clock, dcm_locked

    def write_project(self: Any, top: Any, build_directory: Path) -> None:
        """Write Amaranth's ISE project, which uses XST, and scripts for a Yosys and ISE flow."""
        plan = self.prepare(top, TOP_NAME, emit_src=False)
        for suffix, bitgen, timing_check in (
            ("sh", '"$BITGEN"', f"grep {_TIMING_CHECK_ARGUMENTS}"),
            ("bat", '"%BITGEN%"', f"find {_TIMING_CHECK_ARGUMENTS} || exit /b"),
        ):
            script_name = f"build_{TOP_NAME}.{suffix}"
            script = plan.files[script_name]
            plan.files[script_name] = script.replace(bitgen, f"{timing_check}\n{bitgen}")
        plan.extract(build_directory)
        for file_name, text in generate_synthesis_files(bool(top.build.low_area)).items():
            (build_directory / file_name).write_text(text)
        part = f"{self.device}-{self.speed}-{self.package}"
        ise_script = _ISE_SCRIPT_TEMPLATE.format(
            name=TOP_NAME, part=part, timing_check_arguments=_TIMING_CHECK_ARGUMENTS
        )
        (build_directory / "build_from_edif.sh").write_text(ise_script)
