"""The accept or reject decision, from the verified candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..settings import Kind
from .descriptor import EntryTable
from .normalisation import NO_CHROMA, Measurement
from .shortlist import DISTANCE_FRACTION

MAX_DISTANCE = (1 << DISTANCE_FRACTION) - 1
RATIO_FRACTION = 8
SCALE_FRACTION = 12
SCALE_WIDTH = 20


@dataclass(frozen=True)
class Candidate:
    """A shortlisted entry after verification."""

    entry: int
    angle: int
    """The clockwise angle from the entry to the query, in steps of 1 / ANGLE_COUNT rotations."""
    distance: int


@dataclass(frozen=True)
class DecisionRule:
    """The thresholds that do not depend on the entry."""

    max_ratio: int
    """The largest accepted ratio of the nearest entry's distance to that of the nearest other
    label, with RATIO_FRACTION fraction bits."""
    min_overlap: int | None = None
    """If given, the nearest entry's signature overlap is the only test."""


@dataclass(frozen=True)
class Decision:
    is_accepted: bool
    entry: int
    """The candidate with the smallest distance. With no candidates, the fields are undefined."""
    angle: int
    scale: int
    """The query's radius over the entry's, with SCALE_FRACTION fraction bits."""
    distance: int
    max_distance: int
    """The largest `distance` that would have been accepted."""


def convert_to_match(distance: int) -> float:
    """Return the similarity that results report: 1 for no distance, and about 0 for the largest."""
    return 1 - distance / (1 << DISTANCE_FRACTION)


def combine_distances(whole: int, central: int, colour: int) -> int:
    """Return a candidate's distance, from its `whole` and `central` mismatches and its `colour`.

    The outline dominates `whole`, so a much larger `central` indicates different surface markings,
    and is penalised.
    """
    excess = max(central - whole, 0)
    return min(whole + (excess >> 1) + 4 * max(excess - (whole >> 1), 0) + colour, MAX_DISTANCE)


def decide_query(
    query: Measurement,
    candidates: Sequence[Candidate],
    overlaps: Sequence[int],
    entries: EntryTable,
    rule: DecisionRule,
) -> Decision:
    """Accept or reject the nearest of `candidates`. `overlaps` has a value per row of `entries`."""
    nearest = min(candidates, key=lambda candidate: candidate.distance)
    label_id = entries.label_ids[nearest.entry]
    runner_up_distance = min(
        (other.distance for other in candidates if entries.label_ids[other.entry] != label_id),
        default=MAX_DISTANCE,
    )
    max_distance = min(
        int(entries.max_distances[nearest.entry, int(query.colour.blue == NO_CHROMA)]),
        runner_up_distance * rule.max_ratio >> RATIO_FRACTION,
    )
    if rule.min_overlap is None:
        is_near = nearest.distance <= max_distance
    else:
        is_near = bool(overlaps[nearest.entry] >= rule.min_overlap)
    scale = (query.radius << SCALE_FRACTION) // max(int(entries.radii[nearest.entry]), 1)
    return Decision(
        is_near and query.kind is not Kind.BLANK,
        nearest.entry,
        nearest.angle,
        min(scale, (1 << SCALE_WIDTH) - 1),
        nearest.distance,
        max_distance,
    )
