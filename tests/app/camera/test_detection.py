"""The camera's detector under Verilator, from the sensor's pins to the UART and the display."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from striate.camera.detection import SimulatedDetector
from striate.camera.flash_image import build_flash_image, label_templates
from striate.camera.messages import parse_objects
from striate.detection.detector import SceneDetector
from striate.detection.engines import create_engine
from striate.detection.tiling import Tile
from striate.images.scenes import generate_scene
from striate_firmware.structures import BITMAP_HEIGHT
from striate_model.camera.display import render_frame
from striate_model.camera.frame_buffer import (
    BUFFER_COUNT,
    FRAME_HEIGHT,
    FRAME_WIDTH,
    OVERLAY_PALETTE,
    OverlayColour,
)
from striate_sim.camera.board import Devices, SimulatedCamera
from striate_sim.camera.sensor import convert_to_yuyv
from striate_sim.camera.session import CameraSession
from support.camera import make_scene
from support.scenes import LABELS, get_gallery

SENSOR_TILE = Tile(-0.5 - 0.5j, 1, (FRAME_WIDTH, FRAME_HEIGHT), (False,) * 4)
UNDERFLOW_LED = 0b10000


@pytest.fixture(scope="module")
def detector():
    return SceneDetector("model", get_gallery())


def convert_scene(image):
    return convert_to_yuyv(np.dstack([image] * 3))


def detect_with_model(detector, yuyv_lines):
    return create_engine("model", detector.templates)(yuyv_lines[:, ::2]).objects


def boot_board(detector, **devices):
    templates = label_templates(get_gallery(), detector.templates)
    image = build_flash_image(get_gallery(), hold_frame_count=1, templates=templates)
    session = CameraSession(SimulatedCamera(image, Devices(**devices)))
    assert session.wait_until_ready().fields["templates"] == len(LABELS)
    return session


def find_colour(picture, colour):
    return (picture == OVERLAY_PALETTE[colour]).all(2)


def dilate_mask(mask):
    return ndimage.maximum_filter(mask, 7)


def draw_outline(vertices):
    image = Image.new("1", (FRAME_WIDTH, FRAME_HEIGHT))
    ImageDraw.Draw(image).polygon(vertices, outline=1)
    return np.array(image)


def check_picture(picture, yuyv_lines, objects):
    """The picture must be the frame, with each outline, and a caption above each labelled one."""
    is_black = find_colour(picture, OverlayColour.BLACK)
    is_caption = dilate_mask(is_black)
    is_explained = is_caption.copy()
    for detected in objects:
        outline = draw_outline(detected.outline)
        colour = OverlayColour.GREEN if detected.label else OverlayColour.AMBER
        is_drawn = dilate_mask(find_colour(picture, colour)) | is_caption
        assert is_drawn[3:-3, 3:-3][outline[3:-3, 3:-3]].all(), detected
        is_explained |= dilate_mask(outline)
        if detected.label:
            top, left = np.argwhere(outline).min(0)
            assert is_caption[max(top - BITMAP_HEIGHT // 2, 0), min(left, FRAME_WIDTH - 1)]
    assert is_black.sum() <= sum(bool(item.label) for item in objects) * BITMAP_HEIGHT * 140
    assert (picture == render_frame(yuyv_lines))[~is_explained].all()


def check_result(detector, fields, picture, yuyv_lines):
    """Compare a line and its picture with the model's objects, and return those."""
    expected = detect_with_model(detector, yuyv_lines)
    assert parse_objects(fields) == expected
    objects = [detector.convert_object(item, SENSOR_TILE) for item in expected]
    for actual, detected in zip(fields["objects"], objects, strict=True):
        assert actual == {
            key: pytest.approx(value, abs=1e-3) for key, value in detected.to_json().items()
        }
    check_picture(picture, yuyv_lines, objects)
    return objects


def test_objects_in_clutter_equal_the_models_and_are_outlined(detector):
    yuyv_lines = convert_scene(generate_scene(1, "cluttered", [*LABELS, "hammer"]).image)
    session = boot_board(detector)
    fields = session.trigger_frame(yuyv_lines).fields
    picture = session.wait_for_overlay()
    assert len(check_result(detector, fields, picture, yuyv_lines)) == len(LABELS) + 1


@pytest.mark.slow
def test_the_command_shows_unknown_clipped_and_many_objects(
    detector, striate, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    tray = generate_scene(2, "tray", ["hammer", "bracket", "card-1", "unknown-part-1"])
    x, y = (round(value) for value in tray.annotations[2].centre)
    scenes = [
        generate_scene(0, "tray", ["hook"] * 20, scale_range=(0.6, 0.7)).image,
        np.roll(tray.image, (30 - y, 30 - x), (0, 1)),
        tray.image,
    ]
    for index, scene in enumerate(scenes):
        Image.fromarray(scene).save(f"{index}.png")
    get_gallery().save("gallery.npz")
    assert striate("deploy gallery.npz -o flash.bin")[0]["templates"] == len(LABELS)
    lines = striate("camera flash.bin 0.png 1.png 2.png -o out", backend="sim")

    hooks, shifted_objects, tray_objects = (
        check_result(detector, line, np.array(Image.open(line["picture"])), convert_scene(scene))
        for line, scene in zip(lines, scenes, strict=True)
    )
    assert [item.label for item in tray_objects].count(None) == 1
    assert any(np.min(item.outline) < 0 for item in shifted_objects)
    assert len(hooks) == 20


@pytest.mark.slow
def test_eight_objects_drop_no_frame(detector):
    yuyv_lines = convert_scene(generate_scene(3, "cluttered", LABELS * 2).image)
    expected = detect_with_model(detector, yuyv_lines)
    assert len(expected) == 8
    session = boot_board(detector, has_monitor=False)
    session.board.queue_frame(yuyv_lines)
    session.board.start_sensor()
    latencies = []
    for index in range(BUFFER_COUNT + 3):
        message = session.receive_message()
        assert (message.fields["frame"], message.fields["dropped"]) == (index, 0)
        assert parse_objects(message.fields) == expected
        latencies.append(message.start_cycle - session.frame_end_cycles[index])
    assert latencies[-1] < latencies[-2] + 50_000, "the firmware must not fall behind"
    assert not session.board.get_leds() & UNDERFLOW_LED


@pytest.mark.slow
def test_an_object_that_is_enrolled_with_the_button_is_outlined(detector):
    session = boot_board(detector, erase_seconds=0.004)
    yuyv_lines = convert_to_yuyv(make_scene("fish"))
    session.board.queue_frame(yuyv_lines)
    session.board.start_sensor()
    label = session.hold_button().fields["label"]
    fields = session.receive_message().fields
    picture = session.wait_for_overlay()
    assert (fields["label"], fields["dropped"]) == (label, 0)
    assert [item["label"] for item in fields["objects"]] in ([], [None])
    assert find_colour(picture, OverlayColour.GREEN).sum() > 2000
    assert not find_colour(picture, OverlayColour.AMBER).any()


@pytest.mark.slow
def test_stopping_the_idle_clocks_changes_no_event(detector):
    def record_events(skips_idle_soc):
        board = boot_board(detector, has_monitor=False, skips_idle_soc=skips_idle_soc).board
        board.trigger_frame(convert_scene(generate_scene(0, "tray", ["hook"]).image))
        board.run_cycles(4_800_000)
        return board.take_events()

    events = record_events(skips_idle_soc=True)
    assert [event.value for event in events].count(ord("\n")) == 2
    assert events == record_events(skips_idle_soc=False)


@pytest.mark.slow
def test_the_simulated_detector_equals_the_model_on_consecutive_frames(detector):
    scene = generate_scene(4, "touching", LABELS).image
    saturated_scene = (3 * scene.astype(int) - 256).clip(0, 255).astype(np.uint8)
    noise = np.random.default_rng(0).integers(0, 256, scene.shape, np.uint8)
    model = create_engine("model", detector.templates)
    with SimulatedDetector(detector.templates) as simulated:
        for luma in (scene, saturated_scene, noise, np.zeros_like(scene), scene):
            objects, cycles = simulated.detect_objects(luma)
            assert objects == model(luma).objects
            assert cycles > 0
