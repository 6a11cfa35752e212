"""A 64x64 SoC with the `robust` recogniser: every stage over the bus, and both video ports."""

import logging
from itertools import cycle
from typing import Any

import cocotb
import numpy as np
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSource

from striate_host.firmware import Firmware
from striate_host.recogniser import RecogniserFirmware
from striate_host.video import VideoResult, video_results
from striate_hw.soc import Soc
from striate_model import registers as regs
from striate_model.pathway.memory import OVERLAP_FRACTION
from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.decision import SCALE_FRACTION, convert_to_match
from striate_model.recognition.descriptor import EntryTable
from striate_model.recognition.frame import ColourFrame
from striate_model.recognition.normalisation import GRID_FRACTION
from striate_model.recognition.rotation import convert_to_degrees
from striate_model.recognition.thresholds import THRESHOLDS
from striate_model.settings import Build, Kind, Settings, Stage

from ..axi_bus import AxiBus, host
from ..drivers import Driver, start, test_with_timeout
from ..recogniser_stimuli import make_enclosed_frame, make_entries, make_object_frame, rotate_frame
from ..scoreboard import check_descriptor, check_front_end, check_match

BUILD = Build(size=64, entries=3, groups=2, cnn=False, robust=1)
SETTINGS = Settings(orientations=2)
RULE = THRESHOLDS.make_rule()


def create_design() -> Soc:
    return Soc(BUILD)


async def _boot_soc(
    dut: Any, shape: tuple[int, int]
) -> tuple[Driver, Firmware, list[ColourFrame], EntryTable]:
    """Boot the SoC, and load the entries of three random frames."""
    driver = await start(dut, create_design())
    firmware = await AxiBus(dut).boot(SETTINGS)
    frames = [make_object_frame(driver.random, shape) for _ in range(BUILD.entries)]
    entries = make_entries(driver.random, frames, SETTINGS)
    await host(RecogniserFirmware(firmware).load_entries, entries)
    return driver, firmware, frames, entries


@test_with_timeout()
async def every_stage_equals_model_before_and_after_abort(dut: Any) -> None:
    driver, firmware, frames, entries = await _boot_soc(dut, (48, 64))
    trace = await host(check_front_end, firmware, rotate_frame(frames[1]))
    await host(firmware.run, Stage.TEMPLATE, True)
    actual = await host(firmware.output)
    expected = trace.pathway.compute_output(Stage.TEMPLATE)
    np.testing.assert_array_equal(actual.values, expected.values)
    await host(check_descriptor, firmware, trace)
    await host(check_match, firmware, trace, entries, RULE)
    total_cycles = (await host(firmware.read_register, regs.CYCLES))["value"]
    for fraction in (np.arange(3) + driver.random.random(3)) / 3:
        await host(firmware.write_register, regs.START, go=1)
        await driver.wait_cycles(1 + int(fraction * (total_cycles - 30)))
        await host(firmware.write_register, regs.ABORT, go=1)
        await host(check_match, firmware, trace, entries, RULE)


def _predict_result(frame: ColourFrame, entries: EntryTable) -> tuple[Any, ...]:
    """Return the model's entry, score, is_accepted, match, rotation, scale and centre."""
    trace = RecogniserTrace(frame, SETTINGS)
    if trace.measurement.kind is Kind.BLANK:
        return None, 0, False, None, None, None, None
    match = trace.match_entries(entries, RULE)
    decision = match.decision
    pose = (convert_to_degrees(decision.angle), decision.scale / 2**SCALE_FRACTION)
    return (
        decision.entry,
        match.overlaps[decision.entry] / 2**OVERLAP_FRACTION,
        decision.is_accepted,
        convert_to_match(decision.distance),
        *(pose if decision.is_accepted else (None, None)),
        (trace.measurement.x / 2**GRID_FRACTION, trace.measurement.y / 2**GRID_FRACTION),
    )


def _collect_results(firmware: Firmware, count: int, wide: bool) -> list[VideoResult]:
    results: Any = video_results(firmware, 100_000, wide=wide)
    collected = [next(results) for _ in range(count)]
    results.close()
    return collected


@test_with_timeout()
@cocotb.parametrize(port=["grey", "yuyv", "wide"])
async def video_decisions_equal_model(dut: Any, port: str) -> None:
    shape = (58, 62)  # neither is a multiple of the chroma block
    driver, firmware, (first, second, third), entries = await _boot_soc(dut, shape)
    is_wide = port == "wide"
    prefix = "s_axis_video_wide" if is_wide else "s_axis_video"
    logging.getLogger(f"cocotb.{dut._name}.{prefix}").setLevel(logging.ERROR)
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, prefix), dut.aclk, dut.aresetn, False)
    source.set_pause_generator(cycle([0, 0, 0, 1, 0, 0, 1, 1, 0]))
    await host(RecogniserFirmware(firmware).set_frame_format, shape, port != "grey", False)

    def encode_frame(frame: ColourFrame) -> np.ndarray:
        if port == "grey":
            return frame.luma
        lines = frame.to_yuyv()
        lines[:, 1::2] += driver.random.integers(2, size=shape, dtype=np.uint8)
        return lines

    blank = ColourFrame(np.full(shape, 9, np.uint8))
    upside_down = rotate_frame(rotate_frame(third))
    enclosed = make_enclosed_frame(driver.random, shape)
    # The first object reaches the last two lines, and the second the last two columns. Each pair
    # is half of a chroma block.
    at_bottom = ColourFrame(np.roll(first.luma, 16, 0), np.roll(first.get_chroma(), 4, 0))
    at_right = ColourFrame(np.roll(first.luma, 20, 1), np.roll(first.get_chroma(), 5, 1))
    frames = (second, blank, upside_down, enclosed, at_bottom, at_right, first)
    valid_frames = [encode_frame(frame) for frame in frames]
    source_lines = encode_frame(first)
    # The malformed frames have too few lines, too many lines, and a short line.
    sequence: list[Any] = [
        valid_frames[0],
        source_lines[:30],
        valid_frames[1],
        [*source_lines, source_lines[0]],
        valid_frames[2],
        [*source_lines[:9], source_lines[9][:-8]],
        *valid_frames[3:],
    ]

    beat_bytes = 8 if is_wide else 1

    async def send_frames(frames: list[Any]) -> None:
        await driver.wait_cycles(100)
        for lines in frames:
            for y, line in enumerate(lines):
                start_flags = [int(y == 0)] * beat_bytes + [0]
                await source.send(AxiStreamFrame(bytes(line), tuser=start_flags))

    cocotb.start_soon(send_frames(sequence))
    results = await host(_collect_results, firmware, len(valid_frames), is_wide)
    assert results[-1].frames == len(valid_frames)
    assert results[-1].dropped == len(sequence) - len(valid_frames)
    for result, lines in zip(results, valid_frames, strict=True):
        frame = ColourFrame(lines) if port == "grey" else ColourFrame.from_yuyv(lines)
        decision = (result.entry, result.score, result.is_accepted, result.match)
        pose = (result.rotation, result.scale, result.centre)
        assert (*decision, *pose) == _predict_result(frame, entries)

    # Disabling the port in mid-frame does not affect the next job.
    await host(
        firmware.write_register, regs.VIDEO, enable=1, fitted=0, hold=0, overlap=1, wide=is_wide
    )
    await send_frames([source_lines[:30]])
    await source.wait()
    await host(firmware.write_register, regs.VIDEO, enable=0, fitted=0, hold=0, overlap=0, wide=0)
    await host(check_front_end, firmware, second)
