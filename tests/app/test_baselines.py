"""The baselines compute the same results, and their commands run. No test asserts a speed."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from striate import Settings, Striate
from striate.baselines.pathway import FFT_LIBRARIES, PathwayBaseline
from striate.benchmarks import recognition
from striate.benchmarks.inputs import apply_random_pose, make_textured_object
from striate_model.fixed import compute_snr_db
from striate_model.settings import CONFIGS


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_data_set(labels):
    random = np.random.default_rng(0)
    for label in labels:
        entry = make_textured_object(random)
        query = apply_random_pose(random, entry)
        for subdirectory, frame in (("gallery", entry), ("queries", query)):
            Path("set", subdirectory, label).mkdir(parents=True)
            Image.fromarray(frame).save(f"set/{subdirectory}/{label}/0.png")


@pytest.mark.parametrize("fft_library", FFT_LIBRARIES)
def test_pathway_baseline_matches_the_reference(fft_library):
    frame = make_textured_object(np.random.default_rng(0))
    expected = Striate("reference").filter("gabor", frame, orientations=4, pathway=True).values
    actual = PathwayBaseline(Settings(), fft_library).compute_template(frame)
    assert compute_snr_db(actual / actual.max(), expected / expected.max()) > 30


def test_evaluate_scores_the_baselines_and_writes_a_report(striate):
    write_data_set(["a", "<b>$x^$", "c", "d"])
    Path("set/queries/c/0.png").rename("set/queries/<b>$x^$/1.png")
    summary = striate("evaluate set --peers --report out.html")[-1]
    assert {summary[f"{prefix}accuracy"] for prefix in ("", "sift_", "orb_", "zernike_")} == {0.75}
    page = " ".join(Path("out.html").read_text().split())
    assert "Errors: 1" in page
    assert "<b>&lt;b&gt;$x^$</b> was labelled <b>c</b>" in page
    summary = striate("evaluate set --half --report out.html")[-1]
    assert (summary["entries"], summary["strangers"], summary["refused"]) == (2, 2, 1)


def test_reproduce_requires_ten_labels_and_writes_the_figures(striate):
    write_data_set(map(str, range(9)))
    striate("reproduce set", status=1)
    assert "needs 10 labels, and it has 9" in striate.errors[0]
    write_data_set(["tenth"])
    Image.fromarray(make_textured_object(np.random.default_rng(9))).save("set/gallery/tenth/0.png")
    *lines, summary = striate("reproduce set -o figures")
    rotation_lines = [line for line in lines if line["preset"] == "robust" and "angle" in line]
    assert [line["accuracy"] for line in rotation_lines] == [1] * 6
    assert {line["preset"] for line in lines} == {"robust", "paper"}
    assert [Image.open(name).format for name in summary["files"]] == ["PNG"] * 5


def test_bench_prints_rows_draws_a_chart_and_rejects_invalid_reports(striate):
    rows = striate("bench cnn template --seconds 0.001 -o chart.png")
    assert [row["target"] for row in rows] == [2.5, 2.5, 10, 10, 2.5, None, 2.5, None]
    assert all(row["ratio"] == row["striate"] / row["one_core"] for row in rows)
    assert Image.open("chart.png").format == "PNG"
    Path("report.json").write_text("{}")
    striate("bench cnn --report report.json", status=1)
    assert "not the report.json of a routed build" in striate.errors[0]
    report = {"config": "tiny", "clock_mhz": 60, "fmax_mhz": 80}
    Path("report.json").write_text(json.dumps(report))
    striate("bench cnn --report report.json", status=1)
    assert "not a build of full, pathway, paper, cnn" in striate.errors[0]


def test_bench_uses_the_bitstream_clock_and_reports_each_accuracy(striate, monkeypatch):
    monkeypatch.setattr(recognition, "ENTRY_COUNT", 4)
    monkeypatch.setattr(recognition, "QUERY_COUNT", 4)
    monkeypatch.setattr(recognition, "STREAMED_COUNT", 4)
    report = {"config": "pathway", "parameters": CONFIGS["pathway"].to_fields(), "fmax_mhz": 99}
    Path("report.json").write_text(json.dumps(report | {"clock_mhz": 40}))
    rows = striate("bench recognition --seconds 0.001 --report report.json")
    (single_job,) = (row for row in rows if row["work"] == "one job at a time")
    cycle_count = int(single_job["input"].removesuffix(" cycles").replace(",", ""))
    assert single_job["striate"] == 40e6 / cycle_count
    accuracies = {row["peer"]: row["peer_accuracy"] for row in rows if row["peer"]}
    assert (rows[0]["accuracy"], len(accuracies)) == (1, 4)
    assert accuracies["the same method in OpenCV"] == 1
