"""`striate compare`."""

import argparse
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any

from striate_model.cnn.template import Dynamics
from striate_model.errors import InputError
from striate_model.validation import check_argument
from striate_tools.arguments import add_executor_options

from ..api import Striate
from ..backends.hardware import HardwareBackend
from ..cnn.planes import load_plane
from ..cnn.templates import load_template
from ..filesystem import check_implicit_output, check_output_path
from ..images.io import ImageSource, attach_bit_depth, fit_image
from ..output_history import record_output
from ..recognition.gallery import Gallery
from ..report.pages import HTML_SUFFIXES
from ..report.stages import ComparisonReport
from ..verification.compare import StageCheck
from .cnn import add_template_options, get_template_options
from .console import Console, add_fit_option, escape_unprintable, format_cycles
from .filter import add_bit_depth_option, add_orientations_option, open_with_orientations

_DEFAULT_WAVES_PATH = Path()
"""A sentinel for `--waves` without a file name."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", type=Path, nargs="+", metavar="PICTURE", help="an image file or a directory"
    )
    add_orientations_option(parser, None)
    add_fit_option(parser)
    add_bit_depth_option(parser)
    parser.add_argument(
        "--report", type=Path, metavar="OUT.html", help="write a report with images of every stage"
    )
    parser.add_argument(
        "--waves",
        type=Path,
        nargs="?",
        const=_DEFAULT_WAVES_PATH,
        metavar="OUT.fst",
        help="save a waveform around the first mismatch "
        "(default: the report's name with the suffix .fst, or mismatch.fst)",
    )
    parser.add_argument(
        "--template", help="check only this CNN template, on each image at its original size"
    )
    add_template_options(parser)
    parser.add_argument(
        "--gallery",
        type=Path,
        metavar="GALLERY.npz",
        help="check only the detector, which searches each image for this gallery's objects",
    )
    add_executor_options(parser)
    parser.set_defaults(run=run_command)


def print_checks(console: Console, name: str, checks: Iterable[StageCheck]) -> None:
    """Print a table of `checks`, and an error for each check that has mismatches."""
    console.print_heading(f"{'stage':16}{'mismatches':>18}{'dB':>8}")
    for check in checks:
        count = "-" if check.mismatches is None else f"{check.mismatches:,} of {check.values:,}"
        text = f"{check.name:16}{count:>18}{check.level:>8}{format_cycles(check.cycles)}"
        if check.db_off_peak is not None:
            text += f"  ({check.db_off_peak:.1f} dB without the peak)"
        console.print_result(text, file=name, **check.to_json())
        if check.mismatches:
            console.print_error(
                f"{name}: the {check.name} stage differs from the integer model: {check.where()}"
            )


def _compare_image(
    templates: list[Dynamics],
    template_options: dict[str, Any],
    fit: str,
    striate: Striate,
    image: ImageSource | InputError,
) -> list[StageCheck] | InputError:
    """Check one image on a worker. An InputError is returned, so that the other images continue."""
    if isinstance(image, InputError):
        return image
    try:
        if templates:
            return [striate.compare_cnn(templates, image, **template_options)]
        return striate.compare(image, fit)
    except InputError as error:
        return error


def _compare_files(
    options: argparse.Namespace, console: Console, striate: Striate
) -> Iterator[tuple[str, list[StageCheck] | InputError]]:
    """Print and yield each file's name, with its checks or its error."""
    paths = [path for path, _ in console.find_images(options.paths)]
    templates = [load_template(name) for name in (options.template, *options.others) if name]

    def load_image(path: Path) -> ImageSource | InputError:
        """This runs in the main process, because a cluster's workers may not see the files."""
        try:
            source = attach_bit_depth(path, options.bit_depth)
            return load_plane(source) if templates else fit_image(source, options.fit)
        except InputError as error:
            return error

    template_options = get_template_options(options) | {"bit_depth": options.bit_depth}
    task = partial(_compare_image, templates, template_options, options.fit)
    results = striate.map(task, map(load_image, paths))
    for path, result in zip(console.track_progress(paths, "images"), results, strict=True):
        if isinstance(result, InputError):
            console.print_error(result)
        else:
            console.print_heading(escape_unprintable(path))
            print_checks(console, str(path), result)
        yield str(path), result


def _compare_scenes(
    options: argparse.Namespace, console: Console, striate: Striate
) -> Iterator[tuple[str, list[StageCheck] | InputError]]:
    """Print and yield each frame's name and the detector's check, then yield each error."""
    from ..verification.detection import compare_detection
    from .detect import find_input_files, open_detector, read_input_frames

    paths = find_input_files(console, options.paths)
    gallery = Gallery.load(options.gallery)
    detector = open_detector(console, options.backend, gallery, striate.executor)
    input_errors: list[InputError] = []

    def record_error(error: InputError) -> None:
        console.print_error(error)
        input_errors.append(error)

    frames, named_frames = tee(read_input_frames(paths, record_error))
    checks = compare_detection(detector, (frame.source for frame in frames), striate.executor)
    for frame, check in zip(named_frames, console.track_progress(checks, "images"), strict=True):
        console.print_heading(escape_unprintable(frame.name))
        print_checks(console, frame.name, [check])
        yield frame.name, [check]
    yield from (("", error) for error in input_errors)


def _check_detector_options(options: argparse.Namespace) -> None:
    for name in ("template", "waves", "orientations", "bit_depth"):
        check_argument(
            getattr(options, name) is None,
            f"--{name.replace('_', '-')} cannot be combined with --gallery",
        )


def _resolve_waves_path(options: argparse.Namespace) -> Path | None:
    """Return the validated path for `--waves`, or None if that option was not given."""
    path: Path | None = options.waves
    if path is None:
        return None
    if options.backend != "sim":
        raise InputError(f"--waves needs --backend sim, not {options.backend}")
    if path is _DEFAULT_WAVES_PATH:
        path = Path(options.report or "mismatch").with_suffix(".fst")
        check_implicit_output(path)
    check_output_path(path, (".fst",), options.paths)
    return path


def run_command(options: argparse.Namespace, console: Console) -> None:
    striate = open_with_orientations(options)
    template_options = get_template_options(options)
    if (template_options or options.others) and not options.template:
        raise InputError(f"--{next(iter(template_options), 'or')} needs --template")
    if options.gallery:
        _check_detector_options(options)
    if options.report:
        check_output_path(options.report, HTML_SUFFIXES, options.paths)
    waves_path = _resolve_waves_path(options)
    if not isinstance(striate.backend, HardwareBackend):
        console.print_note(
            f"the {options.backend} backend is not the RTL, so only the dB column is meaningful"
        )

    report = ComparisonReport(options.backend, options.preset or "robust")
    first_failure = None
    compare_inputs = _compare_scenes if options.gallery else _compare_files
    for name, result in compare_inputs(options, console, striate):
        if isinstance(result, InputError):
            report.errors.append(str(result))
            continue
        failure = next((check for check in result if check.mismatches), None)
        if options.report:
            report.add_file(name, result, waves_path if failure and not first_failure else None)
        first_failure = first_failure or failure
    if options.report and report.files:
        report.save_html(options.report)

    if waves_path and first_failure:
        first_failure.save_waves(waves_path)
        record_output(waves_path, is_implicit=options.waves is _DEFAULT_WAVES_PATH)
        console.print_note(
            f"{waves_path}: the waveform around the first mismatch, in {first_failure.name}"
        )
    elif waves_path:
        console.print_note("there is no mismatch, so no waveform was saved")
