"""`striate detect`, and `evaluate`, `compare` and `bench` on scenes."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from striate.benchmarks import detection as benchmark
from striate.cli import main
from striate.cnn.sequences import save_sequence
from striate.detection import detector
from striate.detection.annotations import Annotation
from striate.detection.engines import FrameResult, create_engine
from striate.detection.result import DetectedObject
from striate.detection.scoring import score_scene
from striate.images.scenes import generate_scene, save_scene_set
from striate.report.scene_drawing import KNOWN_COLOUR, UNKNOWN_COLOUR
from support.scenes import LABELS, get_gallery

SCENES = [
    generate_scene(8, "tray", ["hook", "card-1", "hook", "unknown-part-1"]),
    generate_scene(9, "tray", ["hammer"]),
]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    get_gallery().save("g.npz")
    Image.fromarray(SCENES[0].image).save("scene.png", compress_level=0)


def list_labels(line):
    return sorted(item["label"] or "" for item in line["objects"])


def test_detect_prints_and_draws_every_object_and_continues_after_an_error(striate):
    Path("broken.png").write_text("not an image")
    (line,) = striate("detect g.npz broken.png scene.png --draw out.png", status=1)
    assert "broken.png" in striate.errors[0]
    assert (line["file"], line["frame"], line["cycles"]) == ("scene.png", None, None)
    assert list_labels(line) == ["", "card-1", "hook", "hook"]
    *_, unknown = line["objects"]
    assert [key for key, value in unknown.items() if value is not None] == ["centre", "radius"]
    pixels = np.array(Image.open("out.png"))
    for colour, expected in ((KNOWN_COLOUR, line["objects"][:3]), (UNKNOWN_COLOUR, [unknown])):
        rows, columns = np.nonzero((pixels == colour).all(2))
        centres = np.array([complex(*item["centre"]) for item in expected])
        distances = abs(columns + 1j * rows - centres[:, None])
        assert distances.min(0).max() < 100
        assert ((distances < 100).sum(1) > 300).all()


def test_gallery_of_the_first_format_is_searched(striate):
    frames = [entry.frame for entry in get_gallery().entries]
    header = {"striate_gallery": 1, "fit": "pad", "preset": "robust", "recipe": "1"}
    np.savez("old.npz", **header, labels=LABELS[2:3], sources=["hook.png"], frames=frames[2:3])
    (line,) = striate("detect old.npz scene.png")
    assert list_labels(line) == ["", "", "hook", "hook"]


def test_text_output_counts_each_label(capsys):
    assert main(["detect", "g.npz", "scene.png", "--backend", "model"]) == 0
    heading, *lines = capsys.readouterr().out.splitlines()
    assert heading == "scene.png: 4 objects: 1 card-1, 2 hook, 1 unknown"
    assert [line.split()[0] for line in lines] == ["card-1", "hook", "hook", "(unknown)"]


@pytest.mark.parametrize("name", ["clip.tif", "clip.npy"])
def test_each_frame_of_a_sequence_has_a_line_and_a_drawing(striate, name):
    save_sequence(Path(name), [scene.image for scene in SCENES])
    lines = striate(f"detect g.npz {name} --draw out.png")
    assert [(line["frame"], len(line["objects"])) for line in lines] == [(0, 4), (1, 1)]
    assert [line["drawing"] for line in lines] == ["out.png", "out-0001.png"]
    assert Path("out.png").read_bytes() != Path("out-0001.png").read_bytes()


def test_directory_is_in_numeric_order_and_only_earlier_drawings_are_replaced(striate):
    Path("clip").mkdir()
    for name in ("9.png", "10.png"):
        Image.new("L", (16, 16)).save(f"clip/{name}")
    for _ in range(2):
        lines = striate("detect g.npz clip --draw out.png")
    assert [Path(line["file"]).name for line in lines] == ["9.png", "10.png"]
    Path("out-0001.png").write_text("the user's data")
    assert striate("detect g.npz clip --draw out.png", status=1) == []
    assert "out-0001.png: would be overwritten" in striate.errors[0]


@pytest.mark.parametrize(
    ("command", "backend", "expected_message"),
    [
        ("detect g.npz scene.png", "serial:no-such-port", "detection needs one of the backends"),
        ("detect missing.npz scene.png", "model", "missing.npz"),
        ("detect g.npz missing.png", "model", "missing.png"),
        ("detect g.npz scene.png --draw scene.png", "model", "is also an input"),
        ("detect g.npz scene.png --jobs 0", "model", "jobs must be"),
        ("compare scene.png --gallery g.npz --waves", "sim", "--waves cannot be combined"),
    ],
)
def test_invalid_input_gives_one_error(striate, command, backend, expected_message):
    assert striate(command, status=1, backend=backend) == []
    (error,) = striate.errors
    assert expected_message in error


def test_scoring_matches_each_annotation_once():
    annotations = [Annotation("a", (0, 0), 40, 359, 2), Annotation(None, (100, 0), 40)]
    annotations.append(Annotation("b", (200, 0), 40))
    objects = [
        DetectedObject("a", (1, 0), 40, score=0.5),
        DetectedObject("a", (6, 8), 40, 1, 2.2, score=0.9),
        DetectedObject("b", (210.1, 0), 40, score=0.9),
        DetectedObject(None, (100, 0), 40),
    ]
    fields = score_scene(objects, annotations).to_json()
    expected = {"true_positives": 1, "false_positives": 2, "false_negatives": 1, "f1": 0.4}
    expected |= {"centre_error_median": 10, "rotation_error_p95": 2, "scale_error_median": 0.1}
    expected |= {"unknown_listed": 1, "unknown_present": 1}
    assert {key: fields[key] for key in expected} == pytest.approx(expected)


def test_evaluate_scores_a_scene_set_with_peers_and_a_report(striate):
    save_scene_set(Path("set"), SCENES, LABELS)
    path = Path("set/scenes/001.json")
    path.write_text(path.read_text().replace("hammer", "bracket"), "utf-16")
    *lines, summary = striate("evaluate set --peers --report out.html")
    assert [line["false_negatives"] for line in lines] == [0, 1]
    assert (summary["f1"], summary["scenes"], summary["unknown_listed"]) == (0.75, 2, 1)
    assert summary["centre_error_median"] < 1
    for name in ("sift", "fast_sift", "orb", "fast_orb", "contours"):
        assert 0.3 < summary[f"{name}_f1"] <= 0.75
    page = " ".join(Path("out.html").read_text().split())
    assert "Scenes with errors: 1" in page
    assert "Missed: bracket. False: hammer." in page


@pytest.mark.parametrize(
    ("contents", "expected_message"),
    [
        (None, "has no annotation file 000.json"),
        ("[{", "not valid JSON"),
        ({"objects": []}, "must be a JSON list"),
        ([{"label": "hook", "center": [1, 2], "radius": 3}], "object 0: has no key 'centre'"),
        ([{"label": 7, "centre": [1, 2], "radius": 3}], "label must be a non-empty string"),
        ([{"label": "hook", "centre": [1, "2"], "radius": 3}], "centre's y must be a number"),
        ([{"label": "hook", "centre": [1, 2], "radius": 0}], "radius must be above 0, not 0"),
    ],
)
def test_evaluate_rejects_an_invalid_annotation_file(striate, contents, expected_message):
    save_scene_set(Path("set"), SCENES[1:], LABELS[:1])
    path = Path("set/scenes/000.json")
    path.unlink()
    if contents:
        path.write_text(contents if isinstance(contents, str) else json.dumps(contents))
    assert striate("evaluate set", status=1) == []
    (error,) = striate.errors
    assert expected_message in error


def test_compare_finds_a_detector_that_differs_by_one_bit(striate, monkeypatch):
    def create_faulty_engine(_, templates):
        def detect_objects(frame):
            first, *others = create_engine("model", templates)(frame).objects
            return FrameResult([first._replace(score=first.score ^ 1), *others], 1000)

        return detect_objects

    monkeypatch.setattr(detector, "create_engine", create_faulty_engine)
    command = "compare scene.png --gallery g.npz --report out.html"
    (line,) = striate(command, status=1, backend="sim")
    assert (line["stage"], line["values"], line["mismatches"]) == ("detection", 24, 1)
    assert line["db"] > 25
    assert "the score of object 0 is" in striate.errors[0]
    assert "the score of object 0 is" in Path("out.html").read_text()


def test_bench_times_the_model(striate, monkeypatch):
    monkeypatch.setattr("striate.cli.bench._CAMERA_MODULES", ["no_such_module"])
    monkeypatch.setattr(benchmark, "LABELS", LABELS)
    monkeypatch.setattr(benchmark, "OBJECT_COUNT", len(LABELS))
    monkeypatch.setattr(benchmark, "SCENE_COUNT", 1)
    (row,) = striate("bench detection --seconds 0.001")
    assert (row["input"], row["accuracy"]) == ("detection", 1)
    assert "was not timed" in striate.errors[0]


@pytest.mark.slow
def test_simulated_camera_equals_the_model_and_is_benchmarked(striate, monkeypatch):
    (line,) = striate("compare scene.png --gallery g.npz", backend="sim")
    assert (line["values"], line["mismatches"]) == (24, 0)
    monkeypatch.setattr(benchmark, "SCENE_COUNT", 1)
    _, camera_row, *peer_rows = striate("bench detection --seconds 0.001")
    assert 30 < camera_row["striate"] < 300
    targets = {row["peer"]: row["target"] for row in peer_rows}
    assert (targets["SIFT"], targets["contours"]) == (5, None)
