"""Verification: a template's edges are aligned with the frame's, and its interior is compared.

Each pass searches along the normal of each edge point, at pairs of taps on its two sides. The best
tap pulls the point towards it, and the point's GAINS convert that pull into a correction of the
pose. They are a row of the least-squares solution, which depends only on the template.
"""

from typing import NamedTuple

import numpy as np

from ..fixed import Floats, Ints, quantise_values, round_shift, sample_unit_circle, saturate_signed
from .geometry import ANGLE_BITS, LOG_FRACTION, POSITION_FRACTION, compute_vector
from .gradients import DIRECTION_BITS, MAGNITUDES_PER_OCTAVE, decode_magnitude
from .pyramid import GradientPyramid
from .words import (
    GAIN_FRACTION,
    GAINS,
    POINT,
    POINT_DIRECTION_BITS,
    POINT_FRACTION,
    WEIGHTS,
    unpack_words,
)

EDGE_POINT_COUNT = 96
INTERIOR_POINT_COUNT = 256
STRIDE_FRACTION = 2
CORRECTION_FRACTION = POINT_FRACTION + 2
"""Fraction bits of a correction of the position, whose unit is the object's RMS radius."""
CORRECTION_BITS = 10
"""Each correction saturates to this signed width."""
MIN_POSE_LOG_RADIUS = 2 << LOG_FRACTION
MAX_POSE_LOG_RADIUS = (7 << LOG_FRACTION) - 1
POSITION_BITS = 18
"""The signed width that holds every position, if a job starts less than 128 pixels outside."""


class Pass(NamedTuple):
    point_count: int
    """It uses the first edge points, which are spread over the whole object."""
    pair_count: int
    stride: int
    """The interval between taps in the level's pixels, with STRIDE_FRACTION fraction bits."""
    gain: int
    """The factor of the correction, with STRIDE_FRACTION fraction bits."""


PASSES = (
    Pass(48, 4, 7, 14),
    Pass(48, 4, 6, 12),
    Pass(96, 3, 4, 4),
    Pass(96, 3, 4, 4),
    Pass(96, 3, 3, 3),
    Pass(96, 3, 2, 2),
    Pass(96, 2, 2, 2),
)
SCREENING_PASS_INDEX = 2
"""A job ends after this pass if its `edge_agreement` is below the job's minimum."""
AGREEMENT_PAIR_COUNT = 2
"""The number of inner pairs of taps of which the best gives a point's agreement."""


def compute_agreements(errors: Floats) -> Floats:
    """Return the agreement, from 0 to 1, for each angle between a gradient and a normal."""
    return np.asarray(np.cos(2 * np.minimum(errors, np.pi / 4)) ** 4)


def compute_pull_weights(slopes: Floats) -> Floats:
    """Return the weight, from 0 to 1, of an edge with each slope in grey levels per pixel."""
    return slopes / (slopes + 3)


_DIRECTION_COUNT = 1 << POINT_DIRECTION_BITS
NORMAL_COSINES, NORMAL_SINES = sample_unit_circle(_DIRECTION_COUNT, POSITION_FRACTION)
_ERRORS = np.arange(_DIRECTION_COUNT // 2 + 1) * 2 * np.pi / _DIRECTION_COUNT
RESPONSES_PER_MAGNITUDE = 2
MAX_RESPONSE = 31
ERROR_PENALTIES = quantise_values(
    -RESPONSES_PER_MAGNITUDE
    * MAGNITUDES_PER_OCTAVE
    * np.log2(np.maximum(np.cos(_ERRORS) - np.sin(_ERRORS), 1e-9)),
    0,
).clip(0, MAX_RESPONSE)
"""A tap's response is twice its magnitude, less this and TAP_PENALTIES, and at least 0. This and
the next two tables are indexed by the absolute difference between two directions."""
AGREEMENT_FRACTION = 4
ERROR_AGREEMENTS = quantise_values(compute_agreements(_ERRORS), AGREEMENT_FRACTION)
ERROR_COSINES = quantise_values(np.cos(_ERRORS), AGREEMENT_FRACTION)
TAP_PENALTIES = np.array([0, 1, 4, 8])
TAP_PULL_FRACTION = 3
TAP_PULLS = np.array([4, 10, 14, 15])
"""Each tap's distance in strides, reduced for the outer taps, which are more often wrong."""
RESPONSE_WEIGHT_FRACTION = 4
_SLOPES = decode_magnitude(np.arange(MAX_RESPONSE + 1) / RESPONSES_PER_MAGNITUDE)
RESPONSE_WEIGHTS = quantise_values(compute_pull_weights(_SLOPES), RESPONSE_WEIGHT_FRACTION)
CORRECTION_SHIFT = GAIN_FRACTION + TAP_PULL_FRACTION + RESPONSE_WEIGHT_FRACTION + STRIDE_FRACTION


class Verification(NamedTuple):
    """One row per job. The sums are of the last pass that ran, and include only visible points."""

    poses: Ints
    """The fields of a `Pose`."""
    edge_agreement: Ints
    edge_count: Ints
    interior_count: Ints
    """This and the next three are 0 for a job that ended early."""
    expected_energy: Ints
    actual_energy: Ints
    cross_energy: Ints
    """It has AGREEMENT_FRACTION more fraction bits than the other two."""


def transform_points(poses: Ints, x: Ints, y: Ints, fraction: int) -> tuple[Ints, Ints]:
    """Return the positions in the frame of a row of template coordinates for each pose."""
    centre_x, centre_y, angle, log_radius = poses.T[..., None]
    cosine, sine = compute_vector(log_radius, angle)
    return (
        centre_x + round_shift(cosine * x - sine * y, fraction),
        centre_y + round_shift(sine * x + cosine * y, fraction),
    )


def _rotate_directions(poses: Ints, directions: Ints) -> Ints:
    rotations = round_shift(poses[:, 2:3], ANGLE_BITS - POINT_DIRECTION_BITS)
    return (directions + rotations) & _DIRECTION_COUNT - 1


def _compute_errors(sampled_directions: Ints, expected_directions: Ints) -> Ints:
    difference = (sampled_directions << POINT_DIRECTION_BITS - DIRECTION_BITS) - expected_directions
    half_turn = _DIRECTION_COUNT // 2
    return np.asarray(np.abs((difference + half_turn & _DIRECTION_COUNT - 1) - half_turn))


def _correct_poses(poses: Ints, pulls: Ints, gains: Ints, step: Pass) -> Ints:
    sums = np.column_stack([(pulls * row).sum(1) for row in unpack_words(GAINS, gains).values()])
    corrections = saturate_signed(round_shift(sums * step.gain, CORRECTION_SHIFT), CORRECTION_BITS)
    x, y = transform_points(poses, corrections[:, :1], corrections[:, 1:2], CORRECTION_FRACTION)
    angle, log_radius = (poses[:, 2:] + corrections[:, 2:]).T
    log_radius = log_radius.clip(MIN_POSE_LOG_RADIUS, MAX_POSE_LOG_RADIUS)
    return np.column_stack([x, y, angle % (1 << ANGLE_BITS), log_radius])


def _align_edges(
    pyramid: GradientPyramid, poses: Ints, levels: Ints, edges: Ints, weights: Ints, step: Pass
) -> tuple[Ints, Ints, Ints]:
    """Run one pass. Return the poses, the agreements, and the counts of visible points."""
    points = unpack_words(POINT, edges[:, : step.point_count, 0])
    directions = _rotate_directions(poses, points["direction"])
    positions = transform_points(poses, points["x"], points["y"], POINT_FRACTION)
    # The arrays of taps are indexed [forwards or backwards, pair, job, point].
    half_strides = np.outer([1, -1], 2 * np.arange(step.pair_count) + 1)[..., None, None]
    x, y = (
        position + half_strides * (table[directions] * step.stride << levels >> STRIDE_FRACTION + 1)
        for position, table in zip(positions, (NORMAL_COSINES, NORMAL_SINES), strict=True)
    )
    samples = pyramid.sample_gradients(x, y, levels)
    errors = _compute_errors(samples.direction, directions)
    errors = np.minimum(
        errors, _DIRECTION_COUNT - points["is_contour"] * _DIRECTION_COUNT // 2 - errors
    )
    responses = RESPONSES_PER_MAGNITUDE * samples.magnitude - ERROR_PENALTIES[errors]
    responses = (responses - TAP_PENALTIES[: step.pair_count, None, None]).clip(0)

    # On each side, the innermost of the best taps is used. Equal sides do not pull.
    forwards, backwards = responses.max(1)
    forward_pull, backward_pull = TAP_PULLS[responses.argmax(1)]
    pulls = (forwards > backwards) * forward_pull - (backwards > forwards) * backward_pull
    pulls *= RESPONSE_WEIGHTS[np.maximum(forwards, backwards)]
    inner = np.s_[:, :AGREEMENT_PAIR_COUNT]
    agreements = ERROR_AGREEMENTS[errors[inner]] * weights[samples.magnitude[inner]]
    is_visible = samples.is_visible[0, 0]
    return (
        _correct_poses(poses, pulls, edges[:, : step.point_count, 1], step),
        (agreements.max((0, 1)) * is_visible).sum(1),
        is_visible.sum(1),
    )


def _compare_interiors(
    pyramid: GradientPyramid, poses: Ints, levels: Ints, interiors: Ints, amplitudes: Ints
) -> list[Ints]:
    points = unpack_words(POINT, interiors)
    x, y = transform_points(poses, points["x"], points["y"], POINT_FRACTION)
    samples = pyramid.sample_gradients(x, y, levels)
    errors = _compute_errors(samples.direction, _rotate_directions(poses, points["direction"]))
    expected = amplitudes[points["magnitude"]] * samples.is_visible
    actual = amplitudes[samples.magnitude] * samples.is_visible
    terms = (samples.is_visible, expected**2, actual**2, expected * actual * ERROR_COSINES[errors])
    return [term.sum(1) for term in terms]


def verify_poses(
    pyramid: GradientPyramid,
    poses: Ints,
    levels: Ints,
    edges: Ints,
    interiors: Ints,
    weights: Ints,
    min_agreement: int,
) -> Verification:
    """Run a job for each row of `poses`.

    `edges` is indexed [job, point, POINT or GAINS], and `interiors` [job, point]. `weights` has a
    WEIGHTS for each magnitude.
    """
    tables = unpack_words(WEIGHTS, weights)
    result = Verification(poses.copy(), *np.zeros((6, len(poses)), np.int64))
    active = np.arange(len(poses))
    for index, step in enumerate(PASSES):
        jobs = (result.poses[active], levels[active, None], edges[active])
        outputs = _align_edges(pyramid, *jobs, tables["edge"], step)
        result.poses[active], result.edge_agreement[active], result.edge_count[active] = outputs
        if index == SCREENING_PASS_INDEX:
            active = np.flatnonzero(result.edge_agreement >= min_agreement)
            if not len(active):
                return result
    jobs = (result.poses[active], levels[active, None], interiors[active])
    sums = _compare_interiors(pyramid, *jobs, tables["interior"])
    for column, values in zip(result[3:], sums, strict=True):
        column[active] = values
    return result
