"""Tests of the small SoC's AXI4-Lite port, which run as part of the `soc` bench."""

import itertools
import random
from typing import Any

import cocotb
from cocotb.triggers import gather
from cocotbext.axi import AxiResp

from striate_model import registers as regs
from striate_model.registers import Access
from striate_model.settings import Stage

from ..axi_bus import host
from ..drivers import test_with_timeout
from ..scoreboard import check_pathway
from .support.soc import BUILD, SocTestbench

REGISTERS = [register for register in regs.REGISTERS if regs.is_mapped(register, BUILD)]
REGIONS = [region for region in regs.MEMORY_REGIONS if regs.is_mapped(region, BUILD)]
SCRATCH_ADDRESS = regs.FIGURE_RULE_REGISTERS[1].address
"""A register whose 32 bits are all writable."""


async def _monitor_handshakes(dut: Any) -> None:
    """Check that each response follows its request's handshake, and is stable while stalled."""

    def read_signals(channel: str, *names: str) -> list[int]:
        return [int(dut[f"s_axi_{channel}{name}"].value) for name in names]

    transfer_counts = dict.fromkeys(("aw", "w", "b", "ar", "r"), 0)
    stalled_payloads: dict[str, list[int]] = {}
    while True:
        await dut.aclk.rising_edge
        for response, requests, fields in (("b", ("aw", "w"), ()), ("r", ("ar",), ("data",))):
            valid, ready, *payload = read_signals(response, "valid", "ready", "resp", *fields)
            stalled_payload = stalled_payloads.pop(response, None)
            if stalled_payload is not None:
                assert valid, f"{response}valid fell during a stall"
                assert payload == stalled_payload, f"channel {response} changed during a stall"
            if valid:
                for request in requests:
                    assert transfer_counts[request] > transfer_counts[response], (
                        f"{response}valid rose before the handshake on channel {request}"
                    )
                if not ready:
                    stalled_payloads[response] = payload
        for channel in transfer_counts:
            if all(read_signals(channel, "valid", "ready")):
                transfer_counts[channel] += 1


@test_with_timeout()
@cocotb.parametrize(slow_channel=["aw", "w", "b", "r"])
async def concurrent_accesses_complete_with_one_slow_channel(dut: Any, slow_channel: str) -> None:
    bench = await SocTestbench.boot_soc(dut, settings=None)
    master = bench.bus.master
    cocotb.start_soon(_monitor_handshakes(dut))
    interface = master.read_if if slow_channel == "r" else master.write_if
    channel = getattr(interface, f"{slow_channel}_channel")
    channel.set_pause_generator(random.random() < 0.8 for _ in itertools.count())
    data = random.randbytes(48)
    completion_order = []

    async def write_frame_data() -> None:
        assert (await master.write(regs.FRAME.address, data)).resp == AxiResp.OKAY
        completion_order.append("write")

    async def read_identifier() -> None:
        for _ in range(12):
            assert await master.read_dword(regs.ID.address) == regs.IDENTIFIER
            completion_order.append("read")

    await gather(write_frame_data(), read_identifier())
    assert completion_order[0] == "read", "the writes starved the reads"
    assert (await master.read(regs.FRAME.address, len(data))).data == data


@test_with_timeout()
async def byte_strobes_select_written_bytes(dut: Any) -> None:
    bench = await SocTestbench.boot_soc(dut, settings=None)
    master = bench.bus.master
    frame_address = regs.FRAME.address + 4 * random.randrange(BUILD.size**2 // 4)
    for address in (SCRATCH_ADDRESS, frame_address):
        expected = bytearray(4)
        for start, end in [(0, 4), (0, 1), (1, 2), (2, 3), (3, 4), (1, 3)]:
            expected[start:end] = random.randbytes(end - start)
            assert (await master.write(address + start, expected[start:end])).resp == AxiResp.OKAY
            assert (await master.read(address, 4)).data == expected
    for region in REGIONS:
        if not region.allows_byte_writes:
            assert (await master.write(region.address, bytes(3))).resp == AxiResp.SLVERR


@test_with_timeout()
async def address_decoding_matches_register_map(dut: Any) -> None:
    bench = await SocTestbench.boot_soc(dut, settings=None)
    master = bench.bus.master
    assert bench.firmware.build == BUILD
    access_by_address = {register.address: register.access for register in REGISTERS}
    addresses = [*range(0, 0x13C, 4), 0xFFC, 0x100 + SCRATCH_ADDRESS, (1 << regs.ADDRESS_WIDTH) - 4]
    for region in REGIONS:
        end = region.address + 4 * region.get_word_count(BUILD)
        access_by_address |= dict.fromkeys((region.address, end - 4), region.access)
        addresses += [region.address - 4, region.address, end - 4, end]
    for address in addresses:
        access = access_by_address.get(address)
        write_response = await master.write(address, bytes(4))
        read_response = await master.read(address, 4)
        assert bool(write_response.resp) == (access in (None, Access.READ)), hex(address)
        assert bool(read_response.resp) == (access in (None, Access.WRITE)), hex(address)
        assert not (read_response.resp and any(read_response.data))

    # Random words are read back, truncated to each register's width.
    writable_registers = [
        register
        for register in REGISTERS
        if register.access is Access.READ_WRITE and register is not regs.VIDEO
    ]
    words = {register.address: random.getrandbits(32) for register in writable_registers}
    words |= {
        region.address + 4 * random.randrange(8): random.getrandbits(32)
        for region in (regs.BINARY, regs.STATE)
    }
    result_word = random.getrandbits(regs.RESULT_WIDTH)
    words[regs.RESULT.address + 4 * random.randrange(512, 1024)] = result_word
    for address, word in words.items():
        await master.write_dword(address, word)
    for register in writable_registers:
        words[register.address] %= 1 << sum(field.width for field in register.fields)
    assert await bench.read_words(*words) == [*words.values()]


@test_with_timeout()
async def accesses_while_busy_are_rejected_without_side_effects(dut: Any) -> None:
    bench = await SocTestbench.boot_soc(dut)
    master = bench.bus.master
    frame = bench.make_object_frame()

    async def access_locked_addresses() -> None:
        await dut.busy.rising_edge
        for register in REGISTERS:
            if not register.is_writable_while_busy:
                assert (await master.write(register.address, b"\xff" * 4)).resp, register.name
        for region in REGIONS:
            assert (await master.write(region.address, b"\xff" * 4)).resp, region.name
            assert (await master.read(region.address, 4)).resp, region.name
        assert await master.read_dword(regs.STATUS.address) == 1

    await gather(
        access_locked_addresses(), host(check_pathway, bench.firmware, frame, [Stage.OVERLAPS])
    )
