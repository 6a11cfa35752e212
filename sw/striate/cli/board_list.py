"""`striate boards`: each board's device, and the configurations that fit it."""

import argparse
from dataclasses import asdict
from typing import Any

from striate_boards.board_file import load_board
from striate_boards.fit import Fit, FitStatus, list_fits
from striate_boards.registry import BOARDS
from striate_boards.resources import RESOURCE_NAMES
from striate_model.errors import InputError

from .console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "boards",
        nargs="*",
        metavar="BOARD",
        help="a board's name, or a .py file with your own board (default: every shipped board)",
    )
    parser.set_defaults(run=run_command)


def _format_design(fit: Fit) -> str:
    options = [f"--set {name}={value}" for name, value in fit.overrides.items()]
    return " ".join([fit.config, *options])


def _format_status(fit: Fit) -> str:
    if fit.status is FitStatus.TOO_LARGE:
        bound = "" if fit.resources else "at least "
        counts = [f"{count:,} {RESOURCE_NAMES[name]}" for name, count in fit.excesses.items()]
        return f"{fit.status}: {bound}{', '.join(counts)}"
    fmax_text = f" at {fit.fmax_mhz:g} MHz" if fit.fmax_mhz else ""
    return f"{fit.status}{fmax_text}; default clock {fit.clock_mhz:g} MHz"


def _print_board(name: str, board: Any, console: Console) -> None:
    fits = list_fits(name, board)
    capacity = board.capacity
    baud = board.baud if ("uart", 0) in board.resources else None
    vendor_tool = board.vendor_flow.tool if board.vendor_flow else None
    link_text = f"{baud:,} baud" if baud else "a build needs a `uart` resource"
    vendor_text = f"; a bitstream needs {vendor_tool}" if vendor_tool else ""
    console.print_result(
        f"{name}: {board.device.upper()} with {capacity.luts:,} LUTs, "
        f"{capacity.multipliers} multipliers and {capacity.block_rams} block RAMs; "
        f"{link_text}{vendor_text}",
        board=name,
        device=board.device.upper(),
        capacity=asdict(capacity),
        baud=baud,
        vendor_tool=vendor_tool,
        configs=[asdict(fit) | {"fits": fit.is_within_capacity} for fit in fits],
    )
    designs = [_format_design(fit) for fit in fits]
    column_width = max(map(len, designs))
    for design, fit in zip(designs, fits, strict=True):
        console.print_heading(f"  {design:{column_width}}  {_format_status(fit)}")


def run_command(options: argparse.Namespace, console: Console) -> None:
    for name in options.boards or BOARDS:
        try:
            _print_board(name, load_board(name), console)
        except InputError as error:
            console.print_error(error)
