"""The score of a verified pose.

It is the logit of a logistic regression, scaled so that MIN_SCORE is even odds. A flat part is
judged mostly by its edges, and a textured object mostly by its interior.
"""

from typing import NamedTuple

import numpy as np

from ..fixed import quantise_values
from .geometry import LOG_FRACTION
from .noise import MAX_WEIGHT
from .result import SCORE_FRACTION
from .template import MAX_OBJECT_LOG_RADIUS, Template
from .verification import AGREEMENT_FRACTION, EDGE_POINT_COUNT, INTERIOR_POINT_COUNT
from .words import POINT, POINT_DIRECTION_BITS, unpack_words

FULL_SCORE = 1 << SCORE_FRACTION
MIN_SCORE = FULL_SCORE // 2
FULL_AGREEMENT = MAX_WEIGHT << AGREEMENT_FRACTION
FULL_ENERGY = MAX_WEIGHT**2
ENERGY_FLOOR = FULL_ENERGY // 5
"""Added for each interior point, so that two flat interiors agree despite their noise."""
MIN_EDGE_DIVISOR = EDGE_POINT_COUNT * 7 // 10
"""Edge points that are outside the frame or covered count as mismatches below this number."""
MIN_INTERIOR_COUNT = INTERIOR_POINT_COUNT * 11 // 20
MAX_SIZE_MARGIN = 1 << LOG_FRACTION
_TYPICAL_AREA_POINT_COUNT = 300
_MIN_AREA_POINT_COUNT = 40


class Shape(NamedTuple):
    """The properties of a template that affect its score, with SCORE_FRACTION fraction bits."""

    elongation: int
    """From 0 to 1, for edges that are all parallel. Such a template matches any pair of lines."""
    bulk: int
    """The logarithm of the area at a fixed radius. A thin object's interior is little evidence."""


class Evidence(NamedTuple):
    """The terms of the score, with SCORE_FRACTION fraction bits."""

    edges: int
    interior: int
    texture: int
    textured_edges: int
    elongation: int
    bulk: int
    bulky_interior: int
    size_margin: int
    """The logarithm of the size over the template's minimum. A small shape matches by chance."""
    visible_edges: int
    constant: int = FULL_SCORE


SCORE_WEIGHTS = Evidence(188, 150, 88, -108, -108, -45, 51, 26, 44, -301)
"""With SCORE_FRACTION fraction bits. The score changes by 1 for 32 units of the logit."""


def measure_shape(template: Template) -> Shape:
    directions = unpack_words(POINT, template.edges[-1, :, 0])["direction"]
    orientations = np.exp(4j * np.pi * directions / 2**POINT_DIRECTION_BITS)
    area = max(len(template.area_points), _MIN_AREA_POINT_COUNT) / _TYPICAL_AREA_POINT_COUNT
    values = np.array([abs(orientations.mean()) ** 2, np.log2(area)])
    return Shape(*quantise_values(values, SCORE_FRACTION).tolist())


def compute_evidence(template: Template, log_radius: int, sums: list[int]) -> Evidence | None:
    """Return None if too little is visible, or if the size is out of range.

    `sums` are the fields of a Verification that follow `poses`.
    """
    agreement, edge_count, interior_count, expected, actual, cross = sums
    size_margin = log_radius - template.min_log_radius
    if interior_count < MIN_INTERIOR_COUNT or size_margin < 0 or log_radius > MAX_OBJECT_LOG_RADIUS:
        return None
    edges = (agreement << SCORE_FRACTION) // (max(edge_count, MIN_EDGE_DIVISOR) * FULL_AGREEMENT)
    floor = ENERGY_FLOOR * interior_count
    shared = max((cross >> AGREEMENT_FRACTION - 1) + floor, 0)
    interior = (shared << SCORE_FRACTION) // (expected + actual + floor)
    texture = (expected << SCORE_FRACTION) // (interior_count * FULL_ENERGY)
    shape = measure_shape(template)
    return Evidence(
        edges,
        interior,
        texture,
        texture * edges >> SCORE_FRACTION,
        shape.elongation,
        shape.bulk,
        shape.bulk * interior >> SCORE_FRACTION,
        min(size_margin, MAX_SIZE_MARGIN) << SCORE_FRACTION >> LOG_FRACTION,
        (edge_count << SCORE_FRACTION) // EDGE_POINT_COUNT,
    )


def compute_score(evidence: Evidence) -> int:
    total = sum(term * weight for term, weight in zip(evidence, SCORE_WEIGHTS, strict=True))
    return min(max(MIN_SCORE + (total >> SCORE_FRACTION), 0), FULL_SCORE)
