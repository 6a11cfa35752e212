"""The `striate` command. For a fast start, it imports only the selected subcommand's module."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from striate_model.errors import InputError

from .streams import StreamError, configure_streams, write_text

_EXIT_INTERRUPTED = 130


class Command(NamedTuple):
    module: str
    summary: str
    setup_function: str = "add_arguments"
    """Adds the command's arguments to a parser, and sets the default `run` to its handler."""


COMMANDS = {
    "demo": Command("demo", "recognise ten objects in new poses, and find eight in a scene"),
    "enroll": Command("enroll", "add images to a gallery, creating it if it does not exist"),
    "recognize": Command("recognize", "classify the object in each image, and estimate its pose"),
    "detect": Command("detect", "find every object in each image, and estimate each one's pose"),
    "gallery": Command("gallery", "list, rename, remove or draw a gallery's entries"),
    "evaluate": Command("evaluate", "measure accuracy on a directory of labelled images or scenes"),
    "reproduce": Command("reproduce", "repeat the paper's experiment, and draw its figures"),
    "filter": Command("filter", "run a single core on an image"),
    "compare": Command("compare", "check each stage against the integer model and the reference"),
    "cnn": Command(
        "cnn", "run a cellular neural network template on an image", "add_cnn_arguments"
    ),
    "templates": Command("cnn", "list the template library", "add_templates_arguments"),
    "run": Command("cnn", "run a program on the CNN Universal Machine", "add_run_arguments"),
    "bench": Command("bench", "measure throughput against OpenCV, SciPy and Amaranth"),
    "sim": Command("sim", "run the cocotb testbenches on Verilator"),
    "build": Command("board", "build a bitstream with open-source tools", "add_build_arguments"),
    "boards": Command("board_list", "list the boards, and the configurations that fit each"),
    "serve": Command(
        "board", "run a simulated board for a host to use, until Ctrl-C", "add_serve_arguments"
    ),
    "selftest": Command(
        "board", "check the backend against the golden model", "add_selftest_arguments"
    ),
    "export": Command("export", "write a core with its datasheet, driver and testbench, or data"),
    "deploy": Command("deploy", "make the stand-alone camera's flash image, and program a board"),
    "camera": Command("camera", "simulate the stand-alone camera's whole board on some images"),
    "watch": Command("watch", "print a running camera's results, until Ctrl-C"),
    "fetch": Command("fetch", "add the objects that were enrolled on a camera to a gallery"),
}


class _ArgumentParser(argparse.ArgumentParser):
    def print_help(self, file: object = None) -> None:
        """Print the help to standard output. Unlike the base class, this reports a failed write."""
        write_text("stdout", self.format_help())


def _validate_backend(name: str) -> str:
    from ..backends.registry import open_backend

    try:
        open_backend(name)  # A backend builds its simulator or opens its port only on first use.
    except InputError as error:
        raise argparse.ArgumentTypeError(error) from None
    return name


def _validate_preset(name: str) -> str:
    from striate_model.settings import PRESETS

    if name not in PRESETS:
        raise argparse.ArgumentTypeError(f"preset must be {' or '.join(PRESETS)}, not {name!r}")
    return name


def build_common_parser() -> _ArgumentParser:
    # These options are accepted before and after the subcommand. They have no defaults here,
    # because the subcommand's defaults would overwrite values that precede it.
    parser = _ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    parser.add_argument(
        "--backend",
        type=_validate_backend,
        help="sim: the RTL under Verilator (default); model: the integer model; "
        "reference: the floating-point reference; serial:PORT or udp:HOST: a board",
    )
    parser.add_argument(
        "--preset",
        type=_validate_preset,
        help="robust or paper (default: the gallery's preset, or robust)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object per line")
    return parser


def build_parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    """Return a parser that lists every subcommand, but sets up only those named in `arguments`."""
    common_parser = build_common_parser()
    parser = _ArgumentParser(
        "striate",
        description="A cellular neural network and an object recogniser, in a simulated FPGA SoC.",
        parents=[common_parser],
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=command.summary, description=command.summary, parents=[common_parser]
        )
        if name in arguments:
            module = import_module(f".{command.module}", __name__)
            getattr(module, command.setup_function)(subparser)
    return parser


def _run_command(arguments: Sequence[str]) -> int:
    defaults = argparse.Namespace(backend="sim", preset=None, json=False)
    options = build_parser(arguments).parse_args(arguments, defaults)

    from striate_host.bus import HardwareError
    from striate_tools.external import ToolError

    from .console import Console

    console = Console(options.json)
    try:
        options.run(options, console)
    except OSError as error:
        console.print_error(f"{error.filename}: {error.strerror}" if error.filename else error)
    except (InputError, HardwareError, ToolError) as error:
        console.print_error(error)
    return 1 if console.has_errors else 0


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return 0, or 1 after an invalid input, a failed check or a failed write.

    A usage error raises SystemExit with status 2. A bug's exception propagates.
    """
    try:
        configure_streams()
        return _run_command(sys.argv[1:] if arguments is None else arguments)
    except StreamError as error:
        # A broken pipe needs no message: its reader, such as `head`, has exited.
        if not isinstance(error.__cause__, BrokenPipeError):
            with suppress(StreamError):
                write_text("stderr", f"striate: {error}\n")
        return 1
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
