"""The recognition commands and `striate filter`, from the command line."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from striate import Gallery
from striate.cli import main
from striate.images.objects import OBJECTS, UNKNOWN_OBJECT, draw_object
from support import frames


def save_image(name, frame):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(frame).save(name)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for label in ("cup", "fish", "star"):
        save_image(f"set/gallery/{label}/0.png", draw_object(OBJECTS[label]))
        save_image(f"set/queries/{label}/0.png", frames.make_object_image(label))
    save_image("query.png", frames.make_object_image("fish"))
    Path("broken.png").write_text("not an image")


def test_demo_in_rtl(striate):
    *lines, scene, summary = striate("demo -o sheet.png", backend="sim")
    recognitions, stages = lines[:13], lines[13:]
    assert [line["label"] for line in recognitions] == [*OBJECTS, None, None, "house"]
    assert all(0 < line["cycles"] <= 120_000 for line in recognitions)
    assert [line["mismatches"] for line in stages] == [0] * 16
    assert (scene["backend"], sum(bool(item["label"]) for item in scene["objects"])) == ("model", 8)
    assert (summary["right"], Image.open("sheet.png").format) == (11, "PNG")


def test_demo_with_paper_preset(striate):
    assert striate("--preset paper demo")[-1]["right"] == 11


def test_enroll_adds_entries_and_recognize_labels_query(striate):
    striate("enroll g.npz set/gallery/cup/0.png --label cup")
    assert striate("enroll g.npz set/gallery")[-1] == {
        "gallery": "g.npz",
        "entries": 3,
        "labels": 3,
    }
    (line,) = striate(
        "recognize g.npz query.png --reconstruct out.png --draw pose.png", backend="sim"
    )
    assert (line["file"], line["label"], line["reason"]) == ("query.png", "fish", None)
    assert line["score"] == line["nearest"][0]["score"] > line["nearest"][1]["score"]
    assert 10_000 < line["cycles"] <= 120_000
    assert Image.open("out.png").size == (256, 256)
    x, y = map(round, line["centre"])
    assert Image.open("pose.png").getpixel((x, y)) == (255, 40, 40)


def test_gallery_keeps_its_preset_and_fit(striate):
    striate("enroll g.npz set/gallery --preset paper --fit crop")
    assert striate("recognize g.npz set/gallery/cup/0.png")[0]["score"] == 1
    assert not striate.errors
    assert striate("recognize g.npz query.png --preset robust")[0]["label"] == "fish"
    assert "rebuilding" in striate.errors[0]
    assert Gallery.load("g.npz").preset == "paper"
    striate("enroll g.npz --preset robust")
    assert Gallery.load("g.npz").preset == "robust"
    striate("enroll g.npz query.png --fit pad", status=1)
    assert "--fit crop" in striate.errors[0]


@pytest.mark.parametrize("invalid_file", ["broken.png", "missing.png", "blank.png"])
def test_one_invalid_image_leaves_gallery_unchanged(striate, invalid_file):
    save_image("blank.png", frames.make_uniform_image(0))
    striate("enroll g.npz set/gallery")
    original_bytes = Path("g.npz").read_bytes()
    assert striate(f"enroll g.npz query.png {invalid_file}", status=1) == []
    (error,) = striate.errors
    assert invalid_file in error
    assert Path("g.npz").read_bytes() == original_bytes


def test_recognize_continues_after_invalid_image(striate):
    striate("enroll g.npz set/gallery")
    assert striate("recognize g.npz broken.png query.png", status=1)[0]["label"] == "fish"
    (error,) = striate.errors
    assert "broken.png" in error


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("recognize missing.npz query.png", "missing.npz"),
        ("recognize query.png query.png", "query.png"),
        ("enroll query.png set", "query.png"),
        ("enroll missing_directory/g.npz set", "missing_directory"),
        ("evaluate missing_directory", "missing_directory"),
        ("filter log query.png -o query.png", "overwritten"),
        ("filter log query.png -o out.txt", "out.txt"),
        ("filter gabor query.png -o out.npy --orientations 181", "orientations"),
        ("compare broken.png", "broken.png"),
    ],
)
def test_invalid_input_prints_one_error_and_preserves_input_file(
    striate, command, expected_message
):
    original_bytes = Path("query.png").read_bytes()
    striate(command, status=1, backend="sim")
    (error,) = striate.errors
    assert expected_message in error
    assert Path("query.png").read_bytes() == original_bytes


def test_control_characters_in_labels_are_escaped(capsys):
    main(["enroll", "g.npz", "query.png", "--label", "a\n\x1b[2Jb", "--backend", "model"])
    assert "as a\\n\\x1b[2Jb\n" in capsys.readouterr().out


def test_evaluate_scores_known_and_unknown_queries_separately(striate):
    save_image("set/queries/cup/wrong.png", frames.make_object_image("star"))
    save_image("set/queries/bolt/0.png", draw_object(UNKNOWN_OBJECT))
    summary = striate("evaluate set --hologram")[-1]
    rates = [summary[name] for name in ("accuracy", "labelled", "hologram_accuracy", "refused")]
    assert rates == [0.75, 0.75, 0.75, 1]
    summary = striate("evaluate set --threshold 1")[-1]
    assert (summary["accuracy"], summary["labelled"]) == (0.75, 0)


@pytest.mark.parametrize("core", ["figure", "logpolar", "log", "spectrum", "gabor"])
def test_filter_writes_array_or_image(striate, core):
    striate(f"filter {core} query.png -o rtl.npy --orientations 4", backend="sim")
    for output in ("model.npy", "model.png"):
        striate(f"filter {core} query.png -o {output} --orientations 4")
    assert np.array_equal(np.load("rtl.npy"), np.load("model.npy"))
    assert np.array(Image.open("model.png")).std() > 5
