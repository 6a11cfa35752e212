"""The `robust` recogniser's C driver, with callbacks that drive the simulated SoC."""

import ctypes
from ctypes import c_bool, c_char_p, c_int32, c_uint32, c_void_p
from dataclasses import replace

import numpy as np
import pytest

from striate.images.io import fit_image
from striate_firmware.gallery_data import pack_gallery
from striate_firmware.soc_sources import generate_soc_driver_sources
from striate_firmware.structures import ENTRY, SIGNATURE_WORDS
from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.frame import ColourFrame
from striate_model.recognition.thresholds import THRESHOLDS
from striate_model.settings import CONFIGS
from striate_sim.bus import SimBus
from support.c_driver import (
    Status,
    Transfer,
    Wait,
    compile_library,
    connect_bus,
    copy_string,
    export_binary,
    to_data_arguments,
)
from support.camera import MODEL, make_gallery, make_scene

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
LABEL = 'clé "??/" */ \\'
BUILD = CONFIGS["pathway"]


class GalleryArrays(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("signatures", "colours", "entries")),
        ("entry_count", c_uint32),
    )


class StoredGallery(ctypes.Structure):
    _fields_ = (
        *(("gallery", GalleryArrays), ("full_frame", c_bool), ("labels", c_void_p)),
        *(("register_writes", c_void_p), ("group_count", c_uint32)),
    )


class Frame(ctypes.Structure):
    _fields_ = (
        *(("luma", c_char_p), ("chroma", c_char_p)),
        *(("width", c_uint32), ("height", c_uint32), ("full_frame", c_bool)),
    )


class Result(ctypes.Structure):
    _fields_ = (
        *(("kind", c_uint32), ("x", c_int32), ("y", c_int32), ("radius", c_uint32)),
        ("is_accepted", c_bool),
        *((name, c_uint32) for name in ("entry", "distance", "max_distance", "angle", "scale")),
    )


@pytest.fixture(scope="module")
def gallery():
    return make_gallery({"key": LABEL, "fish": "fish"}, decoy_count=150)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("driver"), generate_soc_driver_sources(BUILD))


@pytest.fixture(scope="module")
def gallery_data(gallery, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gallery")
    gallery.save(directory / "gallery.npz")
    return to_data_arguments(export_binary(directory, "gallery", directory / "gallery.npz"))


@pytest.fixture
def stored(driver, gallery_data):
    """A pointer to a `striate_stored_gallery`, and so also to its first member, the gallery."""
    pointer = ctypes.pointer(StoredGallery())
    assert driver.striate_open_gallery(pointer, *gallery_data) == Status.OK
    return pointer


@pytest.fixture
def bus(driver, stored):
    callbacks = connect_bus(SimBus(BUILD))
    assert driver.striate_prepare_recogniser(callbacks, stored) == Status.OK
    return callbacks


def convert_frame(frame):
    chroma = None if frame.chroma is None else frame.chroma.tobytes()
    height, width = frame.luma.shape
    return ctypes.pointer(Frame(frame.luma.tobytes(), chroma, width, height, False))


def load_frame(driver, bus, frame):
    return driver.striate_load_frame(bus, convert_frame(frame))


@pytest.mark.parametrize(
    ("name", "label", "width", "height", "has_chroma"),
    [
        ("key", LABEL, 256, 192, True),
        ("fish", "fish", 232, 186, False),
        ("boat", None, 240, 190, True),
    ],
)
def test_a_paged_recognition_equals_the_model(
    driver, bus, gallery, stored, name, label, width, height, has_chroma
):
    whole = fit_image(make_scene(name, (50, 0.6, (-10, 0)))).colour_frame
    chroma = whole.chroma[: -(-height // 4), : width // 4] if has_chroma else None
    frame = ColourFrame(whole.luma[:height, :width], chroma)
    assert load_frame(driver, bus, frame) == Status.OK
    result = Result()
    assert driver.striate_recognise(bus, stored, ctypes.byref(result)) == Status.OK

    trace = RecogniserTrace(frame, MODEL.settings)
    decision = trace.match_entries(gallery.get_table(), THRESHOLDS.make_rule()).decision
    expected = vars(trace.measurement) | vars(decision)
    assert {key: getattr(result, key) for key, _ in Result._fields_} == {
        key: expected[key] for key, _ in Result._fields_
    }
    actual_label = copy_string(driver, stored.contents.labels, result.entry)
    assert (actual_label if result.is_accepted else None) == label


def test_a_gallery_records_its_fit(driver, gallery, stored, tmp_path):
    assert not stored.contents.full_frame
    replace(gallery, fit="crop", entries=gallery.entries[:1]).save(tmp_path / "crop.npz")
    data = to_data_arguments(export_binary(tmp_path, "gallery", tmp_path / "crop.npz"))
    assert driver.striate_open_gallery(stored, *data) == Status.OK
    assert stored.contents.full_frame


def test_a_label_is_truncated_to_its_buffer(driver, gallery, stored):
    index = gallery.labels.index("fish")
    labels = [copy_string(driver, stored.contents.labels, index, size) for size in (1, 4, 5)]
    assert labels == ["", "fis", "fish"]


def test_a_descriptor_equals_the_models(driver, bus):
    gallery = make_gallery({"boat": "boat"})
    assert load_frame(driver, bus, gallery.entries[0].colour_frame) == Status.OK
    outputs = [np.zeros((1, SIGNATURE_WORDS), "<u4"), np.zeros(1, "<u4"), np.zeros(1, ENTRY)]
    assert driver.striate_describe_frame(bus, *(array.ctypes for array in outputs)) == Status.OK
    expected = pack_gallery(gallery.get_table())
    expected.entries["limits"] = 0
    assert [array.tobytes() for array in outputs] == [array.tobytes() for array in expected]


def test_failures_are_reported(driver, bus, stored):
    assert (
        load_frame(driver, bus, ColourFrame(np.zeros((16, 20), np.uint8))) == Status.INVALID_FRAME
    )
    bus.contents.wait = Wait(lambda _: False)
    status = driver.striate_recognise(bus, stored, ctypes.byref(Result()))
    assert status == Status.TIMEOUT
    stored.contents.group_count = BUILD.groups + 1
    assert driver.striate_prepare_recogniser(bus, stored) == Status.WRONG_HARDWARE
    bus.contents.read = Transfer(
        lambda _, address, words, count: ctypes.memset(words, 0, 4) and None
    )
    writes = c_void_p(stored.contents.register_writes)
    assert driver.striate_initialise(bus, writes) == Status.WRONG_HARDWARE


def test_a_memory_smaller_than_the_shortlist_is_not_paged(tmp_path, bus, stored):
    driver = compile_library(tmp_path, generate_soc_driver_sources(replace(BUILD, entries=8)))
    assert load_frame(driver, bus, ColourFrame(np.zeros((16, 16), np.uint8))) == Status.OK
    for entry_count, expected_status in ((8, Status.OK), (9, Status.TOO_MANY_ENTRIES)):
        stored.contents.gallery.entry_count = entry_count
        assert driver.striate_recognise(bus, stored, ctypes.byref(Result())) == expected_status
