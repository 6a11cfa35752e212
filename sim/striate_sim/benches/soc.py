"""A small SoC with the pathway and the CNN. `soc_bus` and `soc_video` add tests of its ports."""

from typing import Any

import cocotb
import numpy as np

from striate_host.cnn import CnnFirmware
from striate_model import registers as regs
from striate_model.cnn.formats import pixels_to_values
from striate_model.cnn.program import Program
from striate_model.cnn.template import Template
from striate_model.pathway.chain import Trace
from striate_model.settings import STANDALONE_STAGES, Settings, Stage

from .. import stimuli
from ..axi_bus import host
from ..drivers import test_with_timeout
from ..scoreboard import check_pathway, check_program
from .soc_bus import *  # noqa: F403
from .soc_video import *  # noqa: F403
from .support.soc import BUILD, SETTINGS, SocTestbench, create_design  # noqa: F401

STATUS_ADDRESSES = (regs.STATUS.address, regs.IRQ_STATUS.address)
JOB_TIMEOUT_CYCLES = 20_000


@test_with_timeout()
async def every_stage_equals_model(dut: Any) -> None:
    bench = await SocTestbench.boot_soc(dut)
    firmware = bench.firmware
    rules = stimuli.make_figure_rules(bench.random)
    await host(firmware.configure, Settings(rules=rules, ring_power=1.5, orientations=6))
    await host(check_pathway, firmware, bench.make_object_frame())
    stage_counters = (regs.FIGURE_CYCLES.address, regs.SPECTRUM_CYCLES.address)
    figure_cycles, spectrum_cycles, total_cycles = await bench.read_words(
        *stage_counters, regs.CYCLES.address
    )
    assert 0 < figure_cycles < spectrum_cycles - BUILD.size**2 < total_cycles - 2 * BUILD.size**2
    search = await host(firmware.read_search_result)
    assert await bench.read_words(regs.WINNER_OVERLAP.address) == [search.overlaps.max()]

    # A standalone search reuses the signature, and skips the earlier stages.
    await host(firmware.run, Stage.OVERLAPS, True)
    repeated_search = await host(firmware.read_search_result)
    np.testing.assert_array_equal(repeated_search.overlaps, search.overlaps)
    assert await bench.read_words(*stage_counters) == [0, 0]


@test_with_timeout()
async def standalone_filters_and_white_frame_equal_model(dut: Any) -> None:
    bench = await SocTestbench.boot_soc(dut)
    firmware = bench.firmware
    frame = bench.make_object_frame()
    await host(check_pathway, firmware, frame, STANDALONE_STAGES, standalone=True)
    await host(firmware.configure, Settings(find_figure=False, root_spectrum=False, orientations=1))
    white_frame = np.full((BUILD.size, BUILD.size), 255, np.uint8)  # the worst case for overflow
    for frame in (white_frame, bench.make_object_frame()):
        await host(check_pathway, firmware, frame, [Stage.OVERLAPS])


@test_with_timeout()
async def pathway_runs_on_cnn_output_unless_program_fails(dut: Any) -> None:
    bench = await SocTestbench.boot_soc(dut)
    cnn = CnnFirmware(bench.firmware)
    frame = bench.make_object_frame()
    for _ in range(3):
        job = stimuli.make_template_job(bench.random, (6, 19), max_steps=8)
        await host(check_program, bench.firmware, *job)
    # The first template inverts the frame, and the second never settles.
    for template, should_fail in ((Template(B=-1), False), (Template(A=-1, step=1), True)):
        program = Program()
        grey = program.grey("grey")
        program.input(grey)
        program.run(template, grey, grey, into=grey, limit=2)
        await host(cnn.load_job, program, {"grey": pixels_to_values(frame)}, frame.shape)
        result = await host(cnn.run_program, pathway_stage=Stage.SIGNATURE)
        assert (result.failed_at is not None) == should_fail
        assert await bench.read_words(regs.STATUS.address) == [0]
        if should_fail:
            assert await bench.read_words(regs.FIGURE_CYCLES.address) == [0]
        else:
            expected = Trace.from_frame(~frame, SETTINGS).compute_output(Stage.SIGNATURE).raw
            np.testing.assert_array_equal((await host(bench.firmware.output)).raw, expected)


@test_with_timeout()
async def interrupt_is_latched_masked_and_cleared(dut: Any) -> None:
    bench = await SocTestbench.boot_soc(dut)
    firmware = bench.firmware
    await host(firmware.load_frame, bench.make_object_frame())
    await host(firmware.write_register, regs.IRQ_ENABLE, done=0)
    await host(firmware.write_register, regs.START, go=1)
    assert not await host(bench.bus.wait_for_interrupt, JOB_TIMEOUT_CYCLES)
    assert await bench.read_words(*STATUS_ADDRESSES) == [0, 1]
    await host(firmware.write_register, regs.IRQ_ENABLE, done=1)
    await host(firmware.write_register, regs.IRQ_STATUS, done=0)
    assert dut.irq.value
    await host(firmware.write_register, regs.IRQ_STATUS, done=1)
    assert await bench.read_words(*STATUS_ADDRESSES) == [0, 0]
    assert not dut.irq.value

    # The `cycles` and `clock` registers agree with the simulation time.
    (initial_clock,) = await bench.read_words(regs.CLOCK.address)
    initial_cycle = bench.bus.cycles
    start_task = cocotb.start_soon(host(firmware.write_register, regs.START, go=1))
    await dut.busy.rising_edge
    job_start_cycle = bench.bus.cycles
    await start_task
    assert await host(bench.bus.wait_for_interrupt, JOB_TIMEOUT_CYCLES)
    expected_job_cycles = bench.bus.cycles - job_start_cycle + 1
    job_cycles, final_clock = await bench.read_words(regs.CYCLES.address, regs.CLOCK.address)
    assert job_cycles == expected_job_cycles
    assert final_clock - initial_clock == bench.bus.cycles - initial_cycle


@test_with_timeout()
@cocotb.parametrize(cause=["abort", "reset"])
async def next_frame_equals_model_after_mid_frame_stop(dut: Any, cause: str) -> None:
    bench = await SocTestbench.boot_soc(dut)
    frame = bench.make_object_frame()
    await host(check_pathway, bench.firmware, frame, [Stage.OVERLAPS])
    (total_cycles,) = await bench.read_words(regs.CYCLES.address)
    # Stop once in each third of the job.
    for fraction in (np.arange(3) + bench.random.random(3)) / 3:
        await host(bench.firmware.write_register, regs.START, go=1)
        await bench.driver.wait_cycles(1 + int(fraction * (total_cycles - 30)))
        if cause == "reset":
            await bench.driver.pulse_reset()
            bench.firmware = await bench.bus.boot(SETTINGS)
        else:
            await host(bench.firmware.write_register, regs.ABORT, go=1)
        assert await bench.read_words(*STATUS_ADDRESSES) == [0, 0]
        await host(check_pathway, bench.firmware, frame, [Stage.OVERLAPS])
