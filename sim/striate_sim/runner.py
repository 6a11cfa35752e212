"""Compiles a design for cocotb with Verilator, and runs a module of tests on it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

from amaranth.lib import wiring
from cocotb_tools import config
from cocotb_tools.runner import get_runner

from striate_hw.ports import FlatPorts

from .simulation_verilog import to_simulation_verilog
from .verilator import (
    FAST_COMPILE_FLAGS,
    TRACE_CONFIG,
    TRACE_FLAGS,
    compute_cache_key,
    get_or_build,
    run_verilator,
)

TOP_MODULE = "dut"
# Verilator cannot optimise a signal that cocotb can access, so only the top module's are public.
_PUBLIC_SIGNALS_CONFIG = f'`verilator_config\npublic_flat_rw -module "{TOP_MODULE}" -var "*"\n'
_REGISTER_INITIALISER = re.compile(r"^(  reg (?!\\\$auto).*?) = \d+'[hd]\w+;$", re.M)


@dataclass(frozen=True)
class BenchResult:
    tests: int
    """The number of tests that ran."""
    failures: dict[str, str]
    """Each failed test's message by test name. If no test ran, the key is the module's name."""
    log_path: Path

    @property
    def passed(self) -> bool:
        return not self.failures


def generate_bench_verilog(core: wiring.Component, source_locations: bool = False) -> str:
    """Return Verilog with the ports of an exported core, whose registers have no initial values.

    With `source_locations`, each operation has a `src` attribute with its Python file and line.
    """
    verilog = to_simulation_verilog(FlatPorts(core), TOP_MODULE, sources=source_locations)
    return _REGISTER_INITIALISER.sub(r"\1;", verilog)


def compile_bench(verilog: str, extra_flags: Sequence[str] = ()) -> Path:
    """Return the path of a cocotb simulator for `verilog`, from the user's cache if possible."""
    library_directory = config.libs_dir
    flags = [
        *("--vpi", "--prefix", "Vtop", "--top-module", TOP_MODULE, "-o", TOP_MODULE),
        *("--timescale", "1ns/1ns"),
        "-LDFLAGS",
        f"-Wl,-rpath,{library_directory} -L{library_directory} -lcocotbvpi_verilator",
        *("-MAKEFLAGS", "OPT_GLOBAL=-O0", *FAST_COMPILE_FLAGS, *extra_flags),
    ]

    def build_simulator(build_directory: Path) -> Path:
        main_path = config.share_dir / "lib" / "verilator" / "verilator.cpp"
        sources = {
            "ports.vlt": _PUBLIC_SIGNALS_CONFIG,
            "dut.v": verilog,
            "main.cpp": main_path.read_text(),
        }
        return run_verilator(sources, flags, build_directory) / TOP_MODULE

    cache_key = compute_cache_key(verilog, flags, version("cocotb"))
    return get_or_build(f"{cache_key}/{TOP_MODULE}", build_simulator)


def run_tests(
    simulator_path: Path,
    module: str,
    output_directory: Path,
    seed: int,
    plusargs: Sequence[str] = (),
    stop_on_failure: bool = False,
) -> BenchResult:
    """Run the cocotb tests in `module` on a simulator from `compile_bench`.

    `seed` determines the initial contents of every register and RAM. cocotb combines it with each
    test's name to seed that test's stimulus.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    results_path = output_directory.resolve() / "results.xml"
    log_path = output_directory / "cocotb.log"
    # cocotb reports a failure with one of these exceptions. The results file has the details.
    with suppress(SystemExit, RuntimeError):
        get_runner("verilator").test(
            module,
            TOP_MODULE,
            hdl_toplevel_lang="verilog",
            seed=seed,
            plusargs=["+verilator+rand+reset+2", f"+verilator+seed+{seed}", *plusargs],
            extra_env={"COCOTB_MAX_FAILURES": "1" if stop_on_failure else "0"},
            build_dir=simulator_path.parent,
            test_dir=output_directory,
            results_xml=str(results_path),
            log_file=log_path,
        )
    cases = list(ElementTree.parse(results_path).iter("testcase")) if results_path.exists() else []
    if not cases:
        return BenchResult(0, {module: "no test ran"}, log_path)
    failures = {
        case.attrib["name"]: element.get("message", element.tag).partition("\n")[0]
        for case in cases
        for element in case
        if element.tag in ("failure", "error")
    }
    return BenchResult(len(cases), failures, log_path)


def simulate(
    core: wiring.Component,
    module: str,
    output_directory: str | Path,
    seed: int = 1,
    waves: bool = False,
) -> BenchResult:
    """Run the cocotb tests in the importable `module` on `core`.

    Writes `cocotb.log`, `results.xml` and, with `waves`, `dump.fst` to `output_directory`.
    """
    verilog = generate_bench_verilog(core)
    if waves:
        simulator_path = compile_bench(TRACE_CONFIG + verilog, TRACE_FLAGS)
    else:
        simulator_path = compile_bench(verilog)
    plusargs = ["--trace"] if waves else []
    return run_tests(simulator_path, module, Path(output_directory), seed, plusargs)
