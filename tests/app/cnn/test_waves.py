"""Neighbourhoods, layers, output functions and space-variant templates, against SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.integrate import solve_ivp

from striate import LAYERS, STATE, Layer, Network, Program, Striate, Template, networks
from striate.cnn.runner import format_listing
from striate_model.cnn import formats
from striate_model.cnn.array import apply_input_transform
from striate_model.cnn.compiler.piecewise import decompose_function
from striate_model.cnn.output_function import FUNCTION_PRESETS, OutputFunction
from support import oracles

SIM = Striate("sim")
MODEL = Striate("model")
REFERENCE = Striate("reference")
SCIPY_MODES = {"zeroflux": "nearest", "periodic": "wrap", "fixed:0.3": "constant"}
BUMP_POINTS = [(-1, -1), (-0.2, 0.7), (0.3, 0.7), (1.5, -0.5)]
IMAGE = oracles.make_grey_image((9, 19), seed=0, sigma=0)
INITIAL_STATE = oracles.make_grey_image((9, 19), seed=1, sigma=0)
BREAKPOINTS = st.lists(st.integers(-64, 64), min_size=2, max_size=9, unique=True).map(sorted)


def make_random_weights(seed, radius, total_magnitude=2):
    values = np.random.default_rng(seed).uniform(-1, 1, (2 * radius + 1,) * 2).round(2)
    return values * total_magnitude / abs(values).sum()


def solve_with_scipy(template, image, initial_states, bias=0, choice=0, alternatives=()):
    """Return each layer's state at `template.time`, from SciPy's adaptive ODE solver.

    `choice` is each cell's index in `[template, *alternatives]`.
    """
    names = list(template.layers)
    mode = SCIPY_MODES[str(template.boundary)]

    def apply_weights(values, weights):
        return ndimage.correlate(values, weights, mode=mode, cval=0.3)

    def split_layers(vector):
        return dict(zip(names, vector.reshape(-1, *image.shape), strict=True))

    def compute_layer_derivatives(variant, states):
        outputs = {
            name: np.interp(states[name], *np.transpose(layer.function.points))
            for name, layer in variant.layers.items()
        }
        derivatives = []
        for name, layer in variant.layers.items():
            feedback = sum(apply_weights(outputs[source], A) for source, A in layer.A.items())
            total = feedback + apply_weights(image, layer.B) + layer.z
            if name == names[0]:
                total = total + bias
            derivatives.append((total - states[name]) / layer.tau)
        return derivatives

    def compute_derivative(_, vector):
        states = split_layers(vector)
        derivatives = [
            compute_layer_derivatives(variant, states) for variant in (template, *alternatives)
        ]
        return np.choose(choice, derivatives).ravel()

    initial = np.ravel([np.broadcast_to(initial_states[name], image.shape) for name in names])
    solution = solve_ivp(compute_derivative, (0, template.time), initial, rtol=1e-6, atol=1e-8)
    return split_layers(solution.y[:, -1])


def measure_max_error(template, image, initial_states, alternatives=(), **options):
    """Return the largest error of the reference and the RTL against SciPy.

    This also asserts that the RTL equals the integer model.
    """
    expected = solve_with_scipy(
        template, image, initial_states, alternatives=alternatives, **options
    )
    reference_states, rtl_states, model_states = (
        backend.cnn([template, *alternatives], image, initial_states, **options).states
        for backend in (REFERENCE, SIM, MODEL)
    )
    np.testing.assert_equal(rtl_states, model_states)
    return max(
        abs(actual[name] - expected[name]).max()
        for actual in (reference_states, rtl_states)
        for name in expected
    )


@pytest.mark.parametrize("boundary", SCIPY_MODES)
def test_5x5_template_matches_ode_solution(boundary):
    A = make_random_weights(seed=1, radius=2)
    B = make_random_weights(seed=2, radius=2, total_magnitude=1)
    template = Template(A, B, z=0.1, initial_state=0, boundary=boundary, time=1, step=1 / 64)
    assert measure_max_error(template, IMAGE, {"state": INITIAL_STATE}) < 0.015


@pytest.mark.parametrize("boundary", SCIPY_MODES)
@pytest.mark.parametrize("radius", [3, 6])
@pytest.mark.parametrize("shape", [(2, 1), (9, 19)])
def test_models_support_large_radii(boundary, radius, shape):
    image = oracles.make_grey_image(shape, seed=3, sigma=0)
    A = make_random_weights(seed=1, radius=radius)
    B = make_random_weights(seed=2, radius=radius, total_magnitude=1)
    template = Template(A, B, initial_state=0.5, boundary=boundary, time=1, step=1 / 64)
    expected = solve_with_scipy(template, image, {"state": 0.5})["state"]
    for backend in (REFERENCE, MODEL):
        assert abs(backend.cnn(template, image).state - expected).max() < 0.015


@pytest.mark.parametrize("boundary", SCIPY_MODES)
@pytest.mark.parametrize(
    "function", ["unity", "sigmoid", BUMP_POINTS], ids=["unity", "sigmoid", "bump"]
)
def test_output_function_matches_ode_solution(boundary, function):
    A = make_random_weights(seed=3, radius=1)
    template = Template(
        A, B=1, initial_state=0, boundary=boundary, time=1, step=1 / 32, function=function
    )
    assert measure_max_error(template, IMAGE, {"state": 2 * INITIAL_STATE}) < 0.07


@pytest.mark.parametrize("backend", [SIM, MODEL, REFERENCE], ids=["sim", "model", "reference"])
def test_function_presets_match_their_definitions(backend):
    ramp = np.arange(-128, 129)[None] / 128
    expected_outputs = {
        "standard": (3 * ramp).clip(-1, 1),
        "unity": 3 * ramp,
        "sigmoid": np.tanh(3 * ramp),
        "limiter": np.where(ramp > 0, 1, -1),
    }
    for name, expected in expected_outputs.items():
        template = Template(B=3, function=name)
        assert abs(backend.cnn(template, ramp).output - expected).max() < 0.02

        # With `into`, the backend applies the function instead of the host.
        program = Program()
        grey = program.grey("grey")
        program.input(STATE)
        program.run(template, STATE, into=grey)
        program.output(y=grey)
        assert abs(backend.run(program, ramp).outputs["y"] - expected.clip(-1, 1)).max() < 0.025


@given(BREAKPOINTS, st.integers(0, 10**6), st.sampled_from([8, 50]))
def test_function_equals_the_sum_of_its_segments(breakpoints, seed, denominator):
    random = np.random.default_rng(seed)
    # A repeated x is a discontinuity.
    xs = np.repeat(breakpoints, random.integers(1, 3, len(breakpoints))) / denominator
    ys = random.integers(-8, 9, len(xs)) / 4
    function = OutputFunction.from_spec(np.transpose([xs, ys]))
    representable_xs = xs[xs * 256 % 1 == 0]
    states = formats.to_state(np.r_[random.uniform(-10, 10, 500), representable_xs])
    decomposition = decompose_function(function)
    actual = decomposition.offset + sum(
        gain * apply_input_transform(states, segment) / formats.ONE
        for segment, gain in decomposition.gains
    )
    tolerance = 2e-4 * max(abs(np.r_[1, function.slopes]))
    assert abs(actual - function(states / formats.ONE)).max() < tolerance


def test_function_preset_pass_counts():
    pass_counts = {
        name: len(decompose_function(OutputFunction.from_spec(name)).gains)
        for name in FUNCTION_PRESETS
    }
    assert pass_counts == {"standard": 1, "limiter": 1, "unity": 2, "sigmoid": 4}


@pytest.mark.parametrize("boundary", SCIPY_MODES)
@pytest.mark.parametrize("taus", [(1, 4, 0.5), (3, 0.7, 10)])
def test_three_layers_match_ode_solution(boundary, taus):
    layers = {}
    for index, (name, tau) in enumerate(zip("uvw", taus, strict=True)):
        A = {
            source: make_random_weights(seed, radius=1, total_magnitude=1)
            for seed, source in enumerate("uvw", 3 * index)
        }
        layers[name] = Layer(A, B=index - 1, z=0.1, tau=tau)
    network = Network(layers, boundary, time=1, step=1 / 32)
    states = {"u": INITIAL_STATE, "v": -0.5, "w": IMAGE.T.reshape(IMAGE.shape)}
    assert measure_max_error(network, IMAGE, states) < 0.05


def test_time_constant_is_exact_for_saturated_states():
    network = Network({"x": Layer(tau=3, z=2)}, time=4, step=1)
    initial_state = np.array([[-60, 0, 30.0]])
    state = SIM.cnn(network, np.zeros((1, 3)), initial_state).state
    assert abs(state - (2 + (initial_state - 2) * (2 / 3) ** 4)).max() < 0.02


def test_three_layers_fit_at_128x128_in_one_instruction():
    weights = make_random_weights(seed=0, radius=1, total_magnitude=1)
    layers = {name: Layer(dict.fromkeys("uvw", weights)) for name in "uvw"}
    network = Network(layers, time=1, step=0.25)
    program = Program()
    program.input(*LAYERS)
    program.run(network, state=dict(zip("uvw", LAYERS, strict=True)))
    mnemonics = [line.split()[1] for line in format_listing(program).splitlines()[1:]]
    # A mnemonic that starts with "+" is a further pass of the preceding instruction.
    instructions = [name for name in mnemonics if not name.startswith("+") and name != "kernel"]
    assert instructions == ["sum", "halt"]
    check = SIM.compare_cnn(network, oracles.make_grey_image((128, 128)))
    assert check.mismatches == 0
    assert not SIM.backend.cnn_backend.is_tiled


@pytest.mark.parametrize("radius", [1, 2])
def test_bias_map_and_choice_of_four_templates_match_ode_solution(radius):
    template, *alternatives = (
        Template(
            A=make_random_weights(seed=index, radius=radius),
            B=make_random_weights(seed=index + 4, radius=1, total_magnitude=index / 3),
            z=index / 10,
            initial_state=0,
            time=1,
            step=1 / 64,
        )
        for index in range(4)
    )
    random = np.random.default_rng(0)
    bias = random.uniform(-1.5, 1.5, IMAGE.shape)
    choice = random.integers(0, 4, IMAGE.shape)
    error = measure_max_error(template, IMAGE, {"state": 0}, alternatives, bias=bias, choice=choice)
    assert error < 0.06


@pytest.mark.parametrize("backend", [SIM, MODEL, REFERENCE], ids=["sim", "model", "reference"])
def test_per_cell_choice_and_per_cell_threshold(backend):
    shape = (20, 33)
    blobs = oracles.make_blob_image(shape)
    indices = np.indices(shape)[1] // 9
    names = ["edge", "not", "junction", "shift_east"]
    expected = np.choose(indices, [oracles.BINARY[name](blobs) for name in names])
    grey_bands = (indices * 85).astype(np.uint8)
    for choice in (indices, indices.astype(np.uint8), grey_bands):
        assert np.array_equal(backend.cnn(names, blobs, choice=choice).output > 0, expected)

    image = oracles.make_grey_image(shape, seed=1)
    thresholds = np.tile(np.linspace(-1, 1, 33), (20, 1))
    result = backend.cnn(Template(A=2), image, bias=-thresholds)
    assert np.mean((result.output > 0) != (image > thresholds)) < 0.003


@pytest.mark.parametrize("function", ["standard", "unity", "sigmoid"])
@given(seed=st.integers(0, 10**6))
def test_5x5_diffusion_settles_at_the_reference_solution(function, seed):
    A = abs(make_random_weights(seed, radius=2, total_magnitude=1.5))
    A = (A + A[::-1, ::-1]).round(2)
    A[2, 2] -= A.sum()
    template = Template(A, 0.5, boundary="periodic", function=function)
    actual = MODEL.cnn(template, IMAGE, limit=3000)
    expected = REFERENCE.cnn(template, IMAGE, limit=3000)
    assert abs(actual.state - expected.state).max() < 0.01


def measure_wavelength(pattern):
    """Return the reciprocal of the power-weighted mean spatial frequency of a square image."""
    power = abs(np.fft.fft2(pattern - pattern.mean())) ** 2
    frequencies = np.fft.fftfreq(len(pattern))
    return power.sum() / (power * np.hypot(*np.meshgrid(frequencies, frequencies))).sum()


def test_turing_pattern_has_the_expected_wavelength():
    turing = networks()["turing"]
    noise = oracles.make_grey_image((48, 48), sigma=0, peak=0.2)
    states = {"u": noise, "v": 0}
    assert measure_max_error(replace(turing, time=2), noise, states) < 0.01

    actual = SIM.cnn("turing", noise).output
    assert actual.std() > 0.7
    for expected in (
        REFERENCE.cnn("turing", noise).state,
        solve_with_scipy(turing, noise, states)["u"],
    ):
        expected_wavelength = measure_wavelength(expected.clip(-1, 1))
        assert measure_wavelength(actual) == pytest.approx(expected_wavelength, rel=0.05)


def test_travelling_wave_has_the_expected_speed():
    wave = networks()["wave"]
    image = np.where(np.arange(96) < 6, 1.0, -1.0)[None]
    states = {"u": image, "v": -1}
    assert measure_max_error(replace(wave, time=2), image, states) < 0.05

    def measure_speed(solve_network):
        """Return the speed of u's leading zero crossing between times 10 and 70."""
        positions = []
        for time in (10, 70):
            (row,) = solve_network(replace(wave, time=time))
            index = np.flatnonzero(row > 0)[-1]
            positions.append(index + row[index] / (row[index] - row[index + 1]))
        return (positions[1] - positions[0]) / 60

    rtl_speed = measure_speed(lambda network: SIM.cnn(network, image).state)
    reference_speed = measure_speed(lambda network: REFERENCE.cnn(network, image).state)
    scipy_speed = measure_speed(lambda network: solve_with_scipy(network, image, states)["u"])
    assert rtl_speed == pytest.approx(reference_speed, rel=0.05)
    assert rtl_speed == pytest.approx(scipy_speed, rel=0.05)


def test_spiral_phase_winds_once_along_the_border():
    line = np.zeros((64, 64), bool)
    line[34:37, :32] = True
    u, v = MODEL.run("spiral", line).outputs.values()
    phase = np.angle(u + 1j * v)
    border = np.r_[phase[0], phase[:, -1], phase[-1, ::-1], phase[::-1, 0]]
    assert abs(np.unwrap(border)[-1] - border[0]) == pytest.approx(2 * np.pi)


@pytest.mark.parametrize(
    ("make_template", "message"),
    [
        (lambda: Template(np.ones((4, 4))), "three rows of three numbers, five of five"),
        (lambda: Template(np.ones((35, 35))), "A is 35x35, and the largest is 33x33"),
        (lambda: Template(function="tanh"), "must be standard, limiter, unity, sigmoid or points"),
        (lambda: Template(function=[(1, 0), (0, 1)]), "from left to right"),
        (lambda: Template(function="0:0,9:1"), "must be -8 to 8"),
        (lambda: Template(function="0:0,nan:1"), "must be a number"),
        (lambda: Template(100, function="0:0,0.01:1"), "times those of the output function"),
        (lambda: Template(np.ones((3, 3)), boundary=1, function="0:0,1:0.1"), "too far outside"),
        (lambda: Network({name: Layer() for name in "abcd"}), "1 to 3 layers, not 4"),
        (lambda: Network({"u": Layer({"v": 1})}), "fed by 'v', which is not a layer"),
        (lambda: Network({"../u": Layer()}), "cannot name a layer"),
        (lambda: Network({"u": Layer(tau=0)}), "tau must be"),
        (lambda: Network({"u": Layer(), "v": Layer({"u": 500})}), r"layer v: A.u\[1\]\[1\] = 500"),
        (lambda: ["edge", "not"], "without `choice` there must be exactly one template"),
    ],
)
def test_invalid_template_error_names_the_cause(make_template, message):
    with pytest.raises(ValueError, match=message):
        MODEL.cnn(make_template(), IMAGE)


def test_invalid_choice_is_rejected():
    with pytest.raises(ValueError, match="integers from 0 to 1"):
        MODEL.cnn(["edge", "not"], IMAGE, choice=np.full(IMAGE.shape, 2))
    with pytest.raises(ValueError, match="same layers, time constants and output functions"):
        MODEL.cnn(["edge", "wave"], IMAGE, choice=IMAGE > 0)
