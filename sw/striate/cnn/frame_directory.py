"""Directories in which each image file is one frame of a sequence."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from striate_model.errors import InputError

from ..filesystem import IMAGE_SUFFIXES, UNSUPPORTED_IMAGE_SUFFIXES
from ..images.decoding import FORMAT_NAMES, count_pages
from ..output_history import is_recorded_output

_MIN_FILENAME_DIGITS = 4
_NUMBER_PATTERN = re.compile(r"([0-9]+)")
_NUMBER_PLACEHOLDER = "/"
"""A character that no file name contains."""


def make_frame_paths(directory: Path, frame_count: int) -> list[Path]:
    digit_count = max(len(str(frame_count)), _MIN_FILENAME_DIGITS)
    return [directory / f"{number:0{digit_count}}.png" for number in range(1, frame_count + 1)]


def get_natural_sort_key(path: Path) -> list[Any]:
    """Return a key that compares runs of digits as integers, so that 9.png precedes 10.png."""
    parts = _NUMBER_PATTERN.split(path.name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _list_visible_paths(directory: Path) -> list[Path]:
    paths = (path for path in directory.iterdir() if not path.name.startswith("."))
    return sorted(paths, key=lambda path: (get_natural_sort_key(path), path))


def list_image_files(directory: Path) -> list[Path]:
    """Return the visible files with a supported image suffix, in frame order."""
    paths = _list_visible_paths(directory)
    return [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]


def _is_decodable(path: Path) -> bool:
    try:
        return path.is_file() and count_pages(path) > 0
    except InputError:
        return False


def _check_skipped_files(directory: Path, frames: list[Path]) -> None:
    """Raise InputError if an image would be skipped, unless it is another copy of a frame."""
    # A raw file has its JPEG's stem, and a backup has its original's name as its stem.
    frame_names = {name for frame in frames for name in (frame.stem, frame.name)}
    for path in _list_visible_paths(directory):
        suffix = path.suffix.lower()
        if suffix in IMAGE_SUFFIXES or {path.stem, path.name.rstrip("~")} & frame_names:
            continue
        if suffix in UNSUPPORTED_IMAGE_SUFFIXES:
            raise InputError(
                f"{path}: not a {FORMAT_NAMES} image; convert it, or move it out of the flow"
            )
        if _is_decodable(path):
            raise InputError(
                f"{path}: is an image with an unknown suffix; rename it, or move it out of the flow"
            )


def _get_name_pattern(path: Path) -> str:
    return _NUMBER_PATTERN.sub(_NUMBER_PLACEHOLDER, path.stem.lower())


def _check_extra_files(frames: list[Path]) -> None:
    """Raise InputError if a file is named unlike the rest, and is an output or has no number."""
    patterns = {frame: _get_name_pattern(frame) for frame in frames}
    if len(set(patterns.values())) == 1:
        return
    outputs = {frame for frame in frames if is_recorded_output(frame)}
    originals = [frame for frame in frames if frame not in outputs]
    pattern_counts = Counter(patterns[frame] for frame in originals or frames)
    ((common_pattern, common_count),) = pattern_counts.most_common(1)
    is_numbered = common_count > 1 and _NUMBER_PLACEHOLDER in common_pattern
    for frame, pattern in patterns.items():
        if pattern == common_pattern:
            continue
        if frame in outputs and (originals or is_numbered):
            raise InputError(f"{frame}: is an earlier output, not a frame; move it out of the flow")
        # File managers number a series as `shot`, `shot 2`, `shot 3`.
        has_no_index = _NUMBER_PLACEHOLDER not in pattern and not common_pattern.startswith(pattern)
        if is_numbered and has_no_index:
            raise InputError(
                f"{frame}: has no number, unlike the other frames; "
                "rename it, or move it out of the flow"
            )


def list_frames(directory: Path) -> list[Path]:
    """Return the directory's frames in order. Raises InputError if that set is in doubt."""
    frames = list_image_files(directory)
    _check_skipped_files(directory, frames)
    if not frames:
        raise InputError(f"{directory}: the directory contains no images")
    for frame in frames:
        if (page_count := count_pages(frame)) > 1:
            raise InputError(
                f"{frame}: has {page_count:,} frames, but each file in a flow's directory must "
                "have one; move it out of the flow"
            )
    _check_extra_files(frames)
    return frames
