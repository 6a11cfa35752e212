"""The order of the detector's jobs, and the selection of their results, as in the firmware.

A round describes some proposals, matches them with the anchors, and verifies the best matches in
batches. After each batch, the confident poses are accepted and cover their cells, so that later
jobs ignore those objects. The other poses that reach MIN_SCORE are accepted after the last round.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..fixed import Ints
from .geometry import (
    ANGLE_BITS,
    HALF_HEIGHT,
    HALF_WIDTH,
    LOG_FRACTION,
    POSITION_FRACTION,
    Pose,
    compute_length,
    compute_vector,
    encode_logarithm,
)
from .matcher import MAX_DESCRIPTORS
from .noise import select_profile
from .pyramid import select_level
from .region_selection import get_proposal_pose, list_unknown_objects, select_regions
from .result import MAX_OBJECTS, SceneObject
from .scoring import FULL_AGREEMENT, FULL_SCORE, MIN_SCORE, compute_evidence, compute_score
from .stages import Stages
from .template import (
    AREA_GRID_SHIFT,
    FIRST_SIZE_LOG_RADIUS,
    SIZE_COUNT,
    SIZE_LOG_STEP,
    AnchorTable,
    ProposalKind,
    TemplateTable,
)
from .verification import EDGE_POINT_COUNT, transform_points
from .words import MATCH, POINT, POINT_FRACTION, PROPOSAL, ROTATION_BITS, unpack_words

MAX_BLOBS = 1024
"""Blobs after this many, in the order in which they are found, are ignored."""
REGION_VERIFICATIONS = 64
BLOB_VERIFICATIONS = 80
"""The verifications in a round, to which each accepted object adds EXTRA_VERIFICATIONS."""
EXTRA_VERIFICATIONS = 2
BATCH_SIZE = 16
MAX_ROUNDS = 4
REPEAT_OBJECT_COUNT = 9
"""Another round of blobs follows one that accepts this many objects."""
CORRELATION_RANK_SHIFT = 3
"""Matches are ranked by their correlations without this many low bits."""
MIN_AGREEMENT = EDGE_POINT_COUNT * FULL_AGREEMENT * 2 // 5
CONFIDENT_SCORE = FULL_SCORE * 5 // 8
MAX_DEFERRED = 64
MAX_OVERLAP_PERCENT = 45
DUPLICATE_DISTANCE_SHIFT = 3
DUPLICATE_ANGLE = (1 << ANGLE_BITS) // 40
DUPLICATE_LOG_RADIUS = encode_logarithm(1.15)
"""A hypothesis is skipped if it is this close to an earlier one for the same template."""
LEVEL_LOG_LIMIT = FIRST_SIZE_LOG_RADIUS + SIZE_COUNT * SIZE_LOG_STEP - SIZE_LOG_STEP // 2
COVER_LOG_LIMIT = encode_logarithm(22)
"""From this radius, the area points are too sparse to mark every cell, so they are repeated."""
MAX_COVER_SHIFT = 2


class Hypothesis(NamedTuple):
    template_index: int
    pose: Pose


def _make_hypotheses(proposals: Ints, matches: Ints, table: AnchorTable) -> list[Hypothesis]:
    """Return the pose that each match implies, best first, if its centre is in the frame."""
    fields = unpack_words(MATCH, matches.ravel())
    order = np.argsort(-(fields["correlation"] >> CORRELATION_RANK_SHIFT), kind="stable")
    order = order[fields["correlation"][order] > 0]
    anchor_indices = fields["anchor"][order]
    anchors = table.anchors[anchor_indices]
    x, y, log_radius = get_proposal_pose(proposals[order // matches.shape[1]])
    log_radius = log_radius - anchors["log_radius"]
    angle = 2 * fields["rotation"][order] + 1 << ANGLE_BITS - ROTATION_BITS - 1
    offset_x, offset_y = compute_vector(
        np.maximum(log_radius + anchors["log_distance"], 0), angle + anchors["angle"]
    )
    rows = zip(
        table.template_indices[anchor_indices].tolist(),
        np.column_stack([x - offset_x, y - offset_y, angle, log_radius]).tolist(),
        strict=True,
    )
    return [
        Hypothesis(index, Pose(*pose))
        for index, pose in rows
        if 0 <= pose[0] >> POSITION_FRACTION < HALF_WIDTH
        and 0 <= pose[1] >> POSITION_FRACTION < HALF_HEIGHT
    ]


def _is_duplicate(hypothesis: Hypothesis, earlier: Hypothesis) -> bool:
    if hypothesis.template_index != earlier.template_index:
        return False
    x, y, angle, log_radius = (
        abs(a - b) for a, b in zip(hypothesis.pose, earlier.pose, strict=True)
    )
    radius = compute_length(np.array(hypothesis.pose.log_radius))
    return bool(
        log_radius < DUPLICATE_LOG_RADIUS
        and min(angle, (1 << ANGLE_BITS) - angle) < DUPLICATE_ANGLE
        and max(x, y) < radius >> DUPLICATE_DISTANCE_SHIFT
    )


class Search:
    """The state of the search of one frame."""

    def __init__(self, stages: Stages, table: TemplateTable) -> None:
        self._stages = stages
        self._table = table
        self._profile = select_profile(stages.count_noisy_pixels())
        self._objects: list[SceneObject] = []
        self._deferred: list[SceneObject] = []

    def _is_covered(self, pose: Pose) -> bool:
        return bool(self._stages.get_coverage(np.array(pose.x), np.array(pose.y)))

    def _verify_batch(self, batch: list[Hypothesis]) -> list[SceneObject]:
        """Return the refined poses that reach MIN_SCORE."""
        indices, poses = (np.array(column) for column in zip(*batch, strict=True))
        levels = select_level(poses[:, 3], LEVEL_LOG_LIMIT)
        sizes = poses[:, 3] - (levels << LOG_FRACTION) - FIRST_SIZE_LOG_RADIUS + SIZE_LOG_STEP // 2
        rows = (indices, (sizes // SIZE_LOG_STEP).clip(0, SIZE_COUNT - 1))
        table = self._table
        result = self._stages.verify_poses(
            poses, levels, table.edges[rows], table.interiors[rows], self._profile, MIN_AGREEMENT
        )
        candidates = []
        for index, *fields in np.column_stack([indices, *result]).tolist():
            pose = Pose(*fields[:4])
            if evidence := compute_evidence(table.templates[index], pose.log_radius, fields[4:]):
                candidates.append(SceneObject(index, pose, compute_score(evidence)))
        return [candidate for candidate in candidates if candidate.score >= MIN_SCORE]

    def _locate_area(self, template_index: int, poses: list[Pose]) -> tuple[Ints, Ints]:
        points = unpack_words(POINT, self._table.templates[template_index].area_points)
        return transform_points(np.array(poses), points["x"], points["y"], POINT_FRACTION)

    def _cover_object(self, template_index: int, pose: Pose) -> None:
        shift = min(int(select_level(np.array(pose.log_radius), COVER_LOG_LIMIT)), MAX_COVER_SHIFT)
        log_half_step = max(pose.log_radius - (AREA_GRID_SHIFT + shift + 1 << LOG_FRACTION), 0)
        cosine, sine = map(int, compute_vector(np.array(log_half_step), np.array(pose.angle)))
        offsets = range(1 - (1 << shift), 1 << shift, 2)
        poses = [
            pose._replace(x=pose.x + cosine * u - sine * v, y=pose.y + sine * u + cosine * v)
            for u in offsets
            for v in offsets
        ]
        self._stages.cover_cells(*self._locate_area(template_index, poses))

    def _accept_candidates(self, candidates: list[SceneObject]) -> None:
        """Accept each candidate, best first, unless accepted objects cover too much of it."""
        for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
            index, pose, _ = candidate
            assert index is not None
            is_covered = self._stages.get_coverage(*self._locate_area(index, [pose]))
            is_distinct = 100 * is_covered.sum() < MAX_OVERLAP_PERCENT * is_covered.size
            if is_distinct and len(self._objects) < MAX_OBJECTS:
                self._objects.append(candidate)
                self._cover_object(index, pose)

    def _filter_hypotheses(self, hypotheses: list[Hypothesis]) -> Iterator[Hypothesis]:
        """Yield those that are new, and are not covered at the time when they are requested."""
        yielded: list[Hypothesis] = []
        for hypothesis in hypotheses:
            if not self._is_covered(hypothesis.pose) and not any(
                _is_duplicate(hypothesis, earlier) for earlier in yielded
            ):
                yielded.append(hypothesis)
                yield hypothesis

    def _run_round(self, proposals: Ints, anchors: AnchorTable, verification_count: int) -> None:
        matches = self._stages.match_proposals(proposals, anchors, self._profile)
        hypotheses = self._filter_hypotheses(_make_hypotheses(proposals, matches, anchors))
        while batch := list(islice(hypotheses, min(BATCH_SIZE, verification_count))):
            candidates = self._verify_batch(batch)
            previous_count = len(self._objects)
            self._accept_candidates([item for item in candidates if item.score >= CONFIDENT_SCORE])
            self._deferred += [item for item in candidates if item.score < CONFIDENT_SCORE]
            del self._deferred[MAX_DEFERRED:]
            accepted_count = len(self._objects) - previous_count
            verification_count += EXTRA_VERIFICATIONS * accepted_count - len(batch)

    def _search_proposals(
        self, proposals: Ints, kind: ProposalKind, verification_count: int
    ) -> None:
        anchors = self._table.anchor_tables[kind]
        for _ in range(MAX_ROUNDS):
            x, y, _ = get_proposal_pose(proposals)
            proposals = proposals[~self._stages.get_coverage(x, y)]
            if not len(proposals) or not len(anchors.headers):
                return
            previous_count = len(self._objects)
            self._run_round(proposals[:MAX_DESCRIPTORS], anchors, verification_count)
            proposals = proposals[MAX_DESCRIPTORS:]
            accepted_count = len(self._objects) - previous_count
            if kind is ProposalKind.BLOB and accepted_count < REPEAT_OBJECT_COUNT:
                return

    def find_objects(self) -> list[SceneObject]:
        regions = select_regions(self._stages.propose_regions, self._profile)
        self._search_proposals(regions.list_proposals(), ProposalKind.REGION, REGION_VERIFICATIONS)
        blobs = self._stages.propose_blobs()[:MAX_BLOBS]
        order = np.argsort(-unpack_words(PROPOSAL, blobs)["strength"], kind="stable")
        self._search_proposals(blobs[order], ProposalKind.BLOB, BLOB_VERIFICATIONS)
        self._accept_candidates(self._deferred)
        unknown = list_unknown_objects(regions, self._objects, self._is_covered)
        return (self._objects + unknown)[:MAX_OBJECTS]


def detect_objects(stages: Stages, table: TemplateTable) -> list[SceneObject]:
    """Return the objects in the order of their acceptance, and then the unknown ones."""
    return Search(stages, table).find_objects()
