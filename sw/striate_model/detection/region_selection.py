"""The regions that become proposals, and those that are listed as unknown objects."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..fixed import Ints
from .geometry import (
    HALF_HEIGHT,
    HALF_WIDTH,
    LOG_FRACTION,
    POSITION_FRACTION,
    Pose,
    compute_length,
    encode_logarithm,
)
from .noise import NoiseProfile
from .regions import OUTER_RADIUS_LOG
from .result import SceneObject
from .template import MIN_RADIUS
from .words import (
    PROPOSAL,
    PROPOSAL_LOG_FRACTION,
    PROPOSAL_POSITION_FRACTION,
    REGION,
    unpack_words,
)

MAX_REGION_AREA = HALF_WIDTH * HALF_HEIGHT // 2
MAX_ENCLOSED_REGIONS = 64
FIRST_ENCLOSED_REGIONS = 8
"""The number of enclosed regions that are proposals even in clutter."""
MAX_SMOOTH_REGIONS = 25
MAX_BORDER_AREA = HALF_WIDTH * HALF_HEIGHT // 5
"""The background is not plain if the edges that reach the border, with their holes, cover more."""
MAX_FAINT_AREA = HALF_WIDTH * HALF_HEIGHT // 13
"""Nor is it if the faint threshold adds more to the area of the edges and their holes."""
MIN_UNKNOWN_AREA = 120
MIN_UNKNOWN_LOG_RADIUS = encode_logarithm(MIN_RADIUS)
MIN_SOLIDITY = 2
"""The area of an unknown object with no sharp outline, in squared RMS radii. A disc has 6.3."""
GROUP_LOG_RATIO = encode_logarithm(1.2)
"""Regions whose radii have this ratio may be a group and its member, or an object and its part."""


class RegionLists(NamedTuple):
    """Each row is a REGION and its PROPOSAL, and each list is in descending order of those."""

    enclosed: Ints
    smooth: Ints
    faint_smooth: Ints
    sharp_enclosed: Ints | None
    """None unless the background is plain. These exclude shadows and creases."""

    def list_proposals(self) -> Ints:
        first, others = np.split(self.enclosed, [FIRST_ENCLOSED_REGIONS])
        lists = [first, self.smooth, self.faint_smooth]
        if self.sharp_enclosed is not None:
            lists += [self.sharp_enclosed, others]
        return np.concatenate(lists)[:, 1]


def get_proposal_pose(proposals: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each proposal's x, y and logarithmic outer radius in the formats of a Pose."""
    fields = unpack_words(PROPOSAL, proposals)
    shift = POSITION_FRACTION - PROPOSAL_POSITION_FRACTION
    log_radius = fields["log_radius"] << LOG_FRACTION - PROPOSAL_LOG_FRACTION
    return fields["x"] << shift, fields["y"] << shift, log_radius


def _select_largest(found: tuple[Ints, Ints], is_smooth: bool, count: int) -> Ints:
    fields = unpack_words(REGION, found[0])
    rows = np.column_stack(found)
    rows = rows[(fields["is_smooth"] == is_smooth) & (fields["area"] <= MAX_REGION_AREA)]
    order: Ints = np.lexsort(rows.T[::-1])
    largest: Ints = rows[order[::-1][:count]]
    return largest


def _sum_edge_areas(found: tuple[Ints, Ints]) -> tuple[int, int]:
    """Return the area of the enclosed regions, and that of those that touch the border."""
    fields = unpack_words(REGION, found[0])
    areas = fields["area"] * (1 - fields["is_smooth"])
    return int(areas.sum()), int(areas @ fields["touches_border"])


def select_regions(
    propose_regions: Callable[[int], tuple[Ints, Ints]], profile: NoiseProfile
) -> RegionLists:
    found = propose_regions(profile.edge_threshold)
    faint = propose_regions(profile.faint_edge_threshold)
    area, border_area = _sum_edge_areas(found)
    sharp_enclosed = None
    if border_area <= MAX_BORDER_AREA and _sum_edge_areas(faint)[0] - area <= MAX_FAINT_AREA:
        sharp = propose_regions(profile.sharp_edge_threshold)
        sharp_enclosed = _select_largest(sharp, False, MAX_ENCLOSED_REGIONS)
    return RegionLists(
        _select_largest(found, False, MAX_ENCLOSED_REGIONS),
        _select_largest(found, True, MAX_SMOOTH_REGIONS),
        _select_largest(faint, True, MAX_SMOOTH_REGIONS),
        sharp_enclosed,
    )


def _is_explained(region: Pose, known: Pose) -> bool:
    """Return whether the region is the object, a part of it, or a group that includes it."""
    distance = max(abs(region.x - known.x), abs(region.y - known.y))
    radius = int(compute_length(np.array(max(region.log_radius, known.log_radius))))
    is_similar = abs(region.log_radius - known.log_radius) < GROUP_LOG_RATIO
    return distance < (radius >> 1 if is_similar else radius + (radius >> 2))


def _locate_object(row: Ints, min_solidity: int) -> Pose | None:
    """Return the pose of an enclosed region, if it could be a whole object."""
    fields = REGION.unpack_fields(int(row[0]))
    x, y, log_radius = map(int, get_proposal_pose(row[1]))
    log_radius -= OUTER_RADIUS_LOG
    if fields["touches_border"] or log_radius < MIN_UNKNOWN_LOG_RADIUS:
        return None
    radius = int(compute_length(np.array(log_radius))) >> POSITION_FRACTION
    is_large_enough = fields["area"] >= max(MIN_UNKNOWN_AREA, min_solidity * radius**2)
    return Pose(x, y, 0, log_radius) if is_large_enough else None


def list_unknown_objects(
    regions: RegionLists, objects: list[SceneObject], is_covered: Callable[[Pose], bool]
) -> list[SceneObject]:
    """Return the enclosed regions on a plain background that no other object explains."""
    if regions.sharp_enclosed is None:
        return []
    poses = [
        *(_locate_object(row, MIN_SOLIDITY) for row in regions.enclosed),
        *(_locate_object(row, 0) for row in regions.sharp_enclosed),
    ]
    unknown: list[SceneObject] = []
    for pose in filter(None, poses):
        is_explained = any(_is_explained(pose, other.pose) for other in objects + unknown)
        if not is_explained and not is_covered(pose):
            unknown.append(SceneObject(None, pose, 0))
    return unknown
