"""The design and the testbench of the `soc` bench."""

from dataclasses import dataclass
from typing import Any

import cocotb
import numpy as np

from striate_host.firmware import Firmware
from striate_model.fixed import Frame
from striate_model.settings import Build, Settings

from ... import stimuli
from ...axi_bus import AxiBus, host
from ...drivers import Driver, start
from ...ownership_monitor import MonitoredSoc
from .. import SIZE

BUILD = Build(size=SIZE, entries=5, groups=3, lanes=4, program_words=100)
SETTINGS = Settings(orientations=1)


def create_design() -> MonitoredSoc:
    return MonitoredSoc(BUILD)


async def _monitor_ownership(dut: Any) -> None:
    await dut.violation.rising_edge
    raise AssertionError("a shared resource was accessed by a client that did not own it")


@dataclass
class SocTestbench:
    driver: Driver
    bus: AxiBus
    firmware: Firmware

    @classmethod
    async def boot_soc(cls, dut: Any, settings: Settings | None = SETTINGS) -> SocTestbench:
        """Reset the SoC, start the ownership monitor, and boot the firmware with `settings`."""
        driver = await start(dut, create_design())
        bus = AxiBus(dut)
        cocotb.start_soon(_monitor_ownership(dut))
        return cls(driver, bus, await bus.boot(settings))

    @property
    def random(self) -> np.random.Generator:
        return self.driver.random

    def make_object_frame(self) -> Frame:
        """Return a random frame that has a dark background and at least one bright rectangle."""
        frame = stimuli.make_box_frame(self.random, SIZE, background=0)
        frame[10:20, 8:15] = 200
        return frame

    async def read_words(self, *addresses: int) -> list[int]:
        return [await host(self.firmware.cpu.load_word, address) for address in addresses]
