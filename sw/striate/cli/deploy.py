"""`striate deploy`."""

import argparse
import json
from pathlib import Path

from striate_model.camera.flash_layout import ERASED_BYTE, FLASH_BYTES, IMAGE_OFFSET
from striate_model.errors import InputError
from striate_model.validation import check_argument

from ..camera.flash_image import (
    LabelledTemplate,
    build_flash_image,
    check_gallery_limits,
    label_templates,
)
from ..detection.templates import load_templates
from ..filesystem import check_output_path, open_atomic
from ..recognition.gallery import Gallery
from .console import Console, open_striate

_DEFAULT_BUILD_DIRECTORY = Path("build/ulx3s-camera")
MAX_DEFAULT_TEMPLATE_COUNT = 40
"""With more templates than this, the detector would make the camera skip frames."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "gallery",
        type=Path,
        nargs="?",
        metavar="GALLERY.npz",
        help="the entries to store (default: none, to enrol them all with the button)",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FLASH.bin", help="the flash image"
    )
    parser.add_argument(
        "--program",
        action="store_true",
        help="write the bitstream and the image to a ULX3S's flash, with openFPGALoader",
    )
    parser.add_argument(
        "--build",
        type=Path,
        default=_DEFAULT_BUILD_DIRECTORY,
        metavar="DIR",
        help=f"the output of `striate build` to program (default: {_DEFAULT_BUILD_DIRECTORY})",
    )
    parser.add_argument(
        "--erase-enrolled",
        action="store_true",
        help="also erase the objects that were enrolled with the button",
    )
    parser.add_argument(
        "--detect",
        action=argparse.BooleanOptionalAction,
        help="include the detector's templates, to find every object in a frame "
        f"(default: with up to {MAX_DEFAULT_TEMPLATE_COUNT} entries)",
    )
    parser.set_defaults(run=run_command)


def refresh_for_recogniser(gallery: Gallery, options: argparse.Namespace, console: Console) -> None:
    """Give `gallery` the descriptors of the `robust` preset, the only one that the C code has."""
    check_argument(
        options.preset in (None, "robust"), f"the preset must be robust, not {options.preset}"
    )
    console.refresh_gallery(gallery, open_striate(options, "robust"))


def _select_templates(
    gallery: Gallery, is_requested: bool | None, console: Console
) -> list[LabelledTemplate]:
    """Return the templates for the image. Without `--detect`, a note explains any omission."""
    if is_requested:
        check_argument(gallery, "--detect needs a gallery with at least one entry")
    elif is_requested is False:
        return []
    elif len(gallery) > MAX_DEFAULT_TEMPLATE_COUNT:
        console.print_note(
            f"the detector is off, because more than {MAX_DEFAULT_TEMPLATE_COUNT} templates "
            "would make the camera skip frames; --detect turns it on"
        )
        return []
    try:
        templates = load_templates(
            gallery, progress=lambda entries: console.track_progress(entries, "building templates")
        )
    except InputError as error:
        if is_requested:
            raise
        console.print_note(f"the detector is off: {error}")
        return []
    return label_templates(gallery, templates)


def _find_bitstream(build_directory: Path) -> Path:
    """Return the bitstream of a successful build of the camera."""
    try:
        report = json.loads((build_directory / "report.json").read_bytes())
        bitstream_path: Path = build_directory / report["bitstream"]
        if report["config"] == "camera" and bitstream_path.is_file():
            return bitstream_path
    except OSError, ValueError, KeyError, TypeError:
        pass
    raise InputError(
        f"{build_directory}: holds no bitstream of the camera; "
        f"run `striate build ulx3s --config camera -o {build_directory}`, or give --build"
    )


def _program_board(bitstream_path: Path, image_path: Path, console: Console) -> None:
    from striate_boards import programmer

    console.print_note(f"writing {bitstream_path}")
    programmer.write_bitstream_to_flash(bitstream_path)
    console.print_note(f"writing {image_path}")
    programmer.write_file_to_flash(image_path, IMAGE_OFFSET)


def run_command(options: argparse.Namespace, console: Console) -> None:
    check_output_path(options.output, (".bin",), [options.gallery] if options.gallery else [])
    bitstream_path = _find_bitstream(options.build) if options.program else None
    gallery = Gallery.load(options.gallery) if options.gallery else Gallery()
    check_gallery_limits(gallery)
    refresh_for_recogniser(gallery, options, console)
    templates = _select_templates(gallery, options.detect, console)
    image = build_flash_image(gallery, templates=templates)
    if options.erase_enrolled:
        image = image.ljust(FLASH_BYTES - IMAGE_OFFSET, ERASED_BYTE)
    with open_atomic(options.output) as file:
        file.write(image)
    if bitstream_path:
        _program_board(bitstream_path, options.output, console)
    outcome = "; programmed" if options.program else ""
    contents = f"{len(gallery):,} entries, {'with' if templates else 'without'} the detector"
    console.print_result(
        f"{options.output}: {contents}, {len(image):,} bytes{outcome}",
        output=str(options.output),
        entries=len(gallery),
        templates=len(templates),
        bytes=len(image),
        programmed=options.program,
    )
