"""`striate bench`."""

import argparse
import json
from collections.abc import Iterator
from importlib.resources import files
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from tqdm import tqdm

from striate_model.camera.clocks import SYSTEM_HZ
from striate_model.errors import InputError
from striate_model.settings import CONFIGS, MAX_ORIENTATIONS, PRESETS, Build

from ..filesystem import check_output_path, read_text
from .console import Console

if TYPE_CHECKING:
    from ..benchmarks.measurement import BenchmarkResult, Stopwatch

_WORKLOADS = ("recognition", "detection", "template", "cnn", "simulation", "model")
_CONFIG_ROLES = {"full": "pathway", "pathway": "pathway", "paper": "paper", "cnn": "cnn"}
"""Maps each configuration to the packaged configuration whose workloads it can run."""
_CNN_IMAGE_SIZES = (64, 256)
_MAX_SECONDS = 60
_CAMERA_MODULES = ("litedram", "liteeth", "pythondata_cpu_vexriscv", "ziglang")


class _RoutedBuild(NamedTuple):
    config: str
    clock_hz: float

    def __str__(self) -> str:
        return f"{self.config} {self.clock_hz / 1e6:g} MHz"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "workloads",
        nargs="*",
        metavar="WORK",
        help=f"the workloads to time (default: {', '.join(_WORKLOADS)})",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="CHART.png", help="draw a chart of the speed-ups"
    )
    parser.add_argument(
        "--report",
        type=Path,
        action="append",
        default=[],
        metavar="report.json",
        help="use the clock frequency of this build instead of the packaged build's",
    )
    parser.add_argument("--seed", type=int, default=1, help="the random seed for the inputs")
    parser.add_argument(
        "--seconds",
        type=float,
        default=1,
        metavar="S",
        help="the duration of each measurement (default: 1)",
    )
    parser.set_defaults(run=run_command)


def _read_report(path: Path) -> _RoutedBuild:
    """Read a report.json, which must be of an unmodified configuration that met timing."""
    default_parameters = Build().to_fields()  # An older report may lack some parameters.
    try:
        report = json.loads(read_text(path))
        config = report["config"]
        clock_hz = 1e6 * report["clock_mhz"]
        meets_timing = report["fmax_mhz"] >= report["clock_mhz"]
        is_supported = (
            config in _CONFIG_ROLES
            and Build.from_fields(default_parameters | report["parameters"]) == CONFIGS[config]
        )
    except json.JSONDecodeError, KeyError, TypeError:
        raise InputError(f"{path}: not the report.json of a routed build") from None
    if not is_supported:
        raise InputError(f"{path}: not a build of {', '.join(_CONFIG_ROLES)} without --set")
    if not meets_timing:
        raise InputError(f"{path}: this build failed timing at {clock_hz / 1e6:g} MHz")
    return _RoutedBuild(config, clock_hz)


def _load_routed_builds(user_reports: list[Path]) -> dict[str, _RoutedBuild]:
    """Return the build for each role. `user_reports` override the packaged reports."""
    directory = files("striate_boards") / "routed"
    packaged_reports = [
        Path(str(directory / f"{name}.json")) for name in ("pathway", "paper", "cnn")
    ]
    builds = [_read_report(path) for path in packaged_reports + user_reports]
    return {_CONFIG_ROLES[build.config]: build for build in builds}


def _format_rate(rate: float | None) -> str:
    return f"{tqdm.format_sizeof(rate) if rate else '':>7}"


def _format_result(result: BenchmarkResult) -> str:
    ratio = f"{result.ratio:,.1f}x" if result.ratio else ""
    status = ""
    if result.target:
        target = f"{result.target:g}x" if result.baseline else f"{result.target:g}"
        status = f"{target} {'met' if result.meets_target else 'MISSED'}"
    accuracies = [
        f"{accuracy:.1%}"
        for accuracy in (result.accuracy, result.baseline_accuracy)
        if accuracy is not None
    ]
    if accuracies:
        status += f"  ({result.accuracy_metric} {' against '.join(accuracies)})"
    title = f"{result.workload}, {result.input}"
    return (
        f"{title:46}{_format_rate(result.striate_rate)} {result.unit:11}{result.baseline:31}"
        f"{_format_rate(result.one_core_rate)}  {_format_rate(result.all_cores_rate)}"
        f"{ratio:>10}  {status}"
    ).rstrip()


def _measure_workload(
    workload: str,
    seed: int,
    stopwatch: Stopwatch,
    builds: dict[str, _RoutedBuild],
    console: Console,
) -> Iterator[BenchmarkResult]:
    from ..benchmarks import cnn_templates, pathway, recognition, simulation

    random = np.random.default_rng(seed)
    has_camera = all(map(find_spec, _CAMERA_MODULES))
    match workload:
        case "recognition":
            config, clock_hz = builds["pathway"]
            yield from recognition.measure_recognition(
                random, stopwatch, CONFIGS[config], clock_hz, has_camera
            )
            if not has_camera:
                console.print_note("the Ethernet link was not timed: it needs the `camera` extra")
        case "detection":
            from ..benchmarks.detection import measure_detection

            yield from measure_detection(random, stopwatch, has_camera)
            if not has_camera:
                console.print_note("the detector's RTL was not timed: it needs the `camera` extra")
        case "template":
            for orientations in (PRESETS["paper"].orientations, MAX_ORIENTATIONS):
                yield from pathway.measure_template(
                    random, stopwatch, CONFIGS["paper"], builds["paper"].clock_hz, orientations
                )
        case "cnn":
            benchmarks = (cnn_templates.measure_grey_template, cnn_templates.measure_hole_filling)
            for benchmark, size in product(benchmarks, _CNN_IMAGE_SIZES):
                yield benchmark(random, stopwatch, builds["cnn"].clock_hz, size)
        case "simulation":
            for config in ("tiny", "full"):
                yield simulation.measure_rtl_simulation(stopwatch, config)
            yield simulation.measure_simulated_recognition(random, stopwatch)
        case "model":
            yield from simulation.measure_models(random, stopwatch)


def _check_options(options: argparse.Namespace) -> None:
    for workload in options.workloads:
        if workload not in _WORKLOADS:
            raise InputError(f"WORK must be one of {', '.join(_WORKLOADS)}, not {workload!r}")
    if not 0 < options.seconds <= _MAX_SECONDS:
        raise InputError(
            f"--seconds must be above 0 and at most {_MAX_SECONDS}, not {options.seconds:g}"
        )
    if options.seed < 0:
        raise InputError(f"--seed must be at least 0, not {options.seed}")
    if options.output:
        check_output_path(options.output, (".png",), [])


def run_command(options: argparse.Namespace, console: Console) -> None:
    _check_options(options)
    builds = _load_routed_builds(options.report)

    from .. import baselines  # noqa: F401 (raises ToolError if the `peers` extra is missing)
    from ..benchmarks.measurement import CPU_COUNT, Stopwatch
    from ..report.charts import save_speedup_chart

    console.print_heading(
        "Rates per second, from RTL cycle counts at the bitstreams' clock frequencies: "
        f"{builds['pathway']}, {builds['paper']}, {builds['cnn']}, "
        f"{_RoutedBuild('camera', SYSTEM_HZ)}. "
        "Nothing has run on a physical board.\n\n"
        f"{'':46}{'Striate':19}{'baseline':31}{'1 core':>7}{CPU_COUNT:3} cores{'ratio':>10}  target"
    )
    stopwatch = Stopwatch(options.seconds)
    results = []
    for workload in console.track_progress(options.workloads or _WORKLOADS, "timing"):
        for result in _measure_workload(workload, options.seed, stopwatch, builds, console):
            console.print_result(_format_result(result), **result.to_json())
            results.append(result)
    if options.output:
        save_speedup_chart(options.output, results)
