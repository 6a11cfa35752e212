"""Reading and writing sequences of frames, which the manual calls flows."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from striate_model.cnn.formats import pixels_to_values, values_to_pixels
from striate_model.errors import InputError
from striate_model.fixed import Floats, Frame

from ..filesystem import check_implicit_output, check_output_path, open_atomic
from ..images.animation import write_apng, write_gif, write_tiff
from ..images.decoding import count_pages, read_pages
from ..images.io import ImageSource, detach_bit_depth, get_image_name
from ..images.page import Page
from ..output_history import record_output
from .frame_directory import list_frames, list_image_files, make_frame_paths
from .planes import PageConverter, decode_plane, open_array

SequenceSource = ImageSource | Iterable[ImageSource]
"""An animation, a multi-page file, a directory, a 3-D array or `.npy` file, or an iterable."""
SEQUENCE_SUFFIXES = (".gif", ".png", ".tif", ".tiff", ".npy")
"""The file formats in which a sequence can be saved."""
MAX_TOTAL_PIXELS = 1 << 28
"""The limit on the number of pixels in all the frames of a file, a directory or an array."""
DEFAULT_FRAME_DURATION_MS = 80

NamedFrames = Iterator[tuple[str, Page | Floats]]
"""Each frame's name, for error messages, and its page or cell values."""


@dataclass(frozen=True)
class FrameSequence:
    """A lazily read sequence. Iteration yields the cell values of each frame.

    Iteration raises InputError if the frames differ in size, or if there are none.
    """

    read_frames: Callable[[], NamedFrames]
    converter: PageConverter
    files: tuple[Path, ...] = ()
    """The files that the frames are read from."""
    durations_ms: tuple[float, ...] = ()
    """Each frame's duration, or 0 if unspecified. It is empty for a stream, which can be read
    only once, so that its frames are measured as they arrive."""

    def __iter__(self) -> Iterator[Floats]:
        for frame in _check_sizes(self.read_frames()):
            if not isinstance(frame, Page):
                yield frame
                continue
            if not self.durations_ms:
                self.converter.measure_page(frame)
            yield pixels_to_values(self.converter.render_pixels(frame))


def _get_frame_size(frame: Page | Floats) -> tuple[int, int]:
    return frame.size if isinstance(frame, Page) else (frame.shape[1], frame.shape[0])


def _check_sizes(frames: NamedFrames) -> Iterator[Page | Floats]:
    expected_size = None
    for name, frame in frames:
        size = _get_frame_size(frame)
        expected_size = expected_size or size
        if size != expected_size:
            raise InputError(
                f"{name}: this frame is {size[0]}x{size[1]}, "
                f"but the first is {expected_size[0]}x{expected_size[1]}"
            )
        yield frame
    if expected_size is None:
        raise InputError("the flow has no frames")


def _measure_sequence(
    name: str,
    read_frames: Callable[[], NamedFrames],
    frame_count: int | None,
    bit_depth: int | None,
    files: Iterable[Path] = (),
) -> FrameSequence:
    """Validate every frame, and find the sample range and the background that they share.

    MAX_TOTAL_PIXELS applies unless `frame_count` is None.
    """
    converter = PageConverter(bit_depth)
    durations_ms = []
    for frame in _check_sizes(read_frames()):
        width, height = _get_frame_size(frame)
        if frame_count and frame_count * width * height > MAX_TOTAL_PIXELS:
            raise InputError(
                f"{name}: the frames must total at most {MAX_TOTAL_PIXELS:,} pixels, "
                f"not {frame_count * width * height:,}"
            )
        if isinstance(frame, Page):
            converter.measure_page(frame)
        durations_ms.append(frame.duration_ms if isinstance(frame, Page) else 0)
    return FrameSequence(read_frames, converter, tuple(files), tuple(durations_ms))


def _read_file_frames(path: Path) -> NamedFrames:
    for frame_number, page in enumerate(read_pages(path), 1):
        yield f"{path}, frame {frame_number}", page


def _read_images(images: Iterable[Any], filename: str = "") -> NamedFrames:
    """Yield each image as a frame. `filename` names a file that holds all of them."""
    prefix = f"{filename}, " if filename else ""
    for frame_number, image in enumerate(images, 1):
        name = filename or get_image_name(image)
        try:
            frame = decode_plane(image, name)
        except InputError as error:
            reason = str(error).removeprefix(f"{filename}: ")
            raise InputError(f"{prefix}frame {frame_number}: {reason}") from None
        yield name, frame


def is_frame_stack(array: np.ndarray) -> bool:
    """Return whether the first axis of `array` is time."""
    has_channel_axis = array.dtype.kind == "u" and array.shape[-1:] in ((2,), (3,), (4,))
    return array.ndim == (4 if has_channel_axis else 3)


def _open_array(array: np.ndarray, bit_depth: int | None, *files: Path) -> FrameSequence | None:
    """Treat the first axis as time, unless `array` is one image. `files` has the array's file."""
    if not is_frame_stack(array):
        return None
    filename = str(files[0]) if files else ""
    read_frames = partial(_read_images, array, filename)
    return _measure_sequence(filename or "the array", read_frames, len(array), bit_depth, files)


def _open_path(path: Path, bit_depth: int | None) -> FrameSequence | None:
    if path.is_dir():
        files = list_frames(path)
        read_frames = partial(_read_images, files)
        return _measure_sequence(str(path), read_frames, len(files), bit_depth, files)
    if path.suffix.lower() == ".npy":
        return _open_array(open_array(path), bit_depth, path)
    frame_count = count_pages(path)
    if frame_count < 2:
        return None
    read_frames = partial(_read_file_frames, path)
    return _measure_sequence(str(path), read_frames, frame_count, bit_depth, [path])


def open_sequence(source: SequenceSource | FrameSequence) -> FrameSequence | None:
    """Return `source` as a FrameSequence, or None if it is a single image.

    Unless `source` is a stream, this reads every frame, and raises InputError if one is invalid.
    """
    frames, bit_depth = detach_bit_depth(source)
    if isinstance(frames, FrameSequence):
        return frames
    if isinstance(frames, str | os.PathLike):
        return _open_path(Path(frames), bit_depth)
    if isinstance(frames, np.ndarray):
        return _open_array(frames, bit_depth)
    if isinstance(frames, list | tuple):
        return _measure_sequence("the list", partial(_read_images, frames), None, bit_depth)
    if isinstance(frames, Iterable):
        return FrameSequence(partial(_read_images, frames), PageConverter(bit_depth))
    return None


def is_directory_output(path: Path) -> bool:
    return path.is_dir() or not path.suffix


def check_sequence_output(path: Path, frame_count: int, inputs: list[Path]) -> None:
    """Raise InputError unless `frame_count` frames can be saved to `path` without loss of data.

    An existing directory may contain only earlier outputs that the new frames replace, because any
    other image would later be read as part of the sequence.
    """
    if not is_directory_output(path):
        check_output_path(path, SEQUENCE_SUFFIXES, inputs)
    elif path.is_dir():
        existing_files = list_image_files(path)
        if {file.resolve() for file in existing_files} & {file.resolve() for file in inputs}:
            raise InputError(f"{path}: contains an input file, which could be overwritten")
        frame_paths = set(make_frame_paths(path, frame_count))
        for file in existing_files:
            if file not in frame_paths:
                raise InputError(f"{path}: already contains other images, such as {file.name}")
            check_implicit_output(file)
    elif path.exists():
        raise InputError(f"{path}: is not a directory")
    elif not path.resolve().parent.is_dir():
        raise InputError(f"{path}: no such directory")


def convert_frame_for_saving(path: Path, values: Floats) -> Any:
    """Return a frame as `save_sequence` expects it: cell values for `.npy`, otherwise pixels."""
    if path.suffix.lower() == ".npy" and not path.is_dir():
        return values
    return values_to_pixels(values)


def _save_directory(directory: Path, frames: list[Frame], input_frame_count: int) -> None:
    directory.mkdir(exist_ok=True)
    frame_paths = make_frame_paths(directory, max(input_frame_count, len(frames)))
    for frame, frame_path in zip(frames, frame_paths, strict=False):
        with open_atomic(frame_path) as file:
            Image.fromarray(frame).save(file, "PNG")
        record_output(frame_path, is_implicit=True)
    # After a run that ended early, an earlier run's remaining frames would extend the sequence.
    for frame_path in frame_paths[len(frames) :]:
        check_implicit_output(frame_path)
        frame_path.unlink(missing_ok=True)


def save_sequence(path: Path, frames: list[Frame], durations_ms: Sequence[float] = ()) -> None:
    """Save every frame, including repeated ones, to a file or as numbered PNGs in a directory.

    `durations_ms` has an entry for each input frame. GIF and PNG files store it, or use
    DEFAULT_FRAME_DURATION_MS if it has no nonzero entry.
    """
    if is_directory_output(path):
        _save_directory(path, frames, len(durations_ms))
        return
    if not any(durations_ms):
        durations_ms = [DEFAULT_FRAME_DURATION_MS] * len(frames)
    with open_atomic(path) as file:
        match path.suffix.lower():
            case ".npy":
                np.save(file, frames)
            case ".gif":
                write_gif(file, frames, durations_ms[: len(frames)])
            case ".png":
                write_apng(file, frames, durations_ms[: len(frames)])
            case _:
                write_tiff(file, frames)
