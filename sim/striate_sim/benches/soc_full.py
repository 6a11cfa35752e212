"""The `full` configuration: the unmodified firmware recognises a full-size frame."""

from typing import Any

from striate_host.recogniser import RecogniserFirmware
from striate_hw.soc import Soc
from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.thresholds import THRESHOLDS
from striate_model.settings import CONFIGS, PRESETS

from .. import stimuli
from ..axi_bus import AxiBus, host
from ..drivers import start, test_with_timeout
from ..recogniser_stimuli import make_entries, make_object_frame, rotate_frame
from ..scoreboard import check_match, check_program

BUILD = CONFIGS["full"]
SETTINGS = PRESETS["robust"]


def create_design() -> Soc:
    return Soc(BUILD)


@test_with_timeout(3_000_000)
async def rotated_object_is_recognised(dut: Any) -> None:
    driver = await start(dut, create_design())
    firmware = await AxiBus(dut).boot(SETTINGS)
    frames = [make_object_frame(driver.random, (BUILD.size, BUILD.size)) for _ in range(3)]
    entries = make_entries(driver.random, frames, SETTINGS)
    query = rotate_frame(frames[1])
    recogniser = RecogniserFirmware(firmware)
    await host(recogniser.load_entries, entries)
    await host(recogniser.load_frame, query)
    trace = RecogniserTrace(query, SETTINGS)
    match = await host(check_match, firmware, trace, entries, THRESHOLDS.make_rule())
    assert match.decision.entry == 1
    await host(check_program, firmware, *stimuli.make_template_job(driver.random, (5, BUILD.size)))
