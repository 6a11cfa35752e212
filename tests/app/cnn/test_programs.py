"""The built-in programs against SciPy, and the checks of the program builder."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import euler_number

from striate import PROGRAMS, STATE, Gallery, Program, Striate, all_white, library
from striate.images.objects import OBJECTS, add_scratches, draw_object, warp_image
from support import oracles

SHAPE = (50, 61)


@pytest.fixture(scope="module", params=["sim", "model", "reference"])
def backend(request):
    return Striate(request.param)


def get_binary_output(result):
    (values,) = result.outputs.values()
    return values > 0


def test_skeletonise(backend):
    image = oracles.make_blob_image(SHAPE, sigma=3, speck_probability=0)
    skeleton = image
    previous = None
    while not np.array_equal(skeleton, previous):
        previous = skeleton
        for quarter_turns in range(4):
            for pattern in ("00. 011 .1.", "000 .1. 111"):
                matches = oracles.match_pattern(np.rot90(skeleton, quarter_turns), pattern)
                skeleton = skeleton & ~np.rot90(matches, -quarter_turns)
    assert np.array_equal(get_binary_output(backend.run("skeletonise", image)), skeleton)
    assert ndimage.label(skeleton, oracles.SQUARE)[1] == ndimage.label(image, oracles.SQUARE)[1]
    assert euler_number(skeleton) == euler_number(image)
    assert skeleton.sum() < image.sum() / 3


def test_keep_marked(backend):
    image = oracles.make_blob_image(SHAPE)
    markers = np.eye(*SHAPE, 40, dtype=bool)
    expected = ndimage.binary_propagation(markers & image, oracles.SQUARE, image)
    assert 0 < expected.sum() < image.sum()
    assert np.array_equal(get_binary_output(backend.run("keep_marked", image, markers)), expected)


@pytest.mark.parametrize("radius", [1, 2])
def test_remove_small(backend, radius):
    image = oracles.make_blob_image(SHAPE, sigma=2, speck_probability=0.02)
    eroded = ndimage.binary_erosion(image, oracles.SQUARE, radius)
    expected = ndimage.binary_propagation(eroded, oracles.SQUARE, image)
    assert 0 < expected.sum() < image.sum()
    result = backend.run(PROGRAMS["remove_small"](radius), image)
    assert np.array_equal(get_binary_output(result), expected)


@pytest.mark.parametrize(("boundary", "mode"), [("white", "constant"), ("periodic", "wrap")])
def test_life(backend, boundary, mode):
    initial_cells = oracles.make_blob_image(SHAPE, sigma=0)
    expected = initial_cells
    for _ in range(12):
        counts = oracles.count_neighbours(expected, mode)
        expected = (counts == 3) | expected & (counts == 2)
    result = backend.run(PROGRAMS["life"](12, boundary), initial_cells)
    assert np.array_equal(get_binary_output(result), expected)


def test_retina(backend):
    image = oracles.make_grey_image(SHAPE, sigma=1.5, peak=0.6)
    centre = oracles.apply_binomial_filter(image)
    surround = oracles.solve_linear_template(image, 0.1, 0.15, 0, 8)
    contrast = 4 * (centre - surround)
    outputs = backend.run("retina", image).outputs
    for name, response in (("on", -contrast), ("off", contrast)):
        assert outputs[name].max() > 0.5
        assert abs(outputs[name] - (2 * response.clip(0, 1) - 1)).max() < 0.06


def test_grey_arithmetic(backend):
    first, second = (oracles.make_grey_image((9, 20), seed, sigma=0) for seed in (0, 1))
    program = Program()
    a, b, total, difference = map(program.grey, ("a", "b", "total", "difference"))
    dark = program.binary("dark")
    program.input(a, b)
    program.copy(b, into=STATE)
    program.add(a, b, into=total)
    program.subtract(a, b, into=difference)
    program.threshold(a, 0.25, into=dark)
    program.output(total=total, difference=difference, dark=dark, state=STATE)
    expected_outputs = {"total": first + second, "difference": first - second, "state": second}
    outputs = backend.run(program, first, second).outputs
    assert np.array_equal(outputs["dark"] > 0, first > 0.25)
    for name, expected in expected_outputs.items():
        assert abs(outputs[name] - expected.clip(-1, 1)).max() < 1.5 / 127.5


def test_cluttered_scene_is_recognised_only_after_declutter():
    model = Striate("model")
    hardware = Striate("sim")
    gallery = Gallery()
    for label, parts in OBJECTS.items():
        model.enroll(gallery, draw_object(parts), label)
    scene = add_scratches(warp_image(draw_object(OBJECTS["moon"]), 200, 0.8, (-30, 25)), seed=4)
    assert hardware.recognize(gallery, scene).label is None
    actual = hardware.recognize(gallery, scene, program="declutter")
    expected = model.recognize(gallery, scene, program="declutter")
    assert actual.label == "moon"
    assert np.array_equal(actual.overlaps, expected.overlaps)
    # The preprocessed frame must not be reused for a later query without the program.
    assert hardware.recognize(gallery, scene).label is None
    with pytest.raises(ValueError, match="life cannot feed the recogniser"):
        hardware.recognize(gallery, scene, program="life")


def read_after_conditional_write(program, a, b):
    with program.when(all_white(a)):
        program.logic(a, into=b)
    program.logic(b)


def read_after_early_loop_exit(program, a, b):
    with program.loop():
        program.leave_if(all_white(a))
        program.logic(a, into=b)
    program.output(b=b)


@pytest.mark.parametrize(
    ("add_invalid_operation", "message"),
    [
        (lambda p, a, b: p.logic(b), "b may be read before"),
        (lambda p, a, b: p.copy(STATE, into=b), "state may be read before"),
        (read_after_conditional_write, "b may be read before"),
        (read_after_early_loop_exit, "b may be read before"),
        (lambda p, a, b: a & b | p.binary("c"), "only two planes"),
        (lambda p, a, b: a and b, "not with `and`"),
        (lambda p, a, b: bool(all_white(a)), "program.when"),
        (lambda p, a, b: p.leave_if(all_white(a)), "inside a loop"),
        (lambda p, a, b: p.binary("a"), "cannot name a new plane"),
        (lambda p, a, b: p.logic(a, into=p.grey("g")), "g is not a binary plane"),
        (lambda p, a, b: p.copy(a, into=Program().grey("g")), "another program"),
        (lambda p, a, b: p.run(library()["recall"], a), "needs an image as its state"),
        (lambda p, a, b: p.run(library()["edge"], a, into=a, mask=a), "both the mask and"),
    ],
)
def test_builder_rejects_invalid_operation(add_invalid_operation, message):
    program = Program()
    a, b = program.binary("a"), program.binary("b")
    program.input(a)
    with pytest.raises(ValueError, match=message):
        add_invalid_operation(program, a, b)
