"""Loading a board by its name, or from a user's Python file."""

import runpy
import sys
from pathlib import Path
from typing import Any

from amaranth.build import Platform
from amaranth.vendor import LatticePlatform

from striate_model.validation import check_argument
from striate_tools.scripts import report_script_errors

from .board import Board
from .board_checks import check_board
from .ecp5 import Ecp5Board
from .registry import BOARDS

_MODULE_NAME = f"{__package__}.user_board"
"""A file runs as a module of this package, so that a copy of a shipped board needs no changes."""


def _run_board_file(path: Path) -> dict[str, Any]:
    """Return the file's global variables. It may import the modules in its directory."""
    directory = str(path.resolve().parent)
    sys.path.append(directory)
    try:
        with report_script_errors(path):
            return runpy.run_path(str(path), run_name=_MODULE_NAME)
    finally:
        sys.path.remove(directory)


def _list_missing_attributes(platform: type[Any]) -> list[str]:
    return sorted(platform.__abstractmethods__ - {"connectors"})


def _select_platform_class(variables: dict[str, Any]) -> type[Any]:
    """Return the only public platform that a file defines or, if it defines none, imports."""
    platforms = {
        value
        for name, value in variables.items()
        if isinstance(value, type) and issubclass(value, Platform) and not name.startswith("_")
    }
    defined = {platform for platform in platforms if platform.__module__ == _MODULE_NAME}
    complete = {platform for platform in platforms if not _list_missing_attributes(platform)}
    candidates = defined & complete or defined or complete
    names = sorted(platform.__name__ for platform in candidates)
    check_argument(
        len(candidates) == 1,
        "the file must define or import exactly one Amaranth platform class whose name does not "
        f"start with an underscore, not {', '.join(names) or 'none'}",
    )
    return candidates.pop()


def _make_board_class(platform: type[Any]) -> type[Any]:
    """Return a subclass of `platform` that is a Board. The platform's own attributes prevail."""
    missing_names = _list_missing_attributes(platform)
    device = "" if "device" in missing_names else str(platform.device)
    is_ecp5 = issubclass(platform, LatticePlatform) and (not device or device.startswith("LFE5"))
    check_argument(
        is_ecp5 or issubclass(platform, Board),
        f"{platform.__name__} must be a LatticePlatform for an ECP5, whose device starts with "
        f"LFE5, not {device!r}; for another FPGA, use `striate export`",
    )
    check_argument(not missing_names, f"{platform.__name__} must define {', '.join(missing_names)}")
    bases = (platform,) if issubclass(platform, Board) else (platform, Ecp5Board)
    defaults = {"connectors": ()} if "connectors" in platform.__abstractmethods__ else {}
    return type(platform.__name__, bases, defaults)


def _load_board_file(path: Path) -> Any:
    variables = _run_board_file(path)
    with report_script_errors(path):
        board_class = _make_board_class(_select_platform_class(variables))
        check_board(board_class())
        return board_class()


def load_board(name: str) -> Any:
    """Return a new Board, given a key of BOARDS or the path of a Python file.

    Raises InputError if the file fails, or its board's part, clock or pins are invalid.
    """
    if name in BOARDS:
        return BOARDS[name]()
    path = Path(name)
    check_argument(
        path.suffix == ".py",
        f"the board must be a .py file or one of {', '.join(BOARDS)}, not {name!r}",
    )
    check_argument(path.is_file(), f"{path}: no such board file")
    return _load_board_file(path)
