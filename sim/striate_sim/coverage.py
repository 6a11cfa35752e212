"""Measures the benches' line and toggle coverage with Verilator, in `build/coverage`."""

import os
import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from striate_tools.external import ToolError

from .benches import create_design, get_module_name
from .mutate import PLAN
from .runner import compile_bench, generate_bench_verilog, run_tests

_REPORTED_KINDS = {"line": "line", "branch": "line", "toggle": "toggle"}
"""Maps each of Verilator's kinds of coverage point to the kind under which it is reported."""
_COVERAGE_POINT = re.compile(r"\x01page\x02v_(\w+)/([^\x01]*).*' (\d+)$", re.M)
"""Matches a line of `coverage.dat`. The groups are the kind, the module and the hit count."""
_COVERAGE_FLAGS = ["--coverage-line", "--coverage-toggle", "-MAKEFLAGS", "OPT_FAST=-O0"]


def _demangle_name(mangled_name: str) -> str:
    return re.sub(r"__0([0-9a-fA-F]{2})", lambda match: chr(int(match[1], 16)), mangled_name)


def measure_coverage(bench: str) -> Counter[str]:
    """Count the coverage points in the modules that PLAN assigns to `bench`.

    The keys "line" and "toggle" count all points. "line hit" and "toggle hit" count those covered.
    """
    output_directory = Path("build", "coverage", bench)
    simulator_path = compile_bench(generate_bench_verilog(create_design(bench)), _COVERAGE_FLAGS)
    result = run_tests(simulator_path, get_module_name(bench), output_directory, seed=1)
    if not result.passed:
        raise ToolError(f"bench {bench} failed; see {result.log_path}")

    _, module_pattern = PLAN[bench]
    counts = Counter[str]()
    coverage_data = (output_directory / "coverage.dat").read_text()
    for point_kind, module, hit_count in _COVERAGE_POINT.findall(coverage_data):
        kind = _REPORTED_KINDS.get(point_kind)
        if kind and re.fullmatch(module_pattern, _demangle_name(module)):
            counts[kind] += 1
            if hit_count != "0":
                counts[f"{kind} hit"] += 1
    if not counts:
        raise ToolError(
            f"no coverage point of {bench} is in a module that matches {module_pattern}"
        )
    return counts


def _print_row(name: str, counts: Counter[str]) -> None:
    columns = (
        f"{kind} {counts[f'{kind} hit'] / counts[kind]:6.1%} of {counts[kind]:7,}"
        for kind in ("line", "toggle")
    )
    print(f"{name:12}", *columns, sep="   ", flush=True)


def main() -> None:
    total_counts = Counter[str]()
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        for bench, counts in zip(PLAN, pool.map(measure_coverage, PLAN), strict=True):
            _print_row(bench, counts)
            total_counts += counts
    _print_row("all", total_counts)


if __name__ == "__main__":
    main()
