"""Two consecutive frames, with the paper's kernel and with one that saturates the output."""

from typing import Any

import numpy as np

from striate_hw.pathway.log_filter import LogFilter
from striate_model.kernels import sample_laplacian_of_gaussian
from striate_model.pathway.log_filter import WEIGHT_WIDTH, log_filter, log_weights
from striate_model.pathway.sampler import SAMPLE_FRACTION

from ..drivers import TrafficPattern, paced, start
from . import SIZE

WHITE = 255 << SAMPLE_FRACTION
WEIGHT_LIMIT = 1 << WEIGHT_WIDTH - 1
MAX_CYCLES = 2490


def create_design() -> LogFilter:
    return LogFilter(SIZE)


@paced
async def output_equals_model(dut: Any, traffic: TrafficPattern) -> None:
    core = create_design()
    driver = await start(dut, core)
    random = driver.random
    random_weights = random.integers(-WEIGHT_LIMIT, WEIGHT_LIMIT, 4).tolist()
    weights: Any
    if traffic.gap_rate:
        weights = [WEIGHT_LIMIT - 1, -WEIGHT_LIMIT, *random_weights]
    else:
        weights = log_weights(sample_laplacian_of_gaussian())
    driver.set_port(core.weights, weights)

    images = random.integers(0, WHITE, (2, SIZE, SIZE))
    images[1, 8:24] = WHITE * (random.random((16, SIZE)) < np.linspace(0, 1.5, SIZE))
    expected = np.ravel([log_filter(image, weights) for image in images]).tolist()
    await driver.stream(core.i, images.ravel().tolist(), core.o, expected, traffic, MAX_CYCLES)
