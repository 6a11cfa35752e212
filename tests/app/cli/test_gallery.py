"""`striate gallery`, `enroll --mirror` and the warnings of `recognize`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

from striate import Gallery
from striate.cli import main
from support import frames

OBJECTS_BY_LABEL = {"cup": "cup", "cafe\u0301": "key", "fish": "fish"}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, striate):
    monkeypatch.chdir(tmp_path)
    for label, object_name in OBJECTS_BY_LABEL.items():
        Image.fromarray(frames.make_object_image(object_name)).save(f"{label}.png")
    striate("enroll g.npz " + " ".join(f"{label}.png" for label in OBJECTS_BY_LABEL))


def test_list_prints_entries_and_summary(striate):
    *entries, summary = striate("gallery list g.npz")
    assert entries == [
        {"entry": index, "label": label, "source": f"{label}.png"}
        for index, label in enumerate(OBJECTS_BY_LABEL)
    ]
    assert (summary["entries"], summary["labels"]) == (3, 3)
    assert striate("gallery list g.npz fish")[0]["entry"] == 2


def test_remove_by_label_or_index_until_empty(striate):
    assert striate("gallery remove g.npz caf\u00e9")[-1]["entries"] == 2
    assert striate("recognize g.npz fish.png")[0]["nearest"][0]["entry"] == 1
    assert striate("gallery remove g.npz --entry 0")[0]["label"] == "cup"
    assert striate("gallery remove g.npz --label fish")[-1]["entries"] == 0
    striate("gallery show g.npz", status=1)
    assert striate("enroll g.npz cup.png")[-1]["entries"] == 1


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("", "at least one LABEL or --entry"),
        (" cup dog", "'dog'"),
        (" cup --entry 3", "3"),
        (" --entry=-1", "-1"),
    ],
)
def test_invalid_selection_removes_nothing(striate, arguments, expected_message):
    original_bytes = Path("g.npz").read_bytes()
    striate(f"gallery remove g.npz{arguments}", status=1)
    assert expected_message in striate.errors[0]
    assert Path("g.npz").read_bytes() == original_bytes


def test_show_outlines_object_but_not_full_frame_photo(striate):
    Image.fromarray(frames.make_image_suite()["photo"]).save("photo.png")
    striate("enroll photos.npz photo.png --fit crop")

    def find_red_pixels(label, gallery="g.npz"):
        (line,) = striate(f"gallery show {gallery} {label}")
        sheet = np.array(Image.open(line["output"])).astype(int)
        return np.argwhere(sheet[..., 0] > sheet[..., 1] + 100)

    expected_extent = np.ptp(np.argwhere(frames.make_object_image("cup") > 40), axis=0) / 2
    assert np.ptp(find_red_pixels("cup"), axis=0) == pytest.approx(expected_extent, abs=2)
    assert not len(find_red_pixels("photo", "photos.npz"))


def test_mirror_adds_mirrored_entry_once(striate):
    for added in ([False, True], [False, False]):
        assert [line["added"] for line in striate("enroll g.npz cup.png --mirror")[:2]] == added
    assert np.array_equal(
        Gallery.load("g.npz").entries[-1].frame, np.fliplr(frames.make_object_image("cup"))
    )
    Image.fromarray(np.fliplr(frames.make_object_image("cup", degrees=100))).save("query.png")
    (line,) = striate("recognize g.npz query.png")
    assert (line["label"], line["nearest"][0]["source"]) == ("cup", "cup.png (mirrored)")


@pytest.mark.parametrize(
    ("image", "kind", "touches_edge", "warning"),
    [
        (frames.make_object_image("cup"), "figure", False, ""),
        (frames.make_object_image("cup", shift=(95, 0)), "figure", True, "touches the edge"),
        (frames.make_object_image("cup")[:, :170], "figure", True, "touches the edge"),
        (frames.make_object_image("cup")[:230], "figure", False, ""),
        (data.astronaut(), "photo", False, "full-frame photo"),
    ],
)
def test_recognize_reports_kind_and_edge_contact(
    striate, capsys, image, kind, touches_edge, warning
):
    Image.fromarray(image).save("query.png")
    (line,) = striate("recognize g.npz query.png")
    assert (line["kind"], line["touches_edge"]) == (kind, touches_edge)
    main(["recognize", "g.npz", "query.png", "--backend", "model"])
    text = capsys.readouterr().out
    assert warning in text
    assert ("edge" in text or "photo" in text) == bool(warning)
