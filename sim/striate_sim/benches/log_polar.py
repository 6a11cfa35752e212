"""Every point of the log-polar map, including the transitions between rings, for two objects."""

from typing import Any

import numpy as np

from striate_hw.pathway.log_polar import LogPolar
from striate_model.map_format import MapFormat
from striate_model.pathway.figure import POSITION_FRACTION
from striate_model.pathway.log_polar import compute_log_polar_points

from ..drivers import TrafficPattern, paced, start
from . import SIZE

FORMAT = MapFormat.from_frame_size(SIZE)
MAX_POSITION = SIZE - 1 << POSITION_FRACTION
MAX_CYCLES = 2140


def create_design() -> LogPolar:
    return LogPolar(FORMAT)


@paced
async def output_equals_model(dut: Any, traffic: TrafficPattern) -> None:
    core = create_design()
    driver = await start(dut, core)
    # Each row is x, y and the outer radius. The second radius may exceed the frame size.
    geometries = driver.random.integers(MAX_POSITION * np.array([[1, 1, 1], [1, 1, 3]])).tolist()
    items = [{"x": x, "y": y, "reach": outer_radius} for x, y, outer_radius in geometries]
    points = [np.stack(compute_log_polar_points(FORMAT, *geometry), -1) for geometry in geometries]
    expected = [{"x": x, "y": y} for x, y in np.reshape(points, (-1, 2)).tolist()]
    await driver.stream(core.i, items, core.o, expected, traffic, MAX_CYCLES)
