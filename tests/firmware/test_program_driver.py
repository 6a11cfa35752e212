"""The CNN's C driver runs exported templates and programs on the simulated RTL."""

import ctypes
import zlib
from ctypes import c_bool, c_size_t, c_uint32
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from striate import InputError, NotSettled, Program, Striate, library
from striate.cnn.programs import load_program
from striate.cnn.template_job import TemplateJob
from striate.export.data import compile_template, get_template_run, has_fine_step, wrap_program
from striate_firmware import data_layout as layout
from striate_firmware.program_data import pack_program_data
from striate_firmware.soc_sources import generate_soc_driver_sources
from striate_model import registers as regs
from striate_model.settings import CONFIGS
from striate_sim.bus import SimBus
from support.c_driver import (
    Status,
    Transfer,
    Wait,
    compile_library,
    connect_bus,
    export_binary,
    to_data_arguments,
)

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
MODEL = Striate("model")
BUILD = CONFIGS["cnn"]
SHAPE = (7, 67)
"""Both sides end in a partial word, and a row of states needs two bursts."""
GREY, OTHER_GREY = np.random.default_rng(0).permutation(2 * 469).reshape(2, *SHAPE).astype(np.uint8)
BINARY, OTHER_BINARY = (
    np.where(image < 110, 0, 255).astype(np.uint8) for image in (GREY, OTHER_GREY)
)


class Result(ctypes.Structure):
    _fields_ = (
        *((name, c_bool) for name in ("is_settled", "has_outputs")),
        *((name, c_uint32) for name in ("steps", "count", "cycles")),
    )


class ProgramDriver:
    """Calls the functions of striate_program.h."""

    def __init__(self, driver, directory):
        self.driver = driver
        self.directory = directory
        self.soc = SimBus(BUILD, seed=1)
        self.bus = connect_bus(self.soc)
        self.program = (ctypes.c_void_p * 16)()

    def open_program(self, data):
        self.data = to_data_arguments(data)
        return self.driver.striate_open_program(self.program, *self.data)

    def load_program(self, data):
        assert self.open_program(data) == Status.OK
        return self.driver.striate_load_program(self.bus, self.program)

    def export_and_load(self, command):
        options = ("--config", "cnn", "--size", f"{SHAPE[1]}x{SHAPE[0]}")
        data = export_binary(self.directory, *command.split(), *options)
        assert self.load_program(data) == Status.OK

    def transfer_image(self, function, name, pixels):
        height, width = pixels.shape
        encoded_name = name and name.encode()
        return function(self.bus, self.program, encoded_name, pixels.ctypes, width, height)

    def write_input(self, name, pixels):
        return self.transfer_image(self.driver.striate_write_input, name, pixels)

    def run_program(self, inputs, expected_status=Status.OK):
        for name, pixels in inputs.items():
            assert self.write_input(name, pixels) == Status.OK
        result = Result()
        status = self.driver.striate_run_program(self.bus, self.program, ctypes.byref(result))
        assert status == expected_status
        return result

    def read_output(self, name, expected_status=Status.OK, shape=SHAPE):
        pixels = np.full(shape, 77, np.uint8)
        assert self.transfer_image(self.driver.striate_read_output, name, pixels) == expected_status
        return pixels


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("driver"), generate_soc_driver_sources(BUILD))


@pytest.fixture
def cnn(driver, tmp_path):
    return ProgramDriver(driver, tmp_path)


def assert_template_equals(cnn, inputs, expected):
    result = cnn.run_program(inputs)
    assert (result.steps, result.is_settled) == (expected.steps, expected.settled)
    assert result.has_outputs
    for name, values in expected.outputs.items():
        expected_pixels = np.rint((1 - values.clip(-1, 1)) * 127.5)
        assert np.array_equal(cnn.read_output(name), expected_pixels), name


@pytest.mark.parametrize(
    ("command", "inputs", "keywords"),
    [
        ("edge", {"picture": BINARY}, {}),
        ("erosion", {None: GREY}, {}),
        ("ccd_horizontal --binary", {"picture": BINARY}, {}),
        ("recall --binary", {"picture": BINARY, "state": OTHER_BINARY}, {"state": OTHER_BINARY}),
        (
            "diffusion --time 1 --state image --mask",
            {"state": GREY, "mask": OTHER_GREY},
            {"time": 1, "state": GREY, "mask": OTHER_GREY},
        ),
        (
            "diffusion --time 1 --function sigmoid --boundary periodic --bias",
            {"picture": GREY, "bias": OTHER_GREY},
            {"time": 1, "function": "sigmoid", "boundary": "periodic", "bias": OTHER_GREY},
        ),
        ("grey_edge --state 0.25", {"picture": GREY}, {"state": 0.25}),
    ],
)
def test_a_template_equals_the_model(cnn, command, inputs, keywords):
    cnn.export_and_load(f"template {command}")
    expected = MODEL.cnn(command.split()[0], next(iter(inputs.values())), **keywords)
    for _ in range(2):  # The second run must not continue from the first.
        assert_template_equals(cnn, inputs, expected)


def test_a_choice_of_templates_equals_the_model(cnn):
    cnn.export_and_load("template erosion --or dilation")
    expected = MODEL.cnn(["erosion", "dilation"], BINARY, choice=OTHER_BINARY == 0)
    assert_template_equals(cnn, {"picture": BINARY, "choice_1": OTHER_BINARY}, expected)


def test_a_network_equals_the_model(cnn):
    path = cnn.directory / "pair.toml"
    path.write_text(
        'time = 1\n[layers.fast]\nA = {slow = -1}\nB = 1\nfunction = "limiter"\n'
        "[layers.slow]\nA = {fast = 0.5}\ntau = 2\n"
    )
    cnn.export_and_load(f"template {path} --state slow=image")
    expected = MODEL.cnn(path, GREY, {"slow": OTHER_GREY})
    assert_template_equals(cnn, {"picture": GREY, "layer 2": OTHER_GREY}, expected)


@pytest.mark.parametrize("is_binary", [False, True])
def test_each_library_template_compiles_as_for_striate_cnn_or_has_a_fine_step(is_binary):
    image = BINARY if is_binary else GREY
    for name, template in library().items():
        compiled = compile_template([template], {}, is_binary=is_binary)
        maps = {role: image for role in ("state", "mask", "bias") if role in compiled.inputs}
        expected = TemplateJob.from_template(template, image, **maps).template_operation
        actual = get_template_run(compiled)
        is_equal = (actual.schedule, actual.precision) == (expected.schedule, expected.precision)
        assert is_equal or has_fine_step(actual), name


@pytest.mark.parametrize(
    ("name", "settings", "images"),
    [("keep_marked", {}, [BINARY, OTHER_BINARY]), ("retina", {"spread": "2"}, [GREY])],
)
def test_a_program_equals_the_model(cnn, name, settings, images):
    options = "".join(f" --setting {key}={value}" for key, value in settings.items())
    cnn.export_and_load(f"program {name}{options}")
    program = load_program(name, settings)
    expected = MODEL.run(program, *images)
    result = cnn.run_program(dict(zip(program.inputs, images, strict=True)))
    assert (result.steps, result.count) == (expected.steps, expected.count)
    for output_name, pixels in expected.pictures.items():
        assert np.array_equal(cnn.read_output(output_name), pixels)


def test_successive_runs_are_a_sequence_until_the_program_is_reloaded(cnn):
    frames = [GREY, OTHER_GREY, OTHER_GREY]
    expected = [next(iter(result.pictures.values())) for result in MODEL.run_flow("motion", frames)]
    assert not np.array_equal(expected[0], expected[1])
    for _ in range(2):
        cnn.export_and_load("program motion")
        for frame, expected_pixels in zip(frames, expected, strict=True):
            cnn.run_program({None: frame})
            assert np.array_equal(cnn.read_output(None), expected_pixels)


def test_half_levels_of_a_grey_plane_round_as_in_the_model(cnn):
    program = Program()
    image = program.grey("image")
    half = program.grey("half")
    program.input(image)
    program.mix(image, into=half, gains=(0.5, 0))
    program.output(image=image, half=half)
    assert cnn.load_program(pack_program_data(wrap_program(program), SHAPE, BUILD)) == Status.OK
    cnn.run_program({"image": GREY})
    assert np.array_equal(cnn.read_output("image"), GREY)
    assert np.array_equal(cnn.read_output("half"), MODEL.run(program, GREY).pictures["half"])


def test_the_second_full_size_grey_plane_is_addressed_through_its_page(cnn):
    build = replace(BUILD, size=32, sum_cells=32**2, grey_planes=2)
    program = Program()
    image, copy = program.grey("image"), program.grey("copy")
    program.input(image)
    program.copy(image, copy)
    program.output(copy=copy, image=image)
    assert cnn.open_program(pack_program_data(wrap_program(program), (32, 32), build)) == Status.OK
    soc = Mock(**{"read.return_value": 0})
    cnn.bus = connect_bus(soc)

    cnn.read_output("image", shape=(32, 32))
    (address, (page_index,)) = soc.write.call_args.args
    assert (address, page_index) == (regs.GREY_PAGE.address, 1)
    assert soc.read.call_args_list[0].args == (regs.GREY.address, 32)
    assert cnn.write_input("image", np.zeros((32, 32), np.uint8)) == Status.OK
    assert soc.write.call_args_list[1].args[0] == regs.FRAME.address + 32**2


def test_a_step_limit_is_reported_with_the_outputs(cnn):
    cnn.export_and_load("template ccd_horizontal --binary --limit 3")
    with pytest.raises(NotSettled) as error:
        MODEL.cnn("ccd_horizontal", BINARY, limit=3)
    result = cnn.run_program({None: BINARY}, Status.NOT_SETTLED)
    assert (result.is_settled, result.has_outputs, result.steps) == (False, True, 3)
    assert np.array_equal(cnn.read_output(None), error.value.result.picture)


def test_a_failure_before_the_last_operation_has_no_outputs(cnn):
    program = Program()
    image = program.binary("image")
    program.input(image)
    program.run(library()["ccd_horizontal"], image, into=image, limit=3)
    program.logic(~image, image)
    program.output(image=image)
    assert cnn.load_program(pack_program_data(wrap_program(program), SHAPE, BUILD)) == Status.OK
    assert not cnn.run_program({None: BINARY}, Status.NOT_SETTLED).has_outputs


@pytest.mark.parametrize(
    ("feedback", "run_status"), [("", Status.OK), ("A = 2\ntime = 2", Status.OVERFLOW)]
)
def test_an_overflow_is_reported(cnn, feedback, run_status):
    """Without feedback, the only step reads no state, so the hardware's guard cannot fail."""
    path = cnn.directory / "gain.toml"
    path.write_text(f'{feedback}\nB = 12\nfunction = "unity"\ninitial_state = 0\n')
    with pytest.raises(InputError, match="the state exceeds"):
        MODEL.cnn(path, GREY)
    cnn.export_and_load(f"template {path}")
    cnn.run_program({None: GREY}, run_status)
    if run_status == Status.OK:
        cnn.read_output(None, Status.OVERFLOW)


def test_a_run_outlasts_timeouts_only_while_it_makes_progress(cnn):
    cnn.export_and_load("template ccd_horizontal --binary")
    cnn.bus = connect_bus(cnn.soc, timeout_cycles=500)
    assert cnn.run_program({None: BINARY}).cycles > 2000

    written_addresses = []
    cnn.bus.contents.write = Transfer(lambda _, address, *__: written_addresses.append(address))
    cnn.bus.contents.wait = Wait(lambda _: False)
    assert not cnn.run_program({}, Status.TIMEOUT).has_outputs
    assert regs.ABORT.address in written_addresses


def test_invalid_images_and_names_are_rejected(cnn):
    cnn.export_and_load("template edge --binary")
    assert cnn.write_input("picture", GREY) == Status.INVALID_FRAME
    assert cnn.write_input("picture", BINARY[1:]) == Status.INVALID_FRAME
    for name in ("pictur", "pictures", "state"):
        assert cnn.write_input(name, BINARY) == Status.UNKNOWN_PLANE
    cnn.read_output("picture", Status.UNKNOWN_PLANE)
    cnn.read_output("state", Status.INVALID_FRAME, SHAPE[::-1])


@pytest.fixture(scope="module")
def edge():
    return compile_template([library()["edge"]], {})


@pytest.mark.parametrize(
    ("changes", "expected_status"),
    [
        ({"pathway": True, "robust": 1, "entries": 5, "groups": 5}, Status.OK),
        ({"size": 128, "sum_cells": 128**2}, Status.WRONG_HARDWARE),
        ({"lanes": 16}, Status.WRONG_HARDWARE),
        ({"binary_planes": 4}, Status.WRONG_HARDWARE),
        ({"radius": 3}, Status.WRONG_HARDWARE),
    ],
)
def test_a_program_loads_only_on_its_own_cnn(cnn, edge, changes, expected_status):
    data = pack_program_data(edge, SHAPE, replace(BUILD, **changes))
    assert cnn.load_program(data) == expected_status


@pytest.mark.parametrize(
    ("register", "increment", "expected_status"),
    [
        (regs.ID, 1, Status.WRONG_HARDWARE),
        (regs.VERSION, 1 << 16, Status.WRONG_HARDWARE),
        (regs.VERSION, 1, Status.OK),
    ],
)
def test_the_identifier_and_the_major_version_are_checked(
    cnn, edge, register, increment, expected_status
):
    read_words = cnn.soc.read
    cnn.soc.read = lambda address, count: (
        read_words(address, count) + increment * (address == register.address)
    )
    assert cnn.load_program(pack_program_data(edge, SHAPE, BUILD)) == expected_status


def test_damaged_data_is_rejected(cnn, edge):
    data = pack_program_data(edge, SHAPE, BUILD)
    assert cnn.open_program(data + b"\xff" * 5) == Status.OK
    for length in (0, 23, 24, len(data) - 1):
        assert cnn.open_program(data[:length]) == Status.INVALID_DATA
    for index in range(0, len(data), 4):
        damaged = data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]
        expected_status = Status.WRONG_VERSION if index == 4 else Status.INVALID_DATA
        assert cnn.open_program(damaged) == expected_status
    buffer, _ = to_data_arguments(b"\0" + data)
    for pointer in (None, ctypes.byref(buffer, 1)):
        status = cnn.driver.striate_open_program(cnn.program, pointer, c_size_t(len(data)))
        assert status == Status.INVALID_DATA


def test_inconsistent_lengths_are_rejected_despite_a_valid_checksum(cnn, edge):
    original = np.frombuffer(pack_program_data(edge, SHAPE, BUILD), "<u4")
    length_indices = len(layout.HEADER) + np.arange(len(layout.SECTIONS[layout.DataKind.PROGRAM]))
    summary, _, planes, names, _ = np.cumsum(
        [length_indices[-1] + 1, *original[length_indices[:-1]]]
    )
    summary_names = ("width", "height", "input_count", "plane_count")
    plane_names = ("memory", "top", "left", "table_offset", "table_word_count")
    for index in (
        *(list(layout.HEADER).index(name) for name in ("kind", "section_count")),
        *length_indices,
        *(summary + list(layout.PROGRAM_SUMMARY).index(name) for name in summary_names),
        *(planes + list(layout.PLANE).index(name) for name in plane_names),
        *range(names, names + 3),
    ):
        for value in (1000, 2**32 - 1):
            words = original.copy()
            words[index] = value
            words[3] = zlib.crc32(words[4:].tobytes())
            assert cnn.open_program(words.tobytes()) == Status.INVALID_DATA, index
