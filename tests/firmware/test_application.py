"""C code that uses only exported files recognises objects and runs the CNN on the RTL of `full`."""

import ctypes
import shutil
from ctypes import c_size_t, c_uint32
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from striate.cnn.previews import draw_shapes
from striate.images.io import fit_image
from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.thresholds import THRESHOLDS
from striate_model.settings import CONFIGS
from striate_sim.bus import SimBus
from support.c_driver import Status, compile_library, connect_bus, run_export, to_data_arguments
from support.camera import MODEL, make_gallery, make_scene
from support.manual import read_code_blocks

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def gallery():
    return make_gallery({"key": "key", "fish": "fish"})


@pytest.fixture(scope="module")
def frame():
    return fit_image(make_scene("fish", (200, 0.6, (0, 0)))).colour_frame


@pytest.fixture(scope="module")
def directory(gallery, tmp_path_factory):
    directory = tmp_path_factory.mktemp("application")
    gallery.save(directory / "objects.npz")
    # The cached simulator has the same RTL, so the slow conversion to Verilog is skipped.
    with patch("striate.export.core.to_exported_verilog", return_value=""):
        run_export(directory, "soc", "--config", "full")
    for data_format in ("c", "bin"):
        options = ("--format", data_format)
        run_export(directory, "gallery", directory / "objects.npz", *options)
        run_export(directory, "template", "edge", *options)
        run_export(directory, "program", "skeletonise", "--size", "24x15", *options)
    return directory


@pytest.fixture(scope="module")
def application(directory):
    shutil.copy(Path(__file__).with_name("application.c"), directory)
    (example,) = (block for block in read_code_blocks("export.md", "c") if "edge_data" in block)
    return compile_library(directory, {"example.c": example})


@pytest.fixture(scope="module")
def bus():
    """The tests share one SoC, so each finds the other subsystem's data in the shared RAMs."""
    return connect_bus(SimBus(CONFIGS["full"], seed=1))


@pytest.fixture(params=["array", "binary"])
def get_data(request, application, directory):
    """A function from the name of exported data to the C arguments `data` and `byte_count`."""

    def get_arguments(name):
        if request.param == "binary":
            return to_data_arguments((directory / f"{name}.bin").read_bytes())
        array = c_uint32.in_dll(application, f"{name}_data")
        return ctypes.byref(array), c_size_t.in_dll(application, f"{name}_byte_count")

    return get_arguments


def process_image(application, bus, data, image):
    pixels = np.array(image, order="C")
    height, width = pixels.shape
    values = (c_uint32 * 2)()
    assert application.process_image(bus, *data, pixels.ctypes, width, height, values) == Status.OK
    return pixels, *values


def test_an_object_a_template_and_a_program_equal_the_model(
    application, bus, get_data, gallery, frame
):
    image = np.ascontiguousarray(fit_image(draw_shapes()).frame)
    expected = MODEL.cnn("edge", image)
    pixels, steps, is_settled = process_image(application, bus, get_data("edge"), image)
    assert np.array_equal(pixels, expected.picture)
    assert (steps, is_settled) == (expected.steps, True)

    label = ctypes.create_string_buffer(8)
    values = (c_uint32 * 4)()
    planes = (frame.luma.tobytes(), frame.chroma.tobytes(), len(frame.luma))
    outputs = (label, c_size_t(len(label)), values)
    assert application.recognise_frame(bus, *get_data("objects"), *planes, *outputs) == Status.OK
    trace = RecogniserTrace(frame, MODEL.settings)
    decision = trace.match_entries(gallery.get_table(), THRESHOLDS.make_rule()).decision
    assert label.value == b"fish"
    assert list(values) == [decision.entry, decision.distance, decision.angle, decision.scale]

    image = image[::12, ::10][3:18, :24]
    expected = MODEL.run("skeletonise", image)
    (expected_pixels,) = expected.pictures.values()
    pixels, steps, _ = process_image(application, bus, get_data("skeletonise"), image)
    assert np.array_equal(pixels, expected_pixels)
    assert 0 < (pixels == 0).sum() < (image < 128).sum()
    assert steps == expected.steps


def test_data_of_another_kind_is_rejected(application, bus, get_data):
    status = application.process_image(bus, *get_data("objects"), None, 0, 0, None)
    assert status == Status.INVALID_DATA


def test_the_manuals_example_runs(application, bus, frame):
    label = ctypes.create_string_buffer(32)
    luma = np.pad(frame.luma, ((0, 256 - len(frame.luma)), (0, 0)), "edge")
    assert application.recognise_object(bus, luma.ctypes, label) == Status.OK
    assert label.value == b"fish"
    edges = np.zeros_like(luma)
    assert application.detect_edges(bus, luma.ctypes, edges.ctypes) == Status.OK
    assert np.array_equal(edges, MODEL.cnn("edge", luma).picture)
