"""Two consecutive frames. The second matches the kernel's signs, the worst case for overflow."""

from typing import Any

import numpy as np

from striate_hw.pathway import gabor
from striate_model.kernels import Gabor, sample_oriented_kernel
from striate_model.pathway.gabor import compute_gabor_energy
from striate_model.pathway.gabor_bank import make_gabor_bank
from striate_model.pathway.gabor_fold import INPUT_WIDTH, RADIUS, WEIGHTS

from ..drivers import TrafficPattern, paced, start
from . import SIZE

GROUP_COUNT = 3
ROW_COUNT = 6
KERNEL_SIZE = 2 * RADIUS + 1
FULL_SCALE = 1 << INPUT_WIDTH - 1
MAX_CYCLES = 6460


def create_design() -> gabor.Gabor:
    return gabor.Gabor(SIZE, GROUP_COUNT)


def _make_random_words(random: np.random.Generator) -> Any:
    """Return a table whose weights use every tap, and are too small to overflow."""
    limits = np.array([8 if weight.uses_luts else 32 for weight in WEIGHTS])
    weights = random.integers(-limits, limits, (GROUP_COUNT, len(limits)))
    weights[1] = ~weights[0]  # each weight is negative in one of these groups
    response_masks = [0b1111, 0b0110, 0b1001]
    return np.column_stack([weights, response_masks])


@paced
async def output_equals_model(dut: Any, traffic: TrafficPattern) -> None:
    core = create_design()
    driver = await start(dut, core, rows=ROW_COUNT)
    if traffic.gap_rate and not traffic.reset_first:
        words = _make_random_words(driver.random)
    else:
        orientation_count = 1 if traffic.reset_first else 8
        words = make_gabor_bank(Gabor(), orientation_count).words
    driver.set_port(core.groups, len(words))
    await driver.load_table(core.table, words.ravel().tolist())

    images = driver.random.integers(-FULL_SCALE, FULL_SCALE, (2, ROW_COUNT + 2 * RADIUS, SIZE))
    is_positive = sample_oriented_kernel(Gabor(), 0, RADIUS).real > 0
    images[1, :KERNEL_SIZE, :KERNEL_SIZE] = np.where(is_positive, -FULL_SCALE, FULL_SCALE - 1)
    expected = np.ravel([compute_gabor_energy(image, words) for image in images]).tolist()
    await driver.stream(core.i, images.ravel().tolist(), core.o, expected, traffic, MAX_CYCLES)
