"""The whole board under Verilator, from reset."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from striate import Gallery
from striate.camera.flash_image import build_flash_image
from striate.camera.slots import pack_slot, read_slots
from striate_host.bus import HardwareError
from striate_host.firmware import Firmware
from striate_host.processor import Processor
from striate_host.serial_link import SerialBus
from striate_model.camera.clocks import SYSTEM_HZ
from striate_model.camera.display import render_frame
from striate_model.camera.faults import FAULT_MESSAGES, Fault
from striate_model.camera.flash_layout import ERASE_BYTES, IMAGE_HEADER, IMAGE_OFFSET, SLOTS_OFFSET
from striate_model.camera.frame_buffer import OVERLAY_PALETTE, OverlayColour
from striate_model.camera.recogniser import RECOGNISER_BUILD
from striate_model.camera.scaler import scale_frame
from striate_model.registers import FRAME
from striate_sim.camera.board import Devices, EventKind, SimulatedCamera
from striate_sim.camera.sensor import convert_to_yuyv
from striate_sim.camera.session import CameraSession
from support.camera import (
    assert_result_equals,
    make_gallery,
    make_scene,
    recognise_captured_frame,
)

AWKWARD_LABEL = 'clé "鍵" \\ 1'
FIRST_SLOT = SLOTS_OFFSET - IMAGE_OFFSET


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def small_image():
    return build_flash_image(make_gallery({"key": "key"}), hold_frame_count=1)


def boot_board(flash, **devices):
    """Return a session on a board without a monitor, and the fields of its first message."""
    session = CameraSession(SimulatedCamera(flash, Devices(has_monitor=False, **devices)))
    return session, session.wait_until_ready().fields


def check_picture(path, yuyv_lines, result):
    """The picture must be the frame, with the mask's outline and a caption above it."""
    picture = np.array(Image.open(path))
    colour = OVERLAY_PALETTE[OverlayColour.GREEN if result.label else OverlayColour.AMBER]
    cells = result.mask.cells
    outline = (cells & ~ndimage.binary_erosion(cells)).repeat(5, 0).repeat(5, 1)
    expected = render_frame(yuyv_lines)
    expected[outline] = colour
    top = np.flatnonzero(outline.any(1))[0]
    differs = (picture != expected).any(2)
    assert np.flatnonzero(differs.any(1)).tolist() == list(range(top - 24, top))
    assert {tuple(pixel) for pixel in picture[differs].tolist()} == {colour, (0, 0, 0)}


def test_results_and_pictures_equal_the_models(striate):
    gallery = make_gallery({"key": AWKWARD_LABEL, "fish": "fish"}, decoy_count=130)
    gallery.save("gallery.npz")
    scenes = {
        "known.png": make_scene("key", (130, 0.55, (30, 10))),
        "unknown.png": make_scene("boat", (20, 0.5, (-40, 20))),
    }
    for name, scene in scenes.items():
        Image.fromarray(scene).save(name)
    striate("deploy gallery.npz -o flash.bin")
    lines = striate("camera flash.bin known.png unknown.png -o out", backend="sim")

    assert [line["label"] for line in lines] == [AWKWARD_LABEL, None]
    for line, (name, scene) in zip(lines, scenes.items(), strict=True):
        yuyv_lines = convert_to_yuyv(scene)
        expected = recognise_captured_frame(gallery, yuyv_lines)
        assert (line["file"], line["dropped"]) == (name, 0)
        assert line["cycles"] < SYSTEM_HZ // 100
        assert_result_equals(line, expected)
        check_picture(line["picture"], yuyv_lines, expected)


def flip_bit(image, offset):
    return image[:offset] + bytes([image[offset] ^ 4]) + image[offset + 1 :]


@pytest.mark.parametrize(
    ("fault", "damage_image", "devices"),
    [
        (Fault.SDRAM_TEST, bytes, {"stuck_sdram_mask": 0x400}),
        (Fault.NO_IMAGE, lambda image: b"", {}),
        (Fault.IMAGE_VERSION, lambda image: flip_bit(image, 4), {}),
        (Fault.DAMAGED_IMAGE, lambda image: flip_bit(image, 12), {}),
        (Fault.DAMAGED_IMAGE, lambda image: flip_bit(image, IMAGE_HEADER.itemsize + 100), {}),
        (Fault.DAMAGED_IMAGE, lambda image: image[:-1], {}),
        (Fault.NO_SENSOR, bytes, {"has_sensor": False}),
    ],
)
def test_a_fault_gives_a_message_and_an_led_code(small_image, fault, damage_image, devices):
    with pytest.raises(HardwareError) as error:
        boot_board(damage_image(small_image), **devices)
    assert str(error.value) == f"{FAULT_MESSAGES[fault]} (the LEDs show 1{fault:07b})"


def test_the_command_reports_a_damaged_image(striate, small_image):
    Path("flash.bin").write_bytes(flip_bit(small_image, 1000))
    Image.fromarray(make_scene("key")).save("key.png")
    assert striate("camera flash.bin key.png -o out", status=1, backend="sim") == []
    assert FAULT_MESSAGES[Fault.DAMAGED_IMAGE] in striate.errors[-1]


def test_only_an_intact_slot_adds_an_entry(small_image):
    blocks = [
        pack_slot(scale_frame(convert_to_yuyv(make_scene(name)))) for name in ("fish", "boat")
    ]
    slots = flip_bit(blocks[0], 1000).ljust(ERASE_BYTES, b"\xff") + blocks[1]
    _, fields = boot_board(small_image.ljust(FIRST_SLOT, b"\xff") + slots)
    assert fields == {"event": "ready", "entries": 2}


@pytest.mark.slow
def test_an_enrolled_object_survives_power_cuts_and_returns_to_a_gallery(striate, small_image):
    # The slot starts with the remains of an interrupted enrolment, so it must be erased.
    flash = small_image.ljust(FIRST_SLOT, b"\xff") + b"STRE" + bytes(ERASE_BYTES - 4)
    session, _ = boot_board(flash, erase_seconds=0.004)
    board = session.board
    enrolled_frame = convert_to_yuyv(make_scene("fish"))
    query_frame = convert_to_yuyv(make_scene("fish", (70, 0.6, (10, 5))))
    board.queue_frame(enrolled_frame)
    board.queue_frame(query_frame)
    board.start_sensor()

    initial_flash = board.read_flash()
    slot_states = {}
    run_cycles = board.run_cycles

    def run_and_sample(cycle_count):
        run_cycles(cycle_count)
        slot_states.setdefault(board.read_flash(FIRST_SLOT, ERASE_BYTES), board.cycles)

    board.run_cycles = run_and_sample
    label = session.hold_button().fields["label"]
    result = session.receive_message().fields
    assert (result["label"], result["dropped"]) == (label, 0)

    # At every sampled moment, the slot is either ignored or whole. Nothing else has changed.
    final_flash = board.read_flash()
    *partial_states, final_state = slot_states
    prefix = initial_flash[:FIRST_SLOT]
    assert final_flash == prefix + final_state + initial_flash[FIRST_SLOT + ERASE_BYTES :]
    assert len(partial_states) > 200
    assert not any(read_slots(prefix + state).images for state in partial_states)
    (image,) = read_slots(final_flash).images
    assert image.colour_frame.to_bytes() == scale_frame(enrolled_frame).to_bytes()
    assert boot_board(prefix + partial_states[-1])[1]["entries"] == 1
    assert boot_board(final_flash)[1]["entries"] == 2

    Path("enrolled.bin").write_bytes(final_flash)
    make_gallery({"key": "key"}).save("gallery.npz")
    assert striate("fetch gallery.npz enrolled.bin")[0] == {"label": label, "added": True}
    gallery = Gallery.load("gallery.npz")
    assert_result_equals(result, recognise_captured_frame(gallery, query_frame))

    # Once the deployed gallery has the frame, under any label, its slot adds no second entry.
    striate(f"gallery rename gallery.npz {label} fish")
    assert striate("fetch gallery.npz enrolled.bin")[0] == {"label": "fish", "added": False}
    striate("deploy gallery.npz -o flash.bin --no-detect")
    redeployed_flash = Path("flash.bin").read_bytes().ljust(FIRST_SLOT, b"\xff") + final_state
    assert boot_board(redeployed_flash)[1]["entries"] == 2


@pytest.mark.slow
def test_the_command_enrols_an_object_with_the_default_timing(striate):
    Image.fromarray(make_scene("boat")).save("boat.png")
    striate("deploy -o flash.bin")
    result, enrolment = striate("camera flash.bin boat.png -o out --enroll", backend="sim")
    assert (result["kind"], result["entry"]) == ("figure", None)
    assert striate("fetch new.npz out/enrolled.bin")[0]["label"] == enrolment["label"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scene", "devices", "reason"),
    [
        (np.full((480, 640, 3), 150, np.uint8), {}, "no object is separate"),
        (make_scene("fish"), {"is_flash_protected": True}, "may be write-protected"),
    ],
    ids=["empty frame", "protected flash"],
)
def test_a_failed_enrolment_is_reported(small_image, scene, devices, reason):
    session, _ = boot_board(small_image, **devices)
    session.board.queue_frame(convert_to_yuyv(scene))
    session.board.start_sensor()
    assert reason in session.hold_button().fields["reason"]


@pytest.mark.slow
def test_a_sensor_that_sends_no_frames_is_reported(small_image):
    session, _ = boot_board(small_image)
    with pytest.raises(HardwareError, match=FAULT_MESSAGES[Fault.NO_FRAMES]):
        session.receive_message(2 * SYSTEM_HZ)


class SimulatedPort:
    """The board's UART as a serial port."""

    def __init__(self, board):
        self._board = board
        self._received = b""

    def _run_board(self):
        self._board.run_cycles(20_000)
        events = self._board.take_events()
        self._received += bytes(
            event.value for event in events if event.kind is EventKind.SERIAL_BYTE
        )

    def write(self, data):
        self._board.send_serial_bytes(data)

    def read(self, size):
        deadline = self._board.cycles + 1_000_000
        while len(self._received) < size and self._board.cycles < deadline:
            self._run_board()
        data, self._received = self._received[:size], self._received[size:]
        return data

    def reset_input_buffer(self):
        for _ in range(20):
            self._run_board()
        self._received = b""


def test_a_serial_host_takes_the_recogniser_during_a_recognition(small_image):
    session, _ = boot_board(small_image)
    board = session.board
    board.queue_frame(convert_to_yuyv(make_scene("key")))
    board.start_sensor()
    while not any(event.kind is EventKind.SENSOR_FRAME_END for event in board.take_events()):
        board.run_cycles(10_000)

    cpu = Processor(SerialBus(SimulatedPort(board), "camera"))
    assert Firmware(cpu).build == RECOGNISER_BUILD
    cpu.store_words(FRAME.address, range(50))
    board.run_cycles(2_600_000)  # The firmware must leave the next frame alone.
    assert cpu.load_words(FRAME.address, 50).tolist() == list(range(50))
    assert board.get_leds() & 0b1000
