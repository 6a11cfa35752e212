"""The sizes of the pyramid's levels, and the port through which their codes are written."""

from itertools import accumulate

from amaranth.lib import data

from striate_model.detection.geometry import HALF_HEIGHT, HALF_WIDTH
from striate_model.detection.gradients import CODE_BITS
from striate_model.detection.pyramid import LEVEL_COUNT

from ..stream.buffers import make_valid_only_stream

LAST_LEVEL = LEVEL_COUNT - 1
PIXELS_PER_WORD = 4


def check_frame_size(width: int, height: int, row_alignment: int = 1) -> None:
    """Raise ValueError unless each level has whole rows of a multiple of `row_alignment` pixels."""
    for name, value, step, maximum in (
        ("width", width, row_alignment << LAST_LEVEL, HALF_WIDTH),
        ("height", height, 1 << LAST_LEVEL, HALF_HEIGHT),
    ):
        if value % step or not step <= value <= maximum:
            raise ValueError(
                f"{name} must be a multiple of {step} from {step} to {maximum}, not {value}"
            )


def list_pixel_counts(width: int, height: int) -> list[int]:
    """Return the number of pixels in each level."""
    return [width * height >> 2 * level for level in range(LEVEL_COUNT)]


def list_level_offsets(width: int, height: int) -> list[int]:
    """Return the address of each level's first code. A level's codes are in raster order."""
    return [0, *accumulate(list_pixel_counts(width, height)[:-1])]


CODE_ADDRESS = range(sum(list_pixel_counts(HALF_WIDTH, HALF_HEIGHT)))
CODE_PORT = make_valid_only_stream(data.StructLayout({"address": CODE_ADDRESS, "code": CODE_BITS}))
"""Writes one gradient code to the pyramid in each cycle in which `valid` is high."""
