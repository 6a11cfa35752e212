"""Two consecutive frames, with a different weight for each ring."""

from typing import Any

import numpy as np

from striate_hw.pathway.ring_weight import RingWeight
from striate_model.map_format import MapFormat
from striate_model.pathway.log_filter import LOG_WIDTH
from striate_model.pathway.ring_weight import apply_ring_weights, make_ring_table

from .. import stimuli
from ..drivers import TrafficPattern, paced, start
from . import SIZE

FORMAT = MapFormat.from_frame_size(SIZE)
FRAME_COUNT = 2
MAX_CYCLES = 2060


def create_design() -> RingWeight:
    return RingWeight(SIZE)


@paced
async def output_equals_model(dut: Any, traffic: TrafficPattern) -> None:
    core = create_design()
    driver = await start(dut, core)
    ring_power = driver.random.uniform(0.5, 2)
    mantissas, shifts = make_ring_table(FORMAT, ring_power)
    weights = [
        {"mantissa": mantissa, "shift": shift}
        for mantissa, shift in zip(mantissas.tolist(), shifts.tolist(), strict=True)
    ]
    await driver.load_table(core.table, weights)

    images = stimuli.make_integers(driver.random, LOG_WIDTH, (FRAME_COUNT, SIZE, SIZE))
    values = np.ravel([apply_ring_weights(image, mantissas) for image in images]).tolist()
    sample_shifts = FRAME_COUNT * shifts.repeat(SIZE).tolist()
    expected = [
        {"value": value, "shift": shift} for value, shift in zip(values, sample_shifts, strict=True)
    ]
    await driver.stream(core.i, images.ravel().tolist(), core.o, expected, traffic, MAX_CYCLES)
