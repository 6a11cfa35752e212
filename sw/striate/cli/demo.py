"""`striate demo`."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from striate_model.errors import InputError
from striate_model.fixed import Frame
from striate_tools.arguments import add_executor_options, create_executor
from striate_tools.executor import Executor

from ..api import Striate
from ..backends.registry import BACKENDS
from ..filesystem import check_implicit_output, check_output_path
from ..images.camera import Colour, photograph_object
from ..images.io import fit_image
from ..images.objects import OBJECTS, UNKNOWN_OBJECT, add_scratches, draw_object, warp_image
from ..output_history import record_output
from ..recognition.gallery import Gallery
from ..recognition.result import Recognition
from ..report.drawing import (
    CaptionedImage,
    convert_to_rgb,
    draw_contact_sheet,
    draw_outline,
    join_horizontally,
    save_png,
)
from ..verification.compare import compare_stages
from .compare import print_checks
from .console import Console
from .demo_scene import detect_demo_scene
from .recognize import print_recognition

_DEFAULT_OUTPUT = Path("striate-demo.png")
_CLUTTERED_LABEL = "house"
_COLOURS: dict[str | None, Colour] = {
    "arrow": (40, 150, 70),
    "boat": (150, 95, 50),
    "cup": (50, 90, 200),
    "face": (235, 170, 40),
    "fish": (240, 110, 40),
    "house": (190, 60, 50),
    "key": (150, 120, 40),
    "moon": (70, 70, 130),
    "star": (200, 50, 150),
    "tree": (40, 130, 60),
    None: (50, 140, 160),
}
"""The colour of each label. In this module, the label None is the unknown object."""
_ENROLLED_SCALE = 0.85
_MAX_OFFSET = np.array([116, 84])
"""The maximum distance (x, y) from a camera image's centre to a query object's edge, in pixels."""
_OBJECT_RADIUS = 75


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="SHEET.png",
        help=f"the contact sheet (default: {_DEFAULT_OUTPUT})",
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed for the poses")
    parser.add_argument(
        "--scene-backend",
        choices=BACKENDS,
        default="model",
        help="the backend for the last scene (default: model); sim builds the whole camera",
    )
    add_executor_options(parser, "one per CPU on the sim backend, otherwise 1")
    parser.set_defaults(run=run_command)


def _render_object(
    label: str | None,
    random: np.random.Generator,
    as_camera: bool,
    degrees: int = 0,
    scale: float = 1.0,
    shift: tuple[int, int] = (0, 0),
) -> Frame:
    """Return a camera image of an object, or without `as_camera` a grey image on black."""
    sprite = draw_object(OBJECTS[label] if label else UNKNOWN_OBJECT)
    if not as_camera:
        return warp_image(sprite, degrees, scale)
    pose = (degrees, _ENROLLED_SCALE * scale, shift)
    return photograph_object(sprite, _COLOURS[label], random, pose)


def _make_query(
    label: str | None, random: np.random.Generator, as_camera: bool
) -> tuple[Frame, str]:
    """Return an image of an object in a random pose, and that pose as text.

    Without `as_camera` the object stays centred, and within 10% of its enrolled size.
    """
    degrees = int(random.integers(20, 340))
    scale = random.uniform(0.6 if as_camera else 0.9, 1.1)
    x, y = 0, 0
    if as_camera:
        max_shift = _MAX_OFFSET - _OBJECT_RADIUS * scale
        x, y = (random.uniform(-1, 1, 2) * max_shift).astype(int).tolist()
    image = _render_object(label, random, as_camera, degrees, scale, (x, y))
    return image, f"{degrees}\N{DEGREE SIGN} x{scale:.2f} ({x:+d}, {y:+d})"


def _draw_segmentation(query: Frame, result: Recognition) -> Frame:
    if result.mask is None:
        return query
    image = Image.fromarray(query).convert("RGB")
    draw_outline(image, result.mask)
    return np.array(image)


def _draw_matched_entry(gallery: Gallery, result: Recognition) -> CaptionedImage:
    """Return the image of the accepted entry, or a blank image if the query was rejected."""
    caption = f"{result.label or 'no label'}\nmatch {result.match:.3f}"
    if result.label is None:
        return np.full((2, 2), 255, np.uint8), caption
    entry = gallery.entries[result.nearest[0].entry]
    return np.array(convert_to_rgb(entry.colour_frame)), caption


def _recognise_cluttered_scene(
    console: Console, striate: Striate, seed: int
) -> list[CaptionedImage]:
    """Recognise a scene without and with CNN preprocessing, and return a contact sheet column."""
    console.print_heading(
        f"\nA {_CLUTTERED_LABEL} among scratches, without and with the CNN's declutter program:"
    )
    sprite = draw_object(OBJECTS[_CLUTTERED_LABEL])
    scene = add_scratches(warp_image(sprite, 40, 0.9, (20, -10)), seed)
    gallery = Gallery()
    striate.enroll(gallery, sprite, _CLUTTERED_LABEL)
    raw_result = striate.recognize(gallery, scene)
    decluttered_result = striate.recognize(gallery, scene, program="declutter")

    print_recognition(console, "scene", raw_result, program=None)
    print_recognition(
        console,
        "scene, decluttered",
        decluttered_result,
        program="declutter",
        truth=_CLUTTERED_LABEL,
    )
    if decluttered_result.label != _CLUTTERED_LABEL:
        console.print_error(f"the decluttered scene was not recognised as {_CLUTTERED_LABEL!r}")
    raw_caption = f"scratched scene\n{raw_result.label or 'no label'}"
    return [
        (_draw_segmentation(scene, raw_result), raw_caption),
        (striate.run("declutter", scene).pictures["clean"], "after the CNN"),
        _draw_matched_entry(gallery, decluttered_result),
    ]


def run_command(options: argparse.Namespace, console: Console) -> None:
    output_path = options.output or _DEFAULT_OUTPUT
    check_output_path(output_path, (".png",), [])
    if not options.output:
        check_implicit_output(output_path)
    if options.seed < 0:
        raise InputError(f"--seed must be at least 0, not {options.seed}")
    random = np.random.default_rng(options.seed)
    default_executor = Executor.every_core() if options.backend == "sim" else None
    executor = create_executor(options, default_executor)
    striate = Striate(options.backend, options.preset or "robust", executor)
    as_camera = striate.settings.find_figure

    labels = [*OBJECTS, None]
    originals = {label: _render_object(label, random, as_camera) for label in labels}
    console.print_heading(f"Enrolling {', '.join(OBJECTS)} on the {options.backend} backend\n")
    gallery = Gallery()
    enrolments = striate.enroll_all(gallery, [(originals[label], label, None) for label in OBJECTS])
    list(console.track_progress(enrolments, "enrolling", len(OBJECTS)))

    queries = [_make_query(label, random, as_camera) for label in labels]
    results = striate.recognize_all(gallery, (query for query, _ in queries))
    columns = []
    correct_count = 0
    for label, (query, pose_text), result in zip(
        console.track_progress(labels, "recognising"), queries, results, strict=True
    ):
        print_recognition(console, f"{label or 'stranger'} at {pose_text}", result, truth=label)
        if result.label == label:
            correct_count += 1
        columns.append(
            [
                (originals[label], f"enrolled: {label}" if label else "not enrolled"),
                (_draw_segmentation(query, result), f"query\n{pose_text}"),
                _draw_matched_entry(gallery, result),
            ]
        )
    if as_camera:
        columns.append(_recognise_cluttered_scene(console, striate, options.seed))

    console.print_heading("\nThe first query, against the integer model and the float reference:")
    first_query, _ = queries[0]
    checks = compare_stages(striate.backend, fit_image(first_query), striate.settings)
    print_checks(console, "first query", console.track_progress(checks, "comparing"))

    scene_image = detect_demo_scene(console, options.scene_backend, executor)
    sheet = draw_contact_sheet([list(row) for row in zip(*columns, strict=True)])
    scene_image = ImageOps.contain(scene_image, sheet.size)
    save_png(output_path, join_horizontally([sheet, scene_image]))
    record_output(output_path, is_implicit=not options.output)
    console.print_heading("")
    console.print_result(
        f"{correct_count} of {len(labels)} correct. Contact sheet: {output_path}",
        right=correct_count,
        queries=len(labels),
        backend=options.backend,
        sheet=str(output_path),
    )
    if correct_count < len(labels):
        console.print_error(f"{len(labels) - correct_count} of {len(labels)} results are incorrect")
