"""The video cores' integer models against floating point, and their argument checks."""

import numpy as np
import pytest
from scipy import ndimage

from striate_model.errors import InputError
from striate_model.video.catalogue import VIDEO_CORES
from striate_model.video.core import VideoSettings
from striate_model.video.gabor import GaborCore, make_gabor_kernels
from striate_model.video.log_filter import LogFilterCore, make_log_filter_settings, make_log_kernel
from striate_model.video.log_polar import LogPolarCore, make_log_polar_settings

SIZE = {"width": 53, "height": 37}
FRAME = np.random.default_rng(0).integers(0, 256, (37, 53))
STEP_EDGE = np.where(np.indices(FRAME.shape)[1] < 20, 50, 150)


@pytest.mark.parametrize(("gain", "offset", "absolute"), [(1, 128, False), (3, 10, True)])
def test_log_filter_is_within_rounding_of_scipy(gain, offset, absolute):
    kernel = gain * make_log_kernel()
    settings = make_log_filter_settings(kernel, offset, absolute)
    response = ndimage.correlate(FRAME.astype(float), kernel, mode="nearest")
    expected = np.clip((np.abs(response) if absolute else response) + offset, 0, 255)
    assert np.abs(LogFilterCore(**SIZE).process_frame(FRAME, settings) - expected).max() < 0.55


def test_log_filter_defaults_give_mid_grey_except_at_an_edge():
    row = LogFilterCore(**SIZE).process_frame(STEP_EDGE)[0]
    assert set(row[:18]) == set(row[22:]) == {128}
    assert row[19] - 128 == 128 - row[20] > 20


@pytest.mark.parametrize("orientation_count", [1, 4, 7])
def test_gabor_is_within_quantisation_error_of_scipy(orientation_count):
    moduli = [
        np.abs(ndimage.correlate(FRAME.astype(float), kernel, mode="nearest"))
        for kernel in make_gabor_kernels(orientation_count)
    ]
    actual = GaborCore(**SIZE, orientations=orientation_count).process_frame(FRAME)
    assert np.abs(actual - np.minimum(np.max(moduli, 0), 255)).max() < 1.5


def test_gabor_defaults_give_black_except_at_an_edge():
    row = GaborCore(**SIZE).process_frame(STEP_EDGE)[0]
    assert not row[:17].any()
    assert not row[23:].any()
    assert row.max() == pytest.approx(100, abs=10)


@pytest.mark.parametrize("geometry", [None, (10.25, 30.5, 900)])
def test_log_polar_is_within_one_level_of_scipy(geometry):
    x, y, radius = geometry or (26, 18, np.hypot(26, 18))
    settings = geometry and make_log_polar_settings(*geometry)
    sine = np.sin(np.pi / 64)
    radii = radius * ((1 + sine) / (1 - sine)) ** np.arange(-63, 1)
    offsets = np.outer(radii, np.exp(2j * np.pi * np.arange(64) / 64))
    points = [y + offsets.imag, x + offsets.real]
    expected = ndimage.map_coordinates(FRAME.astype(float), points, order=1, mode="grid-constant")
    actual = LogPolarCore(**SIZE, map_size=64).process_frame(FRAME, settings)
    assert np.abs(actual - expected).max() < 1


@pytest.mark.parametrize("core_type", VIDEO_CORES.values())
def test_example_settings_change_the_output(core_type):
    core = core_type(**SIZE)
    example_output = core.process_frame(FRAME, core.example_settings)
    assert example_output.shape == core.output_format.shape
    assert not np.array_equal(example_output, core.process_frame(FRAME))


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("log_filter", {"width": 1921}, "width must be 8 to 1920, not 1921"),
        ("log_filter", {"height": 7}, "height must be 8 to 1080, not 7"),
        ("log_filter", {"width": 64.0}, "width must be an integer, not 64.0"),
        ("log_filter", {"lanes": 1}, "must be one of width, height, not 'lanes'"),
        ("gabor", {"orientations": 0}, "orientations must be 1 to 36, not 0"),
        ("gabor", {"lanes": 3}, "lanes must divide orientations=4, not 3"),
        ("log_polar", {"map_size": 100}, "map_size must be 32, 64, 128 or 256, not 100"),
        ("log_polar", {"width": 1025}, "width must be 8 to 1024, not 1025"),
        ("log_polar", {"width": 800, "height": 600}, "192 block RAMs .* need 236"),
    ],
)
def test_invalid_parameters_are_rejected(name, parameters, message):
    with pytest.raises(InputError, match=message):
        VIDEO_CORES[name].from_parameters(parameters)


@pytest.mark.parametrize(
    ("registers", "weights", "message"),
    [
        ({}, [0] * 37, "the registers must be"),
        ({"orientations": {"value": 1}}, [0] * 37, "the fields of orientations must be"),
        ({"orientations": {"count": 64}}, [0] * 37, "orientations.count must be 0 to 63, not 64"),
        ({"orientations": {"count": 1}}, [0] * 36, "weights must have 37 entries, not 36"),
        ({"orientations": {"count": 1}}, [2048] * 37, r"weights\[0\] must be -2048 to 2047"),
    ],
)
def test_invalid_settings_are_rejected(registers, weights, message):
    with pytest.raises(InputError, match=message):
        GaborCore(orientations=1).list_writes(VideoSettings(registers, {"weights": weights}))


@pytest.mark.parametrize(
    ("frame", "message"),
    [(FRAME.T, "must have shape"), (FRAME / 2, "must hold integers"), (FRAME + 1, "not 256")],
)
def test_invalid_frames_are_rejected(frame, message):
    with pytest.raises(InputError, match=message):
        LogFilterCore(**SIZE).process_frame(frame)
