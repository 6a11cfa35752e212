"""`striate camera`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from striate_model.camera.clocks import SYSTEM_HZ
from striate_model.errors import InputError
from striate_model.fixed import Frame
from striate_model.validation import check_argument
from striate_sim.camera.board import SimulatedCamera
from striate_sim.camera.sensor import convert_to_yuyv
from striate_sim.camera.session import CameraSession

from ..camera.flash_image import read_flash_file
from ..camera.messages import describe_message, describe_objects
from ..camera.sensor_image import load_sensor_image
from ..filesystem import check_implicit_output, check_output_path, open_atomic
from ..output_history import record_output
from ..report.drawing import save_png
from .console import Console, escape_unprintable

_ENROLLED_FLASH_NAME = "enrolled.bin"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flash", type=Path, metavar="FLASH.bin", help="from `striate deploy`")
    parser.add_argument(
        "paths", type=Path, nargs="+", metavar="IMAGE", help="an image file or a directory"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="the directory for the display's pictures",
    )
    parser.add_argument(
        "--enroll",
        action="store_true",
        help=f"hold the button at the last image, and save the flash as DIR/{_ENROLLED_FLASH_NAME}",
    )
    parser.set_defaults(run=run_command)


def _find_readable_images(paths: list[Path], console: Console) -> list[Path]:
    """Return the readable images among `paths`, and report the others."""
    readable_paths = []
    for path, _ in console.find_images(paths):
        try:
            load_sensor_image(path)
        except InputError as error:
            console.print_error(error)
        else:
            readable_paths.append(path)
    return readable_paths


def _generate_frames(paths: list[Path]) -> Iterator[Frame]:
    return (convert_to_yuyv(load_sensor_image(path)) for path in paths)


def _enroll_object(session: CameraSession, flash_path: Path, console: Console) -> None:
    fields = session.hold_button().fields
    if fields["event"] != "enrolled":
        console.print_error(describe_message(fields))
        return
    with open_atomic(flash_path) as file:
        file.write(session.board.read_flash())
    record_output(flash_path, is_implicit=True)
    console.print_result(
        f"{flash_path}: {describe_message(fields)}", **fields, flash=str(flash_path)
    )


def run_command(options: argparse.Namespace, console: Console) -> None:
    check_argument(
        options.backend == "sim",
        f"camera simulates the RTL, so the backend must be sim, not {options.backend}",
    )
    flash = read_flash_file(options.flash)
    paths = _find_readable_images(options.paths, console)
    if not paths:
        return
    picture_paths = [options.output / f"frame-{index:04}.png" for index in range(len(paths))]
    flash_path = options.output / _ENROLLED_FLASH_NAME
    for output_path in [*picture_paths, *([flash_path] if options.enroll else [])]:
        check_implicit_output(output_path)
    for picture_path in filter(Path.exists, picture_paths):
        check_output_path(picture_path, (".png",), paths)
    options.output.mkdir(parents=True, exist_ok=True)

    session = CameraSession(SimulatedCamera(flash))
    ready = session.wait_until_ready()
    boot_milliseconds = 1000 * ready.end_cycle / SYSTEM_HZ
    console.print_note(f"{describe_message(ready.fields)}, after {boot_milliseconds:.0f} ms")
    results = console.track_progress(
        session.show_frames(_generate_frames(paths)), "simulating", len(paths)
    )
    for result, path, picture_path in zip(results, paths, picture_paths, strict=True):
        save_png(picture_path, Image.fromarray(result.picture))
        record_output(picture_path, is_implicit=True)
        latency_milliseconds = 1000 * result.latency_cycles / SYSTEM_HZ
        console.print_result(
            f"{path}: {describe_message(result.fields)}  {latency_milliseconds:.1f} ms",
            file=str(path),
            **result.fields,
            cycles=result.latency_cycles,
            picture=str(picture_path),
        )
        for line in describe_objects(result.fields):
            console.print_heading(f"  {escape_unprintable(line)}")
    if options.enroll:
        _enroll_object(session, flash_path, console)
