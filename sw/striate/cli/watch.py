"""`striate watch`."""

import argparse
import json
import time
from collections.abc import Generator
from contextlib import closing

from striate_host.bus import HardwareTimeout
from striate_host.serial_port import SerialPort
from striate_host.udp_console import BoardReset, ConsoleReader, TextOverwritten
from striate_host.udp_transport import SocketTransport, parse_udp_address
from striate_model.errors import InputError
from striate_model.validation import check_argument

from ..backends.registry import parse_serial_backend
from ..camera.messages import describe_message, describe_objects
from .console import Console, escape_unprintable

_POLL_INTERVAL_SECONDS = 0.005
"""The firmware can fill the board's ring of text in 7 ms, with the line of a crowded scene."""
_MAX_INVALID_LINE_COUNT = 10
"""More consecutive lines that are not the firmware's mean that the device is not a camera."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--count", type=int, metavar="N", help="stop after N lines")
    parser.set_defaults(run=run_command)


def _read_serial_lines(url: str, baud: int) -> Generator[str]:
    with closing(SerialPort(url, baud)) as port:
        while line := port.read_line():
            yield line.decode(errors="replace")
    raise HardwareTimeout(
        f"{url}: the board prints nothing; check that it runs the camera, "
        "and press reset if a host has used it"
    )


def _read_udp_lines(host: str, port: int, console: Console) -> Generator[str]:
    with SocketTransport(host, port) as transport:
        reader = ConsoleReader(transport)
        while True:
            for event in reader.read_events():
                match event:
                    case TextOverwritten(byte_count):
                        console.print_note(f"missed {byte_count:,} bytes of output")
                    case BoardReset():
                        console.print_note("the board was reset")
                    case str(line):
                        yield line
            time.sleep(_POLL_INTERVAL_SECONDS)


def _open_lines(backend: str, console: Console) -> Generator[str]:
    if backend.startswith("udp:"):
        return _read_udp_lines(*parse_udp_address(backend.removeprefix("udp:")), console)
    if serial_address := parse_serial_backend(backend):
        return _read_serial_lines(*serial_address)
    raise InputError(f"watch needs --backend serial:PORT or udp:HOST, not {backend}")


def _print_message(line: str, console: Console) -> bool:
    """Print one of the firmware's lines. Return False, and print nothing, for any other text."""
    try:
        fields = json.loads(line)
        text = describe_message(fields)
        object_lines = describe_objects(fields)
    except ValueError, KeyError, TypeError:
        return False
    console.print_result(
        f"frame {fields['frame']}: {text}" if "frame" in fields else text, **fields
    )
    for object_line in object_lines:
        console.print_heading(f"  {escape_unprintable(object_line)}")
    return True


def run_command(options: argparse.Namespace, console: Console) -> None:
    check_argument(
        options.count is None or options.count > 0, f"--count must be positive, not {options.count}"
    )
    printed_count = invalid_count = 0
    with closing(_open_lines(options.backend, console)) as lines:
        for line in lines:
            if _print_message(line, console):
                printed_count += 1
                invalid_count = 0
            else:
                invalid_count += 1
                if printed_count:  # The first line is usually incomplete.
                    console.print_note(f"skipped a damaged line: {line[:80]}")
            check_argument(
                invalid_count <= _MAX_INVALID_LINE_COUNT,
                f"{options.backend}: the output is not the camera's; check the port and baud rate",
            )
            if printed_count == options.count:
                return
