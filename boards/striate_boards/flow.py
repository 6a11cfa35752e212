"""The tool flow from a configuration to a bitstream: Amaranth, Yosys, nextpnr and ecppack."""

import json
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from tqdm import tqdm

from striate_model.camera.clocks import SYSTEM_HZ
from striate_model.camera.recogniser import RECOGNISER_BUILD
from striate_model.settings import CLOCKS_MHZ, CONFIGS, Build
from striate_model.validation import check_argument
from striate_tools.executor import Executor
from striate_tools.external import ECPPACK, LOADER, NEXTPNR, YOSYS, ToolError, find_tool, run_tool

from .board import CORE_NAME, LIBRARIES_NAME, TOP_NAME, VendorFlow, read_cell_counts
from .board_file import load_board
from .camera_top import CAMERA_CLOCK_PLAN, CameraTop
from .clock_plan import SOC_CLOCK_PLAN, ClockPlan
from .ecp5 import Ecp5Board, count_packer_luts
from .nextpnr import MAX_AUTOMATIC_SEED, Nextpnr
from .placer_selection import create_nextpnr, select_placer
from .registry import BOARDS, CAMERA_BOARD, CAMERA_CONFIG
from .resources import Resources, count_array_multipliers, estimate_min_resources
from .static_timing import DesignTiming
from .stock_nextpnr import StockNextpnr
from .top import Top
from .ulx3s_camera import Ulx3sCamera

_LOG_TAIL_BYTES = 400
_MAX_STATUS_LENGTH = 70
_PROJECT_SUFFIXES = ("il", "json", "lpf", "ys")
OUTPUT_PATTERNS = (
    *("report.json", "cells.json", "yosys.log", "pack.log", "packed.json", "packed.sdf"),
    *(f"{TOP_NAME}.{suffix}" for suffix in _PROJECT_SUFFIXES),
    *(f"{CORE_NAME}.v", f"{LIBRARIES_NAME}.v"),
    *{pattern for board in BOARDS.values() for pattern in board.output_patterns},
    *(f"{stem}-[0-9]*.*" for stem in ("place", "seed", "nextpnr", "routed", "timing")),
)
"""Globs for the files that a build replaces in its output directory. It renames a bitstream."""


class MissedTimingError(ToolError):
    """The routed design has a setup or hold violation. Its report has been written."""


@dataclass
class Report:
    """The contents of `report.json`. A field is None if the build stopped before computing it."""

    board: str
    """The board's name, or the path of its file."""
    device: str
    config: str
    parameters: Build
    clock_mhz: float
    """The generated clock, which is within 0.1% of the requested one."""
    baud: int
    ethernet: IPv4Address | None = None
    """The address of the camera's Ethernet link, or None if the design has no such link."""
    multipliers: int | None = None
    block_rams: int | None = None
    luts: int | None = None
    packed_luts: int | None = None
    """`luts` and those that nextpnr's packer adds. It is None for a vendor flow."""
    flip_flops: int | None = None
    placer: str | None = None
    """`striate` or `nextpnr`."""
    vendor_flow: VendorFlow | None = None
    """The step that remains, if the device has no open-source router."""
    fmax_mhz: float | None = None
    """The highest `clock_mhz` at which every clock of the best seed meets timing."""
    clocks: dict[str, dict[str, float]] = field(default_factory=dict)
    """The `clock_mhz`, `fmax_mhz` and `hold_slack_ps` of each clock of the best seed."""
    seeds: dict[int, float] = field(default_factory=dict)
    """The maximum clock of each seed in MHz, or 0 if it is unrouted or has a hold violation."""
    bitstream: str | None = None
    """The bitstream's file name."""
    seconds: float = 0
    tools: dict[str, str] = field(default_factory=dict)
    """The version of each tool."""

    def set_resources(self, resources: Resources) -> None:
        self.multipliers = resources.multipliers
        self.block_rams = resources.block_rams
        self.luts = resources.luts
        self.flip_flops = resources.flip_flops

    def to_json(self) -> dict[str, Any]:
        return {
            "board": self.board,
            "device": self.device,
            "config": self.config,
            "parameters": self.parameters.to_fields(),
            "clock_mhz": self.clock_mhz,
            "baud": self.baud,
            "ethernet": str(self.ethernet) if self.ethernet else None,
            "multipliers": self.multipliers,
            "block_rams": self.block_rams,
            "luts": self.luts,
            "packed_luts": self.packed_luts,
            "flip_flops": self.flip_flops,
            "placer": self.placer,
            "vendor_flow": self.vendor_flow._asdict() if self.vendor_flow else None,
            "fmax_mhz": self.fmax_mhz,
            "clocks": self.clocks,
            "seeds": self.seeds,
            "bitstream": self.bitstream,
            "seconds": self.seconds,
            "tools": self.tools,
        }


def _read_last_line(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _LOG_TAIL_BYTES, 0))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else ""


def _run_with_status[T](description: str, step: Callable[[], T], log_path: Path | None = None) -> T:
    """Run `step`. On a terminal, show the elapsed time and the last line of `log_path`."""
    with (
        ThreadPoolExecutor(1) as pool,
        tqdm(
            desc=description, bar_format="{desc} {elapsed}{postfix}", leave=False, disable=None
        ) as status,
    ):
        future = pool.submit(step)
        while wait([future], timeout=1).not_done:
            if log_path and log_path.exists() and not status.disable:
                status.set_postfix_str(_read_last_line(log_path)[:_MAX_STATUS_LENGTH])
    return future.result()


def _get_tool_version(tool: tuple[str, ...], working_directory: Path) -> str:
    output = run_tool(tool, ["--version"], working_directory)
    return str(re.findall(r"\d+\.\d[\w.+-]*", output)[0])


def _synthesise_project(board: Any, report: Report, output_directory: Path) -> Resources:
    """Run Yosys, and record its counts in `report`. Returns the resources that must fit."""
    arguments = ["-q", "-l", "yosys.log", f"{TOP_NAME}.ys"]
    run_yosys = partial(run_tool, YOSYS, arguments, output_directory)
    _run_with_status("synthesising", run_yosys, output_directory / "yosys.log")
    resources: Resources = board.count_resources(read_cell_counts(output_directory))
    report.set_resources(resources)
    if not isinstance(board, Ecp5Board):
        return resources
    report.packed_luts = resources.luts + count_packer_luts(output_directory / f"{TOP_NAME}.json")
    return replace(resources, luts=report.packed_luts)


def _get_fmax_mhz(timing: DesignTiming | None) -> float:
    return timing.fmax_mhz if timing else 0


def _route_seeds(
    nextpnr: Nextpnr | StockNextpnr, clock_mhz: float, seed_count: int, executor: Executor
) -> dict[int, DesignTiming | None]:
    """Return the timing of seeds 1 to `seed_count`, with None for a seed that was not routed.

    While none meets `clock_mhz`, further seeds up to MAX_AUTOMATIC_SEED are tried one at a time.
    """
    directory = nextpnr.build_directory
    _run_with_status("packing", nextpnr.pack_netlist, directory / "pack.log")

    route_seed = partial(nextpnr.place_and_route, clock_mhz)
    results = executor.map(route_seed, range(1, seed_count + 1))
    timing_by_seed = _run_with_status(
        "placing and routing", lambda: dict(enumerate(results, 1)), directory / "nextpnr-1.log"
    )
    for seed in range(seed_count + 1, MAX_AUTOMATIC_SEED + 1):
        if max(map(_get_fmax_mhz, timing_by_seed.values())) >= clock_mhz:
            break
        timing_by_seed[seed] = _run_with_status(
            f"trying seed {seed}", partial(route_seed, seed), directory / f"nextpnr-{seed}.log"
        )
    return timing_by_seed


def _select_best_seed(
    timing_by_seed: dict[int, DesignTiming | None], report: Report, output_directory: Path
) -> int:
    """Record the routed clocks in `report`, and return the fastest seed if it meets timing."""
    is_fixed_design = report.config == CAMERA_CONFIG
    report.seeds = {seed: _get_fmax_mhz(timing) for seed, timing in timing_by_seed.items()}
    routed_timings = {seed: timing for seed, timing in timing_by_seed.items() if timing}
    if not routed_timings:
        log_path = output_directory / "nextpnr-1.log"
        advice = "more --seeds" if is_fixed_design else "--seeds, fewer lanes or a lower --clock"
        raise ToolError(
            f"{report.config} could not be routed: the router did not converge; "
            f"see {log_path}, and try {advice}"
        )
    best_seed = max(routed_timings, key=report.seeds.__getitem__)
    timing = routed_timings[best_seed]
    report.fmax_mhz = timing.fmax_mhz
    report.clocks = {
        name: {
            "clock_mhz": report.clock_mhz * clock.frequency_ratio,
            "fmax_mhz": clock.fmax_mhz,
            "hold_slack_ps": clock.hold_slack_ps,
        }
        for name, clock in timing.clocks.items()
    }
    if violations := timing.list_violations(report.clock_mhz):
        timing_path = output_directory / f"timing-{best_seed}.json"
        advice = "more --seeds" if is_fixed_design else "--seeds or a lower --clock"
        raise MissedTimingError(
            f"{report.config} missed timing: {', '.join(violations)}; "
            f"see {timing_path}, and try {advice}"
        )
    return best_seed


def _check_flow_options(
    board: Any, synth_only: bool, seeds: int, placer: str | None, program: bool
) -> None:
    check_argument(seeds >= 1, f"seeds must be at least 1, not {seeds}")
    check_argument(
        not (program and synth_only), "with --synth-only, there is no bitstream to program"
    )
    if board.vendor_flow:
        check_argument(
            not (program or placer),
            f"--program and --placer do not apply to the {board.device.upper()}, "
            f"which only {board.vendor_flow.tool} can place and route",
        )
    elif placer or not synth_only:
        select_placer(placer, board.part)
    check_argument(
        board.loader or not program,
        "--program needs the board's `loader`, the arguments that select it in openFPGALoader",
    )


def _run_flow(
    board: Any,
    top: Top | CameraTop,
    clock_plan: ClockPlan,
    report: Report,
    output_directory: Path,
    *,
    synth_only: bool,
    seeds: int,
    placer: str | None,
    program: bool,
    executor: Executor | None,
) -> Report:
    """Run the tools on `top`, and complete, write and return `report`."""
    start_time = time.monotonic()
    tools = [YOSYS] if synth_only else [YOSYS, NEXTPNR, ECPPACK]
    for tool in tools:
        find_tool(tool)
    if program:
        find_tool(LOADER)

    output_directory.mkdir(parents=True, exist_ok=True)
    _run_with_status("elaborating", partial(board.write_project, top, output_directory))
    bitstream = output_directory / f"{TOP_NAME}.bit"
    if bitstream.exists():  # it would not match the new report
        bitstream.replace(output_directory / f"{TOP_NAME}.bit.previous")
    try:
        report.tools = {tool[0]: _get_tool_version(tool, output_directory) for tool in tools}
        report.tools |= {package: version(package) for package in ("amaranth", "striate")}
        resources = _synthesise_project(board, report, output_directory)
        resources.check_capacity(board.capacity, report.config, report.device)
        if not synth_only:
            report.placer = select_placer(placer, board.part)
            lane_count = count_array_multipliers(report.parameters)
            nextpnr = create_nextpnr(
                report.placer, board.part, output_directory.resolve(), lane_count, clock_plan
            )
            timing_by_seed = _route_seeds(nextpnr, report.clock_mhz, seeds, executor or Executor())
            seed = _select_best_seed(timing_by_seed, report, output_directory)
            arguments = ["--compress", f"seed-{seed}.config", bitstream.name]
            run_tool(ECPPACK, arguments, output_directory)
            report.bitstream = bitstream.name
    finally:
        report.seconds = round(time.monotonic() - start_time)
        report_text = json.dumps(report.to_json(), indent=2) + "\n"
        (output_directory / "report.json").write_text(report_text)
    if program:
        run_tool(LOADER, [*board.loader, bitstream.name], output_directory)
    return report


def build_bitstream(
    board_name: str,
    config: str,
    output_directory: Path,
    clock_mhz: float | None = None,
    *,
    build: Build | None = None,
    baud: int | None = None,
    synth_only: bool = False,
    seeds: int = 1,
    placer: str | None = None,
    program: bool = False,
    executor: Executor | None = None,
) -> Report:
    """Build `config` for a board, and write the bitstream, logs and report to `output_directory`.

    `board_name` is a key of BOARDS or the path of a board file. `clock_mhz`, `build`, `baud` and
    `placer` override the defaults. `seeds` is the number of placements to try, on `executor`. With
    `program`, openFPGALoader then loads the bitstream. For a board with a vendor flow, the build
    stops after synthesis. The arguments and the presence of the tools are checked before any tool
    runs.
    """
    board = load_board(board_name)
    check_argument(
        ("uart", 0) in board.resources,
        f"{board_name}: the board needs a `uart` resource, which is the only way to control the "
        'SoC; add UARTResource(0, rx="PIN", tx="PIN") to its `resources`',
    )
    if clock_mhz is None:
        clock_hz = board.find_default_clock_frequency(1e6 * CLOCKS_MHZ[config])
    else:
        check_argument(1 <= clock_mhz <= 400, f"the clock must be 1 to 400 MHz, not {clock_mhz}")
        clock_hz = board.find_clock_frequency(1e6 * clock_mhz)
    baud = board.baud if baud is None else baud
    check_argument(
        0 < baud <= clock_hz, f"the baud rate must be positive and at most the clock, not {baud}"
    )
    build = build or CONFIGS[config]
    device_name = board.device.upper()
    estimate_min_resources(build).check_capacity(board.capacity, config, device_name)
    _check_flow_options(board, synth_only, seeds, placer, program)
    report = Report(
        board_name, device_name, config, build, clock_hz / 1e6, baud, vendor_flow=board.vendor_flow
    )
    return _run_flow(
        board,
        Top(build, clock_hz, baud),
        SOC_CLOCK_PLAN,
        report,
        output_directory,
        synth_only=synth_only or board.vendor_flow is not None,
        seeds=seeds,
        placer=placer,
        program=program,
        executor=executor,
    )


def build_camera_bitstream(
    board_name: str,
    output_directory: Path,
    ip_address: IPv4Address | None = None,
    *,
    synth_only: bool = False,
    seeds: int = 1,
    placer: str | None = None,
    program: bool = False,
    executor: Executor | None = None,
) -> Report:
    """Build the stand-alone camera, which has an Ethernet link only if `ip_address` is given.

    The other parameters are those of `build_bitstream`.
    """
    check_argument(
        board_name == CAMERA_BOARD,
        f"the board for {CAMERA_CONFIG} must be {CAMERA_BOARD}, not {board_name!r}",
    )
    board = Ulx3sCamera()
    _check_flow_options(board, synth_only, seeds, placer, program)
    clock_mhz = SYSTEM_HZ / 1e6
    report = Report(
        board_name, board.device, CAMERA_CONFIG, RECOGNISER_BUILD, clock_mhz, board.baud, ip_address
    )
    return _run_flow(
        board,
        CameraTop(ip_address),
        CAMERA_CLOCK_PLAN,
        report,
        output_directory,
        synth_only=synth_only,
        seeds=seeds,
        placer=placer,
        program=program,
        executor=executor,
    )
