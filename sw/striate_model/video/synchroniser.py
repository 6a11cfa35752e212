"""Frame synchronisation: the conversion of any sequence of beats to frames of the right size."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..fixed import Ints
from .core import FrameFormat
from .registers import ERROR_COUNTERS


class Beat(NamedTuple):
    """One transfer of an AXI4-Stream video port."""

    tdata: int
    tuser: bool
    """The pixel is the first of a frame."""
    tlast: bool
    """The pixel is the last of a line."""


@dataclass(frozen=True)
class SynchronisedFrames:
    frames: list[Ints]
    """The completed frames. An incomplete last frame is omitted."""
    error_counts: dict[str, int]
    """The number of events that each of ERROR_COUNTERS has counted, by its name."""


def list_beats(frame: ArrayLike) -> list[Beat]:
    """Return the beats of a well-formed `frame`, which is indexed [y, x]."""
    pixels = np.asarray(frame)
    width = pixels.shape[1]
    return [
        Beat(pixel, index == 0, index % width == width - 1)
        for index, pixel in enumerate(pixels.ravel().tolist())
    ]


def synchronise_frames(beats: Iterable[Beat], frame_format: FrameFormat) -> SynchronisedFrames:
    """Return the frames that a core processes when it receives `beats` after reset.

    Every `tuser` starts a frame. A short line or frame is padded with copies of its last pixel. The
    excess of a long line is discarded, as is any pixel between a frame's end and the next `tuser`.
    """
    width = frame_format.width
    pixel_count = frame_format.pixel_count
    error_counts = {register.name: 0 for register in ERROR_COUNTERS}
    pixels: list[int] = []
    is_line_excess = False
    is_outside_frame = False

    def pad_pixels(multiple: int) -> None:
        pixels.extend(pixels[-1:] * (-len(pixels) % multiple))

    for beat in beats:
        is_in_frame = len(pixels) % pixel_count != 0
        if beat.tuser:
            error_counts["short_frames"] += is_in_frame
            pad_pixels(pixel_count)
        elif is_line_excess:
            is_line_excess = not beat.tlast
            continue
        elif not is_in_frame:
            error_counts["missing_starts"] += not is_outside_frame
            is_outside_frame = True
            continue
        is_outside_frame = False
        pixels.append(beat.tdata)
        is_last_column = len(pixels) % width == 0
        is_line_excess = is_last_column and not beat.tlast
        error_counts["long_lines"] += is_line_excess
        if beat.tlast and not is_last_column:
            error_counts["short_lines"] += 1
            pad_pixels(width)

    completed = np.array(pixels[: len(pixels) - len(pixels) % pixel_count], np.int64)
    return SynchronisedFrames(list(completed.reshape(-1, *frame_format.shape)), error_counts)
