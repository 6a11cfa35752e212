"""What the detector stores for each gallery entry, and the tables that it searches."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..fixed import Floats, Ints, Nibbles
from .descriptor import DESCRIPTOR_SHAPE
from .geometry import LOG_FRACTION, encode_logarithm
from .matcher import MAX_ANCHORS
from .verification import EDGE_POINT_COUNT, INTERIOR_POINT_COUNT
from .words import ANCHOR_HEADER, PROPOSAL_LOG_FRACTION, pack_words

MIN_RADIUS = 8
MAX_RADIUS = 110
"""The range of an object's RMS radius, in pixels of the half-size frame."""
MAX_OBJECT_LOG_RADIUS = encode_logarithm(MAX_RADIUS)
AREA_GRID_SHIFT = 3
"""The interval between area points is the RMS radius, shifted right by this."""
SIZE_COUNT = 4
SIZE_LOG_STEP = 1 << LOG_FRACTION - 1
FIRST_SIZE_LOG_RADIUS = encode_logarithm(10)
"""A template has points for SIZE_COUNT radii, in the pixels of the level that is sampled."""
ANCHOR = np.dtype(
    [
        ("kind", "<i2"),
        ("log_radius", "<i2"),
        ("log_distance", "<i2"),
        ("angle", "<i2"),
        ("descriptor", "i1", DESCRIPTOR_SHAPE),
    ]
)
"""A proposal that recurs on an object. `log_radius` is its outer radius, and `log_distance` and
`angle` are its offset from the centroid. The unit of both lengths is the object's RMS radius."""


class ProposalKind(IntEnum):
    REGION = 0
    BLOB = 1


@dataclass(frozen=True, eq=False)
class Template:
    centre: tuple[float, float]
    radius: float
    """The centroid and the RMS radius in the entry's frame, whose pixel centres are at integers."""
    outline: Floats
    """The x and the y of each vertex of a closed polygon, from the centroid, in RMS radii."""
    min_log_radius: int
    """The smallest size at which the object is wide enough to be verified."""
    edges: Ints
    """Indexed [size, point, POINT or GAINS]."""
    interiors: Ints
    """A POINT, indexed [size, point]."""
    area_points: Ints
    """A POINT for each node of a grid over the object. Only the positions are used."""
    anchors: np.ndarray
    """An array of ANCHOR."""


class AnchorTable(NamedTuple):
    """The anchors of one ProposalKind."""

    template_indices: Ints
    headers: Ints
    anchors: np.ndarray

    @property
    def descriptors(self) -> Nibbles:
        return self.anchors["descriptor"]


def _make_anchor_table(templates: Sequence[Template], kind: ProposalKind) -> AnchorTable:
    groups = [template.anchors[template.anchors["kind"] == kind] for template in templates]
    anchors = np.concatenate([np.zeros(0, ANCHOR), *groups])
    if len(anchors) > MAX_ANCHORS:
        raise InputError(
            f"the detector searches at most {MAX_ANCHORS} anchors, "
            f"but these {len(templates)} entries have {len(anchors)}"
        )
    indices = np.repeat(np.arange(len(templates)), [len(group) for group in groups])
    smallest = np.array([template.min_log_radius for template in templates], np.int64)[indices]
    shift = LOG_FRACTION - PROPOSAL_LOG_FRACTION
    lower = -(-smallest - anchors["log_radius"] >> shift)
    upper = MAX_OBJECT_LOG_RADIUS + anchors["log_radius"] >> shift
    limit = ANCHOR_HEADER.fields[0].maximum
    headers = pack_words(
        ANCHOR_HEADER, min_log_radius=lower.clip(0, limit), max_log_radius=upper.clip(0, limit)
    )
    return AnchorTable(indices, headers, anchors)


@dataclass(frozen=True, eq=False)
class TemplateTable:
    templates: Sequence[Template]
    edges: Ints
    interiors: Ints
    anchor_tables: tuple[AnchorTable, ...]
    """Indexed by ProposalKind."""

    @classmethod
    def from_templates(cls, templates: Sequence[Template]) -> TemplateTable:
        edges = np.array([template.edges for template in templates], np.int64)
        interiors = np.array([template.interiors for template in templates], np.int64)
        return cls(
            templates,
            edges.reshape(-1, SIZE_COUNT, EDGE_POINT_COUNT, 2),
            interiors.reshape(-1, SIZE_COUNT, INTERIOR_POINT_COUNT),
            tuple(_make_anchor_table(templates, kind) for kind in ProposalKind),
        )
