"""Console output and options that the commands share.

Results go to standard output. Notes, errors and progress bars go to standard error.
"""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from striate_model.errors import InputError
from striate_model.settings import PRESETS, Settings
from striate_tools.arguments import create_executor

from ..api import Striate
from ..filesystem import find_labelled_images
from ..images.io import FIT_MODES, ResizedImage, fit_image
from ..recognition.gallery import Gallery
from .streams import StreamName, write_text


def escape_unprintable(text: object) -> str:
    """Return `text` as one line, with control characters replaced by escape sequences."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def _write_line(stream_name: StreamName, line: str) -> None:
    """Write `line` above any progress bars."""
    with tqdm.external_write_mode():
        write_text(stream_name, f"{line}\n")


def format_cycles(cycles: int | None) -> str:
    """Return a suffix with the cycle count for a line of output, or "" if there is no count."""
    return "" if cycles is None else f"  {cycles:,} cycles"


def add_fit_option(parser: argparse.ArgumentParser, default: str | None = "pad") -> None:
    parser.add_argument(
        "--fit",
        choices=FIT_MODES,
        default=default,
        help="pad: keep the whole image (default); "
        "crop: keep the central square, for full-frame photos",
    )


def parse_assignment(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def add_set_option(parser: argparse.ArgumentParser, help_text: str) -> None:
    parser.add_argument(
        "--set",
        type=parse_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help=help_text,
    )


def select_preset(gallery: Gallery, options: argparse.Namespace) -> str:
    """Return `--preset` if it was given, otherwise the gallery's preset, otherwise `robust`."""
    return options.preset or (gallery.preset if gallery.preset in PRESETS else "robust")


def open_striate(options: argparse.Namespace, preset: str | Settings) -> Striate:
    executor = create_executor(options) if "jobs" in options else None
    return Striate(options.backend, preset, executor)


class Console:
    """Prints a command's output as text or as JSON lines, and records its errors."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self.errors: list[str] = []

    @property
    def has_errors(self) -> bool:
        return bool(self.errors)

    def print_result(self, text: str, **fields: Any) -> None:
        """Print `text`, or with `--json` print `fields` as one object."""
        line = json.dumps(fields, allow_nan=False) if self._as_json else escape_unprintable(text)
        _write_line("stdout", line)

    def print_heading(self, text: str) -> None:
        """Print `text`, except with `--json`."""
        if not self._as_json:
            _write_line("stdout", text)

    def print_note(self, text: object) -> None:
        _write_line("stderr", f"striate: {escape_unprintable(text)}")

    def print_error(self, text: object) -> None:
        """Print and record an error. The command continues, and its exit status will be 1."""
        self.errors.append(str(text))
        self.print_note(text)

    def print_gallery_summary(self, path: Path, gallery: Gallery) -> None:
        entry_count = len(gallery)
        label_count = len(set(gallery.labels))
        self.print_result(
            f"{path}: {entry_count} entries, {label_count} labels",
            gallery=str(path),
            entries=entry_count,
            labels=label_count,
        )

    def track_progress[T](
        self, items: Iterable[T], description: str, total: int | None = None
    ) -> Iterable[T]:
        """Iterate over `items`, with a progress bar if standard error is a terminal."""
        return tqdm(items, description, total, leave=False, disable=None, unit="")

    @contextmanager
    def track_steps(self) -> Iterator[Callable[[int], object]]:
        """Yield a callback that counts CNN steps. A terminal shows the count after one second."""
        with tqdm(unit=" steps", delay=1, miniters=0, leave=False, disable=None) as bar:
            yield bar.update

    def find_images(self, paths: list[Path]) -> list[tuple[Path, str]]:
        """Return the path and label of each image in `paths`, which are files or directories."""
        images = []
        for path in paths:
            labelled_images, skipped_files = find_labelled_images(path)
            images += labelled_images
            if skipped_files:
                others = f" and {len(skipped_files) - 1} more" if len(skipped_files) > 1 else ""
                self.print_note(f"skipped {skipped_files[0]}{others}: no image file extension")
        return images

    def load_images(
        self, labelled_paths: list[tuple[Path, str]], fit: str, description: str
    ) -> Iterator[tuple[Path, str, ResizedImage]]:
        """Yield the path, label and contents of each readable image, and report the others."""
        for path, label in self.track_progress(labelled_paths, description):
            try:
                image = fit_image(path, fit)
            except InputError as error:
                self.print_error(error)
            else:
                yield path, label, image

    def open_for_gallery(self, gallery: Gallery, options: argparse.Namespace) -> Striate:
        """Open the backend with the selected preset, and update `gallery` for that preset."""
        striate = open_striate(options, select_preset(gallery, options))
        self.refresh_gallery(gallery, striate)
        return striate

    def refresh_gallery(self, gallery: Gallery, striate: Striate) -> None:
        """Update the gallery's descriptors in memory, with a note if they must be rebuilt."""
        if gallery and gallery.recipe != striate.recipe:
            self.print_note(
                f"rebuilding signatures for the {striate.preset} preset from the gallery's frames "
                "(`striate enroll GALLERY` with this preset saves them)"
            )
        striate.refresh(gallery, lambda entries: self.track_progress(entries, "rebuilding"))
