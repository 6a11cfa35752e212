"""The detector's verification in floats. `..detection.verification` explains it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..detection import verification
from ..detection.geometry import ANGLE_BITS, LOG_FRACTION, POSITION_FRACTION
from ..detection.gradients import MAGNITUDES_PER_OCTAVE, decode_magnitude
from ..detection.noise import MAX_WEIGHT, NoiseProfile
from ..detection.verification import AGREEMENT_FRACTION, STRIDE_FRACTION, Pass, Verification
from ..detection.words import (
    GAIN_FRACTION,
    GAINS,
    POINT,
    POINT_DIRECTION_BITS,
    POINT_FRACTION,
    unpack_words,
)
from ..fixed import Floats, Ints, Mask, quantise_values
from ..kernels import Complexes

_RESPONSES_PER_OCTAVE = verification.RESPONSES_PER_MAGNITUDE * MAGNITUDES_PER_OCTAVE


@dataclass
class _Jobs:
    """A row for each job. A template's point p is at `centres + similarities * p`."""

    sample_gradients: Callable[[Complexes], tuple[Complexes, Mask]]
    profile: NoiseProfile
    pixel_sizes: Floats
    centres: Complexes
    similarities: Complexes

    def locate_points(self, points: dict[str, Ints]) -> tuple[Complexes, Complexes]:
        """Return the positions and the unit directions of POINTs in the frame."""
        offsets = (points["x"] + 1j * points["y"]) / 2**POINT_FRACTION
        angles = 2 * np.pi * points["direction"] / 2**POINT_DIRECTION_BITS
        directions = np.exp(1j * (angles + np.angle(self.similarities)))
        return self.centres + self.similarities * offsets, directions

    def correct_poses(self, pulls: Floats, gains: Ints) -> None:
        x, y, angle, log_radius = (
            (pulls * row).sum(1, keepdims=True) / 2**GAIN_FRACTION
            for row in unpack_words(GAINS, gains).values()
        )
        self.centres += self.similarities * (x + 1j * y) / 2**verification.CORRECTION_FRACTION
        self.similarities *= np.exp2(log_radius / 2**LOG_FRACTION)
        self.similarities *= np.exp(2j * np.pi * angle / 2**ANGLE_BITS)

    def align_edges(self, edges: Ints, step: Pass) -> tuple[Floats, Ints]:
        """Run one pass. Return the sums of the agreements, and the counts of visible points."""
        points = unpack_words(POINT, edges[:, : step.point_count, 0])
        positions, normals = self.locate_points(points)
        taps = np.outer([1, -1], np.arange(step.pair_count) + 0.5)[..., None, None]
        strides = normals * self.pixel_sizes * step.stride / 2**STRIDE_FRACTION
        gradients, is_visible = self.sample_gradients(positions + taps * strides)
        relative = gradients * normals.conj()
        along = np.where(points["is_contour"], abs(relative.real), relative.real)
        penalties = verification.TAP_PENALTIES[: step.pair_count, None, None]
        responses = np.maximum(along - abs(relative.imag), 0)
        responses *= np.exp2(-penalties / _RESPONSES_PER_OCTAVE)
        forwards, backwards = responses.max(1)
        distances = verification.TAP_PULLS[responses.argmax(1)] / 2**verification.TAP_PULL_FRACTION
        pulls = (forwards > backwards) * distances[0] - (backwards > forwards) * distances[1]
        pulls *= verification.compute_pull_weights(np.maximum(forwards, backwards))
        self.correct_poses(pulls * step.gain / 2**STRIDE_FRACTION, edges[:, : step.point_count, 1])
        errors = np.arctan2(abs(relative.imag), along)
        agreements = verification.compute_agreements(errors)
        agreements *= self.profile.compute_weights("edge", np.abs(gradients))
        best = agreements[:, : verification.AGREEMENT_PAIR_COUNT].max((0, 1)) * is_visible[0, 0]
        return best.sum(1) * (MAX_WEIGHT << AGREEMENT_FRACTION), is_visible[0, 0].sum(1)

    def compare_interiors(self, interiors: Ints) -> list[Floats]:
        points = unpack_words(POINT, interiors)
        positions, directions = self.locate_points(points)
        gradients, is_visible = self.sample_gradients(positions)
        slopes = decode_magnitude(points["magnitude"]) * (points["magnitude"] > 0) * is_visible
        expected, actual = (
            MAX_WEIGHT * self.profile.compute_weights("interior", np.asarray(values, float))
            for values in (slopes, abs(gradients))
        )
        cosines = np.cos(np.angle(gradients * directions.conj())) * 2**AGREEMENT_FRACTION
        terms = (is_visible, expected**2, actual**2, expected * actual * cosines)
        return list(np.sum(terms, 2))

    def encode_poses(self) -> Ints:
        angles = quantise_values(np.angle(self.similarities) / (2 * np.pi), ANGLE_BITS)
        return np.hstack(
            [
                quantise_values(self.centres.real, POSITION_FRACTION),
                quantise_values(self.centres.imag, POSITION_FRACTION),
                angles % 2**ANGLE_BITS,
                quantise_values(np.log2(abs(self.similarities)), LOG_FRACTION),
            ]
        )


def verify_poses(
    sample_gradients: Callable[[Complexes], tuple[Complexes, Mask]],
    poses: Ints,
    levels: Ints,
    edges: Ints,
    interiors: Ints,
    profile: NoiseProfile,
    min_agreement: int,
) -> Verification:
    """Run every pass of every job, and clear the interior sums of those that fail the screening."""
    x, y, angle, log_radius = poses.T[..., None]
    jobs = _Jobs(
        sample_gradients,
        profile,
        np.exp2(levels[:, None]),
        (x + 1j * y) / 2**POSITION_FRACTION,
        np.exp2(log_radius / 2**LOG_FRACTION) * np.exp(2j * np.pi * angle / 2**ANGLE_BITS),
    )
    passes = [jobs.align_edges(edges, step) for step in verification.PASSES]
    has_passed = passes[verification.SCREENING_PASS_INDEX][0] >= min_agreement
    sums = [*passes[-1], *(values * has_passed for values in jobs.compare_interiors(interiors))]
    return Verification(jobs.encode_poses(), *quantise_values(np.array(sums), 0))
