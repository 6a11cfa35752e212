"""The foreground's geometry and mask, with the default rules and with random rules."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from striate_hw.memory.frame_store import FrameStore
from striate_hw.pathway.figure import Figure
from striate_model.fixed import Frame
from striate_model.pathway.figure import encode_figure_rules, find_figure, get_border_pixels
from striate_model.settings import FigureRules, Kind

from .. import stimuli
from ..drivers import Driver, TrafficPattern, paced, start
from .support.frame_store import CoreWithFrameStore, make_pixel_writes

SIZE = 64
BORDER_LENGTH = 4 * SIZE - 4
CELL_WIDTH = 9
"""A stored cell has an 8-bit pixel, and the mask bit above it."""
DEFAULT_RULES = FigureRules()

type Case = tuple[Frame, FigureRules, bool]
"""A frame, the rules, and the value of the core's `enable`."""


def create_design() -> CoreWithFrameStore:
    return CoreWithFrameStore(Figure(SIZE), "strips", SIZE)


def _generate_cases(random: np.random.Generator) -> Iterator[Case]:
    for background in (None, 0, 255):
        frame = stimuli.make_box_frame(random, SIZE, background)
        yield frame, stimuli.make_figure_rules(random), True
    yield stimuli.make_box_frame(random, SIZE, 240), DEFAULT_RULES, True
    dim_frame = stimuli.make_box_frame(random, SIZE, 0) >> random.integers(1, 8, dtype=np.uint8)
    yield dim_frame, DEFAULT_RULES, False
    uniform_frame = np.full((SIZE, SIZE), stimuli.choose_value(random, 0, 99, 255), np.uint8)
    yield uniform_frame, DEFAULT_RULES, True

    # An annulus whose hole spans several strips, and must be filled.
    radius = np.hypot(*(np.indices((SIZE, SIZE)) - SIZE / 2 + random.uniform(-2, 2, (2, 1, 1))))
    yield np.where(abs(radius - 0.4 * SIZE) < 2, 220, 100).astype(np.uint8), DEFAULT_RULES, True

    # Two levels each cover half of the border, so its median is a tie.
    levels = np.sort(random.integers(256, size=2, dtype=np.uint8))
    yield np.repeat(levels, SIZE**2 // 2).reshape(SIZE, -1), DEFAULT_RULES, True

    yield from _generate_threshold_cases(random)


def _generate_threshold_cases(random: np.random.Generator) -> Iterator[Case]:
    """Set `plain`, `dark` and `light` in turn to within one step of the frame's own value."""
    background = int(random.integers(60, 190))
    frame = np.full((SIZE, SIZE), background, np.uint8)
    frame[8:20, 6:25] = background // 4
    frame[0] = 0
    frame[-1, : random.integers(1, 20)] = 255
    frame[20:24, 6:25] = background + random.integers(-16, 17, (4, 19))
    background_fraction = np.mean(get_border_pixels(frame) == background)
    rules = replace(
        DEFAULT_RULES,
        plain=background_fraction + stimuli.choose_value(random, -0.5, 0.5) / BORDER_LENGTH,
        plain_extreme=stimuli.choose_value(random, 0, 1),
        contrast_shift=7,
    )
    yield frame, rules, True

    # With opposite limits, the result depends on which of `plain` and `plain_extreme` applies.
    rules = replace(rules, plain=1 - rules.plain_extreme)
    yield frame, replace(rules, dark=background + int(random.integers(2))), True
    yield frame, replace(rules, light=background + int(random.integers(2))), True


async def _read_cells(driver: Driver, core: Any) -> Any:
    """Return the frame store's cells as a SIZE x SIZE array, read through `quads`."""
    quad_indices = [*np.ndindex(SIZE // 2, SIZE // 2)]
    quads = []
    driver.set_port(core.quads.read, 1)
    # The extra reads flush the pipeline.
    for y, x in quad_indices + quad_indices[: FrameStore.QUAD_LATENCY]:
        driver.set_port(core.quads.x, 2 * x)
        driver.set_port(core.quads.y, 2 * y)
        await driver.clock_edge
        quads.append(driver.get_port(core.quads.cells).as_bits())
    driver.set_port(core.quads.read, 0)
    words = np.array(quads[FrameStore.QUAD_LATENCY :])
    cells = (words[:, None] >> CELL_WIDTH * np.arange(4)) % 2**CELL_WIDTH
    return cells.reshape(SIZE // 2, -1, 2, 2).swapaxes(1, 2).reshape(SIZE, SIZE)


@paced
async def output_equals_model(dut: Any, traffic: TrafficPattern) -> None:
    core: Any = create_design()
    driver = await start(dut, core)
    for frame, rules, is_enabled in _generate_cases(driver.random):
        registers = encode_figure_rules(rules, BORDER_LENGTH)
        driver.set_port(core.rules, registers)
        driver.set_port(core.enable, int(is_enabled))
        await driver.send_items(core.pixels, make_pixel_writes(frame))
        await driver.wait_cycles(2)
        if traffic.reset_first:
            await driver.send_items(core.start, [0])
            await driver.wait_cycles(int(driver.random.integers(1, 4000)))
            await driver.pulse_reset()

        geometry, expected_image = find_figure(frame, registers, is_enabled)
        await driver.send_items(core.start, [0], traffic.gap_rate)
        await driver.expect_items(core.o, [geometry.to_fields()], traffic.stall_rate)
        if geometry.kind is Kind.FIGURE:
            mask, pixels = np.divmod(await _read_cells(driver, core), 256)
            np.testing.assert_array_equal(pixels, frame)
            image = abs(pixels - geometry.background) if geometry.is_inverted else pixels
            np.testing.assert_array_equal(image * mask, expected_image)
