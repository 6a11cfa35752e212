"""Every library template against its oracle, with default options, on each backend and cell."""

from functools import partial

import numpy as np
import pytest

from striate import Striate, library
from support import oracles

SHAPE = (45, 53)


@pytest.fixture(scope="module", params=["sim", "model", "reference"])
def backend(request):
    return Striate(request.param)


@pytest.fixture(params=["chua-yang", "full-range"])
def template_runner(backend, request):
    return partial(backend.cnn, cell=request.param)


def test_every_template_has_an_oracle():
    tables = (oracles.BINARY, oracles.WITH_STATE, oracles.GREY, oracles.PROPERTIES)
    assert sorted(name for table in tables for name in table) == sorted(library())


@pytest.mark.parametrize("name", oracles.BINARY)
def test_binary_template_matches_oracle(template_runner, name):
    sparse = oracles.make_blob_image(SHAPE, seed=1, sigma=4, speck_probability=0.004)
    sparse[:, 20:23] = False
    noise = np.random.default_rng(2).random(SHAPE) < 0.5
    images = [oracles.make_blob_image(SHAPE), sparse, noise]
    expected_outputs = [oracles.BINARY[name](image) for image in images]
    assert 0 < np.mean(expected_outputs) < 1
    for image, expected in zip(images, expected_outputs, strict=True):
        result = template_runner(name, image)
        assert result.settled
        assert np.array_equal(result.output, np.where(expected, 1, -1))


@pytest.mark.parametrize("name", oracles.WITH_STATE)
def test_template_with_initial_state_matches_oracle(template_runner, name):
    image = oracles.make_blob_image(SHAPE)
    markers = np.random.default_rng(3).random(SHAPE) < 0.004
    state, expected = oracles.WITH_STATE[name](image, markers)
    assert not np.array_equal(expected, image)
    assert not np.array_equal(expected, state)
    assert np.array_equal(template_runner(name, image, state).output, np.where(expected, 1, -1))


@pytest.mark.parametrize("name", oracles.GREY)
@pytest.mark.parametrize("sigma", [0, 2, 12])
def test_grey_template_matches_oracle(template_runner, name, sigma):
    image = oracles.make_grey_image(SHAPE, sigma=sigma)
    expected, tolerance = oracles.GREY[name](image)
    assert abs(template_runner(name, image).output - expected).max() <= tolerance


@pytest.mark.parametrize("name", oracles.PROPERTIES)
def test_template_output_satisfies_property(template_runner, name):
    if name == "small_object_removal":
        image = np.where(oracles.make_blob_image(SHAPE), 1.0, -1.0)
    elif name == "smooth_binarise":
        image = oracles.make_grey_image(SHAPE, sigma=1)
    else:
        image = oracles.make_grey_image(SHAPE, sigma=6, peak=0.7)
    output = template_runner(name, image).output
    assert np.array_equal(np.unique(output.round(2)), [-1, 1])
    assert oracles.PROPERTIES[name](image, output)
    # The property must not hold for a simple threshold.
    assert not oracles.PROPERTIES[name](image, np.sign(image))
