"""The processor model and the firmware's checks, on a bus that is backed only by memory."""

from collections import defaultdict

import numpy as np
import pytest

from striate_host.bus import HardwareError, HardwareTimeout
from striate_host.firmware import Firmware
from striate_host.processor import OverheadCycles, Processor
from striate_host.video import video_results
from striate_model import registers as regs
from striate_model.settings import Build, Settings

ACCESS_CYCLES = 2


class MemoryBus:
    """A bus on a dictionary of words, with the identity registers of a 32x32 build."""

    def __init__(self, identifier=regs.IDENTIFIER, major=1, groups=90):
        self.cycles = 0
        self.irq = False
        self.words = defaultdict(int)
        self.words[regs.ID.address] = identifier
        self.words[regs.VERSION.address] = regs.VERSION.pack_fields(major=major, minor=2)
        self.words[regs.BUILD.address] = regs.BUILD.pack_fields(size=32, entries=2, groups=groups)
        for register in regs.BUILD_REGISTERS[1:]:
            self.words[register.address] = register.pack_fields(**Build().to_fields())

    def read(self, address, count):
        self.cycles += ACCESS_CYCLES * count
        return np.array([self.words[address + 4 * index] for index in range(count)], np.uint32)

    def write(self, address, words):
        self.cycles += ACCESS_CYCLES * len(words)
        self.words |= {address + 4 * index: int(word) for index, word in enumerate(words)}

    def wait_for_interrupt(self, cycles):
        if not self.irq:
            self.cycles += cycles
        return self.irq


def test_timer_adds_overhead_to_each_access():
    cpu = Processor(MemoryBus(), OverheadCycles(per_load=5, per_store=3))
    cpu.store_words(0x100, [1, -1, 3])
    assert cpu.load_word(0x104) == 0xFFFFFFFF
    assert cpu.timer.now == 3 * (ACCESS_CYCLES + 3) + (ACCESS_CYCLES + 5)


def test_unaligned_access_is_rejected():
    with pytest.raises(ValueError, match="address must be a multiple of 4, not 0x2"):
        Processor(MemoryBus()).load_word(2)


def test_wait_requires_an_asserted_and_unmasked_interrupt():
    bus = MemoryBus()
    cpu = Processor(bus, OverheadCycles(per_interrupt=9))
    handler_times = []
    cpu.interrupts.attach_handler(lambda: handler_times.append(cpu.timer.now))
    with pytest.raises(HardwareTimeout, match="100 cycles, waiting for the test event"):
        cpu.wait_for_interrupt(100, "the test event")

    bus.irq = True
    cpu.interrupts.is_enabled = False
    with pytest.raises(HardwareTimeout):
        cpu.wait_for_interrupt(100, "the test event")

    cpu.interrupts.is_enabled = True
    cpu.wait_for_interrupt(100, "the test event")
    assert (handler_times, cpu.timer.now) == ([100], 109)


@pytest.mark.parametrize(
    ("bus_options", "expected_message"),
    [({"identifier": 5}, "not a Striate"), ({"major": 9}, "version 9")],
)
def test_firmware_rejects_a_wrong_identifier_or_version(bus_options, expected_message):
    with pytest.raises(HardwareError, match=expected_message):
        Firmware(Processor(MemoryBus(**bus_options)), Settings())


def test_firmware_rejects_data_that_does_not_fit_the_build():
    with pytest.raises(ValueError, match="36 orientations need 10 groups"):
        Firmware(Processor(MemoryBus(groups=9)), Settings(orientations=36))
    firmware = Firmware(Processor(MemoryBus()), Settings())
    with pytest.raises(ValueError, match="up to 2 signatures"):
        firmware.load_entries(np.zeros((3, 8), np.int64))
    with pytest.raises(ValueError, match="32x32 uint8"):
        firmware.load_frame(np.zeros((32, 32)))


def test_video_results_times_out_on_interrupts_without_frames():
    bus = MemoryBus()
    firmware = Firmware(Processor(bus), Settings())
    bus.irq = True
    with pytest.raises(HardwareTimeout, match="waiting for a frame on the video port"):
        next(video_results(firmware, 1000))


def test_register_fields_round_trip_and_reject_out_of_range_values():
    register = regs.LOG_WEIGHTS[0]
    assert register.unpack_fields(register.pack_fields(value=-5)) == {"value": -5}
    with pytest.raises(ValueError, match=r"log_weight_0\.value"):
        register.pack_fields(value=2**17)


def test_registers_have_unique_addresses_and_fit_in_32_bits():
    assert len({register.address for register in regs.REGISTERS}) == len(regs.REGISTERS)
    for register in regs.REGISTERS:
        assert sum(field.width for field in register.fields) <= 32
