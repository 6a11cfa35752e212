"""Points inside and outside a masked frame, at random gains, with and without inversion."""

from typing import Any

import numpy as np

from striate_hw.memory.tile_port import LANES
from striate_hw.pathway.sampler import Sampler
from striate_model.pathway.figure import POSITION_FRACTION
from striate_model.pathway.sampler import sample_bilinear
from striate_model.settings import Kind

from ..drivers import Driver, TrafficPattern, paced, start
from . import SIZE
from .support.frame_store import CoreWithFrameStore

ONE_PIXEL = 1 << POSITION_FRACTION
MAX_CYCLES = 270


def create_design() -> CoreWithFrameStore:
    return CoreWithFrameStore(Sampler(SIZE), "quads", SIZE)


async def _write_frame(driver: Driver, strips: Any, pixels: Any, mask: Any) -> None:
    for y, strip_index in np.ndindex(SIZE, SIZE // LANES):
        columns = slice(LANES * strip_index, LANES * (strip_index + 1))
        cells = zip(pixels[y, columns].tolist(), mask[y, columns].tolist(), strict=True)
        driver.set_port(strips.write, 1)
        driver.set_port(strips.target, {"y": y, "strip": strip_index})
        driver.set_port(strips.written, [{"pixel": pixel, "mask": bit} for pixel, bit in cells])
        await driver.clock_edge
    driver.set_port(strips.write, 0)


@paced
async def output_equals_model(dut: Any, traffic: TrafficPattern) -> None:
    core = create_design()
    driver = await start(dut, core)
    random = driver.random
    for kind, is_inverted in ((Kind.PHOTO, 0), (Kind.FIGURE, 0), (Kind.FIGURE, 1)):
        gain = int(random.integers(2 if is_inverted else 8))
        pixels = random.integers(256 >> gain, size=(SIZE, SIZE))
        mask = random.random((SIZE, SIZE)) < 0.8
        background = int(random.integers(256 >> gain))
        geometry = {"kind": kind, "gain": gain, "ink": is_inverted, "ground": background}
        driver.set_port(core.found, geometry)
        await _write_frame(driver, core.strips, pixels, mask)

        # The first 30 points may be far outside the frame, and the next 30 are on whole pixels.
        points = random.integers(-2 * ONE_PIXEL, (SIZE + 1) * ONE_PIXEL, (2, 250))
        points[:, :30] = random.integers(-3 * SIZE * ONE_PIXEL, 3 * SIZE * ONE_PIXEL, (2, 30))
        points[:, 30:60] &= -ONE_PIXEL
        image = abs(pixels - background) if is_inverted else pixels
        if kind is not Kind.PHOTO:
            image = image * mask
        items = [{"x": x, "y": y} for x, y in points.T.tolist()]
        expected = sample_bilinear(image, gain, *points).tolist()
        await driver.stream(core.i, items, core.o, expected, traffic, MAX_CYCLES)
