"""The video cores' C driver, on the RTL in Amaranth's simulator and on the register description."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_uint32
from queue import SimpleQueue

import pytest

from striate import library
from striate_firmware.video_sources import generate_video_sources, pack_video_settings_data
from striate_hw.video.catalogue import make_video_component
from striate_model.video.cnn_stream import CnnStreamCore
from striate_model.video.cnn_stream_template import convert_template
from striate_model.video.gabor import GaborCore
from striate_model.video.registers import COUNTERS, STATUS, VERSION
from support.c_driver import Status, compile_library, connect_bus, export_binary, to_data_arguments
from support.video_bench import VideoBench, list_frame_beats, make_random_frames

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
PARAMETERS = {"width": 8, "height": 8, "iterations": 1}
STREAM = CnnStreamCore(**PARAMETERS)
GABOR = GaborCore(width=16)
APPLICATION = """
#include "gabor.h"
#include "stream.h"
#include "striate_video.h"
striate_status reset_stream(const striate_bus *bus) {
    const striate_status status = striate_check_video_core(bus, stream_identity);
    if (status == STRIATE_OK) striate_configure_video_core(bus, stream_reset_writes);
    return status;
}
int is_z_reset(const striate_bus *bus) {
    return striate_read_word(bus, STREAM_Z) == STREAM_Z_RESET;
}
void reset_gabor(const striate_bus *bus) { striate_configure_video_core(bus, gabor_reset_writes); }
const uint32_t *const weights = GABOR_WEIGHTS_TABLE;
const uint32_t constants[] = {GABOR_WEIGHTS_WORDS, GABOR_ORIENTATIONS_RESET, GABOR_OUTPUT_WIDTH};
"""


class SimulatorBus:
    """Runs a C function in a thread, while a testbench performs the accesses that it requests."""

    def __init__(self, bench):
        self._bench = bench
        self._requests = SimpleQueue()
        self._responses = SimpleQueue()

    def read(self, address, count):
        return [self._request_access(address + 4 * index, None) for index in range(count)]

    def write(self, address, words):
        for index, word in enumerate(words.tolist()):
            self._request_access(address + 4 * index, word)

    def _request_access(self, address, word):
        self._requests.put((address, word))
        return self._responses.get(timeout=60)

    async def call_function(self, ctx, function, *arguments):
        with ThreadPoolExecutor() as executor:
            future = executor.submit(function, connect_bus(self), *arguments)
            future.add_done_callback(lambda _: self._requests.put(None))
            for address, word in iter(self._requests.get, None):
                if word is None:
                    word = await self._bench.read_word(ctx, address)
                else:
                    await self._bench.write_word(ctx, address, word)
                self._responses.put(word)
            return future.result()


class RegisterBus:
    """Returns the reset values of a core's description, and records the writes."""

    def __init__(self, core):
        self.words = {
            register.address: register.pack_fields(**core.reset_values[register.name])
            for register in core.registers
        }
        self.writes = []

    def read(self, address, count):
        return [self.words[address + 4 * index] for index in range(count)]

    def write(self, address, words):
        self.writes += [(address + 4 * index, word) for index, word in enumerate(words.tolist())]


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    sources = generate_video_sources(STREAM, "stream") | generate_video_sources(GABOR, "gabor")
    return compile_library(tmp_path_factory.mktemp("driver"), sources | {"main.c": APPLICATION})


def test_an_exported_template_and_the_reset_settings_run_on_the_rtl(driver, tmp_path):
    options = [f"--set={name}={value}" for name, value in PARAMETERS.items()]
    data = export_binary(tmp_path, "template", "dilation", "--core", "cnn_stream", *options)
    frames = make_random_frames(STREAM, 2)
    bench = VideoBench(make_video_component(STREAM))
    call_function = SimulatorBus(bench).call_function
    counters = (c_uint32 * len(COUNTERS))()

    async def run_scenario(ctx):
        assert await call_function(ctx, driver.is_z_reset)  # Its value is negative.
        load_arguments = (driver.striate_load_video_settings, *to_data_arguments(data))
        for index, arguments in enumerate([load_arguments, (driver.reset_stream,)]):
            assert await call_function(ctx, *arguments) == Status.OK
            status = await call_function(ctx, driver.striate_wait_for_video_settings, 100)
            assert status == Status.OK
            bench.queue_beats(list_frame_beats([frames[index]]))
            await bench.wait_for_frames(ctx, index + 1)
        await call_function(ctx, driver.striate_read_video_counters, counters)

    bench.run_scenario(run_scenario)
    dilation = convert_template(library()["dilation"], STREAM)
    bench.check_output([STREAM.process_frame(frames[0], dilation), STREAM.process_frame(frames[1])])
    assert list(counters) == [2, 2, 0, 0, 0, 0]


def test_the_header_has_the_tables_and_the_reset_values(driver):
    bus = RegisterBus(GABOR)
    driver.reset_gabor(connect_bus(bus))
    assert bus.writes == GABOR.list_writes(GABOR.default_settings)
    expected = list(GABOR.default_settings.tables["weights"])
    assert ctypes.POINTER(ctypes.c_int32).in_dll(driver, "weights")[: len(expected)] == expected
    constants = (c_uint32 * 3).in_dll(driver, "constants")
    assert list(constants) == [len(expected), GABOR.orientations, GABOR.width]


@pytest.mark.parametrize(
    ("core", "version_increment", "expected_status"),
    [
        (STREAM, 1, Status.OK),
        (STREAM, 1 << 16, Status.WRONG_HARDWARE),
        (CnnStreamCore(**PARAMETERS | {"iterations": 2}), 0, Status.WRONG_HARDWARE),
        (GABOR, 0, Status.WRONG_HARDWARE),
    ],
)
def test_settings_are_written_only_to_their_own_core(
    driver, core, version_increment, expected_status
):
    bus = RegisterBus(core)
    bus.words[VERSION.address] += version_increment
    data = to_data_arguments(pack_video_settings_data(STREAM, STREAM.example_settings))
    assert driver.striate_load_video_settings(connect_bus(bus), *data) == expected_status
    assert bool(bus.writes) == (expected_status == Status.OK)


def test_counters_are_read_and_a_pending_change_times_out(driver):
    bus = RegisterBus(STREAM)
    bus.words |= {register.address: register.address for register in COUNTERS}
    counters = (c_uint32 * len(COUNTERS))()
    driver.striate_read_video_counters(connect_bus(bus), counters)
    assert list(counters) == [register.address for register in COUNTERS]
    bus.words[STATUS.address] = STATUS.pack_fields(pending=1)
    assert driver.striate_wait_for_video_settings(connect_bus(bus), 3) == Status.TIMEOUT
