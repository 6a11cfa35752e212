"""Edge detection, segmentation and normalisation of consecutive frames of any shape."""

from dataclasses import asdict
from typing import Any

import cocotb
import numpy as np

from striate_hw.recognition.front_end import FrontEnd
from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.edges import CLIPPED_LEVEL, DARK_LIMIT
from striate_model.recognition.frame import ColourFrame
from striate_model.recognition.normalisation import CROP_SIZE
from striate_model.registers import MASK_ROW_WORDS
from striate_model.settings import FigureRules, Kind, Settings

from ..drivers import Driver, start, test_with_timeout
from ..recogniser_stimuli import (
    make_blob_frame,
    make_enclosed_frame,
    make_object_frame,
    make_random_frame,
)
from .support.frame_store import ALL_BYTES, CoreWithFrameStore

SIZE = 64


def create_design() -> CoreWithFrameStore:
    return CoreWithFrameStore(FrontEnd(SIZE), "quads", SIZE)


async def _load_block_row(driver: Driver, core: Any, frame: ColourFrame, block_row: int) -> None:
    """Write four rows of pixels, and their row of chroma blocks."""
    height, width = frame.luma.shape
    words = np.pad(frame.luma, ((0, 0), (0, -width % 4))).reshape(height, -1, 4)
    await driver.send_items(
        core.pixels,
        (
            {"address": y * SIZE // 4 + x, "data": words[y, x].tolist(), "strobe": ALL_BYTES}
            for y, x in np.ndindex(words.shape[:2])
            if y // 4 == block_row
        ),
    )
    blocks = frame.get_chroma().astype(int) @ [1, 256]
    await driver.send_items(
        core.chroma,
        (
            {
                "address": (y * SIZE // 4 + x) // 2,
                "data": [int(blocks[y, x])] * 2,
                "strobe": 1 << x % 2,
            }
            for y, x in np.ndindex(blocks.shape)
            if y == block_row
        ),
    )


async def _load_frame(
    driver: Driver, core: Any, frame: ColourFrame, as_video: bool = False
) -> None:
    """With `as_video`, load slowly and report the progress, so edge detection starts early."""
    driver.set_port(core.progress.is_active, int(as_video))
    for block_row in range(len(frame.get_chroma())):
        driver.set_port(core.progress.block_row, block_row)
        if as_video:
            if block_row == 0:
                await driver.pulse_port(core.progress.has_begun)
            await driver.wait_cycles(2 * SIZE)
        await _load_block_row(driver, core, frame, block_row)


async def _read_mask_levels(driver: Driver, core: Any, shape: tuple[int, ...]) -> np.ndarray:
    cell_count = SIZE // 2
    words = np.zeros((2, shape[0], MASK_ROW_WORDS), int)
    for plane, row, word in np.ndindex(words.shape):
        address = (plane * cell_count + row) * MASK_ROW_WORDS + word
        words[plane, row, word] = await driver.look_up_word(core.mask, address)
    bits = words[..., None] >> np.arange(cell_count // MASK_ROW_WORDS) & 1
    return np.asarray(bits.reshape(2, shape[0], -1).sum(0)[:, : shape[1]])


async def _check_frame(
    driver: Driver,
    core: Any,
    frame: ColourFrame,
    rules: FigureRules,
    full_frame: bool = False,
    as_video: bool = False,
) -> Kind:
    height, width = frame.luma.shape
    frame_format = {"last_column": width - 1, "last_row": height - 1, "full_frame": full_frame}
    driver.set_port(core.frame_format, frame_format | {"colour": frame.chroma is not None})
    driver.set_port(core.thresholds, {"edge": rules.edge, "contrast": rules.contrast})
    await _load_frame(driver, core, frame, as_video)
    await driver.pulse_port(core.start)
    crop = np.full((CROP_SIZE, CROP_SIZE), -1)
    for _ in range(crop.size):
        await driver.get_handle(core.crop.valid).rising_edge
        await driver.clock_edge
        pixel = driver.get_port(core.crop.payload)
        crop[pixel.y, pixel.x] = pixel.value
    actual = await driver.receive_item(core.o, stall_rate=0.5)

    trace = RecogniserTrace(frame, Settings(rules=rules), full_frame)
    levels = trace.segmentation.to_levels()
    np.testing.assert_array_equal(
        await _read_mask_levels(driver, core, levels.shape), levels, "mask"
    )
    expected = asdict(trace.measurement)
    expected["bounds"] = dict(
        zip(("left", "right", "top", "bottom"), expected["bounds"], strict=True)
    )
    assert actual == core.o.payload.shape().const(expected), f"{actual} is not {expected}"
    np.testing.assert_array_equal(crop, trace.crop, "crop")
    return trace.measurement.kind


@test_with_timeout(1_000_000)
async def random_frames_equal_model(dut: Any) -> None:
    core = create_design()
    driver = await start(dut, core)
    random = driver.random
    for _ in range(24):
        rules = FigureRules(contrast=int(random.integers(5, 25)), edge=int(random.integers(6, 30)))
        await _check_frame(
            driver, core, make_random_frame(random, SIZE), rules, random.random() < 0.2
        )


@test_with_timeout()
async def every_frame_kind_equals_model(dut: Any) -> None:
    core = create_design()
    driver = await start(dut, core)
    random = driver.random
    shape = (SIZE, SIZE)
    silhouette = np.where(make_object_frame(random, shape, 255).luma < 255, 0, 255).astype(np.uint8)
    y, x = np.indices(shape) - SIZE // 2
    spiral = 255 * (np.sin(np.hypot(x, y) / 2.2 - np.arctan2(y, x)) > 0.8) * (np.hypot(x, y) < 28)
    for frame, expected in (
        (make_object_frame(random, shape), Kind.FIGURE),
        (make_enclosed_frame(random, shape), Kind.FIGURE),
        (ColourFrame(silhouette), Kind.FIGURE),
        (ColourFrame(spiral.astype(np.uint8)), Kind.FIGURE),
        (ColourFrame(np.full(shape, 90, np.uint8)), Kind.BLANK),
        (ColourFrame(random.integers(256, size=shape, dtype=np.uint8)), Kind.PHOTO),
    ):
        assert await _check_frame(driver, core, frame, FigureRules()) is expected


@test_with_timeout()
async def backgrounds_on_either_side_of_every_threshold_equal_model(dut: Any) -> None:
    core = create_design()
    driver = await start(dut, core)
    rules = FigureRules()
    limits = (rules.contrast + 1, DARK_LIMIT, 256 - DARK_LIMIT, 255 - rules.contrast, CLIPPED_LEVEL)
    # The ramp has no edges, so only a luminance threshold can select it.
    y, x = np.indices((SIZE // 2, SIZE // 2)) - SIZE // 4
    ramp = (60 - 0.4 * (x**2 + y**2)).clip(0).astype(int)
    for background in (level for limit in limits for level in (limit - 1, limit)):
        luma = background + (ramp if background < 128 else -ramp)
        luma[12:20, 10:22] = 255 if background < 128 else 0
        await _check_frame(driver, core, ColourFrame(luma.astype(np.uint8)), rules)


@test_with_timeout()
async def edge_detection_follows_a_video_frame_as_it_arrives(dut: Any) -> None:
    core = create_design()
    driver = await start(dut, core)
    for as_video in (True, True, False, True):
        frame = make_blob_frame(driver.random, (SIZE, SIZE))
        await _check_frame(driver, core, frame, FigureRules(), as_video=as_video)


@test_with_timeout()
async def cavity_open_to_any_frame_edge_is_not_filled(dut: Any) -> None:
    core = create_design()
    driver = await start(dut, core)
    luma = np.full((SIZE, SIZE), 120, np.uint8) + np.arange(SIZE, dtype=np.uint8) // 3
    luma[8:56, 4:40] = 220
    luma[20:44, 4:28] = 122
    for rotation_count in range(4):
        await _check_frame(driver, core, ColourFrame(np.rot90(luma, rotation_count)), FigureRules())


@test_with_timeout()
async def winding_cavity_is_filled_in_several_sweeps(dut: Any) -> None:
    core = create_design()
    driver = await start(dut, core)
    luma = np.full((SIZE, SIZE), 120, np.uint8)
    luma[10:54, 10:54] = 220
    luma[16:54, 14:26] = luma[16:48, 32:48] = luma[16:28, 14:48] = 120
    for rotation_count in range(4):
        await _check_frame(driver, core, ColourFrame(np.rot90(luma, rotation_count)), FigureRules())


@test_with_timeout(1_000_000)
async def irregular_outlines_equal_model(dut: Any) -> None:
    core = create_design()
    driver = await start(dut, core)
    for _ in range(16):
        await _check_frame(
            driver, core, make_blob_frame(driver.random, (SIZE, SIZE)), FigureRules()
        )


@test_with_timeout()
async def small_object_outscores_larger_clutter(dut: Any) -> None:
    core = create_design()
    driver = await start(dut, core)
    luma = np.full((SIZE, SIZE), 120, np.uint8)
    luma[2:34, 2:60] = 220
    luma[44:54, 24:36] = 30
    luma[-1, :4] = 0
    assert await _check_frame(driver, core, ColourFrame(luma), FigureRules()) is Kind.FIGURE


@test_with_timeout()
@cocotb.parametrize(cycles=[500, 1800, 6000])
async def next_frame_equals_model_after_mid_frame_reset(dut: Any, cycles: int) -> None:
    core = create_design()
    driver = await start(dut, core)
    frame = make_object_frame(driver.random, (SIZE, SIZE))
    driver.set_port(core.frame_format, {"last_column": SIZE - 1, "last_row": SIZE - 1})
    await _load_frame(driver, core, frame)
    await driver.pulse_port(core.start)
    await driver.wait_cycles(cycles)
    await driver.pulse_reset()
    await _check_frame(driver, core, frame, FigureRules())
