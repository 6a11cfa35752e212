"""The number of serial round trips of whole commands, counted at the port."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from striate import Gallery, Striate
from striate.backends.hardware import HardwareBackend
from striate.images.objects import OBJECTS, draw_object
from striate_host.serial_link import SerialBus
from striate_model.cnn.template import Template
from striate_model.settings import CONFIGS
from striate_model.uartbone import IDLE_TIMEOUT_SECONDS
from striate_sim.uart_board import CLOCK_HZ, SimBoard, get_board_library
from support import frames

MAX_ROUND_TRIPS = 8
MODEL = Striate("model")


class CountingBoard(SimBoard):
    """Counts each read that follows a write, and the bytes in both directions."""

    def __init__(self, config):
        super().__init__(get_board_library(CONFIGS[config]))
        self.round_trip_count = 0
        self.byte_count = 0
        self._has_written = False

    def write(self, data):
        self._has_written = True
        self.byte_count += len(data)
        super().write(data)

    def read(self, size):
        self.round_trip_count += self._has_written
        self._has_written = False
        data = super().read(size)
        self.byte_count += len(data)
        return data


def connect_board(config):
    board = CountingBoard(config)
    return board, Striate(HardwareBackend(lambda: SerialBus(board, "board")))


def make_gallery(entry_count):
    """Return a gallery whose last entry is a fish. The others are variations of a cup."""
    gallery = Gallery()
    for label in ("cup", "fish"):
        MODEL.enroll(gallery, draw_object(OBJECTS[label]), label)
    cup, fish = gallery.entries
    cups = [
        replace(cup, descriptor=replace(cup.descriptor, signature=np.roll(cup.signature, shift)))
        for shift in range(entry_count - 1)
    ]
    return replace(gallery, entries=[*cups, fish])


@pytest.mark.slow
@pytest.mark.parametrize(("entry_count", "program"), [(2, None), (513, None), (513, "declutter")])
def test_recognition(entry_count, program):
    gallery = make_gallery(entry_count)
    query = frames.make_object_image("fish")
    board, striate = connect_board("full")
    actual = striate.recognize(gallery, query, program=program, refine=False)
    expected = MODEL.recognize(gallery, query, program=program, refine=False)
    assert replace(actual, cycles=None) == expected
    assert np.array_equal(actual.overlaps, expected.overlaps)
    assert board.round_trip_count <= MAX_ROUND_TRIPS
    traffic = striate.backend.bus.traffic
    assert traffic.round_trips == board.round_trip_count
    assert traffic.sent_bytes + traffic.received_bytes == board.byte_count


@pytest.mark.slow
def test_enrolment():
    board, striate = connect_board("full")
    actual, expected = Gallery(), Gallery()
    striate.enroll(actual, draw_object(OBJECTS["cup"]), "cup")
    MODEL.enroll(expected, draw_object(OBJECTS["cup"]), "cup")
    for name, values in vars(expected.get_table()).items():
        assert np.array_equal(getattr(actual.get_table(), name), values), name
    assert board.round_trip_count <= MAX_ROUND_TRIPS


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(256, 256), (201, 131)])
def test_template(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    board, striate = connect_board("full")
    assert np.array_equal(striate.cnn("edge", image).state, MODEL.cnn("edge", image).state)
    assert board.round_trip_count <= MAX_ROUND_TRIPS


def test_program():
    image = Image.fromarray(draw_object(OBJECTS["key"])).resize((64, 64))
    board, striate = connect_board("tiny")
    actual, expected = striate.run("skeletonise", image), MODEL.run("skeletonise", image)
    np.testing.assert_equal(actual.outputs, expected.outputs)
    assert board.round_trip_count <= MAX_ROUND_TRIPS


def test_long_template_reports_progress_without_more_round_trips():
    oscillator = Template([[0, 0, 0], [-1, 1.5, 1], [0, 0, 0]], name="oscillator")
    image = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    round_trip_counts = []
    for time in (1, 250):
        board, striate = connect_board("tiny")
        new_steps = []
        options = {"time": time, "step": 0.125, "boundary": "periodic"}
        actual = striate.cnn(oscillator, image, image, progress=new_steps.append, **options)
        assert np.array_equal(actual.state, MODEL.cnn(oscillator, image, image, **options).state)
        assert sum(new_steps) == actual.steps
        round_trip_counts.append(board.round_trip_count)
    record_count = actual.cycles // (IDLE_TIMEOUT_SECONDS * CLOCK_HZ)
    assert np.count_nonzero(new_steps) >= record_count - 1 > MAX_ROUND_TRIPS
    assert round_trip_counts[0] == round_trip_counts[1] <= MAX_ROUND_TRIPS
