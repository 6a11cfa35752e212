"""RegisterDecoder's values and latencies."""

import pytest
from amaranth.sim import Simulator

from striate_hw.bus.register_decoder import RegisterDecoder
from striate_model.bitfields import Field
from striate_model.registers import Access, Register

TIMEOUT_CYCLES = 10
WORD_REGISTERS = [
    Register(f"word_{index}", (Field("value", 32, ""),), 4 * index, Access.READ_WRITE)
    for index in range(10)
]
OFFSET = Register("offset", (Field("value", 12, "", signed=True),), 40, Access.READ_WRITE)
COMMAND = Register("command", (Field("go", 1, ""),), 44, Access.WRITE)


@pytest.mark.parametrize(
    ("is_pipelined", "read_latency", "write_latency"), [(False, 1, 1), (True, 3, 4)]
)
def test_written_values_are_read_back(is_pipelined, read_latency, write_latency):
    registers = [*WORD_REGISTERS, OFFSET, COMMAND]
    decoder = RegisterDecoder(registers, is_pipelined=is_pipelined, write_latency=write_latency)
    bus = decoder.bus
    words = [0x8765_4321 + 0x0101_0101 * index for index in range(len(WORD_REGISTERS))]

    async def access_register(ctx, register, pulse):
        """Return the latency and the result."""
        ctx.set(bus.address, register.address // 4)
        ctx.set(pulse, 1)
        for latency in range(TIMEOUT_CYCLES):
            *_, done, result = await ctx.tick().sample(bus.done, bus.result)
            ctx.set(pulse, 0)
            if done:
                return latency, result
        pytest.fail(f"the access to {register.name} timed out after {TIMEOUT_CYCLES} cycles")

    async def write_and_read(ctx):
        ctx.set(bus.strobe, 0b1111)
        for register, word in zip(registers, [*words, 0xFFE, 1], strict=True):
            ctx.set(bus.data, word)
            latency, _ = await access_register(ctx, register, bus.write)
            assert latency == write_latency
        for register, word in zip(registers, [*words, 0xFFFF_FFFE, 0], strict=True):
            assert await access_register(ctx, register, bus.read) == (read_latency, word)

    simulator = Simulator(decoder)
    simulator.add_clock(1e-8)
    simulator.add_testbench(write_and_read)
    simulator.run()
