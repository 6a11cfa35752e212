"""A check of the video port that applies to any SoC with a CNN."""

from typing import Any

import cocotb
import numpy as np
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSource

from striate_host.cnn import CnnFirmware
from striate_host.firmware import Firmware
from striate_host.video import program_results
from striate_model import registers as regs
from striate_model.cnn.array import IntegerArray
from striate_model.cnn.formats import pixels_to_values
from striate_model.cnn.interpreter import execute_program
from striate_model.cnn.operations import STATE
from striate_model.cnn.program import Program
from striate_model.cnn.template import Template

from ...axi_bus import host
from ...drivers import Driver


async def check_frame_sequence(dut: Any, driver: Driver, firmware: Firmware) -> None:
    """Run a program on each of several frames, and compare with the integer model.

    The state persists between frames if the build has partial sums, which persistence requires.
    All the frames are queued at once, so the port must stall each until `video_resume`.
    """
    shape = (3, 7)
    program = Program()
    image = program.grey("image")
    program.input(image)
    template = Template(B=1, initial_state=-2, time=0.5, step=0.5)
    program.run(template, image, persist=firmware.build.sum_cells > 0)
    program.output(state=STATE)
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis_video"), dut.aclk)
    for _ in range(2):
        frames = driver.random.integers(256, size=(3, *shape), dtype=np.uint8)
        results: Any = program_results(CnnFirmware(firmware), program, shape, 1000)
        first_result = cocotb.start_soon(host(next, results))
        await driver.wait_cycles(500)
        narrow_frame = frames[0][:, 1:]  # must be dropped
        for frame in (narrow_frame, *frames):
            for row, line in enumerate(frame):
                await source.send(AxiStreamFrame(line.tobytes(), tuser=[row == 0, 0]))
        array = IntegerArray(shape)
        for index, frame in enumerate(frames):
            actual = await (host(next, results) if index else first_result)
            inputs = {"image": pixels_to_values(frame)}
            expected = execute_program(program, inputs, array, is_later_frame=index > 0)
            np.testing.assert_equal(actual.outputs, expected.outputs)
        assert await host(firmware.read_register, regs.VIDEO_DROPPED) == {"value": 1}
        await host(results.close)
