"""Mutation testing: counts the injected faults that the benches detect, in `build/mutate`."""

import argparse
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from striate_tools.arguments import add_executor_options, create_executor
from striate_tools.executor import Executor
from striate_tools.external import ToolError

from .benches import create_design, get_module_name
from .fault_equivalence import prove_equivalence
from .faults import choose_faults, inject_faults, merge_duplicate_expressions
from .runner import compile_bench, generate_bench_verilog, run_tests

MIN_DETECTION_RATE = 0.95
_CORE = r"dut\.core"
_SOC_GLUE = (
    r"slave|registers|jobs|video_input.*|pathway|pathway\.raster|(pathway\.)?\w+_multiplexer"
)
PLAN = {
    "soc": (18, rf"{_CORE}\.soc(\.({_SOC_GLUE}))?"),
    "cnn": (26, rf"{_CORE}\.(cnn|array|shared_ram)\b.*"),
    "bridge": (10, rf"{_CORE}.*"),
    "figure": (14, rf"{_CORE}\.core.*"),
    "spectrum": (12, rf"{_CORE}(?!\.fft).*"),
    "gabor": (14, rf"{_CORE}(?!\.multipliers).*"),
    "frame_store": (6, rf"{_CORE}.*"),
    "log_polar": (7, rf"{_CORE}.*"),
    "sampler": (7, rf"{_CORE}\.core.*"),
    "log_filter": (7, rf"{_CORE}.*"),
    "ring_weight": (4, rf"{_CORE}.*"),
    "fft": (8, rf"{_CORE}.*"),
    "pooling": (7, rf"{_CORE}.*"),
    "memory": (10, rf"{_CORE}.*"),
    "compact_gabor": (6, rf"{_CORE}.*"),
    "front_end": (20, rf"{_CORE}\.core.*"),
    "matcher": (16, rf"{_CORE}\.matcher.*"),
    "soc_robust": (8, rf"{_CORE}\.(video_input\.unpacker|recogniser(\.crops)?)"),
}
"""For each bench, the fault count and a pattern for the Verilog modules that it must cover."""


@dataclass(frozen=True)
class MutationResult:
    """The faults of one bench. Each list has the descriptions of faults that it did not detect."""

    detected_count: int
    equivalent: list[str]
    """Those that are proved not to change the design's behaviour."""
    survivors: list[str]
    """The others."""


def run_mutations(bench: str, seed: int, output_directory: Path) -> MutationResult:
    bench_directory = output_directory / bench
    verilog = generate_bench_verilog(create_design(bench), source_locations=True)
    verilog = merge_duplicate_expressions(verilog)
    fault_count, module_pattern = PLAN[bench]
    faults = choose_faults(verilog, module_pattern, fault_count, seed, bench_directory)
    simulator_path = compile_bench(inject_faults(verilog, faults))

    def passes_with_fault(number: int) -> bool:
        result = run_tests(
            simulator_path,
            get_module_name(bench),
            bench_directory / str(number),
            seed=1,
            plusargs=[f"+fault={number}"],
            stop_on_failure=True,
        )
        if not result.tests:
            raise ToolError(f"{bench}: the simulator did not finish; see {result.log_path}")
        return result.passed

    if not passes_with_fault(0):
        raise ToolError(f"bench {bench} fails with no fault enabled; see {bench_directory}/0")
    equivalent: list[str] = []
    survivors: list[str] = []
    for number, fault in enumerate(faults, 1):
        if passes_with_fault(number):
            is_equivalent = prove_equivalence(verilog, fault, bench_directory / str(number))
            description = f"{fault.source_location}: {fault.description}"
            (equivalent if is_equivalent else survivors).append(description)
    return MutationResult(len(faults) - len(equivalent) - len(survivors), equivalent, survivors)


def main() -> int:
    parser = argparse.ArgumentParser("python -m striate_sim.mutate", description=__doc__)
    parser.add_argument(
        "--core", choices=PLAN, action="append", help="a bench to run (default: all)"
    )
    parser.add_argument("--seed", type=int, default=1, help="the seed that selects the faults")
    add_executor_options(parser, "one per processor")
    options = parser.parse_args()

    benches = options.core or [*PLAN]
    executor = create_executor(options, Executor.every_core())
    output_directory = Path("build", "mutate").resolve()
    task = partial(run_mutations, seed=options.seed, output_directory=output_directory)
    detected_count = 0
    equivalent_count = 0
    survivor_count = 0
    for bench, result in zip(benches, executor.map(task, benches), strict=True):
        detected_count += result.detected_count
        equivalent_count += len(result.equivalent)
        survivor_count += len(result.survivors)
        lines = [f"{bench:14}{result.detected_count:3} of {PLAN[bench][0]:2} detected"]
        lines += [f"    proved equivalent: {fault}" for fault in result.equivalent]
        lines += [f"    survived: {fault}" for fault in result.survivors]
        print(*lines, sep="\n", flush=True)
    detection_rate = detected_count / (detected_count + survivor_count)
    print(
        f"{detected_count} detected, {survivor_count} survived and {equivalent_count} proved "
        f"equivalent: {detection_rate:.1%} of the faults that are not proved equivalent"
    )
    return 1 if detection_rate < MIN_DETECTION_RATE else 0


if __name__ == "__main__":
    sys.exit(main())
