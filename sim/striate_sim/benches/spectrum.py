"""Consecutive full-scale, low-amplitude and smooth frames, which have different block exponents."""

from typing import Any

import cocotb
import numpy as np

from striate_hw.pathway.spectrum import Spectrum
from striate_model.map_format import MapFormat
from striate_model.pathway.spectrum import compute_modulus, invert_modulus, pack_low_bins

from ..drivers import TrafficPattern, paced, start
from . import SIZE

FORMAT = MapFormat.from_frame_size(SIZE)
OUTPUT_ROWS = np.arange(-3, 9) % SIZE
MAX_CYCLES = 8057


def create_design() -> Spectrum:
    return Spectrum(FORMAT)


@paced
async def output_equals_model(dut: Any, traffic: TrafficPattern) -> None:
    core = create_design()
    take_root = traffic.gap_rate == traffic.stall_rate
    row_range = {"first": int(OUTPUT_ROWS[0]), "count": len(OUTPUT_ROWS)}
    driver = await start(dut, core, take_root=take_root, rows=row_range)
    random = driver.random
    shifts = np.arange(SIZE)[::-1] // (4 if traffic.gap_rate else 20)
    full_scale = random.integers(-(2**17), 2**17, (SIZE, SIZE))
    low_amplitude = random.integers(0, 9, (SIZE, SIZE))
    smooth = low_amplitude.cumsum(0).cumsum(1) * int(random.integers(-15, 16) | 1)
    images = [full_scale, low_amplitude, smooth]
    items = [
        {"value": value, "shift": shift}
        for image in images
        for row, shift in zip(image.tolist(), shifts.tolist(), strict=True)
        for value in row
    ]
    spectra = [compute_modulus(image, shifts, take_root)[0] for image in images]
    expected = np.ravel([invert_modulus(spectrum, OUTPUT_ROWS)[0] for spectrum in spectra]).tolist()

    input_done_count = 0
    low_words = np.zeros(np.prod(FORMAT.low_shape), np.int64)

    async def count_input_done_pulses() -> None:
        nonlocal input_done_count
        while True:
            await driver.get_handle(core.taken).rising_edge
            input_done_count += 1

    async def store_low_words() -> None:
        while True:
            await driver.get_handle(core.low.valid).rising_edge
            await driver.clock_edge
            while driver.get_port(core.low.valid):
                write = driver.get_port(core.low.payload)
                low_words[write.address] = write.data
                await driver.clock_edge

    cocotb.start_soon(count_input_done_pulses())
    cocotb.start_soon(store_low_words())
    await driver.stream(core.i, items, core.o, expected, traffic, MAX_CYCLES)
    assert traffic.reset_first or input_done_count == len(images)
    np.testing.assert_array_equal(low_words, pack_low_bins(spectra[-1].bins, FORMAT).T.ravel())
