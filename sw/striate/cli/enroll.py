"""`striate enroll`."""

import argparse
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from striate_model.errors import InputError
from striate_model.validation import check_argument
from striate_tools.arguments import add_executor_options

from ..api import Striate
from ..filesystem import check_output_path
from ..images.io import ResizedImage, fit_image
from ..recognition.gallery import Gallery, lock_gallery
from .console import Console, add_fit_option, open_striate, select_preset

_SAVE_INTERVAL_FACTOR = 10
"""The minimum interval between saves, as a multiple of the duration of the previous save."""


@dataclass(frozen=True)
class _Request:
    """An image to enrol."""

    path: Path
    label: str
    image: ResizedImage
    is_mirrored: bool = False

    @property
    def source(self) -> str:
        return f"{self.path} (mirrored)" if self.is_mirrored else str(self.path)


def _parse_box(text: str) -> tuple[float, ...]:
    try:
        x, y, width, height = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected four numbers X,Y,W,H, not {text!r}") from None
    return x, y, width, height


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gallery", type=Path, metavar="GALLERY.npz")
    parser.add_argument(
        "paths",
        type=Path,
        nargs="*",
        metavar="PATH",
        help="an image, labelled with its file name; or a directory, with a subdirectory per label",
    )
    parser.add_argument("--label", help="use this label for all the images")
    parser.add_argument("--mirror", action="store_true", help="also add each image mirrored")
    parser.add_argument(
        "--box",
        type=_parse_box,
        metavar="X,Y,W,H",
        help="enrol only the object in this rectangle: its left, top, width and height in pixels",
    )
    add_fit_option(parser, default=None)
    add_executor_options(parser)
    parser.set_defaults(run=run_command)


def _open_gallery(options: argparse.Namespace) -> Gallery:
    if not options.gallery.exists():
        if not options.paths:
            raise InputError(f"{options.gallery}: no such gallery, and no images to create it from")
        return Gallery(options.fit or "pad")
    gallery = Gallery.load(options.gallery)
    if options.fit not in (None, gallery.fit):
        raise InputError(
            f"{options.gallery}: created with --fit {gallery.fit}, "
            f"which cannot be changed to {options.fit}"
        )
    return gallery


class _Checkpointer:
    """Saves the gallery periodically, and prints each entry's result only after it is on disk."""

    def __init__(self, gallery: Gallery, path: Path, console: Console) -> None:
        self._gallery = gallery
        self._path = path
        self._console = console
        self._unsaved: list[tuple[_Request, bool]] = []
        self._next_save_time = 0.0

    def add_result(self, request: _Request, is_added: bool) -> None:
        self._unsaved.append((request, is_added))
        if time.monotonic() >= self._next_save_time:
            self.save_gallery()

    def save_gallery(self) -> None:
        start_time = time.monotonic()
        # Clear the list first, so that save_pending does not retry a save that failed.
        results, self._unsaved = self._unsaved, []
        self._gallery.save(self._path)
        end_time = time.monotonic()
        self._next_save_time = end_time + _SAVE_INTERVAL_FACTOR * (end_time - start_time)
        for request, is_added in results:
            self._print_result(request, is_added)

    def save_pending(self) -> None:
        if self._unsaved:
            self.save_gallery()

    def _print_result(self, request: _Request, is_added: bool) -> None:
        name = f"{request.path}, mirrored" if request.is_mirrored else request.path
        status = "enrolled" if is_added else "already enrolled"
        self._console.print_result(
            f"{name}: {status} as {request.label}",
            file=str(request.path),
            label=request.label,
            added=is_added,
            mirrored=request.is_mirrored,
        )


def _load_requests(
    options: argparse.Namespace, console: Console, striate: Striate, gallery: Gallery
) -> list[_Request]:
    """Load and validate every image, and report the invalid ones, before any is enrolled."""
    requests = []
    fit = gallery.fit
    found_images = console.find_images(options.paths)
    labels = gallery.match_spellings(
        label if options.label is None else options.label for _, label in found_images
    )
    labelled_paths = [(path, label) for (path, _), label in zip(found_images, labels, strict=True)]
    load_image = partial(fit_image, fit=fit)
    if options.box:
        from ..detection.box import check_box, fit_box

        check_argument(options.paths, "--box needs an image")
        check_box(options.box)
        load_image = partial(fit_box, box=options.box, fit=fit)
    for path, label in console.track_progress(labelled_paths, "reading"):
        try:
            image = load_image(path)
            requests.append(_Request(path, label, image))
            if options.mirror:
                mirrored_image = load_image(path, mirror=True)
                requests.append(_Request(path, label, mirrored_image, is_mirrored=True))
            striate.check_entry(image, fit, label, str(path))
        except InputError as error:
            console.print_error(error)
    return requests


def _enroll_images(options: argparse.Namespace, console: Console) -> None:
    gallery = _open_gallery(options)
    striate = open_striate(options, select_preset(gallery, options))
    requests = _load_requests(options, console, striate, gallery)
    if console.has_errors:
        return
    is_stale = gallery.recipe != striate.recipe or any(
        entry.max_distances is None for entry in gallery.entries
    )
    console.refresh_gallery(gallery, striate)
    checkpointer = _Checkpointer(gallery, options.gallery, console)
    if gallery and is_stale:
        checkpointer.save_gallery()
    try:
        images = [(request.image, request.label, request.source) for request in requests]
        results = console.track_progress(
            striate.enroll_all(gallery, images), "enrolling", len(images)
        )
        for request, is_added in zip(requests, results, strict=True):
            checkpointer.add_result(request, is_added)
    finally:
        checkpointer.save_pending()
    console.print_gallery_summary(options.gallery, gallery)


def run_command(options: argparse.Namespace, console: Console) -> None:
    check_output_path(options.gallery, (".npz",), [])
    with lock_gallery(options.gallery):
        _enroll_images(options, console)
