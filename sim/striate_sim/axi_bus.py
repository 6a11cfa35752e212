"""The firmware's bus in a cocotb test, through cocotbext-axi's AXI4-Lite master."""

import logging
from collections.abc import Callable, Coroutine
from typing import Any

import numpy as np
from cocotb.simtime import get_sim_time
from cocotb.task import bridge, resume
from cocotb.triggers import First, SimTimeoutError, Timer, with_timeout
from cocotbext.axi import AxiLiteBus, AxiLiteMaster

from striate_host.bus import BusError, HardwareTimeout, Words
from striate_host.firmware import Firmware
from striate_host.processor import Processor
from striate_model.settings import Settings

from .drivers import CLOCK_PERIOD_NS

_TIMEOUT_CYCLES_PER_WORD = 200


async def host[T](function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
    """Call a blocking `function`, such as a firmware method, while the simulation continues."""
    return await bridge(function)(*arguments, **keywords)


class AxiBus:
    """A `striate_host.bus.Bus` on a SoC's `s_axi` and `irq` ports.

    `read`, `write` and `wait_for_interrupt` block, so they must be called through `host`.
    """

    def __init__(self, dut: Any) -> None:
        self._irq = dut.irq
        logging.getLogger(f"cocotb.{dut._name}.s_axi").setLevel(logging.ERROR)
        port = AxiLiteBus.from_prefix(dut, "s_axi")
        self.master = AxiLiteMaster(port, dut.aclk, dut.aresetn, reset_active_level=False)

    async def boot(self, settings: Settings | None = None) -> Firmware:
        """Return a Firmware on this bus, configured with `settings` if they are given."""
        return await host(Firmware, Processor(self), settings)

    @property
    def cycles(self) -> int:
        return int(get_sim_time("ns")) // CLOCK_PERIOD_NS

    def read(self, address: int, count: int) -> Words:
        if not count:
            return np.zeros(0, np.uint32)
        access = self.master.read(address, 4 * count)
        response = resume(self._wait_for_response)(access, f"a read at {address:#x}", count)
        return np.frombuffer(response.data, "<u4")

    def write(self, address: int, words: Words) -> None:
        if len(words):
            access = self.master.write(address, words.astype("<u4").tobytes())
            resume(self._wait_for_response)(access, f"a write at {address:#x}", len(words))

    def wait_for_interrupt(self, cycles: int) -> bool:
        return resume(self._wait_for_irq)(cycles)

    async def _wait_for_response(
        self, access: Coroutine[Any, Any, Any], description: str, word_count: int
    ) -> Any:
        timeout_cycles = _TIMEOUT_CYCLES_PER_WORD * word_count
        try:
            response = await with_timeout(access, timeout_cycles * CLOCK_PERIOD_NS, "ns")
        except SimTimeoutError:
            message = f"{description} timed out after {timeout_cycles:,} cycles"
            raise HardwareTimeout(message) from None
        if response.resp:
            raise BusError(f"the SoC returned SLVERR for {description}")
        return response

    async def _wait_for_irq(self, timeout_cycles: int) -> bool:
        if timeout_cycles and not self._irq.value:
            await First(self._irq.rising_edge, Timer(timeout_cycles * CLOCK_PERIOD_NS, "ns"))
        return bool(self._irq.value)
