"""Five consecutive energy maps: noise, full scale, all zeros, all ones, and a single impulse."""

from typing import Any

import numpy as np

from striate_hw.pathway.pooling import Pooling
from striate_model.map_format import MapFormat
from striate_model.pathway.gabor import ENERGY_WIDTH
from striate_model.pathway.pooling import compute_signature

from ..drivers import TrafficPattern, paced, start

SIZE = 64
FORMAT = MapFormat.from_frame_size(SIZE)
MAX_CYCLES = 5735


def create_design() -> Pooling:
    return Pooling(FORMAT)


@paced
async def output_equals_model(dut: Any, traffic: TrafficPattern) -> None:
    core = create_design()
    driver = await start(dut, core)
    random = driver.random
    maps = np.zeros((5, FORMAT.pooled_row_count, SIZE), np.int64)
    maps[0] = random.integers(0, 2**ENERGY_WIDTH, maps[0].shape) >> np.arange(SIZE) // 8
    maps[1] = 2**ENERGY_WIDTH - 1
    maps[3] = 1
    maps[4].flat[random.integers(maps[4].size)] = random.integers(1, 2**ENERGY_WIDTH)
    expected = np.ravel([compute_signature(energy, FORMAT.pool_shape) for energy in maps]).tolist()
    await driver.stream(core.i, maps.ravel().tolist(), core.o, expected, traffic, MAX_CYCLES)
