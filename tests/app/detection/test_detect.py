"""`Striate.detect` on scenes of every kind and size."""

import math
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from striate import Executor, Gallery, InputError, Striate
from striate.detection import templates
from striate.images.scenes import SCENE_KINDS, generate_scene
from striate.images.sprites import draw_gallery_image
from support.scenes import LABELS, assert_objects_found, get_gallery

MODEL = Striate("model")


def assert_unknown_objects_listed(scene, annotations):
    expected_centres = [item.centre for item in annotations if item.label is None]
    centres = [item.centre for item in scene if item.label is None]
    assert len(centres) == len(expected_centres)
    for expected in expected_centres:
        assert min(math.dist(centre, expected) for centre in centres) < 8


@pytest.mark.parametrize(
    ("backend", "kind"), [*(("model", kind) for kind in SCENE_KINDS), ("reference", "tray")]
)
def test_every_object_is_found_in_its_pose(backend, kind):
    truth = generate_scene(1, kind, [*LABELS, "hammer"], scale_range=(0.8, 1.1))
    scene = Striate(backend).detect(get_gallery(), truth.image)
    assert_objects_found(scene.objects, truth.annotations)
    assert (scene.cycles, scene.tile_count, scene.count_labels()["hammer"]) == (None, 1, 2)


def test_twenty_copies_of_one_part_are_counted():
    truth = generate_scene(0, "tray", ["hook"] * 20, scale_range=(0.6, 0.7))
    scene = MODEL.detect(get_gallery(), truth.image)
    assert scene.count_labels() == {"hook": 20}
    assert_objects_found(scene.objects, truth.annotations)


@pytest.mark.parametrize(
    ("kind", "size"),
    [("lit", (640, 480)), ("cluttered", (640, 480)), ("cluttered", (641, 301)), ("lit", (97, 700))],
)
def test_empty_background_has_no_objects(kind, size):
    assert MODEL.detect(get_gallery(), generate_scene(0, kind, [], size).image).objects == []


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (1, 900)])
def test_tiny_image_has_no_objects(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert MODEL.detect(get_gallery(), pixels).objects == []


@pytest.mark.parametrize("size", [(480, 640), (701, 333), (301, 299)])
def test_poses_are_in_the_pixels_of_an_image_of_any_size(size):
    truth = generate_scene(2, "tray", ["hammer", "bracket", "unknown-part-1"], size, (0.8, 0.9))
    scene = MODEL.detect(get_gallery(), truth.image)
    assert scene.tile_count == 1
    assert_objects_found(scene.objects, truth.annotations)
    assert_unknown_objects_listed(scene, truth.annotations)


def test_large_image_is_tiled_and_lists_each_object_once():
    labels = [*LABELS * 3, *["unknown-part-1", "unknown-part-2"] * 3]
    truth = generate_scene(3, "tray", labels, (1400, 760), (0.6, 1.2))
    scene = MODEL.detect(get_gallery(), truth.image)
    assert scene.tile_count > 4
    assert_objects_found(scene.objects, truth.annotations, max_pixels=3, max_degrees=3)
    assert_unknown_objects_listed(scene, truth.annotations)


def test_scale_and_rotation_refer_to_the_nearest_entry_in_source_pixels():
    gallery = Gallery()
    large_image = Image.fromarray(draw_gallery_image("hammer")).resize((704, 704))
    MODEL.enroll(gallery, draw_gallery_image("hook"), "tool")
    MODEL.enroll(gallery, large_image.rotate(90), "tool")
    truth = generate_scene(4, "tray", ["hammer"])
    (expected,) = truth.annotations
    scene = MODEL.detect(gallery, truth.image)
    expected = replace(
        expected, label="tool", rotation=expected.rotation - 90, scale=expected.scale / 4
    )
    assert_objects_found(scene.objects, [expected])
    assert scene.objects[0].entry == 1


def test_gallery_of_the_paper_preset_needs_no_rebuild():
    gallery = Gallery()
    Striate("model", "paper").enroll(gallery, draw_gallery_image("hook"), "hook")
    scene = MODEL.detect(gallery, generate_scene(5, "tray", ["hook"]).image)
    assert (scene.count_labels(), gallery.preset) == ({"hook": 1}, "paper")


def test_cropped_gallery_treats_the_whole_frame_as_the_object():
    photo = Image.fromarray(draw_gallery_image("card-1")[45:131, 45:131])
    gallery = Gallery("crop")
    MODEL.enroll(gallery, photo, "print")
    image = Image.new("L", (640, 480), 128)
    image.paste(photo.rotate(90), (300, 200))
    (detected,) = MODEL.detect(gallery, image)
    assert detected.label == "print"
    assert detected.centre == pytest.approx((342.5, 242.5), abs=1)
    assert (detected.rotation, detected.scale) == pytest.approx((90, 1), rel=0.03)


def test_detector_follows_changes_to_the_gallery():
    gallery = Gallery()
    image = generate_scene(5, "tray", ["hook"]).image
    with pytest.raises(InputError, match="the gallery is empty"):
        MODEL.detect(gallery, image)
    MODEL.enroll(gallery, draw_gallery_image("hammer"), "hammer")
    assert MODEL.detect(gallery, image).count_labels() == {None: 1}
    MODEL.enroll(gallery, draw_gallery_image("hook"), "hook")
    assert MODEL.detect(gallery, image).count_labels() == {"hook": 1}


def test_parallel_results_equal_serial_results():
    frames = np.array([generate_scene(seed, "tray", LABELS[:seed]).image for seed in (1, 2)])
    expected = [MODEL.detect(get_gallery(), frame) for frame in frames]
    parallel = Striate("model", executor=Executor(jobs=2))
    assert list(parallel.detect_all(get_gallery(), frames)) == expected


def test_templates_are_cached_and_a_damaged_file_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setattr(templates, "user_cache_path", lambda _: tmp_path)
    gallery = Gallery(entries=get_gallery().entries[:1])
    built_entries = []

    def load_anchors():
        (template,) = templates.load_templates(
            gallery, progress=lambda entries: built_entries.extend(entries) or entries
        )
        return template.anchors.tobytes()

    expected = load_anchors()
    assert (load_anchors(), len(built_entries)) == (expected, 1)
    (path,) = tmp_path.glob("*/*")
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)
    assert (load_anchors(), load_anchors(), len(built_entries)) == (expected, expected, 2)
