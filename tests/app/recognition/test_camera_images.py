"""Recognition with default settings, on generated images with the defects of camera images."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

from striate import Gallery, InputError, Striate
from striate.benchmarks.inputs import make_textured_object
from striate.images.camera import photograph_object
from striate.images.objects import OBJECTS, UNKNOWN_OBJECT, draw_object
from support import frames

MODEL = Striate("model")
ORIGINAL_POSE = (0, 0.7, (0, 0))


def enroll_images(images, fit="pad"):
    gallery = Gallery(fit)
    for label, image in images.items():
        MODEL.enroll(gallery, image, label)
    return gallery


def photograph_sprite(sprite, pose=ORIGINAL_POSE, colour=frames.RED, seed=0):
    return photograph_object(np.array(sprite), colour, np.random.default_rng(seed), pose)


def assert_pose(result, label, rotation, scale=1):
    assert result.label == label
    assert abs((result.rotation - rotation + 180) % 360 - 180) < 1
    assert result.scale == pytest.approx(scale, rel=0.02)


def draw_box(marks):
    """Return a sprite of a box with dark rectangles on it."""
    sprite = Image.new("L", (256, 256))
    draw = ImageDraw.Draw(sprite)
    draw.rectangle((48, 68, 208, 188), 250)
    for mark in marks:
        draw.rectangle(mark, 50)
    return sprite


def test_vignetting_is_not_part_of_the_object():
    gallery = enroll_images({"key": frames.make_camera_image("key")})
    query = frames.make_camera_image("key", pose=(70, 0.7, (25, 5)), seed=1)
    assert_pose(MODEL.recognize(gallery, query), "key", 70)
    assert MODEL.recognize(gallery, photograph_sprite(draw_object(UNKNOWN_OBJECT))).label is None


def test_an_empty_desk_is_neither_enrolled_nor_labelled():
    desk = photograph_sprite(frames.make_uniform_image(0))
    with pytest.raises(InputError, match="empty frame: no object"):
        enroll_images({"desk": desk})
    result = MODEL.recognize(
        enroll_images({"key": frames.make_camera_image("key")}), desk, threshold=0
    )
    assert (result.label, result.rotation) == (None, None)


def test_a_dark_object_with_faint_marks_has_the_right_pose():
    sprite = draw_box([(60, 80, 110, 120), (150, 150, 200, 165)])
    stored = photograph_sprite(sprite, colour=(60, 60, 60))
    query = photograph_sprite(sprite, (30, 0.54, (0, 0)), (60, 60, 60), seed=1)
    assert_pose(MODEL.recognize(enroll_images({"plate": stored}), query), "plate", 30, 0.54 / 0.7)


@pytest.mark.parametrize("rotation", [15, 45, 90])
def test_a_concave_object_is_recognised_at_any_rotation(rotation):
    sprite = Image.new("L", (256, 256))
    ImageDraw.Draw(sprite).line([(200, 60), (60, 60), (60, 190), (160, 190)], 200, 26, "curve")
    gallery = enroll_images({"clip": photograph_sprite(sprite)})
    query = photograph_sprite(sprite, (rotation, 0.7, (0, 0)), seed=1)
    assert_pose(MODEL.recognize(gallery, query), "clip", rotation)


@pytest.mark.parametrize("rotation", [45, 90, 180])
def test_a_shadow_that_does_not_rotate_with_the_object_is_ignored(rotation):
    sprite = draw_box([(60, 80, 90, 110), (120, 140, 195, 160)])
    gallery = enroll_images({"chip": photograph_sprite(sprite)})
    query = photograph_sprite(sprite, (rotation, 0.7, (0, 0)), seed=1)
    assert_pose(MODEL.recognize(gallery, query), "chip", rotation)


def test_the_same_outline_with_other_marks_gets_no_label():
    vertical = draw_box([(x, 85, x + 12, 170) for x in (70, 105, 150, 180)])
    horizontal = draw_box([(65, y, 190, y + 12) for y in (85, 120, 160)])
    grey = (120, 120, 120)
    gallery = enroll_images({"tea": photograph_sprite(vertical, colour=grey)})
    labels = [
        MODEL.recognize(gallery, photograph_sprite(sprite, (20, 0.6, (0, 0)), grey)).label
        for sprite in (vertical, horizontal)
    ]
    assert labels == ["tea", None]


@pytest.mark.parametrize("rotation", [20, 300])
def test_a_low_resolution_image_is_recognised(rotation):
    stored, query = (
        Image.fromarray(frames.make_camera_image("key", pose=(angle, 0.7, (0, 0)))).reduce(2)
        for angle in (0, rotation)
    )
    assert_pose(MODEL.recognize(enroll_images({"key": stored}), query), "key", rotation)


def test_an_object_that_differs_from_its_background_only_in_colour_is_recognised():
    def paint_object(name, rotation):
        mask = Image.fromarray(frames.make_object_image(name, degrees=rotation, shift=(0, 0)) > 40)
        image = Image.new("YCbCr", mask.size, (128, 100, 100))
        image.paste((128, 110, 190), mask=mask)
        return image.convert("RGB")

    gallery = enroll_images({name: paint_object(name, 0) for name in ("key", "fish")})
    result = MODEL.recognize(gallery, paint_object("fish", 100))
    assert (result.label, result.rotation) == ("fish", pytest.approx(100, abs=2))


def test_the_edge_of_the_desk_is_not_the_object():
    gallery = enroll_images({name: frames.make_camera_image(name) for name in OBJECTS})
    query = frames.make_camera_image("boat", pose=(200, 0.5, (-30, 15)), seed=1)
    y, x = np.indices(query.shape[:2])
    query[x > 200 + y // 5] //= 4
    assert_pose(MODEL.recognize(gallery, query), "boat", 200, 0.5 / 0.7)


def test_a_faint_sheet_under_the_object_is_not_the_object():
    gallery = enroll_images({name: frames.make_camera_image(name) for name in OBJECTS})
    query = frames.make_camera_image("cup", pose=(40, 0.5, (0, 0)), seed=1)
    query[4:-4, 4:200] += 10
    assert_pose(MODEL.recognize(gallery, query), "cup", 40, 0.5 / 0.7)


def test_a_pale_object_in_a_noisy_image_is_segmented_completely():
    random = np.random.default_rng(0)
    for _ in range(8):
        sprite = make_textured_object(random)
        stored = photograph_sprite(sprite, colour=(215, 210, 205))
        query = photograph_sprite(sprite, (100, 0.7, (0, 0)), (215, 210, 205), seed=1)
        result = MODEL.recognize(enroll_images({"stone": stored}), query)
        assert (result.label, result.rotation) == ("stone", pytest.approx(100, abs=2))


def test_the_reference_ignores_noise_on_a_uniform_surface():
    reference, gallery = Striate("reference"), Gallery()
    stored, query = (photograph_sprite(draw_box([]), seed=seed) for seed in (0, 1))
    reference.enroll(gallery, stored, "box")
    assert reference.recognize(gallery, query).match > 0.85


def test_a_grey_query_matches_a_colour_entry():
    gallery = enroll_images({name: frames.make_camera_image(name) for name in ("cup", "boat")})
    query = Image.fromarray(frames.make_camera_image("cup", pose=(90, 0.6, (0, 0)))).convert("L")
    assert_pose(MODEL.recognize(gallery, query), "cup", 90, 0.6 / 0.7)


def test_a_full_frame_photo_needs_fit_crop():
    photo = data.astronaut()
    with pytest.raises(InputError, match="--fit crop"):
        enroll_images({"photo": photo})
    gallery = enroll_images({"photo": photo, "noise": frames.make_noise_image()}, "crop")
    assert_pose(MODEL.recognize(gallery, np.rot90(photo)[24:-24, 24:-24]), "photo", 90)
