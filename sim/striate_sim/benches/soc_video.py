"""Tests of the small SoC's video port, which run as part of the `soc` bench."""

import logging
from itertools import cycle
from typing import Any

import cocotb
import numpy as np
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSource

from striate_host.cnn import CnnFirmware
from striate_host.firmware import Firmware
from striate_host.video import VideoResult, video_results
from striate_model import registers as regs
from striate_model.cnn.program import Program, more_than
from striate_model.cnn.template import Template
from striate_model.fixed import Frame, Ints
from striate_model.pathway.chain import Trace
from striate_model.pathway.memory import OVERLAP_FRACTION, compute_overlaps
from striate_model.settings import Stage

from ..axi_bus import host
from ..drivers import test_with_timeout
from .support.soc import SETTINGS, SocTestbench
from .support.video import check_frame_sequence

_ENABLE_DELAY_CYCLES = 100
"""Cycles for the firmware to enable the video port, which discards input until then."""
_FRAME_TIMEOUT_CYCLES = 40_000


def _compute_signatures(*frames: Frame) -> Ints:
    traces = (Trace.from_frame(frame, SETTINGS) for frame in frames)
    return np.array([trace.compute_output(Stage.SIGNATURE).raw for trace in traces])


def _create_video_source(dut: Any) -> AxiStreamSource:
    logging.getLogger(f"cocotb.{dut._name}.s_axis_video").setLevel(logging.ERROR)
    port = AxiStreamBus.from_prefix(dut, "s_axis_video")
    source = AxiStreamSource(port, dut.aclk, dut.aresetn, reset_active_level=False)
    source.set_pause_generator(cycle([0, 0, 0, 1, 0, 0, 1, 1, 0]))
    return source


async def _send_frame(source: AxiStreamSource, lines: Any) -> None:
    for y, line in enumerate(lines):
        await source.send(AxiStreamFrame(bytes(list(line)), tuser=[int(y == 0), 0]))


def _collect_results(
    firmware: Firmware, count: int, parts: regs.Job = regs.Job.PATHWAY, overlap: bool = True
) -> list[VideoResult]:
    results: Any = video_results(firmware, _FRAME_TIMEOUT_CYCLES, parts, overlap)
    collected = [next(results) for _ in range(count)]
    results.close()
    return collected


@test_with_timeout()
@cocotb.parametrize(overlap=[False, True])
async def valid_frames_are_recognised_and_malformed_frames_dropped(dut: Any, overlap: bool) -> None:
    bench = await SocTestbench.boot_soc(dut)
    source = _create_video_source(dut)
    a, b, c = (bench.make_object_frame() for _ in range(3))
    entries = _compute_signatures(a, b, c)
    await host(bench.firmware.load_entries, entries)
    # Each item is (lines, is_valid, the number of frames dropped so far).
    sequence: list[tuple[Any, bool, int]] = [
        (b, True, 0),
        (a[:3], False, 1),  # too few lines
        (c, True, 1),
        ([*a, a[0]], False, 2),  # an extra line
        ([*a[:2], a[2][:-1], *a[3:5]], False, 3),  # a short line
        ([*a[:-1], [*a[-1], 0]], False, 4),  # a long last line
        (np.full_like(a, 9), True, 4),
        (a, True, 4),
    ]

    async def send_sequence() -> None:
        await bench.driver.wait_cycles(_ENABLE_DELAY_CYCLES)
        await source.send(AxiStreamFrame(bytes(7), tuser=0))  # the end of a frame in progress
        for lines, _, _ in sequence:
            await _send_frame(source, lines)

    cocotb.start_soon(send_sequence())
    valid_frames = [(frame, dropped) for frame, is_valid, dropped in sequence if is_valid]
    results = await host(_collect_results, bench.firmware, len(valid_frames), overlap=overlap)
    assert results[-1].dropped == valid_frames[-1][1]
    for number, (result, (frame, dropped)) in enumerate(zip(results, valid_frames, strict=True), 1):
        (signature,) = _compute_signatures(frame)
        scores = compute_overlaps(signature, entries) / 2**OVERLAP_FRACTION
        expected = (scores.argmax(), scores.max()) if np.ptp(frame) else (None, 0)
        assert (result.frames, result.entry, result.score) == (number, *expected)
        if overlap:  # later frames may already have been dropped
            assert result.dropped >= dropped
        else:
            assert result.dropped == dropped

    # While the port is disabled, it discards its input and the host can access the frame.
    await host(bench.firmware.load_frame, b)
    await source.send(AxiStreamFrame(bytes(7), tuser=1))
    await source.wait()
    first_word, frame_count = await bench.read_words(regs.FRAME.address, regs.VIDEO_FRAMES.address)
    assert first_word == b.view("<u4")[0, 0]
    assert frame_count == len(valid_frames)

    # Enabling the port clears its counters, and locks the frame.
    await host(
        bench.firmware.write_register, regs.VIDEO, enable=1, fitted=0, hold=0, overlap=0, wide=0
    )
    assert await bench.read_words(regs.VIDEO_FRAMES.address, regs.VIDEO_DROPPED.address) == [0, 0]
    assert (await bench.bus.master.read(regs.FRAME.address, 4)).resp


@test_with_timeout()
async def frame_pipelining_reduces_cycle_count(dut: Any) -> None:
    bench = await SocTestbench.boot_soc(dut)
    source = _create_video_source(dut)
    a = bench.make_object_frame()
    b = bench.make_object_frame()
    await host(bench.firmware.load_entries, _compute_signatures(a, b))

    async def measure_cycles(overlap: bool) -> int:
        collect_task = cocotb.start_soon(host(_collect_results, bench.firmware, 4, overlap=overlap))
        start_cycle = bench.bus.cycles
        await bench.driver.wait_cycles(_ENABLE_DELAY_CYCLES)
        for frame in (a, np.zeros_like(a), b, a):
            await _send_frame(source, frame)
        assert [result.entry for result in await collect_task] == [0, None, 1, 0]
        return bench.bus.cycles - start_cycle

    sequential_cycles = await measure_cycles(overlap=False)
    pipelined_cycles = await measure_cycles(overlap=True)
    assert pipelined_cycles < 0.9 * sequential_cycles


@test_with_timeout()
async def program_preprocesses_every_frame(dut: Any) -> None:
    """The program inverts the frame, and fails if the frame is all white."""
    bench = await SocTestbench.boot_soc(dut)
    source = _create_video_source(dut)
    frame = bench.make_object_frame()
    program = Program()
    grey = program.grey("grey")
    program.input(grey)
    dark = program.binary("dark")
    program.threshold(grey, -0.9, into=dark)
    with program.loop(limit=1):
        program.leave_if(more_than(0, dark))
    program.run(Template(B=-1), grey, into=grey)
    await host(CnnFirmware(bench.firmware).load_program, program, frame.shape)
    await host(bench.firmware.load_entries, _compute_signatures(bench.make_object_frame(), frame))
    collect_task = cocotb.start_soon(host(_collect_results, bench.firmware, 2, regs.Job.BOTH))
    await bench.driver.wait_cycles(_ENABLE_DELAY_CYCLES)
    await _send_frame(source, ~frame)
    await _send_frame(source, np.full_like(frame, 255))
    assert [(result.entry, result.score) for result in await collect_task] == [(1, 1), (None, 0)]


@test_with_timeout()
async def video_port_stalls_every_frame_until_host_resumes(dut: Any) -> None:
    bench = await SocTestbench.boot_soc(dut)
    await check_frame_sequence(dut, bench.driver, bench.firmware)
