"""The integer model of `cnn_stream`, and the conversion of templates to its settings."""

from dataclasses import replace

import numpy as np
import pytest

from striate import Striate, Template, library
from striate.cnn.templates import networks
from striate_model.cnn.formats import pixels_to_values
from striate_model.cnn.step_dependence import is_uncoupled
from striate_model.cnn.template import PICTURE, SECOND_PICTURE
from striate_model.errors import InputError
from striate_model.video.cnn_stream import CnnStreamCore
from striate_model.video.cnn_stream_template import convert_template

CORE = CnnStreamCore(32, 24, iterations=32)
GREY_FRAME = np.random.default_rng(0).integers(0, 256, (24, 32), np.uint8)
BINARY_FRAME = np.where(np.linspace(30, 250, 32) > GREY_FRAME, 0, 255).astype(np.uint8)
SMOOTH_FRAME = np.uint8(128 + 120 * np.outer(np.sin(np.arange(24) / 5), np.cos(np.arange(32) / 7)))
SUPPORTED_NAMES = [
    name
    for name, template in library().items()
    if template.initial_state != SECOND_PICTURE and len(template.A) == 3
]


def compute_reference_state(template, frame, settings):
    """Integrate `template` in floating point, with the step and the count of `settings`."""
    inputs = pixels_to_values(frame)
    correlate = template.boundary.correlate_values
    bias = correlate(inputs, template.B) + template.z
    initial = template.initial_state
    state = inputs if initial == PICTURE else np.full(frame.shape, initial)
    step = 2.0 ** -settings.registers["step"]["shift"]
    for _ in range(settings.registers["iterations"]["count"]):
        state = state + step * (correlate(state.clip(-1, 1), template.A) + bias - state)
    return state


def measure_error(template, frame, step=None, state_shift=0):
    """Return the largest difference from the unrounded float reference, in grey levels."""
    settings = convert_template(template, CORE, step, state_shift)
    state = compute_reference_state(template, frame, settings)
    expected = 127.5 * (1 - (state / 2**state_shift).clip(-1, 1))
    return np.abs(CORE.process_frame(frame, settings) - expected).max()


def test_default_settings_are_the_edge_template():
    assert convert_template(library()["edge"], CORE) == CORE.default_settings


@pytest.mark.parametrize("name", SUPPORTED_NAMES)
def test_library_template_matches_the_float_reference(name):
    # In `concave_fill`, cells that have not settled amplify the rounding errors.
    max_error = 10 if name == "concave_fill" else 1.5
    assert measure_error(library()[name], BINARY_FRAME) <= max_error


@pytest.mark.parametrize("z", [-0.5, -0.4, 0.013, 0.3])
def test_rounding_leaves_no_grey_level_balanced_at_a_threshold(z):
    core = CnnStreamCore(16, 16, iterations=10)
    frame = np.arange(256).reshape(16, 16)
    output = core.process_frame(frame, convert_template(Template(A=2, z=z), core))
    np.testing.assert_array_equal(output, np.where(pixels_to_values(frame) + z > 0, 0, 255))


@pytest.mark.parametrize("frame", [GREY_FRAME, SMOOTH_FRAME], ids=["noise", "smooth"])
@pytest.mark.parametrize(
    ("template", "step"),
    [
        (library()["diffusion"], 1 / 8),
        (library()["diffusion"], 1 / 2),
        (library()["heat_5point"], None),
        (Template(B=np.full((3, 3), 1 / 9), z=0.01), None),
        (Template([[0, 0.2, -0.1], [0.3, -0.7, 0.05], [0, 0, 0.1]], 0.83, -0.1, 0.3, 0.4), 1 / 4),
    ],
)
def test_grey_result_is_within_two_levels_of_the_float_reference(template, step, frame):
    assert measure_error(template, frame, step) <= 2


def test_state_output_shows_states_beyond_the_output_range():
    assert measure_error(library()["hole_fill"], BINARY_FRAME, state_shift=4) <= 1


def test_diffusion_preserves_every_uniform_frame():
    core = CnnStreamCore(8, 8, iterations=16)
    settings = convert_template(library()["diffusion"], core)
    for pixel in range(0, 256, 15):
        assert np.all(core.process_frame(np.full((8, 8), pixel), settings) == pixel)


@pytest.mark.parametrize(
    "name", [name for name in SUPPORTED_NAMES if is_uncoupled(library()[name])]
)
def test_feed_forward_template_agrees_with_the_model_backend(name):
    template = library()[name]
    # `threshold` needs 9 steps to amplify half a grey level to white.
    core = replace(CORE, iterations=9)
    is_grey = name in ("grey_edge", "threshold", "average_binomial")
    frame = GREY_FRAME if is_grey else BINARY_FRAME
    expected = Striate(backend="model").cnn(template, frame).picture
    actual = core.process_frame(frame, convert_template(template, core))
    # The blur has results halfway between two pixels, which may round either way.
    assert np.abs(actual - expected).max() <= (name == "average_binomial")


@pytest.mark.parametrize(
    ("name", "iterations", "step", "expected_shift", "expected_count"),
    [
        ("diffusion", 8, None, 1, 8),
        ("diffusion", 20, None, 2, 16),
        ("diffusion", 20, 1, 0, 4),
        ("heat_5point", 63, None, 3, 16),
        ("hole_fill", 5, None, 0, 5),
        ("smooth_binarise", 5, None, 2, 5),
    ],
)
def test_step_and_count(name, iterations, step, expected_shift, expected_count):
    settings = convert_template(library()[name], CnnStreamCore(iterations=iterations), step)
    assert settings.registers["step"]["shift"] == expected_shift
    assert settings.registers["iterations"]["count"] == expected_count


@pytest.mark.parametrize(
    ("template", "arguments", "message"),
    [
        (library()["halftone_5x5"], {}, "cannot run halftone_5x5: A must be 3x3, not 5x5"),
        (networks()["turing"], {}, "not a network with the layers u, v"),
        (library()["and"], {}, "initial_state must be a number or 'picture'"),
        (Template(B=1, boundary="periodic"), {}, "not periodic"),
        (Template(B=1, cell="full-range"), {}, "cell must be chua-yang, not full-range"),
        (Template(B=1, cell="discrete"), {}, "function must be standard, not limiter"),
        (Template(B=1, requires=["mask"]), {}, "requires must be empty"),
        (Template(A=8), {}, r"A\[1\]\[1\] must be -8 to 7.99609, not 8"),
        (Template(B=-17), {}, r"B\[1\]\[1\] must be -16 to 15.9995, not -17"),
        (Template(A=0.001), {}, "magnitude above 1/512, not 0.001"),
        (Template(B=1, z=64), {}, "z must be -64 to"),
        (Template(B=1, initial_state=17), {}, "initial_state must be -16.0627 to"),
        (Template(A=np.full((3, 3), -2)), {}, "A must be stable at the smallest step"),
        (library()["heat_5point"], {"step": 0.5}, "step must be at most 0.25 to be stable"),
        (library()["edge"], {"step": 1 / 16}, "step must be at least 0.125"),
        (library()["edge"], {"step": 0.3}, "step must be a power of two"),
        (Template(A=0.5, time=0.3), {}, "time must be a multiple of 0.125"),
        (Template(A=0.5, time=33), {}, "time 33 is 33 steps of 1, and must be 1 to 32"),
        (library()["edge"], {"step": 1 / 8}, "B and z must sum to at most 8"),
        (library()["edge"], {"state_shift": 1}, "B and z must sum to at most 8"),
        (Template(A=np.full((3, 3), 2)), {}, "A, B and z must sum to at most 16"),
        (library()["edge"], {"state_shift": 8}, "state_shift must be 0 to 7, not 8"),
    ],
)
def test_unsupported_template_is_rejected(template, arguments, message):
    with pytest.raises(InputError, match=message):
        convert_template(template, CORE, **arguments)
