"""The 32-bit words that the detector's cores exchange with the firmware and with the SDRAM."""

import numpy as np

from ..bitfields import Field, Word
from ..fixed import Ints, Mask, sign_extend
from .gradients import MAGNITUDE_BITS

PROPOSAL_POSITION_FRACTION = 1
PROPOSAL_LOG_FRACTION = 4
POINT_FRACTION = 7
"""Fraction bits of a template's coordinates, whose unit is the object's RMS radius."""
POINT_DIRECTION_BITS = 6
ROTATION_BITS = 5
GAIN_FRACTION = 4

PROPOSAL = Word(
    "proposal",
    (
        Field("x", 10, "the centre, with 1 fraction bit"),
        Field("y", 9, "the centre, with 1 fraction bit"),
        Field("log_radius", 7, "of the outermost ring, with 4 fraction bits; at least 3.0"),
        Field("strength", 6, "a blob's rank; 0 for a region"),
    ),
)
REGION = Word(
    "region",
    (
        Field("touches_border", 1, "it has a pixel in an outermost row or column"),
        Field("is_smooth", 1, "its magnitudes are below the threshold"),
        Field("area", 17, "in pixels, including its holes"),
    ),
)
ANCHOR_HEADER = Word(
    "anchor_header",
    (
        Field("min_log_radius", 7, "of a proposal that may match the anchor"),
        Field("max_log_radius", 7, "inclusive"),
    ),
)
MATCH = Word(
    "match",
    (
        Field("anchor", 16, "the index of the anchor in the job"),
        Field("rotation", ROTATION_BITS, "the angle is this plus one half, in 32nds of a turn"),
        Field("correlation", 11, "0 if there is no match"),
    ),
)
POINT = Word(
    "point",
    (
        Field("x", 10, "from the centroid, with 7 fraction bits", signed=True),
        Field("y", 10, "from the centroid, with 7 fraction bits", signed=True),
        Field("direction", POINT_DIRECTION_BITS, "of the gradient"),
        Field("magnitude", MAGNITUDE_BITS, "of the gradient at an interior point"),
        Field("is_contour", 1, "the edge point's gradient may also have the opposite direction"),
    ),
)
GAINS = Word(
    "gains",
    tuple(
        Field(name, 8, "the correction for an edge's offset of one pixel", signed=True)
        for name in ("x", "y", "angle", "log_radius")
    ),
)
WEIGHTS = Word(
    "weights",
    (
        Field("descriptor", 5, "the weight of a sample of this magnitude in a descriptor"),
        Field("edge", 5, "its weight in the agreement of an edge point"),
        Field("interior", 5, "its amplitude in the comparison of interior points"),
    ),
)


def pack_words(layout: Word, **columns: Ints | Mask | int) -> Ints:
    """Return an array of words from an array for each field. Other fields are 0."""
    words = np.zeros(np.broadcast(*columns.values()).shape, np.int64)
    for field, offset in layout.get_field_offsets().items():
        values = np.asarray(columns.get(field.name, 0), np.int64)
        if ((values < field.minimum) | (values > field.maximum)).any():
            raise ValueError(
                f"{layout.name}.{field.name} must be {field.minimum} to {field.maximum}, "
                f"not {values.min()} to {values.max()}"
            )
        words |= values % (1 << field.width) << offset
    return words


def unpack_words(layout: Word, words: Ints) -> dict[str, Ints]:
    """Return an array for each field of an array of words."""
    return {
        field.name: sign_extend(words >> offset, field.width)
        if field.signed
        else words >> offset & field.maximum
        for field, offset in layout.get_field_offsets().items()
    }
