"""`striate build`, `serve` and `selftest`. Amaranth is imported only when one runs."""

import argparse
from functools import partial
from ipaddress import AddressValueError, IPv4Address
from pathlib import Path

from striate_model.camera.clocks import SYSTEM_HZ
from striate_model.errors import InputError
from striate_model.etherbone import DEFAULT_IP_ADDRESS
from striate_model.settings import CONFIGS, Build
from striate_model.uartbone import BAUD
from striate_model.validation import check_argument
from striate_tools.arguments import add_executor_options, create_executor
from striate_tools.executor import Executor

from ..api import Striate
from ..build_overrides import BUILD_PARAMETERS, override_build
from ..filesystem import guard_output_directory
from ..images.io import FRAME_SIZE
from ..verification.selftest import get_min_db, run_checks
from .compare import print_checks
from .console import Console, add_set_option

_CAMERA_CONFIG = "camera"
"""The stand-alone camera, which `build` and `serve` accept. Its parameters are fixed."""


def _add_config_options(
    parser: argparse.ArgumentParser, required: bool = False, has_camera: bool = False
) -> None:
    parser.add_argument(
        "--config",
        choices=[*CONFIGS, _CAMERA_CONFIG] if has_camera else CONFIGS,
        default="full",
        required=required,
        help="the configuration" if required else "the configuration (default: full)",
    )
    add_set_option(parser, f"override a build parameter: {', '.join(BUILD_PARAMETERS)}")


def _add_output_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the output directory"
    )


def _resolve_build(options: argparse.Namespace) -> Build:
    """Return the parameters of `--config`, with the overrides of `--set`."""
    return override_build(CONFIGS[options.config], options.set)


def _check_camera_options(options: argparse.Namespace) -> None:
    """Raise InputError if an option would change the camera's fixed parameters."""
    check_argument(
        not options.set, "--config camera does not accept --set: its parameters are fixed"
    )
    for name, fixed_value in (("clock", SYSTEM_HZ / 1e6), ("baud", BAUD)):
        value = getattr(options, name, None)
        check_argument(
            value in (None, fixed_value),
            f"--{name} must be {fixed_value:.0f} with --config camera, not {value}",
        )


def _parse_ip_address(text: str | None) -> IPv4Address | None:
    if text is None:
        return None
    message = f"--ethernet must be the IPv4 address of one host on a network, not {text!r}"
    try:
        address = IPv4Address(text)
    except AddressValueError:
        raise InputError(message) from None
    is_special = address.is_unspecified or address.is_loopback or address.is_reserved
    check_argument(not (is_special or address.is_multicast), message)
    return address


def add_build_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "board",
        metavar="BOARD",
        help="a name that `striate boards` lists, or a .py file with your own board",
    )
    _add_output_option(parser)
    _add_config_options(parser, required=True, has_camera=True)
    parser.add_argument(
        "--ethernet",
        nargs="?",
        const=str(DEFAULT_IP_ADDRESS),
        metavar="ADDRESS",
        help="add the camera's Ethernet link, which has no authentication, at this IPv4 address "
        f"(default: {DEFAULT_IP_ADDRESS})",
    )
    parser.add_argument(
        "--clock",
        type=float,
        metavar="MHZ",
        help="the clock frequency (default: the one that `striate boards` lists)",
    )
    parser.add_argument(
        "--baud", type=int, help="the UART's rate (default: the one that `striate boards` lists)"
    )
    parser.add_argument("--synth-only", action="store_true", help="stop after synthesis")
    parser.add_argument(
        "--seeds", type=int, default=1, metavar="N", help="try N placements, and keep the best"
    )
    parser.add_argument(
        "--placer",
        metavar="NAME",
        help="striate or nextpnr (default: striate; on a 25F without the `nextpnr` extra, nextpnr)",
    )
    parser.add_argument(
        "--program", action="store_true", help="load the bitstream with openFPGALoader"
    )
    add_executor_options(parser, "one per seed, up to the number of CPUs")
    parser.set_defaults(run=run_build)


def run_build(options: argparse.Namespace, console: Console) -> None:
    from striate_boards.flow import OUTPUT_PATTERNS, build_bitstream, build_camera_bitstream

    if options.config == _CAMERA_CONFIG:
        _check_camera_options(options)
        run_flow = partial(build_camera_bitstream, ip_address=_parse_ip_address(options.ethernet))
    else:
        check_argument(
            options.ethernet is None, f"--ethernet needs --config camera, not {options.config}"
        )
        run_flow = partial(
            build_bitstream,
            config=options.config,
            clock_mhz=options.clock,
            build=_resolve_build(options),
            baud=options.baud,
        )
    default_job_count = min(max(options.seeds, 1), Executor.every_core().jobs)
    with guard_output_directory(options.output, OUTPUT_PATTERNS):
        report = run_flow(
            options.board,
            output_directory=options.output,
            synth_only=options.synth_only,
            seeds=options.seeds,
            placer=options.placer,
            program=options.program,
            executor=create_executor(options, Executor(default_job_count)),
        )
    fmax_text = (
        f", routed at {report.fmax_mhz} MHz (placer: {report.placer})" if report.fmax_mhz else ""
    )
    console.print_result(
        f"{options.output / (report.bitstream or 'report.json')}: {report.luts:,} LUTs, "
        f"{report.multipliers} multipliers, {report.block_rams} block RAMs; "
        f"clock {report.clock_mhz:g} MHz{fmax_text}",
        **report.to_json(),
    )
    if vendor_flow := report.vendor_flow:
        console.print_note(
            f"there is no bitstream yet, because place and route needs {vendor_flow.tool}: "
            f"run `{vendor_flow.command}` in {options.output}"
        )
    if report.bitstream and report.baud != BAUD:
        console.print_note(f"connect to this bitstream with --backend serial:PORT@{report.baud}")


def add_serve_arguments(parser: argparse.ArgumentParser) -> None:
    _add_config_options(parser, has_camera=True)
    parser.set_defaults(run=run_serve)


def run_serve(options: argparse.Namespace, console: Console) -> None:
    if options.config == _CAMERA_CONFIG:
        from .serve_camera import serve_camera

        _check_camera_options(options)
        serve_camera(options, console)
        return

    from striate_sim.uart_board import SimBoard, get_board_library, serve_board

    def print_port(port: str) -> None:
        text = f"A simulated board is on {port}; use --backend serial:{port}"
        console.print_result(text, port=port, config=options.config)

    build = _resolve_build(options)
    check_argument(
        not build.pathway or build.size == FRAME_SIZE,
        f"size must be {FRAME_SIZE} in a served pathway, whose frames come from the host, "
        f"not {build.size}",
    )
    serve_board(SimBoard(get_board_library(build)), print_port)


def add_selftest_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run_selftest)


def run_selftest(options: argparse.Namespace, console: Console) -> None:
    striate = Striate(options.backend, options.preset or "robust")
    checks = list(console.track_progress(run_checks(striate), "checking"))
    print_checks(console, "selftest", checks)
    for check in checks:
        min_db = get_min_db(check, checks)
        if check.db < min_db:
            console.print_error(
                f"{check.template or check.stage}: the signal-to-error ratio against the reference "
                f"is {check.db} dB, below the minimum of {min_db} dB"
            )
    passed = not console.has_errors
    console.print_result("passed" if passed else "FAILED", passed=passed, backend=options.backend)
