"""The C driver of the paper's pathway, with callbacks that drive the simulated SoC."""

import ctypes
from ctypes import c_bool, c_int32, c_uint32, c_void_p
from dataclasses import replace

import numpy as np
import pytest

from striate import Gallery, Striate
from striate.images.io import fit_image
from striate.images.objects import OBJECTS, draw_object
from striate_firmware.soc_sources import generate_soc_driver_sources
from striate_model.pathway.memory import OVERLAP_FRACTION
from striate_model.settings import CONFIGS
from striate_sim.bus import SimBus
from support.c_driver import (
    Status,
    compile_library,
    connect_bus,
    copy_string,
    export_binary,
    to_data_arguments,
)

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
MODEL = Striate("model", "paper")
BUILD = CONFIGS["paper"]


class PaperGallery(ctypes.Structure):
    _fields_ = (
        *(("frame_size", c_uint32), ("entry_count", c_uint32)),
        *((name, c_void_p) for name in ("signatures", "min_overlaps", "labels", "register_writes")),
        ("group_count", c_uint32),
    )


class Result(ctypes.Structure):
    _fields_ = (
        *(("is_empty", c_bool), ("is_accepted", c_bool)),
        *(("entry", c_uint32), ("overlap", c_int32)),
    )


@pytest.fixture(scope="module")
def gallery():
    """The key is in the second page of the memory, and ties with its copy in the third."""
    gallery = Gallery()
    MODEL.enroll(gallery, draw_object(OBJECTS["key"]), "key")
    (key,) = gallery.entries
    descriptor = replace(key.descriptor, signature=np.roll(key.signature, 7))
    decoys = [replace(key, label="decoy", descriptor=descriptor)] * (BUILD.entries + 1)
    gallery.entries = [*decoys, key, *decoys, replace(key, label="copy")]
    return gallery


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
    pointer = ctypes.pointer(PaperGallery())
    assert driver.striate_open_paper_gallery(pointer, *gallery_data) == Status.OK
    return pointer


@pytest.fixture
def bus(driver, stored):
    callbacks = connect_bus(SimBus(BUILD), timeout_cycles=10_000_000)
    assert driver.striate_prepare_paper_pathway(callbacks, stored) == Status.OK
    return callbacks


def load_image(driver, bus, image):
    pixels = fit_image(image).frame.tobytes()
    assert driver.striate_load_paper_frame(bus, pixels, BUILD.size) == Status.OK


@pytest.mark.parametrize(
    ("name", "label"), [("key", "key"), pytest.param("fish", None, marks=pytest.mark.slow)]
)
def test_a_paged_search_equals_the_model(driver, bus, gallery, stored, name, label):
    image = np.rot90(draw_object(OBJECTS[name]))
    expected = MODEL.recognize(gallery, image)
    load_image(driver, bus, image)
    result = Result()
    assert driver.striate_search_paper_gallery(bus, stored, ctypes.byref(result)) == Status.OK
    assert (result.is_empty, result.entry) == (False, expected.nearest[0].entry)
    assert result.overlap == expected.score * 2**OVERLAP_FRACTION
    actual_label = copy_string(driver, stored.contents.labels, result.entry)
    assert (actual_label if result.is_accepted else None) == expected.label == label


@pytest.mark.slow
def test_a_signature_equals_the_models(driver, bus, gallery):
    load_image(driver, bus, draw_object(OBJECTS["key"]))
    signature = np.zeros(BUILD.map_format.signature_length, "<u2")
    assert driver.striate_compute_paper_signature(bus, signature.ctypes) == Status.OK
    assert np.array_equal(signature, gallery.entries[-1].signature)


def test_another_size_or_pathway_is_rejected(driver, bus, stored):
    assert driver.striate_load_paper_frame(bus, bytes(64**2), 64) == Status.INVALID_FRAME
    robust_bus = connect_bus(SimBus(CONFIGS["pathway"]))
    assert driver.striate_prepare_paper_pathway(robust_bus, stored) == Status.WRONG_HARDWARE
    stored.contents.frame_size = 64
    assert driver.striate_prepare_paper_pathway(bus, stored) == Status.WRONG_HARDWARE
