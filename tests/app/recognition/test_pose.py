"""Verification, rejection of unknown objects, pose estimation and uneven lighting."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from striate import Gallery, Striate
from striate.benchmarks.inputs import apply_random_pose, make_textured_object
from striate.images.objects import OBJECTS, draw_object, warp_image
from support import frames

MODEL = Striate("model")
HOUSE = draw_object(OBJECTS["house"])


def enroll_images(labelled_images, striate=MODEL, fit="pad"):
    gallery = Gallery(fit)
    for label, image in labelled_images:
        striate.enroll(gallery, image, str(label))
    return gallery


def compute_centroid(image):
    return ndimage.center_of_mass(ndimage.binary_fill_holes(np.array(image) > 14))[::-1]


def assert_pose(result, degrees, scale):
    assert abs((result.rotation - degrees + 180) % 360 - 180) < 1
    assert result.scale == pytest.approx(scale, rel=0.02)


# The star has five-fold rotational symmetry, so its rotation is ambiguous.
@pytest.mark.parametrize("label", sorted(OBJECTS.keys() - {"star"}))
def test_rotation_and_scale(label):
    image = draw_object(OBJECTS[label])
    gallery = enroll_images([(label, image)])
    for pose in [(37.3, 0.25, (-70, 60)), (180, 1.15, (0, 0)), (359.6, 0.7, (40, -30))]:
        assert_pose(MODEL.recognize(gallery, warp_image(image, *pose), 0), *pose[:2])


@pytest.mark.parametrize(
    "change", ["fainter", "ink", "a light background", "a second object", "noise"]
)
def test_the_pose_is_invariant_to_scene_changes(change):
    random = np.random.default_rng(3)
    stored = make_textured_object(random) // 2
    query = warp_image(stored, 123, 0.5, (-30, 20))
    if change == "ink":
        stored, query = (255 * (image > 10).astype(np.uint8) for image in (stored, query))
    query = {
        "fainter": query * 0.7,
        "ink": 255 - query,
        "a light background": query
        + warp_image(200 * (stored == 0).astype(np.uint8), 123, 0.5, (-30, 20)),
        "a second object": np.maximum(query, warp_image(stored, 0, 0.12, (70, -60))),
        "noise": query + random.normal(0, 8, query.shape),
    }[change].clip(0, 255)
    if change == "a light background":
        query[ndimage.binary_dilation(query == 0, iterations=3)] = 200
    gallery = enroll_images([("object", stored)])
    assert_pose(MODEL.recognize(gallery, query.astype(np.uint8), 0), 123, 0.5)


@pytest.mark.parametrize("backend", ["sim", "reference"])
def test_the_pose_on_other_backends(backend):
    striate = Striate(backend)
    query = warp_image(HOUSE, 71, 0.8)
    result = striate.recognize(enroll_images([("house", HOUSE)], striate), query)
    assert_pose(result, 71, 0.8)
    assert result.centre == pytest.approx(compute_centroid(query), abs=1)


@pytest.mark.parametrize("fit", ["pad", "crop"])
def test_the_pose_is_in_source_image_pixels(fit):
    stored = Image.fromarray(HOUSE).resize((400, 400))
    query = Image.new("L", (900, 600))
    query.paste(Image.fromarray(HOUSE).rotate(90).resize((500, 500)), (230, 60))
    result = MODEL.recognize(enroll_images([("house", stored)], fit=fit), query)
    assert_pose(result, 90, 1.25)
    assert result.centre == pytest.approx(compute_centroid(query), abs=2)


def test_the_paper_preset_estimates_a_pose():
    paper = Striate("model", "paper")
    result = paper.recognize(
        enroll_images([("house", HOUSE)], paper), warp_image(HOUSE, 200, 0.7), 0
    )
    assert_pose(result, 200, 0.7)


def test_verification_separates_entries_with_equal_signatures():
    gallery = enroll_images([("left", HOUSE), ("right", np.fliplr(HOUSE))])
    for label, image in (("left", HOUSE), ("right", np.fliplr(HOUSE))):
        signature = gallery.entries[0].signature
        entries = [
            replace(entry, descriptor=replace(entry.descriptor, signature=signature))
            for entry in gallery.entries
        ]
        result = MODEL.recognize(replace(gallery, entries=entries), warp_image(image, 100, 0.8))
        assert result.nearest[0].score == result.nearest[1].score
        assert result.nearest[0].label == label


@pytest.mark.parametrize("view_count", [1, 3])
def test_similar_unknown_objects_are_rejected_and_have_no_pose(view_count):
    random = np.random.default_rng(0)
    objects = [make_textured_object(random) for _ in range(8)]
    gallery = enroll_images(
        (n, apply_random_pose(random, objects[n])) for n in range(4) for _ in range(view_count)
    )
    results = [MODEL.recognize(gallery, apply_random_pose(random, image)) for image in objects]
    assert [result.label for result in results] == [*"0123", *[None] * 4]
    assert [result.rotation is None for result in results] == [False] * 4 + [True] * 4


@pytest.mark.parametrize(("background", "size"), [(200, 256), (245, 256), (160, 256), (200, 300)])
@pytest.mark.parametrize("degrees", [0, 50, 200])
def test_a_lighting_gradient_does_not_change_the_label(background, size, degrees):
    gallery = enroll_images((label, draw_object(parts) // 2) for label, parts in OBJECTS.items())
    foreground = frames.make_object_image("house") // 2
    y, x = np.indices(foreground.shape) / 255 - 0.5
    ramp = 1 + 0.3 * (x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees)))
    scene = (np.where(foreground > 15, foreground, background) * ramp).clip(0, 255).astype(np.uint8)
    result = MODEL.recognize(gallery, Image.fromarray(scene).resize((size, size)))
    assert (result.label, result.touches_edge) == ("house", False)
