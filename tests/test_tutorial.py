"""Follows docs/tutorial.md. tests/boards/test_build.py runs its last step, the bitstream."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from striate.cli import main
from striate.images import scenes
from striate.images.objects import OBJECTS, draw_object
from support import frames
from support.manual import ROOT, read_code_blocks, read_tutorial_command

CORE_PATH = Path("hw/striate_hw/pathway/log_filter.py")


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for label in ("key", "fish"):
        Path("photos", label).mkdir(parents=True)
        Image.fromarray(draw_object(OBJECTS[label])).save(f"photos/{label}/1.jpg", quality=95)
    Image.fromarray(frames.make_object_image("key")).save("query.jpg", quality=95)


def apply_diffs(count):
    """Copy the RTL to the working directory, and apply the tutorial's first `count` diffs."""
    shutil.copytree(ROOT / "hw", "hw")
    for diff in read_code_blocks("tutorial.md", "diff")[:count]:
        lines = diff.splitlines(keepends=True)
        original = "".join(line[1:] for line in lines if line[0] != "+")
        replacement = "".join(line[1:] for line in lines if line[0] != "-")
        source = CORE_PATH.read_text()
        assert source.count(original) == 1
        CORE_PATH.write_text(source.replace(original, replacement))


def run_on_changed_rtl(command_name):
    """Return the command's exit status and JSON lines."""
    search_path = os.pathsep.join([str(Path("hw").resolve()), *sys.path])
    process = subprocess.run(
        [sys.executable, "-m", "striate", *read_tutorial_command(command_name).split(), "--json"],
        env=os.environ | {"PYTHONPATH": search_path},
        stdout=subprocess.PIPE,
    )
    return process.returncode, [json.loads(line) for line in process.stdout.splitlines()]


def test_the_query_is_recognised(striate):
    striate(read_tutorial_command("enroll gallery.npz"), backend="sim")
    (result,) = striate(read_tutorial_command("recognize"), backend="sim")
    assert result["label"] == "key"
    assert Path("pose.png").exists()


def test_the_parts_on_the_tray_are_counted_and_sorted(capsys):
    (generator_arguments,) = re.findall(
        rf"^python -m {scenes.__name__} (.*)", "".join(read_code_blocks("tutorial.md", "sh")), re.M
    )
    scenes.main(generator_arguments.split())
    for name in ("enroll parts.npz", "detect"):
        assert main(read_tutorial_command(name).split()) == 0
    assert read_code_blocks("tutorial.md", "text")[1] in capsys.readouterr().out
    assert Path("tray.png").exists()
    variables = {}
    exec(*read_code_blocks("tutorial.md", "python"), variables)
    annotations = json.loads(Path("parts/scenes/000.json").read_text())
    expected_counts = Counter(item["label"] or "reject" for item in annotations)
    assert {name: len(poses) for name, poses in variables["bins"].items()} == expected_counts


def test_the_template_embosses(striate):
    Path("emboss.toml").write_text(*read_code_blocks("tutorial.md", "toml"))
    striate(read_tutorial_command("cnn"), backend="sim")
    pixels = np.asarray(Image.open("query.jpg"), float)
    expected = np.clip(127.5 + 2 * (pixels[:-2, :-2] - pixels[2:, 2:]), 0, 255)
    assert np.abs(np.asarray(Image.open("embossed.png"))[1:-1, 1:-1] - expected).max() <= 2


def test_the_changed_core_passes_its_bench():
    apply_diffs(1)
    status, (result,) = run_on_changed_rtl("sim")
    assert (status, result["tests"]) == (0, 5)


@pytest.mark.slow
def test_compare_finds_the_bug():
    apply_diffs(2)
    status, checks = run_on_changed_rtl("compare")
    first_failure = next(check for check in checks if check["mismatches"])
    assert (status, first_failure["stage"]) == (1, "log")
    assert first_failure["first"]["cycle"] > 0
    assert Path("report.html").exists()
