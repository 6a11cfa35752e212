import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from striate_model.pathway.figure import (
    POSITION_FRACTION,
    apply_majority_filter,
    encode_figure_rules,
    find_figure,
)
from striate_model.reference import figure as reference
from striate_model.settings import FigureRules, Kind
from support import frames


def run_model(frame, rules=None):
    return find_figure(frame, encode_figure_rules(rules or FigureRules(), 4 * len(frame) - 4))


def test_majority_filter_equals_a_median_filter():
    mask = frames.make_noise_image(40) > 120
    assert np.array_equal(
        apply_majority_filter(mask), ndimage.median_filter(mask, 3, mode="constant")
    )


@pytest.mark.parametrize(
    ("name", "kind", "is_inverted"),
    [
        ("object", Kind.FIGURE, False),
        ("ink", Kind.FIGURE, True),
        ("photo", Kind.PHOTO, False),
        ("dot", Kind.PHOTO, False),
        ("black", Kind.BLANK, False),
        ("white", Kind.BLANK, False),
    ],
)
def test_frames_are_classified_by_kind_and_polarity(name, kind, is_inverted):
    geometry, _ = run_model(frames.make_image_suite()[name])
    assert (geometry.kind, geometry.is_inverted) == (kind, is_inverted)


def test_trimming_removes_a_second_object():
    corner = np.s_[226:246, 10:30]
    assert run_model(frames.make_cluttered_image(), FigureRules(trims=0))[1][corner].all()
    assert not run_model(frames.make_cluttered_image())[1][corner].any()


@given(st.integers(0, 2**32), st.integers(0, 255), st.sampled_from([1, 1.25, 1.75, 3.75]))
def test_model_mask_equals_the_reference_mask(seed, background, trim):
    random = np.random.default_rng(seed)
    rules = FigureRules(trim=trim)
    blobs = ndimage.gaussian_filter(random.normal(size=(64, 64)), 4) > 0.05
    frame = np.where(blobs, random.integers(0, 256, blobs.shape), background).astype(np.uint8)
    geometry, image = run_model(frame, rules)
    expected = reference.find_figure(frame, rules)
    assert geometry.kind == expected.kind
    assert np.array_equal(image, expected.image)
    lengths = np.array([geometry.x, geometry.y, geometry.outer_radius]) / 2**POSITION_FRACTION
    assert lengths == pytest.approx([expected.x, expected.y, expected.outer_radius], abs=1e-4)


@pytest.mark.parametrize("rule", [{"trim": 0.5}, {"trim": 1.3}, {"reach": 4}, {"contrast": 256}])
def test_an_out_of_range_rule_raises_an_error_that_names_it(rule):
    with pytest.raises(ValueError, match=next(iter(rule))):
        FigureRules(**rule)
