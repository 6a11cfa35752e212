"""Drives a core from a cocotb test, in terms of the core's Amaranth ports and layouts."""

import random
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import cocotb
import numpy as np
from amaranth import Const, ShapeCastable, Value
from amaranth.lib import stream, wiring
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles

from striate_hw.ports import flatten_ports

CLOCK_PERIOD_NS = 10
STREAM_TIMEOUT_CYCLES = 20_000
"""The longest that a driver waits for one item's handshake."""
_IDLE_CHECK_CYCLES = 50
"""Cycles for which `valid` must stay low after the last expected item."""
_LONG_STALL_CYCLES = 4000
"""The length of a stall that fills every buffer in a core."""


def test_with_timeout(timeout_cycles: int = 400_000) -> Callable[[Any], object]:  # noqa: PT028
    """Return a `cocotb.test` decorator that fails the test after `timeout_cycles`."""
    return cocotb.test(timeout_time=timeout_cycles * CLOCK_PERIOD_NS, timeout_unit="ns")


@dataclass(frozen=True)
class TrafficPattern:
    gap_rate: float = 0
    """The probability per cycle that the source delays its next item."""
    stall_rate: float = 0
    """The probability per cycle that the sink holds `ready` low."""
    reset_first: bool = False
    """Whether the checked transfer follows one that a reset interrupts."""


TRAFFIC_PATTERNS = {
    "continuous": TrafficPattern(),
    "gaps": TrafficPattern(gap_rate=0.4),
    "stalls": TrafficPattern(stall_rate=0.8),
    "mixed": TrafficPattern(gap_rate=0.3, stall_rate=0.3),
    "reset": TrafficPattern(gap_rate=0.1, stall_rate=0.1, reset_first=True),
}


def paced(test: Callable[[Any, TrafficPattern], Awaitable[None]]) -> Any:
    """Turn `test(dut, traffic)` into one cocotb test for each of TRAFFIC_PATTERNS."""

    async def wrapper(dut: Any, traffic: str) -> None:
        await test(dut, TRAFFIC_PATTERNS[traffic])

    wrapper.__name__ = test.__name__
    wrapper.__qualname__ = test.__qualname__
    wrapper.__module__ = test.__module__
    return cocotb.test()(cocotb.parametrize(traffic=[*TRAFFIC_PATTERNS])(wrapper))


class Driver:
    """Accesses the simulated `dut` through the ports of `core`, an instance of the same design.

    Port values are integers, or dicts and lists for layouts. `random` is a NumPy generator that is
    seeded from the test's seed. The constructor sets every input to zero and starts the clock.
    """

    def __init__(self, dut: Any, core: wiring.Component) -> None:
        self.dut = dut
        self.clock_edge = dut.aclk.rising_edge
        self.random = np.random.default_rng(random.getrandbits(64))
        ports = flatten_ports(core)
        self._handles = {id(value): dut[name] for name, (_, value) in ports.items()}
        for name, (direction, _) in ports.items():
            if direction is wiring.In:
                dut[name].value = 0
        Clock(dut.aclk, CLOCK_PERIOD_NS, "ns", impl="gpi").start(start_high=False)

    def get_handle(self, port: Any) -> Any:
        """Return the cocotb handle of a port of the core."""
        return self._handles[id(Value.cast(port))]

    def set_port(self, port: Any, value: Any) -> None:
        bits = Value.cast(Const(value, port.shape()))
        self.get_handle(port).value = bits.value % (1 << len(bits))

    def get_port(self, port: Any) -> Any:
        """Return a port's value. Just after `await clock_edge`, it is what the edge sampled."""
        shape = port.shape()
        bits = int(self.get_handle(port).value)
        if isinstance(shape, ShapeCastable):
            return shape.from_bits(bits)
        return Const(bits, shape).value

    async def wait_cycles(self, cycles: int) -> None:
        await ClockCycles(self.dut.aclk, cycles)

    async def pulse_port(self, port: Any) -> None:
        """Raise a one-bit port for one cycle."""
        self.set_port(port, 1)
        await self.clock_edge
        self.set_port(port, 0)

    async def look_up_word(self, port: Any, address: int) -> int:
        """Read one word through a port of `make_lookup_port`."""
        self.set_port(port.address, address)
        await self.pulse_port(port.read)
        while not self.get_port(port.done):
            await self.clock_edge
        return int(self.get_port(port.result))

    async def pulse_reset(self) -> None:
        """Assert reset for one cycle, which must be enough for every core."""
        self.dut.aresetn.value = 0
        await self.clock_edge
        self.dut.aresetn.value = 1

    async def send_items(
        self, port: stream.Interface, items: Iterable[Any], gap_rate: float = 0
    ) -> None:
        """Send `items` to `port`. During a gap, `valid` is low and the payload is random."""
        valid = self.get_handle(port.valid)
        ready = self._handles.get(id(port.ready))  # None for a valid-only stream
        payload_width = len(Value.cast(port.payload))
        for index, item in enumerate(items):
            while random.random() < gap_rate:
                valid.value = 0
                if payload_width:
                    self.get_handle(port.payload).value = random.getrandbits(payload_width)
                await self.clock_edge
            if payload_width:
                self.set_port(port.payload, item)
            valid.value = 1
            for _ in range(STREAM_TIMEOUT_CYCLES):
                await self.clock_edge
                if ready is None or ready.value:
                    break
            else:
                raise AssertionError(
                    f"item {index} was not accepted within {STREAM_TIMEOUT_CYCLES:,} cycles"
                )
        valid.value = 0

    async def load_table(self, table: stream.Interface, words: Iterable[Any]) -> None:
        """Write `words` from address 0 through a port of `make_table_port`."""
        writes = ({"address": address, "data": word} for address, word in enumerate(words))
        await self.send_items(table, writes, gap_rate=0.1)
        await self.wait_cycles(2)

    async def receive_item(self, port: stream.Interface, stall_rate: float = 0) -> Any:
        """Return the next item. Checks that `valid` and the payload are stable during a stall."""
        valid = self.get_handle(port.valid)
        ready = self._handles.get(id(port.ready))  # None for a valid-only stream
        stalled_item = None
        for _ in range(STREAM_TIMEOUT_CYCLES):
            is_ready = ready is None or random.random() >= stall_rate
            if ready is not None:
                ready.value = is_ready
            await self.clock_edge
            if valid.value:
                item = self.get_port(port.payload)
                assert stalled_item is None or item == stalled_item, (
                    f"the payload changed from {stalled_item} to {item} during a stall"
                )
                if is_ready:
                    if ready is not None:
                        ready.value = 0
                    return item
                stalled_item = item
            else:
                assert stalled_item is None, "valid fell during a stall"
        raise AssertionError(f"no item was received within {STREAM_TIMEOUT_CYCLES:,} cycles")

    async def expect_items(
        self, port: stream.Interface, expected_items: Sequence[Any], stall_rate: float = 0
    ) -> None:
        """Check that `port` outputs exactly `expected_items`. A dict may omit fields.

        A `stall_rate` above 0.5 adds a long stall before the first item and the middle one.
        """
        long_stall_indices = (0, len(expected_items) // 2) if stall_rate > 0.5 else ()
        for index, expected in enumerate(expected_items):
            if index in long_stall_indices:
                await self.wait_cycles(_LONG_STALL_CYCLES)
            actual = await self.receive_item(port, stall_rate)
            if isinstance(expected, dict):
                actual = {name: actual[name] for name in expected}
            assert actual == expected, f"item {index} is {actual}, not {expected}"
        for _ in range(_IDLE_CHECK_CYCLES):
            await self.clock_edge
            assert not self.get_handle(port.valid).value, (
                f"valid is high after all {len(expected_items)} expected items"
            )

    async def stream(
        self,
        input_port: stream.Interface,
        items: Sequence[Any],
        output_port: stream.Interface,
        expected_items: Sequence[Any],
        traffic: TrafficPattern,
        max_cycles: int | None = None,
    ) -> None:
        """Send `items` to `input_port`, and check that `output_port` outputs `expected_items`.

        `max_cycles` limits the duration if `traffic` has no gaps, stalls or reset.
        """
        if traffic.reset_first:
            send_task = cocotb.start_soon(self.send_items(input_port, items, traffic.gap_rate))
            for _ in range(random.randrange(len(expected_items))):
                await self.receive_item(output_port, traffic.stall_rate)
            await self.wait_cycles(random.randint(1, 100))
            send_task.cancel()
            self.get_handle(input_port.valid).value = 0
            await self.pulse_reset()

        send_task = cocotb.start_soon(self.send_items(input_port, items, traffic.gap_rate))
        start_time = get_sim_time("ns")
        await self.expect_items(output_port, expected_items, traffic.stall_rate)
        cycles = round((get_sim_time("ns") - start_time) / CLOCK_PERIOD_NS) - _IDLE_CHECK_CYCLES
        if max_cycles and traffic == TRAFFIC_PATTERNS["continuous"]:
            assert cycles <= max_cycles, f"the transfer took {cycles} cycles, but {max_cycles=}"
        assert send_task.done(), "the last output preceded the last input"
        await send_task


async def start(dut: Any, core: wiring.Component, **port_values: Any) -> Driver:
    """Start the clock, set the inputs to `port_values` or else to zero, and reset the core."""
    driver = Driver(dut, core)
    for name, value in port_values.items():
        driver.set_port(getattr(core, name), value)
    await driver.pulse_reset()
    return driver
