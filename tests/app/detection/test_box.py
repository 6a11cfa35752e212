"""Enrolling one object out of a scene."""

from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from striate import Gallery, InputError, Striate
from striate.cli import main
from striate.images.scenes import generate_scene
from support.scenes import assert_objects_found

SCENE_LABELS = ["hammer", "card-1", "hook", "bracket", "token-1", "cam", "fork", "latch"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_box(annotation, half_side_in_radii, zoom=1):
    half_side = half_side_in_radii * annotation.radius
    left, top = (max(value - half_side, 0) for value in annotation.centre)
    right, bottom = (
        min(value + half_side, limit)
        for value, limit in zip(annotation.centre, (640, 480), strict=True)
    )
    return [round(zoom * value) for value in (left, top, right - left, bottom - top)]


@pytest.mark.parametrize(("kind", "half_side_in_radii", "zoom"), [("tray", 1.9, 3), ("lit", 3, 1)])
def test_boxed_objects_are_found_in_another_scene(kind, half_side_in_radii, zoom):
    source = generate_scene(6, kind, SCENE_LABELS, scale_range=(0.9, 1.1))
    image = Image.fromarray(source.image).resize((640 * zoom, 480 * zoom))
    striate = Striate("model")
    gallery = Gallery()
    for enrolled in source.annotations[1:3]:
        box = get_box(enrolled, half_side_in_radii, zoom)
        assert striate.enroll(gallery, image, enrolled.label, box=box)

    query = generate_scene(7, "tray", SCENE_LABELS[1:3], scale_range=(0.9, 1.1))
    expected = [
        replace(
            item,
            rotation=item.rotation - enrolled.rotation,
            scale=item.scale / enrolled.scale / zoom,
        )
        for item, enrolled in zip(query.annotations, source.annotations[1:3], strict=True)
    ]
    assert_objects_found(striate.detect(gallery, query.image).objects, expected, max_pixels=3)


def test_command_enrols_a_box_that_recognize_also_accepts(striate):
    scene = generate_scene(6, "lit", SCENE_LABELS)
    Image.fromarray(scene.image).save("scene.png")
    Image.fromarray(generate_scene(6, "lit", ["hammer"], (256, 256)).image).save("query.png")
    box = ",".join(map(str, get_box(scene.annotations[0], 2.5)))
    lines = striate(f"enroll g.npz scene.png --box {box} --label hammer --mirror")
    assert lines[-1]["entries"] == 2
    (line,) = striate("recognize g.npz query.png")
    assert (line["label"], line["nearest"][0]["entry"]) == ("hammer", 0)


@pytest.mark.parametrize(
    ("kind", "box", "expected_message"),
    [
        ("tray", "600,10,50,50", "ends at (650, 60), outside the 640x480 image"),
        ("tray", "10,-1,50,50", "at least 0, not 10 and -1"),
        ("tray", "0.1,0.1,0.5,0.5", "at least 8 pixels, not 0.5 and 0.5"),
        ("tray", "10,10,nan,50", "width must be a number"),
        ("tray", "10,10,100,100", "contains no whole object"),
        ("tray", "0,0,640,480", "contains no whole object"),
        ("cluttered", "200,200,150,150", "contains no whole object"),
    ],
)
def test_invalid_box_gives_one_error_and_no_gallery(striate, kind, box, expected_message):
    Image.fromarray(generate_scene(0, kind, []).image).save("scene.png")
    striate(f"enroll g.npz scene.png --box {box}", status=1)
    (error,) = striate.errors
    assert expected_message in error
    assert not Path("g.npz").exists()


def test_box_must_have_four_numbers():
    with pytest.raises(SystemExit, match="2"):
        main(["enroll", "g.npz", "scene.png", "--box", "1,2,3"])
    with pytest.raises(InputError, match="four numbers"):
        Striate("model").enroll(Gallery(), "scene.png", "part", box=(1, 2, 3))
