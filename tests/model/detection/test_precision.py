"""Each stage of the integer model against the float reference, or against an oracle."""

import numpy as np
import pytest
from scipy import ndimage

from striate.images.scenes import generate_scene
from striate_model.detection import geometry
from striate_model.detection.descriptor import compute_harmonics, quantise_descriptors
from striate_model.detection.gradients import DIRECTION_BITS, decode_magnitude
from striate_model.detection.matcher import match_descriptors
from striate_model.detection.noise import NOISE_PROFILES, select_profile
from striate_model.detection.regions import MIN_REGION_AREA, measure_components
from striate_model.detection.stages import IntegerStages
from striate_model.detection.words import ANCHOR_HEADER, MATCH, PROPOSAL, pack_words, unpack_words
from striate_model.fixed import compute_snr_db
from striate_model.reference.detection import FloatStages

PROFILE = NOISE_PROFILES[0]


@pytest.fixture(scope="module")
def frame():
    return geometry.halve_image(generate_scene(0, "cluttered").image)


def describe_proposals(frame, proposals):
    return compute_harmonics(IntegerStages(frame).pyramid, proposals, PROFILE.weight_words)


def count_matched_proposals(first, second):
    """Count those of `first` within a tenth of their radius, and 1/8 octave, of one of `second`."""
    a, b = unpack_words(PROPOSAL, first[:, None]), unpack_words(PROPOSAL, second)
    distances = np.hypot(a["x"] - b["x"], a["y"] - b["y"]) / 2
    is_near = distances <= 0.1 * np.exp2(a["log_radius"] / 16)
    return (is_near & (abs(a["log_radius"] - b["log_radius"]) <= 2)).any(1).sum()


def test_logarithms_and_vectors_are_accurate():
    values = np.geomspace(32, 2**52, 500).astype(np.int64)
    assert abs(geometry.compute_logarithm(values) / 256 - np.log2(values)).max() < 0.025
    log_lengths, angles = np.random.default_rng(0).integers(0, 2048, (2, 500))
    x, y = geometry.compute_vector(log_lengths, angles)
    expected = 64 * np.exp2(log_lengths / 256) * np.exp(2j * np.pi * angles / 2048)
    assert (abs(x + 1j * y - expected) < 1.8 + 0.001 * abs(expected)).all()


def test_gradient_codes_are_within_half_a_step(frame):
    codes = IntegerStages(frame).pyramid.levels[0]
    expected = FloatStages(frame).gradients[0]
    magnitudes, directions = np.divmod(codes, 1 << DIRECTION_BITS)
    in_range = (magnitudes > 0) & (magnitudes < 15)
    decoded = decode_magnitude(magnitudes) * np.exp(2j * np.pi * directions / 32)
    errors = np.log(expected[in_range] / decoded[in_range])
    assert in_range.mean() > 0.5
    assert abs(errors.real).max() < np.log(2) / 5 + 0.01
    assert abs(errors.imag).max() < np.pi / 32 + 0.005


@pytest.mark.parametrize("seed", range(3))
def test_components_include_their_holes(seed):
    noise = np.random.default_rng(seed).normal(size=(96, 96))
    is_edge = abs(ndimage.gaussian_filter(noise, 2.5)) < 0.03 + 0.02 * seed
    expected = []
    square, cross = np.ones((3, 3)), ndimage.generate_binary_structure(2, 1)
    for is_smooth, (inner, outer) in enumerate([(square, cross), (cross, square)]):
        labels, count = ndimage.label(is_edge != is_smooth, inner)
        for label in range(1, count + 1):
            rows, columns = np.nonzero(ndimage.binary_fill_holes(labels == label, outer))
            if len(rows) >= MIN_REGION_AREA:
                sums = (len(rows), columns.sum(), rows.sum(), (rows**2 + columns**2).sum())
                expected.append((is_smooth, bool({0, 95} & {*rows, *columns}), *sums))
    assert len(expected) > 3
    assert sorted(zip(*measure_components(is_edge), strict=True)) == sorted(expected)


def test_proposals_agree_with_the_reference(frame):
    model, reference = IntegerStages(frame), FloatStages(frame)
    regions = [stages.propose_regions(PROFILE.edge_threshold)[1] for stages in (model, reference)]
    assert count_matched_proposals(*regions) == len(regions[0]) > 5
    blobs = model.propose_blobs()
    strongest = np.sort(blobs)[-64:]
    assert count_matched_proposals(strongest, reference.propose_blobs()) >= 56


def test_descriptors_agree_with_the_reference(frame):
    proposals = np.sort(IntegerStages(frame).propose_blobs())[-32:]
    actual = describe_proposals(frame, proposals).astype(float)
    harmonics = FloatStages(frame).compute_harmonics(proposals, PROFILE)
    expected = np.stack([harmonics.real, harmonics.imag], -1)
    gain = np.vdot(actual, expected) / np.vdot(expected, expected)
    assert compute_snr_db(actual, gain * expected) > 14


def test_the_best_match_gives_the_rotation(frame):
    square = frame[:, :240]
    proposals = pack_words(PROPOSAL, x=240, y=240, log_radius=np.array([80, 96]))
    anchors, queries = (
        quantise_descriptors(describe_proposals(image, proposals))
        for image in (square, np.rot90(square, -1))
    )
    headers = pack_words(ANCHOR_HEADER, min_log_radius=np.array([0, 90]), max_log_radius=127)
    matches = unpack_words(MATCH, match_descriptors(proposals, queries, headers, anchors))
    assert matches["anchor"][:, 0].tolist() == [0, 1]
    assert set(matches["rotation"][:, 0].tolist()) <= {7, 8}
    assert matches["correlation"][0, 1] == 0, "the second anchor is out of the first's range"


@pytest.mark.parametrize("deviation", [2, 4, 8])
def test_the_noise_estimate_ignores_padding(deviation):
    noisy = np.random.default_rng(0).normal(128, deviation, (180, 320)).round().astype(np.uint8)
    stages = IntegerStages(np.pad(noisy, ((0, 60), (0, 0)), "edge"))
    expected = FloatStages(noisy[:176]).gradients[0].real.std()
    assert select_profile(stages.count_noisy_pixels()).deviation == pytest.approx(expected, rel=0.3)
