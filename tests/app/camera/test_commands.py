"""The camera's commands that need no simulator."""

import json
import os
import threading
import time
import tty
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from striate import Gallery
from striate.camera.flash_image import MAX_ENTRY_COUNT, build_flash_image
from striate.camera.sensor_image import load_sensor_image
from striate.camera.slots import format_slot_label, pack_slot
from striate.cli import deploy, main
from striate_model.camera.flash_layout import ERASE_BYTES, FLASH_BYTES, IMAGE_OFFSET, SLOTS_OFFSET
from striate_model.camera.scaler import scale_frame
from striate_model.errors import InputError
from striate_sim.camera.sensor import convert_to_yuyv
from support.camera import make_gallery, make_scene
from support.scenes import LABELS, get_gallery


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def loader_log(tmp_path, monkeypatch):
    """Install a mock openFPGALoader, and return the file to which it appends its arguments."""
    log = tmp_path / "loader.log"
    loader = tmp_path / "openFPGALoader"
    loader.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\n')
    loader.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return log


def write_build(config):
    Path("build").mkdir()
    Path("build/striate.bit").write_bytes(b"bitstream")
    Path("build/report.json").write_text(json.dumps({"config": config, "bitstream": "striate.bit"}))


def test_deploy_programs_the_bitstream_and_then_an_image_that_ends_before_the_slots(
    striate, loader_log
):
    write_build("camera")
    (line,) = striate("deploy -o flash.bin --program --build build")
    bitstream_call, image_call = loader_log.read_text().splitlines()
    assert bitstream_call.endswith("striate.bit")
    assert f"--offset {IMAGE_OFFSET} " in image_call
    assert line["bytes"] == Path("flash.bin").stat().st_size < SLOTS_OFFSET - IMAGE_OFFSET

    image = Path("flash.bin").read_bytes()
    striate("deploy -o flash.bin --erase-enrolled")
    assert Path("flash.bin").read_bytes() == image.ljust(FLASH_BYTES - IMAGE_OFFSET, b"\xff")


@pytest.mark.parametrize("config", ["full", None])
def test_deploy_writes_nothing_without_the_cameras_bitstream(striate, loader_log, config):
    if config:
        write_build(config)
    striate("deploy -o flash.bin --program --build build", status=1)
    assert "holds no bitstream of the camera" in striate.errors[0]
    assert not loader_log.exists()
    assert not Path("flash.bin").exists()


def test_deploy_rebuilds_the_descriptors_of_an_old_gallery(striate):
    source = Path(__file__).parents[2] / "data" / "gallery-format-1.npz"
    Path("old.npz").write_bytes(source.read_bytes())
    (line,) = striate("deploy old.npz -o flash.bin --no-detect")
    assert line["entries"] == len(Gallery.load(source)) > 0


def test_deploy_includes_the_templates_of_a_small_gallery(striate, monkeypatch):
    get_gallery().save("gallery.npz")
    command = "deploy gallery.npz -o flash.bin"
    (default,) = striate(command)
    (omitted,) = striate(f"{command} --no-detect")
    assert (default["templates"], omitted["templates"]) == (len(LABELS), 0)
    assert default["bytes"] > omitted["bytes"] + 5000 * len(LABELS)

    monkeypatch.setattr(deploy, "MAX_DEFAULT_TEMPLATE_COUNT", len(LABELS) - 1)
    assert striate(command) == [omitted]
    assert "the detector is off" in striate.errors[0]
    assert striate(f"{command} --detect") == [default]
    striate("deploy -o flash.bin --detect", status=1)
    assert "--detect needs a gallery" in striate.errors[0]


def test_deploy_omits_the_templates_if_an_entry_has_none_unless_they_are_required(striate):
    (entry,) = make_gallery({"key": "key"}).entries
    gallery = make_gallery({"fish": "fish"})
    gallery.entries.append(replace(entry, frame=np.full_like(entry.frame, 90), chroma=None))
    gallery.save("gallery.npz")
    assert striate("deploy gallery.npz -o flash.bin")[0]["templates"] == 0
    assert "the detector is off: the entry 'key'" in striate.errors[0]
    striate("deploy gallery.npz -o flash.bin --detect", status=1)


def test_a_gallery_beyond_the_limits_is_refused():
    (entry,) = make_gallery({"key": "key"}).entries
    with pytest.raises(InputError, match="at most 2,048 entries, not 2,049"):
        build_flash_image(Gallery(entries=[entry] * (MAX_ENTRY_COUNT + 1)))
    with pytest.raises(InputError, match="at most 255 characters, not 256"):
        build_flash_image(Gallery(entries=[replace(entry, label="x" * 256)]))


def test_fetch_reads_a_dump_of_the_whole_flash_and_skips_a_damaged_slot(striate):
    frames = [scale_frame(convert_to_yuyv(make_scene(name))) for name in ("key", "fish")]
    blocks = [pack_slot(frames[0])[:-8], pack_slot(frames[1])]
    slots = b"".join(block.ljust(ERASE_BYTES, b"\xff") for block in blocks)
    Path("dump.bin").write_bytes((bytes(SLOTS_OFFSET) + slots).ljust(FLASH_BYTES, b"\xff"))
    striate("fetch new.npz dump.bin")
    assert striate.errors == ["striate: skipped slot 0: it is incomplete or damaged"]
    (entry,) = Gallery.load("new.npz").entries
    assert entry.label == format_slot_label(frames[1])
    assert entry.colour_frame.to_bytes() == frames[1].to_bytes()


@pytest.mark.parametrize("contents", [b"", b"PK\3\4" * 1000, bytes(FLASH_BYTES + 1)], ids=len)
def test_fetch_rejects_another_kind_of_file(striate, contents):
    Path("other.bin").write_bytes(contents)
    striate("fetch new.npz other.bin", status=1)
    assert striate.errors[0].startswith("striate: other.bin: ")
    assert not Path("new.npz").exists()


def test_camera_keeps_a_users_file_in_its_output_directory(striate):
    Path("flash.bin").write_bytes(b"STRC")
    Image.new("RGB", (64, 48)).save("frame-0000.png")
    Image.new("RGB", (64, 48)).save("query.png")
    striate("camera flash.bin query.png -o .", status=1, backend="sim")
    assert "frame-0000.png: would be overwritten" in striate.errors[0]


def test_a_portrait_image_is_centred_and_its_edges_are_extended():
    image = np.full((960, 480, 3), 200, np.uint8)
    image[400:560, 160:320] = 0
    view = load_sensor_image(image)
    assert view.shape == (480, 640, 3)
    assert (view[:, :270] == 200).all()
    assert np.argwhere(view[..., 0] < 100)[[0, -1]].tolist() == [[200, 280], [279, 359]]


def test_rename_merges_labels_and_resets_their_thresholds(striate):
    make_gallery({"key": "a", "fish": "b", "boat": "c"}).save("gallery.npz")
    striate("gallery rename gallery.npz a d")
    striate("gallery rename gallery.npz b c")
    striate("gallery rename gallery.npz missing e", status=1)
    gallery = Gallery.load("gallery.npz")
    assert gallery.labels == ["d", "c", "c"]
    assert [entry.max_distances is None for entry in gallery.entries] == [False, True, False]


@pytest.fixture
def start_serial_source():
    """Return a function that repeats some bytes on a pseudo-terminal, and returns its backend."""
    server_fd, client_fd = os.openpty()
    tty.setraw(client_fd)
    is_finished = threading.Event()

    def repeat_bytes(data):
        while not is_finished.is_set():
            os.write(server_fd, data)
            time.sleep(0.05)

    def start_source(data):
        threading.Thread(target=repeat_bytes, args=(data,), daemon=True).start()
        return f"serial:{os.ttyname(client_fd)}"

    yield start_source
    is_finished.set()


def test_watch_prints_whole_lines_only(striate, start_serial_source):
    result = {"frame": 7, "label": None, "kind": "blank", "entry": None}
    backend = start_serial_source(
        b'me":6,"label":null}\r\n' + json.dumps(result).encode() + b"\r\n"
    )
    assert striate("watch --count 2", backend=backend) == [result, result]


def test_watch_prints_a_line_for_each_object(start_serial_source, capsys):
    known = {"label": "a\tb", "rotation": 90, "scale": 0.5, "score": 0.75, "centre": [10, 20]}
    result = {"frame": 7, "label": None, "objects": [known, {"label": None, "centre": [30, 40]}]}
    backend = start_serial_source(json.dumps(result).encode() + b"\r\n")
    assert main(["watch", "--count", "1", "--backend", backend]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "frame 7: 2 objects",
        "  a\\tb  score 0.750  90.0\N{DEGREE SIGN} x0.50 at (10, 20)",
        "  unknown at (30, 40)",
    ]


def test_watch_needs_a_camera(striate, start_serial_source):
    striate("watch", status=1, backend=start_serial_source(b"login: \xfe\n[1]\n7\n"))
    assert "the output is not the camera's" in striate.errors[-1]
    striate("watch", status=1, backend="sim")
    assert "watch needs --backend serial:PORT or udp:HOST" in striate.errors[0]
