"""Full-size lines at several amplitudes, with and without gaps. The FFT has no backpressure."""

from typing import Any

import cocotb
import numpy as np

from striate_hw.pathway.fft import Fft
from striate_model.pathway.fft import FFT_WIDTH, compute_fft, make_bit_reversed_indices

from ..drivers import start

SIZE = 256
MAX_AMPLITUDE = 1 << FFT_WIDTH - 2


def create_design() -> Fft:
    return Fft(SIZE)


def _make_items(values: Any) -> list[dict[str, int]]:
    """Return stream items for `values`, whose last axis holds the real and imaginary parts."""
    return [{"real": real, "imag": imag} for real, imag in values.reshape(-1, 2).tolist()]


@cocotb.test()
@cocotb.parametrize(traffic=["continuous", "gaps", "reset"])
async def output_equals_model(dut: Any, traffic: str) -> None:
    core = create_design()
    driver = await start(dut, core)
    random = driver.random
    noise = random.integers(-MAX_AMPLITUDE, MAX_AMPLITUDE, (2, SIZE, 4)) >> np.array([0, 3, 6, 12])
    phasor = np.exp(2j * np.pi * random.integers(SIZE) * (np.arange(SIZE) + 0.25) / SIZE)
    square_wave = (np.sign([phasor.real, phasor.imag]) * MAX_AMPLITUDE).astype(np.int64)
    # The axes are (real or imaginary part, sample, line).
    lines = np.dstack([noise, np.full((2, SIZE), -MAX_AMPLITUDE), square_wave])

    async def send_lines() -> None:
        for line in lines.T:
            await driver.send_items(core.i, _make_items(line))
            if traffic == "gaps":
                await driver.wait_cycles(int(random.integers(1, 2 * SIZE)))

    if traffic == "reset":
        await driver.send_items(core.i, _make_items(lines.T)[: random.integers(1, 3 * SIZE)])
        await driver.pulse_reset()
    cocotb.start_soon(send_lines())
    expected = np.array(compute_fft(*lines))[:, make_bit_reversed_indices(SIZE)]
    await driver.expect_items(core.o, _make_items(expected.T))
