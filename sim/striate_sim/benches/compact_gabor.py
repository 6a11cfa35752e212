"""Two consecutive frames. The second matches the kernel's signs, the worst case for overflow."""

from typing import Any

import numpy as np

from striate_hw.pathway.compact_gabor import CompactGabor
from striate_model.kernels import Gabor, sample_oriented_kernel
from striate_model.pathway.compact_gabor import RADIUS, compute_compact_energy, make_compact_bank
from striate_model.pathway.gabor_fold import INPUT_WIDTH

from ..drivers import TrafficPattern, paced, start

SIZE = 64
MAX_ORIENTATIONS = 5
ROW_COUNT = 5
KERNEL_SIZE = 2 * RADIUS + 1
FULL_SCALE = 1 << INPUT_WIDTH - 1
MAX_CYCLES = 4300


def create_design() -> CompactGabor:
    return CompactGabor(SIZE, MAX_ORIENTATIONS)


@paced
async def output_equals_model(dut: Any, traffic: TrafficPattern) -> None:
    core = create_design()
    driver = await start(dut, core, rows=ROW_COUNT)
    if traffic.reset_first:
        orientation_count = 1
    elif traffic.stall_rate:
        orientation_count = 4
    else:
        orientation_count = MAX_ORIENTATIONS
    words = make_compact_bank(Gabor(), orientation_count).words
    driver.set_port(core.groups, len(words))
    await driver.load_table(core.table, words.ravel().tolist())

    images = driver.random.integers(-FULL_SCALE, FULL_SCALE, (2, ROW_COUNT + 2 * RADIUS, SIZE))
    is_positive = sample_oriented_kernel(Gabor(), 0, RADIUS).real > 0
    images[1, :KERNEL_SIZE, :KERNEL_SIZE] = np.where(is_positive, -FULL_SCALE, FULL_SCALE - 1)
    expected = np.ravel([compute_compact_energy(image, words) for image in images]).tolist()
    await driver.stream(core.i, images.ravel().tolist(), core.o, expected, traffic, MAX_CYCLES)
