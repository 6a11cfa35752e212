"""The `pathway` configuration under Verilator, against the integer model."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from striate import PRESETS, Gallery, Striate
from striate.backends.hardware import HardwareBackend
from striate.images.camera import photograph_object
from striate.images.io import fit_image
from striate.images.objects import OBJECTS, UNKNOWN_OBJECT, draw_object
from striate_host.bus import HardwareError
from striate_host.firmware import Firmware
from striate_host.processor import Processor
from striate_host.recogniser import RecogniserFirmware
from striate_host.video import video_results
from striate_model.settings import CONFIGS
from striate_sim.bus import SimBus
from support import frames
from support.builds import SMALL

MODEL = Striate("model")
QUERIES = [
    frames.make_camera_image("boat", pose=(130, 0.5, (30, -10))),
    photograph_object(draw_object(UNKNOWN_OBJECT), frames.BLUE, np.random.default_rng(0)),
    photograph_object(frames.make_uniform_image(0), frames.BLUE, np.random.default_rng(0)),
    frames.make_camera_image("key", pose=(290, 0.8, (-20, 0))),
]


@pytest.fixture(scope="module")
def gallery():
    gallery = Gallery()
    for name in OBJECTS:
        MODEL.enroll(gallery, frames.make_camera_image(name), name)
    return gallery


@pytest.mark.parametrize("name", [*frames.make_image_suite(32), "colour", "wide", "narrow"])
def test_every_stage_equals_the_model(name):
    images = frames.make_image_suite() | {
        "colour": QUERIES[0],
        "wide": QUERIES[0][40:150],
        "narrow": QUERIES[0][:, 100:222],
    }
    checks = Striate("sim").compare(images[name])
    assert {check.stage: check.mismatches for check in checks if check.mismatches} == {}
    assert "decision" in {check.stage for check in checks}


def test_a_decision_equals_the_models_and_meets_the_cycle_budget(gallery):
    hardware = Striate("sim")
    results = [hardware.recognize(gallery, query) for query in QUERIES]
    assert [result.label for result in results] == ["boat", None, None, "key"]
    for result, query in zip(results, QUERIES, strict=True):
        assert replace(result, cycles=None) == MODEL.recognize(gallery, query)
        assert result.cycles <= 120_000


class CameraBus(SimBus):
    """Sends the next frame to a video port whenever the host waits."""

    def __init__(self, colour_frames, port):
        super().__init__(CONFIGS["pathway"])
        self._frames = iter(colour_frames)
        self._port = port

    def wait_for_interrupt(self, cycles):
        frame = next(self._frames)
        send_frame = self.send_wide_frame if self._port == "wide" else self.send_video_frame
        send_frame(frame.luma if self._port == "grey" else frame.to_yuyv())
        return super().wait_for_interrupt(cycles)


@pytest.mark.parametrize("port", ["grey", "colour", "wide"])
def test_the_video_result_equals_that_of_recognize(gallery, port):
    images = [Image.fromarray(query).convert("L" if port == "grey" else "RGB") for query in QUERIES]
    bus = CameraBus([fit_image(image).colour_frame for image in images], port)
    firmware = Firmware(Processor(bus), PRESETS["robust"])
    recogniser = RecogniserFirmware(firmware)
    recogniser.load_entries(gallery.get_table())
    recogniser.set_frame_format(QUERIES[0].shape[:2], colour=port != "grey", full_frame=False)
    results = video_results(firmware, 500_000, wide=port == "wide")
    labels = []
    for image, actual in zip(images, results, strict=False):
        expected = MODEL.recognize(gallery, image, refine=False)
        labels.append(gallery.labels[actual.entry] if actual.is_accepted else None)
        assert labels[-1] == expected.label
        assert (actual.rotation, actual.scale) == (expected.rotation, expected.scale)
        assert actual.centre == pytest.approx(expected.centre)
    assert labels == ["boat", None, None, "key"]


def test_hardware_without_the_recogniser_names_the_configuration_that_has_it(gallery):
    board = Striate(HardwareBackend(lambda: SimBus(SMALL)))
    with pytest.raises(HardwareError, match="configuration full or pathway"):
        board.recognize(gallery, QUERIES[0])


def test_hardware_without_the_papers_pathway_names_the_configuration_that_has_it():
    board = Striate(HardwareBackend(lambda: SimBus(CONFIGS["pathway"])))
    with pytest.raises(HardwareError, match="configuration paper"):
        board.filter("log", frames.make_object_image())
