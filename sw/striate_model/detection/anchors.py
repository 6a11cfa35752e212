"""The anchors of a template: the proposals that recur in synthetic views of its object."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..fixed import Floats, Frame, Ints, quantise_values
from .cutout import Cutout, Points, get_values
from .descriptor import HARMONIC_COUNT, MAX_VALUE, compute_harmonics
from .geometry import ANGLE_BITS, LOG_FRACTION, POSITION_FRACTION, halve_image
from .noise import NOISE_PROFILES
from .region_selection import get_proposal_pose
from .stages import IntegerStages
from .template import ANCHOR, ProposalKind
from .words import PROPOSAL, REGION, unpack_words

MAX_ANCHOR_COUNTS = {ProposalKind.REGION: 6, ProposalKind.BLOB: 14}
VIEW_RADII = np.geomspace(11, 31, 12)
"""The RMS radius of each view in the half-size frame."""
_VIEW_ANGLE_STEP = 2.4
_BACKGROUNDS = (40, 140, 90, 200)
_MIN_VIEW_CONTRAST = 15
_BACKGROUND_STEP = 35
_VIEW_SIGMA = 0.6
_PROPOSALS_PER_VIEW = 16
_OUTER_RADIUS_RANGES = {ProposalKind.REGION: (0.5, 2.9), ProposalKind.BLOB: (0.5, 6)}
"""In the object's RMS radii."""
_MAX_REGION_OFFSET = 1.5
_CLUSTER_DISTANCE = 0.08
_CLUSTER_LOG_RATIO = 0.15
_MIN_OFFSET = 1 / 64
ANCHOR_NORM = 34
"""The Euclidean norm of each stored descriptor, which makes correlations comparable."""


class _Observations(NamedTuple):
    """Proposals in the object's coordinates, whose unit is its RMS radius."""

    weights: Floats
    offsets: Points
    radii: Floats
    descriptors: Points


def _compose_frame(view: Cutout, background: int) -> Frame:
    is_rim = (view.opacity > 0.5) & (ndimage.minimum_filter(view.opacity, 5) < 0.5)
    contrasts = abs(view.weighted[is_rim] / view.opacity[is_rim] - background)
    if 2 * np.count_nonzero(contrasts < _MIN_VIEW_CONTRAST) > len(contrasts):
        background += _BACKGROUND_STEP
    image = ndimage.gaussian_filter(view.weighted + (1 - view.opacity) * background, _VIEW_SIGMA)
    return halve_image(image.round().clip(0, 255).astype(np.uint8))


def _list_proposals(stages: IntegerStages, kind: ProposalKind) -> tuple[Ints, Floats]:
    """Return the proposals of a view, and the weight of each."""
    if kind is ProposalKind.BLOB:
        blobs = stages.propose_blobs()
        return blobs, np.exp2(unpack_words(PROPOSAL, blobs)["strength"] / 8)
    regions, proposals = stages.propose_regions(NOISE_PROFILES[0].edge_threshold)
    fields = unpack_words(REGION, regions)
    is_inside = fields["touches_border"] == 0
    return proposals[is_inside], fields["area"][is_inside] * 1.0


def _observe_view(cutout: Cutout, index: int) -> dict[ProposalKind, _Observations]:
    radius, angle = VIEW_RADII[index], index * _VIEW_ANGLE_STEP
    shift = 4 * np.exp(1j * index)
    view = cutout.render_view(2 * radius, angle, shift)
    stages = IntegerStages(_compose_frame(view, _BACKGROUNDS[index % len(_BACKGROUNDS)]))
    centre = (len(view.opacity) / 2 * (1 + 1j) + shift) / 2
    is_near = ndimage.maximum_filter(view.opacity, 5) > 0.5
    observations = {}
    for kind, (min_radius, max_radius) in _OUTER_RADIUS_RANGES.items():
        proposals, weights = _list_proposals(stages, kind)
        x, y, log_radii = get_proposal_pose(proposals)
        positions = (x + 1j * y) / 2**POSITION_FRACTION
        offsets = (positions - centre) / radius * np.exp(-1j * angle)
        radii = np.exp2(log_radii / 2**LOG_FRACTION) / radius
        is_usable = (radii > min_radius) & (radii < max_radius)
        if kind is ProposalKind.BLOB:
            is_usable &= get_values(is_near, 2 * positions)
        else:
            is_usable &= abs(offsets) < _MAX_REGION_OFFSET
        rows = np.flatnonzero(is_usable)
        rows = rows[np.argsort(-weights[rows], kind="stable")[:_PROPOSALS_PER_VIEW]]
        if len(rows):
            parts = compute_harmonics(
                stages.pyramid, proposals[rows], NOISE_PROFILES[0].weight_words
            )
            rotation = np.exp(1j * angle * np.arange(HARMONIC_COUNT))[:, None]
            descriptors = np.multiply(parts @ [1, 1j], rotation)
            descriptors /= np.linalg.norm(descriptors, axis=(1, 2), keepdims=True) + 1
            relative_weights = weights[rows] / weights[rows[0]]
            observations[kind] = _Observations(
                relative_weights, offsets[rows], radii[rows], descriptors
            )
    return observations


def _quantise_descriptor(descriptor: Points) -> Ints:
    """Return the values at the gain that brings their saturated norm nearest to ANCHOR_NORM."""
    values = np.stack([descriptor.real, descriptor.imag], -1)
    gains = ANCHOR_NORM / (np.linalg.norm(values) + 1e-9) * np.geomspace(0.9, 4, 64)
    candidates = quantise_values(np.multiply.outer(gains, values), 0).clip(-MAX_VALUE, MAX_VALUE)
    errors = abs(np.sqrt((candidates**2).sum((1, 2, 3))) - ANCHOR_NORM)
    return np.asarray(candidates[errors.argmin()])


def _cluster_observations(kind: ProposalKind, observations: _Observations) -> np.ndarray:
    """Return an ANCHOR for each of the clusters with the largest total weights."""
    weights, offsets, radii, descriptors = observations
    is_neighbour = abs(offsets - offsets[:, None]) < _CLUSTER_DISTANCE * radii
    is_neighbour &= abs(np.log(radii / radii[:, None])) < _CLUSTER_LOG_RATIO
    is_unassigned = np.ones(len(weights), bool)
    anchors: list[tuple[object, ...]] = []
    while is_unassigned.any() and len(anchors) < MAX_ANCHOR_COUNTS[kind]:
        totals = is_neighbour @ (weights * is_unassigned) * is_unassigned
        members = is_neighbour[totals.argmax()] & is_unassigned
        is_unassigned &= ~members
        offset = offsets[members].mean()
        lengths = np.array([radii[members].mean(), max(abs(offset), _MIN_OFFSET)])
        angle = quantise_values(np.angle(offset) / (2 * np.pi), ANGLE_BITS)
        descriptor = _quantise_descriptor(descriptors[members].sum(0))
        anchors.append((kind, *quantise_values(np.log2(lengths), LOG_FRACTION), angle, descriptor))
    return np.array(anchors, ANCHOR)


def select_anchors(cutout: Cutout) -> np.ndarray:
    """Return an array of ANCHOR."""
    views = [_observe_view(cutout, index) for index in range(len(VIEW_RADII))]
    anchors = [np.zeros(0, ANCHOR)]
    for kind in ProposalKind:
        if groups := [view[kind] for view in views if kind in view]:
            columns = (np.concatenate(column) for column in zip(*groups, strict=True))
            anchors.append(_cluster_observations(kind, _Observations(*columns)))
    return np.concatenate(anchors)
