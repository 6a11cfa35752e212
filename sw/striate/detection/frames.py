"""Reading the images to search: stills, and every frame of a sequence."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from PIL import Image

from striate_model.cnn.formats import values_to_pixels
from striate_model.errors import InputError

from ..cnn.frame_directory import list_frames
from ..cnn.planes import load_plane, open_array
from ..cnn.sequences import is_frame_stack, open_sequence
from ..images.decoding import count_pages, read_pages
from ..images.io import ImageSource, read_image, render_page
from ..images.page import Page, Size
from ..images.samples import RangeEstimator, Samples


@dataclass(frozen=True, eq=False)
class SourceImage:
    image: Image.Image
    """The upright RGB image, which was reduced if it exceeded MAX_IMAGE_SIDE."""
    size: Size
    """The size before any reduction, to which all results refer."""


def _is_array_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npy"


def read_still(source: ImageSource) -> SourceImage:
    """Return an image in memory, or the first frame of a file."""
    if _is_array_file(source):
        source = values_to_pixels(load_plane(source))
    return SourceImage(*read_image(source, "RGB"))


def count_file_frames(path: Path) -> int:
    """Return the number of frames in a file. It is 1 for a pipe, which can be read only once."""
    if not path.is_file():
        return 1
    if not _is_array_file(path):
        return count_pages(path)
    array = open_array(path)
    return len(array) if is_frame_stack(array) else 1


def read_file_frames(path: Path) -> Iterator[SourceImage]:
    """Yield each frame of an image file or a `.npy` file. All have the same bit depth."""
    if _is_array_file(path):
        frames = open_sequence(path) or [load_plane(path)]
        yield from (read_still(values_to_pixels(values)) for values in frames)
        return
    estimator = RangeEstimator()
    if count_file_frames(path) > 1:
        for page in takewhile(_has_undeclared_depth, read_pages(path, is_reducible=True)):
            page.measure_range(estimator)
    is_empty = True
    for page in read_pages(path, is_reducible=True):
        is_empty = False
        yield SourceImage(render_page(page, "RGB", estimator), page.size)
    if is_empty:
        raise InputError(f"{path}: the file contains no full-resolution image")


def _has_undeclared_depth(page: Page) -> bool:
    return isinstance(page.pixels, Samples) and page.pixels.max_value is None


def _is_collection(source: object) -> TypeGuard[Iterable[ImageSource]]:
    if isinstance(source, np.ndarray):
        # In memory, a float array is pixels, so it too may have a channel axis.
        return source.ndim == (4 if source.shape[-1:] in ((1,), (2,), (3,), (4,)) else 3)
    return isinstance(source, Iterable) and not isinstance(source, bytes)


def read_frames(source: Any) -> Iterator[SourceImage]:
    """Yield each frame of a file, a directory or an array, or of each item of an iterable."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        for file in list_frames(path) if path.is_dir() else [path]:
            yield from read_file_frames(file)
    elif _is_collection(source):
        for item in source:
            yield from read_frames(item)
    else:
        yield read_still(source)
