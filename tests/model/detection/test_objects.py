"""Enrolment, verification and the schedule, on generated objects."""

import numpy as np
import pytest
from scipy import ndimage

from striate.images.scenes import generate_scene
from striate.images.sprites import draw_gallery_image
from striate_model.detection.cutout import cut_out_object
from striate_model.detection.enrolment import build_template
from striate_model.detection.geometry import halve_image
from striate_model.detection.noise import NOISE_PROFILES
from striate_model.detection.schedule import MIN_AGREEMENT, detect_objects
from striate_model.detection.stages import IntegerStages
from striate_model.detection.template import TemplateTable
from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.frame import ColourFrame
from striate_model.reference.detection import FloatStages
from striate_model.settings import Settings

LABELS = ("hook", "card-1")


def segment_image(image):
    return RecogniserTrace(ColourFrame(image), Settings()).segmentation


@pytest.fixture(scope="module")
def table():
    images = [draw_gallery_image(label) for label in LABELS]
    templates = [build_template(ColourFrame(image), segment_image(image)) for image in images]
    return TemplateTable.from_templates(templates)


def test_a_cutout_has_the_hole_but_not_the_shadow():
    rows, columns = np.indices((128, 128))
    distances = np.hypot(rows - 60, columns - 60)
    is_washer = (distances < 36) & (distances > 14)
    shadow = ndimage.gaussian_filter(1.0 * (np.hypot(rows - 66, columns - 66) < 36), 1)
    image = np.where(is_washer, 30, 200 - 45 * shadow * (distances > 20)).astype(np.uint8)
    cutout = cut_out_object(image, segment_image(image))
    assert np.count_nonzero((cutout.opacity > 0.5) != is_washer) < 20
    assert cutout.centre == pytest.approx(60.5 + 60.5j, abs=0.3)


@pytest.mark.parametrize("stages_type", [IntegerStages, FloatStages])
def test_verification_converges_and_screens_out_the_background(table, stages_type):
    frame = halve_image(np.pad(draw_gallery_image(LABELS[0]), ((0, 304), (0, 464)), "edge"))
    template = table.templates[0]
    expected = np.array(
        [*(32 * (np.array(template.centre) + 0.5)), 0, 256 * np.log2(template.radius / 2)]
    )
    poses = (expected + np.array([[130, -100, 40, 30], [9000, 6000, 0, 0]])).astype(np.int64)
    result = stages_type(frame).verify_poses(
        poses,
        np.zeros(2, np.int64),
        table.edges[[0, 0], 2],
        table.interiors[[0, 0], 2],
        NOISE_PROFILES[0],
        MIN_AGREEMENT,
    )
    errors = (result.poses[0] - expected + 1024) % 2048 - 1024
    assert (abs(errors) <= [24, 24, 4, 4]).all()
    assert result.interior_count.tolist() == [256, 0]


@pytest.mark.parametrize("noise", [0, 8])
def test_both_levels_find_the_same_objects(table, noise):
    scene = generate_scene(1, "cluttered", [*LABELS, *LABELS, "card-2"])
    noisy = scene.image + np.random.default_rng(0).normal(0, noise, scene.image.shape)
    frame = halve_image(noisy.round().clip(0, 255).astype(np.uint8))
    expected = sorted(
        (LABELS.index(item.label), *item.centre)
        for item in scene.annotations
        if item.label in LABELS
    )
    for stages in (IntegerStages(frame), FloatStages(frame)):
        found = sorted(
            (index, pose.x / 32 - 0.5, pose.y / 32 - 0.5)
            for index, pose, _ in detect_objects(stages, table)
        )
        np.testing.assert_allclose(found, expected, atol=1.5)
        assert [row[0] for row in found] == [0, 0, 1, 1]


def test_an_empty_gallery_lists_each_separate_object_as_unknown():
    scene = generate_scene(2, "tray", ["hook", "bracket", "card-1"])
    objects = detect_objects(
        IntegerStages(halve_image(scene.image)), TemplateTable.from_templates([])
    )
    assert [item.template_index for item in objects] == [None] * 3
